// Each draw colours one cell of a grid. src/frames/scene.rs does the same sums on the CPU.

cbuffer Cell : register(b1)
{
    float4 area; // The centre, and half the size.
    float4 tint;
    float4 lighting[2];
};

Texture2D base : register(t0);
Texture2D detail : register(t1);
SamplerState filtering : register(s0);

struct Fragment
{
    float4 position : SV_Position;
    float4 colour : COLOR;
    float2 uv : TEXCOORD;
};

Fragment place(float2 corner, float4 colour)
{
    Fragment f;
    f.position = float4(area.xy + corner * area.zw, 0.5, 1);
    f.colour = colour * lighting[0] + lighting[1];
    f.uv = corner;
    return f;
}

Fragment plain_vs(float2 corner : POSITION, float2 shade : TEXCOORD)
{
    return place(corner, tint * shade.x);
}

Fragment swapped_vs(float2 corner : POSITION, float2 shade : TEXCOORD)
{
    return place(corner, tint.bgra * shade.x);
}

float4 flat_ps(Fragment f) : SV_Target
{
    return f.colour;
}

float4 base_ps(Fragment f) : SV_Target
{
    return f.colour * base.Sample(filtering, f.uv);
}

float4 both_ps(Fragment f) : SV_Target
{
    return f.colour * base.Sample(filtering, f.uv) * detail.Sample(filtering, f.uv);
}

float4 mean_ps(Fragment f) : SV_Target
{
    return (f.colour + detail.Sample(filtering, f.uv)) / 2;
}
