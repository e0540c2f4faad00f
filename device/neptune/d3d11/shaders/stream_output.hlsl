// Only its output's signature matters, as it is never given a vertex.

float4 cover_vs(uint index : SV_VertexID) : SV_Position
{
    return float4(float2(index & 1, index >> 1) * float2(4, -4) + float2(-1, 1), 0.5, 1);
}
