"""compushady, with Microsoft's compiler: a compute shader in DXIL, whose every result is checked on the CPU."""

import struct

import compushady
from common import HEIGHT, WIDTH, require, save_picture
from compushady.formats import R8G8B8A8_UINT
from compushady.shaders import hlsl

SOURCE = """
cbuffer Constants : register(b0) { uint seed; };
StructuredBuffer<uint> palette : register(t0);
RWTexture2D<uint4> picture : register(u0);
groupshared uint row[8];

[numthreads(8, 1, 1)]
void main(uint3 pixel : SV_DispatchThreadID, uint lane : SV_GroupIndex)
{
    row[lane] = palette[(pixel.x ^ pixel.y) % 256];
    GroupMemoryBarrierWithGroupSync();
    picture[pixel.xy] = uint4(row[7 - lane], (pixel.x * pixel.y + seed) / 512 % 256, countbits(pixel.y) * 25, 255);
}
"""
SEED = 12345
PALETTE = [index * index % 251 for index in range(256)]


def expected_pixel(x: int, y: int) -> bytes:
    return bytes((PALETTE[(x ^ 7 ^ y) % 256], (x * y + SEED) // 512 % 256, y.bit_count() * 25))


def upload(data: bytes, stride: int) -> object:
    staging = compushady.Buffer(len(data), compushady.HEAP_UPLOAD)
    staging.upload(data)
    buffer = compushady.Buffer(len(data), stride=stride)
    staging.copy_to(buffer)
    return buffer


def main() -> None:
    shader = hlsl.compile(SOURCE)
    require(b"DXIL" in shader, "the shader is not DXIL")
    constants = upload(struct.pack("I", SEED).ljust(256, b"\0"), 0)
    palette = upload(struct.pack("256I", *PALETTE), 4)
    picture = compushady.Texture2D(WIDTH, HEIGHT, R8G8B8A8_UINT)
    compushady.Compute(shader, cbv=[constants], srv=[palette], uav=[picture]).dispatch(WIDTH // 8, HEIGHT, 1)

    readback = compushady.Buffer(picture.size, compushady.HEAP_READBACK)
    picture.copy_to(readback)
    rows = readback.readback()
    places = [(x, y) for y in range(HEIGHT) for x in range(WIDTH)]
    rgb = b"".join(rows[(start := y * picture.row_pitch + 4 * x) : start + 3] for x, y in places)
    require(rgb == b"".join(expected_pixel(x, y) for x, y in places), "the GPU's results are not the CPU's")
    save_picture(rgb)


main()
