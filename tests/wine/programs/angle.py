"""OpenGL ES 3 on ANGLE: instanced, lit and textured rings in a large target, then a pass that mirrors them."""

import ctypes
from ctypes import byref, c_char_p, c_float, c_int, c_uint, c_void_p

from common import HEIGHT, WIDTH, pattern, require

egl, gl, user32 = ctypes.WinDLL("libEGL.dll"), ctypes.WinDLL("libGLESv2.dll"), ctypes.windll.user32

WS_POPUP, WS_VISIBLE = 0x80000000, 0x10000000
EGL_PLATFORM_ANGLE, EGL_PLATFORM_ANGLE_TYPE, EGL_PLATFORM_ANGLE_TYPE_D3D11 = 0x3202, 0x3203, 0x3208
EGL_ALPHA_SIZE, EGL_RED_SIZE, EGL_NONE, EGL_CONTEXT_CLIENT_VERSION = 0x3021, 0x3024, 0x3038, 0x3098
TRIANGLES, TRIANGLE_STRIP, UNSIGNED_BYTE, UNSIGNED_SHORT, FLOAT = 4, 5, 0x1401, 0x1403, 0x1406
DEPTH_BIT, COLOR_BIT, DEPTH_TEST, BLEND, SCISSOR_TEST = 0x100, 0x4000, 0xB71, 0xBE2, 0xC11
SRC_ALPHA, ONE_MINUS_SRC_ALPHA, RENDERER, LINEAR = 0x302, 0x303, 0x1F01, 0x2601
TEXTURE_2D, RGBA, RGBA8, DEPTH24_STENCIL8 = 0xDE1, 0x1908, 0x8058, 0x88F0
ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER, STATIC_DRAW = 0x8892, 0x8893, 0x88E4
FRAGMENT_SHADER, VERTEX_SHADER, LINK_STATUS = 0x8B30, 0x8B31, 0x8B82
READ_FRAMEBUFFER, FRAMEBUFFER, RENDERBUFFER = 0x8CA8, 0x8D40, 0x8D41
COLOR_ATTACHMENT, DEPTH_STENCIL_ATTACHMENT = 0x8CE0, 0x821A

SEGMENTS = 48
RING_VERTEX = """
layout(location = 0) in vec2 place;
uniform float turn;
out vec2 uv;
out vec3 normal;
vec3 rotate(vec3 p, float a) { return vec3(p.x, p.y * cos(a) - p.z * sin(a), p.y * sin(a) + p.z * cos(a)); }
void main() {
    vec2 angle = place * 6.2831853;
    vec3 spoke = vec3(cos(angle.x), sin(angle.x), 0);
    vec3 outward = spoke * cos(angle.y) + vec3(0, 0, sin(angle.y));
    float tilt = turn + 1.57 * float(gl_InstanceID);
    vec3 p = rotate(spoke + 0.28 * outward, tilt) + vec3(1.35 * float(gl_InstanceID - 1), 0.8, 0);
    normal = rotate(outward, tilt);
    uv = place * vec2(4, 1);
    gl_Position = vec4(1.5 * p.x, 2.0 * p.y, -p.z, 5.0 - p.z);
}"""
RING_FRAGMENT = """
uniform sampler2D image;
in vec2 uv;
in vec3 normal;
out vec4 color;
void main() {
    float light = max(dot(normalize(normal), normalize(vec3(-1, 2, 3))), 0.0);
    color = vec4(texture(image, uv).rgb * (0.25 + 0.75 * light) + 0.5 * pow(light, 40.0), 1);
}"""
SCREEN_VERTEX = """
out vec2 uv;
void main() {
    uv = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    gl_Position = vec4(2.0 * uv - 1.0, 0, 1);
}"""
SCREEN_FRAGMENT = """
uniform sampler2D image;
uniform float mirror;
in vec2 uv;
out vec4 color;
void main() {
    vec2 reflected = vec2(uv.x + 0.006 * sin(120.0 * uv.y), 0.72 - uv.y);
    color = vec4(textureLod(image, mix(uv, reflected, mirror), 1.5 * mirror).rgb, 1.0 - 0.5 * mirror);
}"""


def integers(*values: int) -> ctypes.Array[c_int]:
    return (c_int * len(values))(*values)


def open_window() -> tuple[c_void_p, c_void_p]:
    """Makes a context current, and returns its display and surface."""
    for function in (egl.eglGetPlatformDisplayEXT, egl.eglCreateWindowSurface, egl.eglCreateContext):
        function.restype = c_void_p
    style = c_uint(WS_POPUP | WS_VISIBLE)
    window = user32.CreateWindowExW(0, "Static", "", style, 40, 40, WIDTH, HEIGHT, None, None, None, None)
    platform = integers(EGL_PLATFORM_ANGLE_TYPE, EGL_PLATFORM_ANGLE_TYPE_D3D11, EGL_NONE)
    display = c_void_p(egl.eglGetPlatformDisplayEXT(EGL_PLATFORM_ANGLE, None, platform))
    require(egl.eglInitialize(display, None, None), f"no display: {egl.eglGetError():#x}")
    config, count = c_void_p(), c_int()
    egl.eglChooseConfig(display, integers(EGL_RED_SIZE, 8, EGL_ALPHA_SIZE, 8, EGL_NONE), byref(config), 1, byref(count))
    surface = c_void_p(egl.eglCreateWindowSurface(display, config, c_void_p(window), None))
    context = c_void_p(egl.eglCreateContext(display, config, None, integers(EGL_CONTEXT_CLIENT_VERSION, 3, EGL_NONE)))
    require(surface and context and egl.eglMakeCurrent(display, surface, surface, context), "no OpenGL ES 3 context")
    return display, surface


def bind_new(kind: str, target: int) -> int:
    name = c_uint()
    getattr(gl, f"glGen{kind}s")(1, byref(name))
    getattr(gl, f"glBind{kind}")(target, name)
    return name.value


def link(vertex: str, fragment: str) -> int:
    program: int = gl.glCreateProgram()
    for stage, body in ((VERTEX_SHADER, vertex), (FRAGMENT_SHADER, fragment)):
        shader = gl.glCreateShader(stage)
        gl.glShaderSource(shader, 1, byref(c_char_p(f"#version 300 es\nprecision highp float;{body}".encode())), None)
        gl.glCompileShader(shader)
        gl.glAttachShader(program, shader)
    gl.glLinkProgram(program)
    is_linked = c_int()
    gl.glGetProgramiv(program, LINK_STATUS, byref(is_linked))
    require(is_linked, "a program does not link")
    return program


def upload_ring() -> int:
    """Returns the number of indices."""
    side = SEGMENTS + 1
    places = [step / SEGMENTS for y in range(side) for x in range(side) for step in (x, y)]
    quad = (0, 1, side, side, 1, side + 1)
    indices = [y * side + x + corner for y in range(SEGMENTS) for x in range(SEGMENTS) for corner in quad]
    for target, data in (
        (ARRAY_BUFFER, bytes((c_float * len(places))(*places))),
        (ELEMENT_ARRAY_BUFFER, bytes((ctypes.c_ushort * len(indices))(*indices))),
    ):
        bind_new("Buffer", target)
        gl.glBufferData(target, ctypes.c_ssize_t(len(data)), data, STATIC_DRAW)
    gl.glVertexAttribPointer(0, 2, FLOAT, False, 0, None)
    gl.glEnableVertexAttribArray(0)
    return len(indices)


class Scene:
    def __init__(self) -> None:
        self.rings, self.screen = link(RING_VERTEX, RING_FRAGMENT), link(SCREEN_VERTEX, SCREEN_FRAGMENT)
        self.index_count = upload_ring()
        self.checks = bind_new("Texture", TEXTURE_2D)
        gl.glTexImage2D(TEXTURE_2D, 0, RGBA8, 128, 128, 0, RGBA, UNSIGNED_BYTE, pattern(128))
        gl.glGenerateMipmap(TEXTURE_2D)

        self.large = bind_new("Framebuffer", FRAMEBUFFER)
        for attachment, storage in ((COLOR_ATTACHMENT, RGBA8), (DEPTH_STENCIL_ATTACHMENT, DEPTH24_STENCIL8)):
            buffer = bind_new("Renderbuffer", RENDERBUFFER)
            gl.glRenderbufferStorage(RENDERBUFFER, storage, 2 * WIDTH, 2 * HEIGHT)
            gl.glFramebufferRenderbuffer(FRAMEBUFFER, attachment, RENDERBUFFER, buffer)
        self.reduced = bind_new("Framebuffer", FRAMEBUFFER)
        self.picture = bind_new("Texture", TEXTURE_2D)
        gl.glTexStorage2D(TEXTURE_2D, 3, RGBA8, WIDTH, HEIGHT)
        gl.glFramebufferTexture2D(FRAMEBUFFER, COLOR_ATTACHMENT, TEXTURE_2D, self.picture, 0)

    def draw_rings(self, turn: float) -> None:
        gl.glBindFramebuffer(FRAMEBUFFER, self.large)
        gl.glViewport(0, 0, 2 * WIDTH, 2 * HEIGHT)
        gl.glClearColor(*map(c_float, (0.08, 0.1, 0.2, 1)))
        gl.glClear(COLOR_BIT | DEPTH_BIT)
        gl.glEnable(DEPTH_TEST)
        gl.glUseProgram(self.rings)
        gl.glUniform1f(gl.glGetUniformLocation(self.rings, b"turn"), c_float(turn))
        gl.glBindTexture(TEXTURE_2D, self.checks)
        gl.glDrawElementsInstanced(TRIANGLES, self.index_count, UNSIGNED_SHORT, None, 3)
        gl.glDisable(DEPTH_TEST)
        gl.glBindFramebuffer(FRAMEBUFFER, self.reduced)
        gl.glBindFramebuffer(READ_FRAMEBUFFER, self.large)
        gl.glBlitFramebuffer(0, 0, 2 * WIDTH, 2 * HEIGHT, 0, 0, WIDTH, HEIGHT, COLOR_BIT, LINEAR)

    def draw_screen(self) -> None:
        gl.glBindFramebuffer(FRAMEBUFFER, 0)
        gl.glViewport(0, 0, WIDTH, HEIGHT)
        gl.glBindTexture(TEXTURE_2D, self.picture)
        gl.glGenerateMipmap(TEXTURE_2D)
        gl.glUseProgram(self.screen)
        mirror = gl.glGetUniformLocation(self.screen, b"mirror")
        gl.glUniform1f(mirror, c_float(0))
        gl.glDrawArrays(TRIANGLE_STRIP, 0, 4)

        gl.glEnable(SCISSOR_TEST)
        gl.glScissor(30, 20, WIDTH - 60, 195)
        gl.glClearColor(*map(c_float, (0.1, 0.4, 0.6, 1)))
        gl.glClear(COLOR_BIT)
        gl.glEnable(BLEND)
        gl.glBlendFuncSeparate(SRC_ALPHA, ONE_MINUS_SRC_ALPHA, 0, 1)
        gl.glUniform1f(mirror, c_float(1))
        gl.glDrawArrays(TRIANGLE_STRIP, 0, 4)
        gl.glDisable(BLEND)
        gl.glDisable(SCISSOR_TEST)


def main() -> None:
    display, surface = open_window()
    gl.glGetString.restype = c_char_p
    renderer = gl.glGetString(RENDERER).decode()
    require("Direct3D11" in renderer, f"the renderer is {renderer}")
    print("OpenGL ES draws with", renderer)
    scene = Scene()
    for frame in range(4):
        scene.draw_rings(0.2 * frame)
        scene.draw_screen()
        error = gl.glGetError()
        require(error == 0, f"OpenGL ES has the error {error:#x}")
        require(egl.eglSwapBuffers(display, surface), "a frame was not presented")
    egl.eglMakeCurrent(display, None, None, None)
    egl.eglTerminate(display)


main()
