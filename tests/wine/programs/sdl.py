"""SDL's renderer: textures of several formats, blend modes, clipping, a render target, geometry and text."""

import ctypes
import math
import warnings

from common import HEIGHT, WIDTH, pattern, require, save_picture

# The bindings announce where they found the libraries.
with warnings.catch_warnings(action="ignore"):
    import sdl2
    from sdl2 import sdlgfx

# The bindings have no types for these pointers.
Renderer = object
Texture = object
SIZE = 64


def fill(renderer: Renderer, color: tuple[int, int, int, int], *rectangle: int) -> None:
    sdl2.SDL_SetRenderDrawColor(renderer, *color)
    sdl2.SDL_RenderFillRect(renderer, sdl2.SDL_Rect(*rectangle))


def label(renderer: Renderer, x: int, y: int, text: str) -> None:
    sdlgfx.stringRGBA(renderer, x, y, text.encode(), 255, 255, 255, 255)


def make_texture(renderer: Renderer, pixel_format: int, access: int, pixels: bytes = b"", pitch: int = 0) -> Texture:
    texture = sdl2.SDL_CreateTexture(renderer, pixel_format, access, SIZE, SIZE)
    require(texture, f"no texture: {sdl2.SDL_GetError()}")
    if pixels:
        require(sdl2.SDL_UpdateTexture(texture, None, pixels, pitch) == 0, f"no upload: {sdl2.SDL_GetError()}")
    return texture


def draw_blend_modes(renderer: Renderer, checks: Texture) -> None:
    fill(renderer, (200, 120, 40, 255), 0, 80, WIDTH, 50)
    for index, mode in enumerate(("NONE", "BLEND", "ADD", "MOD", "MUL")):
        sdl2.SDL_SetTextureBlendMode(checks, getattr(sdl2, f"SDL_BLENDMODE_{mode}"))
        sdl2.SDL_RenderCopy(renderer, checks, None, sdl2.SDL_Rect(20 + 156 * index, 40, 136, 136))
        label(renderer, 20 + 156 * index, 24, mode)
    sdl2.SDL_SetTextureBlendMode(checks, sdl2.SDL_BLENDMODE_BLEND)


def draw_video(renderer: Renderer, frame: int) -> None:
    luma = bytes(16 + (3 * x + 2 * y + frame) % 220 for y in range(SIZE) for x in range(SIZE))
    chroma = bytes(64 + (4 * x if y < SIZE // 2 else 4 * y) % 128 for y in range(SIZE) for x in range(SIZE // 2))
    for index, name in enumerate(("IYUV", "NV12")):
        pixel_format = getattr(sdl2, f"SDL_PIXELFORMAT_{name}")
        video = make_texture(renderer, pixel_format, sdl2.SDL_TEXTUREACCESS_STREAMING, luma + chroma, SIZE)
        sdl2.SDL_RenderCopy(renderer, video, None, sdl2.SDL_Rect(20 + 156 * index, 220, 136, 136))
        label(renderer, 20 + 156 * index, 204, name)
        # It is left to the renderer. With Direct3D 12, destroying it also frees another texture's descriptor.


def draw_through_target(renderer: Renderer, checks: Texture) -> None:
    target = make_texture(renderer, sdl2.SDL_PIXELFORMAT_ARGB8888, sdl2.SDL_TEXTUREACCESS_TARGET)
    sdl2.SDL_SetRenderTarget(renderer, target)
    fill(renderer, (20, 60, 140, 255), 0, 0, SIZE, SIZE)
    sdl2.SDL_RenderCopy(renderer, checks, None, sdl2.SDL_Rect(8, 20, 48, 36))
    label(renderer, 8, 6, "target")
    sdl2.SDL_SetRenderTarget(renderer, None)
    for index, scaling in enumerate((sdl2.SDL_ScaleModeNearest, sdl2.SDL_ScaleModeLinear)):
        sdl2.SDL_SetTextureScaleMode(target, scaling)
        place = sdl2.SDL_Rect(380 + 220 * index, 220, 140, 140)
        sdl2.SDL_RenderCopyEx(renderer, target, None, place, 20 - 50 * index, None, sdl2.SDL_FLIP_NONE)
    sdl2.SDL_DestroyTexture(target)


def draw_shapes(renderer: Renderer, checks: Texture) -> None:
    corners = ((30, 580, (255, 0, 0, 255)), (150, 400, (0, 255, 0, 255)), (270, 580, (0, 0, 255, 255)))
    vertices = (sdl2.SDL_Vertex * 3)(*(sdl2.SDL_Vertex((x, y), color) for x, y, color in corners))
    sdl2.SDL_RenderGeometry(renderer, None, vertices, 3, None, 0)

    sdl2.SDL_RenderSetClipRect(renderer, sdl2.SDL_Rect(310, 420, 220, 150))
    sdl2.SDL_RenderCopyEx(renderer, checks, None, sdl2.SDL_Rect(320, 395, 200, 200), 45, None, sdl2.SDL_FLIP_VERTICAL)
    sdl2.SDL_RenderSetClipRect(renderer, None)
    sdl2.SDL_SetRenderDrawBlendMode(renderer, sdl2.SDL_BLENDMODE_BLEND)
    fill(renderer, (255, 255, 255, 90), 200, 480, 440, 40)

    for step in range(48):
        angle = step * math.tau / 48
        sdl2.SDL_SetRenderDrawColor(renderer, 255, 5 * step, 255 - 5 * step, 255)
        sdl2.SDL_RenderDrawLine(
            renderer, 670, 495, round(670 + 90 * math.cos(angle)), round(495 + 90 * math.sin(angle))
        )


def read_pixels(renderer: Renderer) -> bytes:
    pixels = ctypes.create_string_buffer(3 * WIDTH * HEIGHT)
    status = sdl2.SDL_RenderReadPixels(renderer, None, sdl2.SDL_PIXELFORMAT_RGB24, pixels, 3 * WIDTH)
    require(status == 0, f"no pixels: {sdl2.SDL_GetError()}")
    return pixels.raw


def main(driver: bytes, saves_picture: bool) -> None:
    sdl2.SDL_SetHint(sdl2.SDL_HINT_RENDER_DRIVER, driver)
    require(sdl2.SDL_Init(sdl2.SDL_INIT_VIDEO) == 0, f"no video: {sdl2.SDL_GetError()}")
    window = sdl2.SDL_CreateWindow(b"SDL", 40, 40, WIDTH // 2, HEIGHT // 2, sdl2.SDL_WINDOW_RESIZABLE)
    renderer = sdl2.SDL_CreateRenderer(window, -1, sdl2.SDL_RENDERER_ACCELERATED)
    require(renderer, f"no renderer: {sdl2.SDL_GetError()}")
    info = sdl2.SDL_RendererInfo()
    sdl2.SDL_GetRendererInfo(renderer, ctypes.byref(info))
    require(info.name == driver, f"the renderer is {info.name}")
    print("SDL draws with", info.name.decode())

    checks = make_texture(renderer, sdl2.SDL_PIXELFORMAT_RGBA32, sdl2.SDL_TEXTUREACCESS_STATIC, pattern(SIZE), 4 * SIZE)
    for frame in range(5):
        if frame == 2:
            sdl2.SDL_SetWindowSize(window, WIDTH, HEIGHT)
        sdl2.SDL_PumpEvents()
        sdl2.SDL_SetRenderDrawColor(renderer, 24, 28, 40, 255)
        sdl2.SDL_RenderClear(renderer)
        draw_blend_modes(renderer, checks)
        draw_video(renderer, frame)
        draw_through_target(renderer, checks)
        draw_shapes(renderer, checks)
        if saves_picture and frame == 4:
            save_picture(read_pixels(renderer))
        sdl2.SDL_RenderPresent(renderer)
    sdl2.SDL_DestroyRenderer(renderer)
    sdl2.SDL_Quit()


if __name__ == "__main__":
    main(b"direct3d11", saves_picture=False)
