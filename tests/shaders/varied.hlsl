// Shaders that use much of the instruction set, for the fuzz targets to mutate. What they compute means nothing.

cbuffer Constants : register(b0)
{
    float4 colour;
};

struct Pair
{
    uint key;
    float3 value;
};

struct Vertex
{
    float4 position : SV_Position;
    float2 place : TEXCOORD0;
    float clip : SV_ClipDistance;
};

Texture2D picture : register(t0);
TextureCube sky : register(t1);
Texture2DArray<float> shadows : register(t2);
Texture2DMS<float4> samples : register(t3);
Texture3D<uint4> volume : register(t4);
ByteAddressBuffer bytes : register(t5);
StructuredBuffer<Pair> pairs : register(t6);
SamplerState smooth : register(s0);
SamplerComparisonState nearer : register(s1);
RWBuffer<uint> counts : register(u0);
RWTexture2D<float4> image : register(u1);
RWByteAddressBuffer scratch : register(u2);

groupshared uint totals[16];

Vertex table_vs(uint index : SV_VertexID, uint instance : SV_InstanceID, float3 shift : POSITION)
{
    float2 corners[3] = {float2(-1, 1), float2(3, 1), float2(-1, -3)};
    corners[instance % 3] += shift.xy;
    Vertex vertex;
    vertex.position = float4(corners[index % 3], 0.5, 1);
    vertex.place = picture.SampleLevel(smooth, shift.yz, 0).xy;
    vertex.clip = 1 + sin(colour.x);
    return vertex;
}

[maxvertexcount(4)]
void fan_gs(triangle Vertex corners[3], uint primitive : SV_PrimitiveID, inout TriangleStream<Vertex> strip)
{
    for (uint i = 0; i < 3; i++)
    {
        Vertex vertex = corners[i];
        vertex.place += primitive;
        strip.Append(vertex);
    }
    strip.RestartStrip();
}

float4 textures_ps(Vertex vertex) : SV_Target
{
    uint width, height;
    picture.GetDimensions(width, height);
    return picture.Sample(smooth, vertex.place, int2(1, -1)) + picture.GatherGreen(smooth, vertex.place)
        + picture.SampleGrad(smooth, vertex.place, ddx(vertex.place), ddy(vertex.place))
        + sky.SampleBias(smooth, colour.xyz, 1) + shadows.SampleCmp(nearer, colour.xyz, 0.5)
        + samples.Load(int2(width, height), 1) + volume.Load(int4(vertex.position));
}

float4 branches_ps(Vertex vertex, bool front : SV_IsFrontFace, out float depth : SV_Depth) : SV_Target
{
    float4 sum = 0;
    [loop] for (uint i = 0; i < 4; i++)
    {
        if (vertex.place.x > i)
            continue;
        [forcecase] switch (i + front)
        {
            case 0: sum += colour; break;
            case 1:
            case 2: sum *= vertex.position; break;
            default: sum.x = i / (uint)vertex.position.y; break;
        }
    }
    clip(sum.w);
    depth = saturate(sum.z);
    return sum;
}

[numthreads(4, 4, 1)]
void memory_cs(uint3 thread : SV_DispatchThreadID, uint index : SV_GroupIndex)
{
    totals[index] = bytes.Load2(4 * index).y + pairs[index].key;
    GroupMemoryBarrierWithGroupSync();
    uint before;
    InterlockedAdd(counts[index], totals[15 - index], before);
    InterlockedMax(totals[0], before);
    image[thread.xy] = float4(pairs[before].value, f16tof32(before));
    scratch.Store2(8 * index, uint2(before >> 3, totals[0]));
}
