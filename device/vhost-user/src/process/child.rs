//! The child's half: a back end whose display is its parent's.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use despina_gpu::{
    CursorShape, Display, DisplaySize, Frame, Gpu, InflightRegion, Interrupt, Renderer, Rows,
};
use despina_renderer::SharedMemory;
use parking_lot::Mutex;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;

use super::link::{self, Kind, Note};
use crate::Server;

/// The process that started this one with [`GpuProcess`](crate::GpuProcess).
pub struct Parent(UnixStream);

impl Parent {
    /// It is at the other end of standard input.
    pub fn find() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    /// Tells it why there will be no device.
    pub fn refuse(self, reason: &str) -> io::Result<()> {
        link::send(&self.0, Kind::Failed, [0; 4], None, reason)
    }

    /// Serves the device, and ends this process when the parent goes.
    pub fn serve(self, renderers: Vec<Box<dyn Renderer>>, adapter: &str) -> io::Result<Infallible> {
        let mut hostmem_size = [0; 8];
        (&self.0).read_exact(&mut hostmem_size)?;
        let (listener, ledger, display) = (
            self.receive_file()?,
            self.receive_file()?,
            self.receive_file()?,
        );
        let display = Box::new(ParentsDisplay(OwnedFd::from(display).into()));
        let server = Server::new(renderers, u64::from_ne_bytes(hostmem_size), display)?;
        let ledger = InflightRegion::new(&Arc::new(SharedMemory::open(ledger)?))
            .ok_or(io::ErrorKind::InvalidData)?;
        server.gpu().set_inflight_region(ledger);

        link::send(&self.0, Kind::Ready, [0; 4], None, adapter)?;
        let (notes, gpu) = (
            Arc::new(Notes(Mutex::new(self.0.try_clone()?))),
            server.gpu().clone(),
        );
        let interrupt = notes.clone();
        thread::Builder::new()
            .name("vhost-user-accept".to_owned())
            .spawn(move || {
                server
                    .serve_with(&OwnedFd::from(listener).into(), Some(interrupt))
                    .unwrap_or_else(|error| {
                        log::error!("the renderer's process has failed: {error}");
                    });
                exit_at_once(0);
            })?;
        while let Ok(question) = Note::receive(&self.0) {
            notes.answer(&question, &gpu);
        }
        exit_at_once(0)
    }

    fn receive_file(&self) -> io::Result<File> {
        self.0
            .recv_with_fd(&mut [0])?
            .1
            .ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// Skips the exit handlers. A back end has nothing to save, and they would pull DXVK from under its
/// threads.
#[expect(unsafe_code, reason = "the standard library has no such exit")]
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(status.into()) }
}

struct Notes(Mutex<UnixStream>);

impl Notes {
    fn send(&self, kind: Kind, numbers: [u64; 4], picture: Option<Rows<'_>>) {
        // If the parent has gone, we are about to end.
        let _ = link::send(&self.0.lock(), kind, numbers, picture, "");
    }

    fn answer(&self, question: &Note, gpu: &Gpu) {
        let (mut numbers, mut picture) = ([0; 4], None);
        match (question.kind, question.words()) {
            (Kind::Resize, [width, height, ..]) => {
                gpu.set_display_size(DisplaySize::exact(width, height).unwrap_or_default())
            }
            (Kind::BlueScreen, _) => picture = gpu.blue_screen(),
            _ => {
                let usage = gpu.usage();
                numbers = [
                    usage.contexts as u64,
                    usage.resources as u64,
                    usage.mapped_blobs as u64,
                    usage.mapped_bytes,
                ];
            }
        }
        self.send(
            question.kind,
            numbers,
            picture.as_ref().map(|picture| picture.rows()),
        );
    }
}

impl Interrupt for Notes {
    /// The protocol has this one.
    fn queue_used(&self, _: u16) {}

    fn config_changed(&self) {
        self.send(Kind::ConfigChanged, [0; 4], None);
    }

    fn needs_reset(&self) {
        self.send(Kind::NeedsReset, [0; 4], None);
    }
}

struct ParentsDisplay(UnixStream);

impl ParentsDisplay {
    /// Waits until the parent has it, as the guest takes a flush's reply to mean that.
    fn call(&mut self, kind: Kind, words: [u32; 4], picture: Option<Rows<'_>>) {
        // If the parent has gone, we are about to end.
        let _ = link::send(&self.0, kind, words.map(u64::from), picture, "")
            .and_then(|()| self.0.read_exact(&mut [0]));
    }
}

impl Display for ParentsDisplay {
    fn present(
        &mut self,
        Frame {
            width,
            height,
            damage,
            rows,
        }: Frame<'_>,
    ) {
        self.call(Kind::Frame, [width, height, damage.x, damage.y], Some(rows));
    }

    fn turn_off(&mut self) {
        self.call(Kind::TurnOff, [0; 4], None);
    }

    fn release(&mut self) {
        self.call(Kind::Release, [0; 4], None);
    }

    fn set_cursor_shape(
        &mut self,
        CursorShape {
            picture,
            hot_x,
            hot_y,
        }: CursorShape,
    ) {
        self.call(
            Kind::CursorShape,
            [hot_x, hot_y, 0, 0],
            Some(picture.rows()),
        );
    }

    fn move_cursor(&mut self, position: Option<(i32, i32)>) {
        let words = position.map_or([0; 4], |(x, y)| {
            [1, x.cast_unsigned(), y.cast_unsigned(), 0]
        });
        self.call(Kind::CursorPosition, words, None);
    }
}
