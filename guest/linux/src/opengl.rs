//! Runs in a Linux guest: draws a frame with Mesa's OpenGL driver, and checks it.

#![expect(unsafe_code, reason = "calls EGL and OpenGL ES")]

mod triangle;

use std::ffi::{CStr, CString, c_char, c_void};
use std::{fs, ptr};

use anyhow::{Result, ensure};

type Handle = *mut c_void;
const NULL: Handle = ptr::null_mut();

fn main() -> Result<()> {
    const SURFACELESS: u32 = 0x31dd;
    const VERSION_3: [i32; 3] = [0x3098, 3, 0x3038];
    const RENDERER: u32 = 0x1f01;
    const FRAMEBUFFER: u32 = 0x8d40;
    const RENDERBUFFER: u32 = 0x8d41;
    const RGBA8: u32 = 0x8058;
    const RGBA: u32 = 0x1908;
    const UNSIGNED_BYTE: u32 = 0x1401;
    const FIRST_COLOUR: u32 = 0x8ce0;
    const COLOUR_BIT: u32 = 0x4000;
    const TRIANGLES: u32 = 4;

    let (side, mut pixels) = (i32::from(triangle::SIDE), vec![0_u8; triangle::SIZE]);
    // SAFETY: each call has the types of Khronos's headers, and the pixels have room for the frame.
    unsafe {
        let egl = libloading::Library::new("libEGL.so.1")?;
        let find = *egl.get::<extern "C" fn(*const c_char) -> Handle>(b"eglGetProcAddress")?;
        macro_rules! call {
            ($name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
                let function = find(concat!(stringify!($name), "\0").as_ptr().cast());
                ensure!(!function.is_null(), "there is no {}", stringify!($name));
                std::mem::transmute::<Handle, extern "C" fn($($type),*) $(-> $result)?>(function)($($argument),*)
            }};
        }
        let display = call!(eglGetPlatformDisplay(SURFACELESS => u32, NULL => Handle, NULL => Handle) -> Handle);
        ensure!(
            call!(eglInitialize(display => Handle, NULL => Handle, NULL => Handle) -> u32) == 1,
            "EGL has no display"
        );
        let context = call!(eglCreateContext(display => Handle, NULL => Handle, NULL => Handle, &VERSION_3 => &[i32; 3]) -> Handle);
        call!(eglMakeCurrent(display => Handle, NULL => Handle, NULL => Handle, context => Handle));
        ensure!(!context.is_null(), "EGL makes no context");
        println!(
            "OpenGL's renderer is {:?}",
            CStr::from_ptr(call!(glGetString(RENDERER => u32) -> *const c_char))
        );

        let (mut framebuffer, mut target) = (0, 0);
        call!(glGenFramebuffers(1 => i32, &mut framebuffer => &mut u32));
        call!(glGenRenderbuffers(1 => i32, &mut target => &mut u32));
        call!(glBindFramebuffer(FRAMEBUFFER => u32, framebuffer => u32));
        call!(glBindRenderbuffer(RENDERBUFFER => u32, target => u32));
        call!(glRenderbufferStorage(RENDERBUFFER => u32, RGBA8 => u32, side => i32, side => i32));
        call!(glFramebufferRenderbuffer(FRAMEBUFFER => u32, FIRST_COLOUR => u32, RENDERBUFFER => u32, target => u32));
        let program = call!(glCreateProgram() -> u32);
        for (stage, file) in [(0x8b31, "triangle.vert"), (0x8b30, "orange.frag")] {
            let (shader, source) = (
                call!(glCreateShader(stage => u32) -> u32),
                CString::new(fs::read(file)?)?,
            );
            call!(glShaderSource(shader => u32, 1 => i32, &source.as_ptr() => &*const c_char, NULL => Handle));
            call!(glCompileShader(shader => u32));
            call!(glAttachShader(program => u32, shader => u32));
        }
        call!(glLinkProgram(program => u32));
        call!(glUseProgram(program => u32));
        let [red, green, blue, alpha] = triangle::BLUE;
        call!(glViewport(0 => i32, 0 => i32, side => i32, side => i32));
        call!(glClearColor(red => f32, green => f32, blue => f32, alpha => f32));
        call!(glClear(COLOUR_BIT => u32));
        call!(glDrawArrays(TRIANGLES => u32, 0 => i32, 3 => i32));
        let into = pixels.as_mut_ptr();
        call!(glReadPixels(0 => i32, 0 => i32, side => i32, side => i32, RGBA => u32, UNSIGNED_BYTE => u32, into => *mut u8));
        // Drivers do not take well to being unloaded.
        std::mem::forget(egl);
    }
    triangle::check(&pixels)
}
