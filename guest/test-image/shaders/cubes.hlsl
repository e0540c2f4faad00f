// Boxes with a tiled texture, one light and fog. src/cubes/reference.rs does the same sums on the CPU.

cbuffer Box : register(b0)
{
    float4 to_clip[4];
    float4 to_world[3];
    float4 half_size;
    float4 tint;
    float4 light; // Towards it, and in w the ambient share.
    float4 fog;   // Its colour, and in w one over the depth at which it is complete.
};

Texture2D tiles : register(t0);
SamplerState wrapping : register(s0);

struct Fragment
{
    float4 position : SV_Position;
    float3 shade_u_v : TEXCOORD0;
    float depth : TEXCOORD1;
};

Fragment box_vs(float3 corner : POSITION, float3 normal : NORMAL)
{
    float4 p = float4(corner * half_size.xyz, 1);
    float3 n = float3(dot(to_world[0].xyz, normal), dot(to_world[1].xyz, normal), dot(to_world[2].xyz, normal));
    float2 uv = abs(normal.x) * p.yz + abs(normal.y) * p.zx + abs(normal.z) * p.xy;

    Fragment f;
    f.position = float4(dot(to_clip[0], p), dot(to_clip[1], p), dot(to_clip[2], p), dot(to_clip[3], p));
    f.shade_u_v = float3(light.w + (1 - light.w) * max(dot(n, light.xyz), 0), uv * 0.5);
    f.depth = f.position.w;
    return f;
}

float4 box_ps(Fragment f) : SV_Target
{
    float3 lit = tiles.Sample(wrapping, f.shade_u_v.yz).rgb * tint.rgb * f.shade_u_v.x;
    float haze = saturate(f.depth * fog.w);
    return float4(lerp(lit, fog.rgb, haze * haze), 1);
}
