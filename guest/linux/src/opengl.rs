//! Runs in a Linux guest: draws a frame with Mesa's OpenGL driver, and checks it.

#![expect(unsafe_code, reason = "calls EGL and OpenGL ES")]

mod triangle;

use std::ffi::{CStr, CString, c_char, c_void};
use std::{fs, mem, ptr};

use anyhow::{Result, ensure};

type Handle = *mut c_void;
const NULL: Handle = ptr::null_mut();

const EGL_TRUE: u32 = 1;
const EGL_NONE: i32 = 0x3038;
const EGL_CONTEXT_MAJOR_VERSION: i32 = 0x3098;
const EGL_PLATFORM_SURFACELESS_MESA: u32 = 0x31dd;

const GL_TRIANGLES: u32 = 4;
const GL_UNSIGNED_BYTE: u32 = 0x1401;
const GL_RGBA: u32 = 0x1908;
const GL_RENDERER: u32 = 0x1f01;
const GL_COLOR_BUFFER_BIT: u32 = 0x4000;
const GL_RGBA8: u32 = 0x8058;
const GL_FRAGMENT_SHADER: u32 = 0x8b30;
const GL_VERTEX_SHADER: u32 = 0x8b31;
const GL_COLOR_ATTACHMENT0: u32 = 0x8ce0;
const GL_FRAMEBUFFER: u32 = 0x8d40;
const GL_RENDERBUFFER: u32 = 0x8d41;

const SIDE: i32 = triangle::SIDE as i32;

type GetProcAddress = extern "C" fn(*const c_char) -> Handle;

/// Declares the functions that the program calls, with the types of Khronos's headers.
macro_rules! functions {
    ($($name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_snake_case, reason = "the names are Khronos's")]
        struct Gl {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Gl {
            fn load(get_proc_address: GetProcAddress) -> Result<Self> {
                Ok(Self {$(
                    $name: {
                        type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                        let name = stringify!($name);
                        let function = get_proc_address(CString::new(name)?.as_ptr());
                        ensure!(!function.is_null(), "there is no {name}");
                        // SAFETY: the function of this name has this type.
                        unsafe { mem::transmute::<Handle, Function>(function) }
                    },
                )*})
            }
        }
    };
}

functions! {
    eglGetPlatformDisplay(u32, Handle, Handle) -> Handle;
    eglInitialize(Handle, Handle, Handle) -> u32;
    eglCreateContext(Handle, Handle, Handle, *const i32) -> Handle;
    eglMakeCurrent(Handle, Handle, Handle, Handle) -> u32;
    glGetString(u32) -> *const c_char;
    glGenFramebuffers(i32, *mut u32);
    glGenRenderbuffers(i32, *mut u32);
    glBindFramebuffer(u32, u32);
    glBindRenderbuffer(u32, u32);
    glRenderbufferStorage(u32, u32, i32, i32);
    glFramebufferRenderbuffer(u32, u32, u32, u32);
    glCreateProgram() -> u32;
    glCreateShader(u32) -> u32;
    glShaderSource(u32, i32, *const *const c_char, *const i32);
    glCompileShader(u32);
    glAttachShader(u32, u32);
    glLinkProgram(u32);
    glUseProgram(u32);
    glViewport(i32, i32, i32, i32);
    glClearColor(f32, f32, f32, f32);
    glClear(u32);
    glDrawArrays(u32, i32, i32);
    glReadPixels(i32, i32, i32, i32, u32, u32, *mut u8);
}

fn main() -> Result<()> {
    // SAFETY: this is the system's EGL, whose function of that name has that type.
    let get_proc_address = unsafe {
        // Drivers do not take well to being unloaded.
        let egl = Box::leak(Box::new(libloading::Library::new("libEGL.so.1")?));
        *egl.get::<GetProcAddress>(b"eglGetProcAddress")?
    };
    let gl = Gl::load(get_proc_address)?;

    make_context(&gl)?;
    bind_target(&gl);
    bind_program(&gl)?;
    triangle::check(&draw(&gl))
}

/// Makes an OpenGL ES 3 context that has no window, and makes it current.
fn make_context(gl: &Gl) -> Result<()> {
    let attributes = [EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE];
    // SAFETY: the attributes have their terminator, each other pointer may be null, and a context
    // that is current has a name for its renderer.
    unsafe {
        let display = (gl.eglGetPlatformDisplay)(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
        let initialised = (gl.eglInitialize)(display, NULL, NULL);
        ensure!(initialised == EGL_TRUE, "EGL has no display");

        let context = (gl.eglCreateContext)(display, NULL, NULL, attributes.as_ptr());
        (gl.eglMakeCurrent)(display, NULL, NULL, context);
        ensure!(!context.is_null(), "EGL makes no context");

        let renderer = CStr::from_ptr((gl.glGetString)(GL_RENDERER));
        println!("OpenGL's renderer is {renderer:?}");
    }
    Ok(())
}

fn bind_target(gl: &Gl) {
    let mut framebuffer = 0;
    let mut target = 0;
    // SAFETY: each pointer has room for the one name that is asked for.
    unsafe {
        (gl.glGenFramebuffers)(1, &mut framebuffer);
        (gl.glGenRenderbuffers)(1, &mut target);
        (gl.glBindFramebuffer)(GL_FRAMEBUFFER, framebuffer);
        (gl.glBindRenderbuffer)(GL_RENDERBUFFER, target);
        (gl.glRenderbufferStorage)(GL_RENDERBUFFER, GL_RGBA8, SIDE, SIDE);
        (gl.glFramebufferRenderbuffer)(
            GL_FRAMEBUFFER,
            GL_COLOR_ATTACHMENT0,
            GL_RENDERBUFFER,
            target,
        );
    }
}

fn bind_program(gl: &Gl) -> Result<()> {
    let stages = [
        (GL_VERTEX_SHADER, "triangle.vert"),
        (GL_FRAGMENT_SHADER, "orange.frag"),
    ];
    // SAFETY: each shader is given one string, which has a terminator.
    unsafe {
        let program = (gl.glCreateProgram)();
        for (stage, file) in stages {
            let shader = (gl.glCreateShader)(stage);
            let source = CString::new(fs::read(file)?)?;
            (gl.glShaderSource)(shader, 1, &source.as_ptr(), ptr::null());
            (gl.glCompileShader)(shader);
            (gl.glAttachShader)(program, shader);
        }
        (gl.glLinkProgram)(program);
        (gl.glUseProgram)(program);
    }
    Ok(())
}

/// Draws the frame, and returns its pixels.
fn draw(gl: &Gl) -> Vec<u8> {
    let [red, green, blue, alpha] = triangle::BLUE;
    let mut pixels = vec![0; triangle::SIZE];
    // SAFETY: the pixels have room for the frame.
    unsafe {
        (gl.glViewport)(0, 0, SIDE, SIDE);
        (gl.glClearColor)(red, green, blue, alpha);
        (gl.glClear)(GL_COLOR_BUFFER_BIT);
        (gl.glDrawArrays)(GL_TRIANGLES, 0, 3);
        (gl.glReadPixels)(
            0,
            0,
            SIDE,
            SIDE,
            GL_RGBA,
            GL_UNSIGNED_BYTE,
            pixels.as_mut_ptr(),
        );
    }
    pixels
}
