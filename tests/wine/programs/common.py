"""What the programs share."""

import sys

WIDTH, HEIGHT = 800, 600


def require(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"error: {failure}")


def save_picture(rgb: bytes) -> None:
    """Writes a PPM file, where the program's argument says."""
    with open(sys.argv[1], "wb") as file:
        file.write(f"P6 {WIDTH} {HEIGHT} 255\n".encode() + rgb)


def pattern(size: int) -> bytes:
    """A square of RGBA pixels: checks over a gradient, more transparent towards the bottom."""
    pixels = bytearray()
    for y in range(size):
        for x in range(size):
            is_light = (8 * x // size + 8 * y // size) % 2 == 0
            pixels += bytes((255 * x // size, 230 if is_light else 60, 255 * y // size, 255 - 128 * y // size))
    return bytes(pixels)
