//! The window's own process. It may end at any moment, and the machine loses nothing.

mod events;
mod fit;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::{io, process, thread};

use despina_renderer::{Picture, PixelFormat};
use memmap2::MmapOptions;
use rustix::process::{Signal, set_parent_process_death_signal};
use winit::event_loop::{EventLoop, EventLoopProxy};

use self::events::{Application, Change, Cursor};
use super::link::{Event, Link, Open, Update};
use super::{has_desktop, has_wayland};

/// Serves the [`WindowProcess`](super::WindowProcess) that is at the other end of standard input.
///
/// Call it on the main thread. It calls `confine` before it loads any of the desktop's libraries.
pub fn serve(confine: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // This works even while we are stopped, or stuck in a library.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let link = Arc::new(Link::from_standard_input()?);
    let confined = confine();
    let (request, _) = link.receive::<Open>()?;
    let events = match confined.and_then(|()| connect()) {
        Ok(events) => events,
        Err(error) => {
            return link.send(
                &Event::CannotOpen {
                    reason: error.to_string(),
                },
                None,
            );
        }
    };

    let mut application = Application::new(link.clone(), request);
    let changes = events.create_proxy();
    thread::Builder::new()
        .name("updates".to_owned())
        .spawn(move || {
            log::debug!(
                "the window's updates end: {:?}",
                forward_updates(&link, &changes)
            );
            process::exit(0)
        })?;
    events.run_app(&mut application).map_err(io::Error::other)
}

fn connect() -> io::Result<EventLoop<Change>> {
    if !has_desktop() {
        return Err(io::Error::other(
            "there is no desktop: neither WAYLAND_DISPLAY nor DISPLAY is set",
        ));
    }
    if !has_wayland() && !has_x11_keyboard_library() {
        return Err(io::Error::other(
            "a library is missing. On Debian, run: sudo apt install libxkbcommon-x11-0",
        ));
    }
    EventLoop::with_user_event().build().map_err(|error| {
        log::debug!("cannot reach the desktop: {error}");
        io::Error::other("the desktop does not answer, or its libraries are not installed")
    })
}

/// winit reports other missing libraries, but panics for this one.
#[expect(unsafe_code, reason = "loads a library")]
fn has_x11_keyboard_library() -> bool {
    // SAFETY: it is the system's library, which winit is about to load too.
    unsafe { libloading::Library::new("libxkbcommon-x11.so.0") }.is_ok()
}

fn forward_updates(link: &Link, changes: &EventLoopProxy<Change>) -> io::Result<()> {
    loop {
        let (update, file) = link.receive()?;
        let change = match update {
            Update::Picture { size } => {
                Change::Picture(Some(map(file, PixelFormat::B8G8R8X8, size)?))
            }
            Update::NoPicture => Change::Picture(None),
            Update::Cursor { size, hot_spot } => {
                let picture = map(file, PixelFormat::R8G8B8A8, size)?;
                Change::Cursor(Some(Cursor { picture, hot_spot }))
            }
            Update::NoCursor => Change::Cursor(None),
        };
        if changes.send_event(change).is_err() {
            return Ok(());
        }
    }
}

#[expect(unsafe_code, reason = "maps a file")]
fn map(
    file: Option<OwnedFd>,
    format: PixelFormat,
    [width, height]: [u32; 2],
) -> io::Result<Picture> {
    const PIXEL_SIZE: usize = 4;
    let file = file.ok_or(io::ErrorKind::InvalidData)?;
    let size = width as usize * height as usize * PIXEL_SIZE;
    // SAFETY: the machine has written that many bytes, and never shortens the file. It writes there
    // again only once we have answered a later picture, by which time `Application` has dropped
    // this one.
    let pixels = unsafe { MmapOptions::new().len(size).populate().map(&file)? };
    Ok(Picture::from_shared(
        format,
        width,
        height,
        Arc::new(pixels),
    ))
}
