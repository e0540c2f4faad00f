// Copies a texture onto a target of the same size, which is the plane of luma of another.

Texture2D picture : register(t0);

float4 cover_vs(uint index : SV_VertexID) : SV_Position
{
    return float4(float2(index & 1, index >> 1) * float2(4, -4) + float2(-1, 1), 0.5, 1);
}

float4 copy_ps(float4 pixel : SV_Position) : SV_Target
{
    return picture.Load(int3(pixel.xy, 0));
}
