//! Takes the window's events to the machine, and notices when the window is lost.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SendError, SyncSender};

use despina_gpu::DisplaySize;
use despina_vmm::Request;
use despina_vmm::usb::Key;

use super::link::{Button, Event, Link};
use crate::hands::Hands;
use crate::{Seat, WindowOptions};

pub(super) struct Input {
    pub(super) link: Arc<Link>,
    pub(super) seat: Seat,
    pub(super) options: WindowOptions,
    /// Tells the output thread that the window can take an update.
    pub(super) ready: SyncSender<()>,
    /// Set when we end the window's process ourselves.
    pub(super) is_closing: Arc<AtomicBool>,
}

impl Input {
    /// Reports whether the window has opened, and returns when there is none.
    pub(super) fn run(self, report: &SyncSender<io::Result<()>>) {
        let opened = self.wait_until_open();
        let is_open = opened.is_ok();
        if let Err(SendError(Err(cause))) = report.send(opened) {
            self.warn(&format!("there is no window, as {cause}"));
        }
        if is_open && let Err(cause) = self.follow_events() {
            log::debug!("the window's link has ended: {cause}");
            self.warn("the window is lost, with the desktop or its own process");
        }
        self.link.hang_up();
    }

    fn warn(&self, loss: &str) {
        if !self.is_closing.load(Ordering::SeqCst) && !self.seat.remote.progress().has_ended {
            log::warn!("{loss}. The guest runs on. {}", self.options.advice_if_lost);
        }
    }

    fn wait_until_open(&self) -> io::Result<()> {
        match self.link.receive() {
            Ok((Event::Opened, _)) => Ok(()),
            Ok((Event::CannotOpen { reason }, _)) => Err(io::Error::other(reason)),
            _ => Err(io::Error::other(
                "the window's process has ended. RUST_LOG=debug shows what it says",
            )),
        }
    }

    fn allow_update(&self) {
        // If the channel is full, one is allowed already.
        let _ = self.ready.try_send(());
    }

    /// Succeeds if the user has closed the window. However it ends, all keys and buttons are let
    /// go.
    fn follow_events(&self) -> io::Result<()> {
        let mut hands = Hands::new(&self.seat.usb);
        self.allow_update();
        loop {
            let (event, _) = self.link.receive()?;
            match event {
                Event::Opened | Event::CannotOpen { .. } => {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                Event::Updated => self.allow_update(),
                Event::Key { usage, is_down } => hands.set_key(Key(usage), is_down),
                Event::Motion { position } => hands.point(|pointer| pointer.position = position),
                Event::Button { button, is_down } => hands.point(|pointer| match button {
                    Button::Left => pointer.buttons.left = is_down,
                    Button::Right => pointer.buttons.right = is_down,
                    Button::Middle => pointer.buttons.middle = is_down,
                }),
                Event::Wheel { notches } => hands.point(|pointer| pointer.wheel = notches),
                Event::FocusLost => hands.let_go(),
                Event::Resized {
                    size: [width, height],
                } => {
                    if self.options.resizes_guest {
                        self.seat
                            .gpu
                            .set_display_size(DisplaySize::nearest(width, height));
                    }
                }
                Event::CloseRequested if self.seat.remote.progress().has_ended => return Ok(()),
                Event::CloseRequested => self.seat.remote.send(Request::Close),
                Event::Destroyed => {
                    self.seat.remote.send(Request::Shutdown);
                    return Ok(());
                }
            }
        }
    }
}
