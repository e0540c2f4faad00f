//! What runs in the child: a vhost-user back end whose display is its parent's.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use despina_gpu::{
    CursorShape, Display, DisplaySize, Frame, Gpu, InflightRegion, Interrupt, Picture, Renderer,
    Rows,
};
use despina_renderer::SharedMemory;
use despina_wire::gpu::Config;
use parking_lot::Mutex;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;
use zerocopy::{Immutable, IntoBytes};

use super::message::{
    self, CursorPosition, EventsReply, FramePlace, HotSpot, Kind, Message, Size, UsageReply,
};
use crate::server::Server;

/// The process that started this one with [`GpuProcess`](crate::GpuProcess).
pub struct Parent(UnixStream);

impl Parent {
    /// Finds the parent at the other end of standard input.
    pub fn find() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        Ok(Self(socket.into()))
    }

    /// Tells the parent why there will be no device.
    pub fn refuse(self, reason: &str) -> io::Result<()> {
        message::send_text(&self.0, Kind::Failed, reason)
    }

    /// Serves the device, and ends this process when the parent goes.
    pub fn serve(self, renderers: Vec<Box<dyn Renderer>>, adapter: &str) -> io::Result<Infallible> {
        let mut hostmem_size = 0_u64;
        (&self.0).read_exact(hostmem_size.as_mut_bytes())?;
        let listener = UnixListener::from(self.receive_descriptor()?);
        let inflight_file = File::from(self.receive_descriptor()?);
        let display = ParentDisplay(self.receive_descriptor()?.into());

        let server = Server::new(renderers, hostmem_size, Box::new(display))?;
        let gpu = server.gpu().clone();
        let inflight_memory = Arc::new(SharedMemory::open(inflight_file)?);
        let inflight = InflightRegion::new(&inflight_memory).ok_or(io::ErrorKind::InvalidData)?;
        gpu.set_inflight_region(inflight);

        message::send_text(&self.0, Kind::Ready, adapter)?;
        let control = Arc::new(ControlSocket {
            writer: Mutex::new(self.0.try_clone()?),
            config_changed: AtomicBool::new(false),
        });

        let interrupt = control.clone();
        thread::Builder::new()
            .name("vhost-user-accept".to_owned())
            .spawn(move || {
                if let Err(error) = server.serve_with(&listener, Some(interrupt)) {
                    log::error!("the renderer's process has failed: {error}");
                }
                exit_at_once(0);
            })?;

        while let Ok(request) = Message::receive(&self.0) {
            control.handle_request(&request, &gpu);
        }
        exit_at_once(0)
    }

    fn receive_descriptor(&self) -> io::Result<OwnedFd> {
        let (_, file) = self.0.recv_with_fd(&mut [0])?;
        Ok(file.ok_or(io::ErrorKind::InvalidData)?.into())
    }
}

/// Ends this process without running its exit handlers. A back end has nothing to save, and the
/// handlers would pull DXVK from under its threads.
#[expect(unsafe_code, reason = "the standard library has no such exit")]
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions, and runs no more of this process's code.
    unsafe { libc::_exit(status.into()) }
}

/// The child's end of the control socket.
struct ControlSocket {
    writer: Mutex<UnixStream>,
    /// The device has signalled a change of configuration, which the next reply will pass on. Only
    /// a request of the parent's causes one.
    config_changed: AtomicBool,
}

impl ControlSocket {
    fn handle_request(&self, request: &Message, gpu: &Gpu) {
        let kind = request.kind;
        match kind {
            Kind::Resize => {
                let Size { width, height } = request.arguments();
                gpu.set_display_size(DisplaySize::exact(width, height).unwrap_or_default());
                self.send(kind, &self.events(gpu), None);
            }
            Kind::ClearEvents => {
                let events: u32 = request.arguments();
                gpu.write_config(offset_of!(Config, events_clear), events.as_bytes());
                self.send(kind, &self.events(gpu), None);
            }
            Kind::BlueScreen => {
                let picture = gpu.blue_screen();
                self.send(kind, &(), picture.as_ref().map(Picture::rows));
            }
            Kind::Usage => self.send(kind, &UsageReply::from(gpu.usage()), None),
            _ => log::error!("the renderer's process was sent {kind:?}, which is no request"),
        }
    }

    fn events(&self, gpu: &Gpu) -> EventsReply {
        let mut config = Config::default();
        gpu.read_config(0, config.as_mut_bytes());
        EventsReply {
            events_read: config.events_read,
            config_changed: self.config_changed.swap(false, Ordering::Relaxed).into(),
        }
    }

    fn send(
        &self,
        kind: Kind,
        arguments: &(impl IntoBytes + Immutable),
        picture: Option<Rows<'_>>,
    ) {
        // If the parent has gone, this process is about to end.
        let _ = message::send(&self.writer.lock(), kind, arguments, picture);
    }
}

impl Interrupt for ControlSocket {
    /// vhost-user carries this interrupt itself, on the queue's call eventfd.
    fn queue_used(&self, _: u16) {}

    fn config_changed(&self) {
        self.config_changed.store(true, Ordering::Relaxed);
    }

    fn needs_reset(&self) {
        self.send(Kind::NeedsReset, &(), None);
    }
}

/// The parent's display, reached through the display socket.
struct ParentDisplay(UnixStream);

impl ParentDisplay {
    /// Waits until the parent has made the call, as the guest takes the response to a flush to mean
    /// that its frame is on the screen.
    fn call(
        &mut self,
        kind: Kind,
        arguments: &(impl IntoBytes + Immutable),
        picture: Option<Rows<'_>>,
    ) {
        // If the parent has gone, this process is about to end.
        if message::send(&self.0, kind, arguments, picture).is_ok() {
            let _ = self.0.read_exact(&mut [0]);
        }
    }
}

impl Display for ParentDisplay {
    fn present(&mut self, frame: Frame<'_>) {
        let place = FramePlace {
            screen: Size {
                width: frame.width,
                height: frame.height,
            },
            x: frame.damage.x,
            y: frame.damage.y,
        };
        self.call(Kind::Frame, &place, Some(frame.rows));
    }

    fn turn_off(&mut self) {
        self.call(Kind::TurnOff, &(), None);
    }

    fn release(&mut self) {
        self.call(Kind::Release, &(), None);
    }

    fn set_cursor_shape(&mut self, shape: CursorShape) {
        let hot_spot = HotSpot {
            x: shape.hot_x,
            y: shape.hot_y,
        };
        self.call(Kind::CursorShape, &hot_spot, Some(shape.picture.rows()));
    }

    fn move_cursor(&mut self, position: Option<(i32, i32)>) {
        match position {
            Some((x, y)) => self.call(Kind::MoveCursor, &CursorPosition { x, y }, None),
            None => self.call(Kind::HideCursor, &(), None),
        }
    }
}
