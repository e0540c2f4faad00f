// Rectangles on the screen: all that the compositor draws, and the fractal application's picture.

cbuffer Quad : register(b0)
{
    float4 area;   // Left, top, width and height, in pixels.
    float4 screen; // Width and height; the corners' radius; and how far the edge fades.
    float4 colour;
};

Texture2D picture : register(t0);

float4 quad_vs(uint index : SV_VertexID) : SV_Position
{
    float2 corner = float2(index & 1, index >> 1);
    float2 pixel = area.xy - screen.w + corner * (area.zw + 2 * screen.w);
    return float4(pixel / screen.xy * float2(2, -2) + float2(-1, 1), 0, 1);
}

float4 picture_ps(float4 pixel : SV_Position) : SV_Target
{
    float4 texel = picture.Load(int3(pixel.xy - area.xy, 0));
    return float4(texel.rgb, max(texel.a, colour.a));
}

float4 panel_ps(float4 pixel : SV_Position) : SV_Target
{
    float2 q = abs(pixel.xy - area.xy - area.zw / 2) - area.zw / 2 + screen.z;
    float outside = length(max(q, 0)) + min(max(q.x, q.y), 0) - screen.z;
    return float4(colour.rgb, colour.a * (1 - smoothstep(-screen.w, screen.w, outside)));
}

// A blue planet that rises behind its rings.
float4 wallpaper_ps(float4 pixel : SV_Position) : SV_Target
{
    float2 p = (pixel.xy - screen.xy * float2(0.80, 0.98)) / screen.y;
    float r = length(p);
    float3 sky = lerp(float3(0.07, 0.13, 0.30), float3(0.02, 0.03, 0.09), saturate(r * 0.65));
    sky += float3(0.10, 0.30, 0.65) * exp(-9 * max(r - 0.72, 0));
    float ring = length(float2(dot(p, float2(0.97, 0.26)), 1.55 * dot(p, float2(-0.26, 0.97))));
    sky += float3(0.20, 0.28, 0.42) * (exp(-160 * abs(ring - 1.22)) + 0.6 * exp(-220 * abs(ring - 1.33)));

    float bands = 0.04 * sin(38 * dot(p, float2(-0.26, 0.97)) + 3 * sin(7 * p.x));
    float day = saturate(0.35 + dot(p, float2(-0.55, -0.85)) + bands);
    float3 planet = lerp(float3(0.02, 0.06, 0.22), float3(0.24, 0.52, 0.96), day);
    return float4(lerp(planet, sky, smoothstep(0.718, 0.721, r)), 1);
}

// The Julia set of the point in `colour`.
float4 fractal_ps(float4 pixel : SV_Position) : SV_Target
{
    float2 z = (pixel.xy - screen.xy / 2) / screen.y * 1.9;
    float steps = 0;
    [loop] for (int i = 0; i < 96; i++)
    {
        if (dot(z, z) > 64)
            break;
        z = float2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + colour.xy;
        steps += 1;
    }
    float t = saturate((steps - log2(max(log2(max(dot(z, z), 2)), 1)) + 2) / 96);
    return float4(saturate(float3(2.6, 1.5, 0.5) * sqrt(t) - float3(0.35, 0.3, 0)) + float3(0.03, 0.02, 0.08) * (1 - t), 1);
}

// A program's mistake: with a step of zero in `colour`, these loops never end.
float4 endless_ps(float4 pixel : SV_Position) : SV_Target
{
    float sum = 0;
    [loop] for (float x = 0; x < 1; x += colour.x)
        [loop] for (float y = 0; y < 1; y += colour.y)
            sum = sin(sum + pixel.x) + cos(sum * pixel.y);
    return float4(sum, 0, 0, 1);
}
