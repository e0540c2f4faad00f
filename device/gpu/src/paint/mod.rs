//! The paint thread: every move of pixels, in the order in which the guest asked for them.

mod backing;
mod blit;
mod screen;
mod surface;

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use despina_renderer::{Rect, ResourceId, guest_warn};

pub(crate) use self::backing::Backing;
pub(crate) use self::blit::{Blit, MAX_PIXELS};
pub(crate) use self::screen::Scanout;
use self::screen::Screen;
pub(crate) use self::surface::{Layout, Surface};
use crate::Display;
use crate::control::Error;
use crate::queues::{Queues, Responder};

/// How often a frame for which the GPU had no time is tried again.
const RETRY_PERIOD: Duration = Duration::from_millis(100);

/// A rectangle of an image, and the guest's pages that hold as many pixels.
pub(crate) struct Transfer {
    pub(crate) image: Surface,
    pub(crate) rect: Rect,
    pub(crate) pages: Surface,
}

pub(crate) enum Job {
    /// Only has its reply wait for the jobs before it.
    Nothing,
    ToHost(Transfer),
    FromHost(Transfer),
    Blit {
        blits: Vec<Blit>,
        has_failed: bool,
    },
    /// `None` turns the screen off.
    Show(Option<Scanout>),
    /// The scanout's resource is gone. The last picture stays on the screen.
    Freeze,
    Flush(Rect),
    /// A shape comes with its hot spot.
    Cursor {
        shape: Option<(Surface, u32, u32)>,
        position: Option<(i32, i32)>,
    },
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every message is of the large kind"
)]
enum Message {
    Paint(Job, Responder),
    Abandon,
    Reset,
    Free(Box<dyn Send>),
}

/// The control thread's end.
pub(crate) struct Painter {
    /// The resource that the jobs given so far leave on the screen.
    pub(crate) scanout: Option<ResourceId>,
    messages: Option<Sender<Message>>,
    thread: Option<JoinHandle<()>>,
}

impl Painter {
    pub(crate) fn start(display: Box<dyn Display>) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("gpu-paint".to_owned())
            .spawn(move || serve(&messages, Screen::new(display)))?;
        Ok(Self {
            scanout: None,
            messages: Some(sender),
            thread: Some(thread),
        })
    }

    pub(crate) fn show(&mut self, scanout: Option<Scanout>) -> Job {
        self.scanout = scanout.as_ref().map(|scanout| scanout.resource);
        Job::Show(scanout)
    }

    /// The job after which the paint thread no longer uses a resource.
    pub(crate) fn forget(&mut self, resource: ResourceId) -> Job {
        self.scanout
            .take_if(|shown| *shown == resource)
            .map_or(Job::Nothing, |_| Job::Freeze)
    }

    /// For a resource that is gone at once. If it is on the screen, its last picture stays there.
    pub(crate) fn abandon(&mut self, resource: ResourceId) {
        if self.scanout.take_if(|shown| *shown == resource).is_some() {
            self.send(Message::Abandon);
        }
    }

    /// There are never more jobs than the queues have entries, as each holds a reply.
    pub(crate) fn paint(&self, job: Job, responder: Responder) {
        self.send(Message::Paint(job, responder));
    }

    /// Gigabytes take a while to free, which the control thread does not have.
    pub(crate) fn free(&self, memory: impl Send + 'static) {
        self.send(Message::Free(Box::new(memory)));
    }

    pub(crate) fn reset(&mut self) {
        self.scanout = None;
        self.send(Message::Reset);
    }

    /// If the thread has died, the message is dropped, which still replies.
    fn send(&self, message: Message) {
        if let Some(messages) = &self.messages {
            drop(messages.send(message));
        }
    }
}

impl Drop for Painter {
    fn drop(&mut self) {
        self.messages = None;
        if self
            .thread
            .take()
            .is_some_and(|thread| thread.join().is_err())
        {
            log::error!("the GPU's paint thread panicked");
        }
    }
}

fn serve(messages: &Receiver<Message>, mut screen: Screen) {
    let mut guest = None;
    loop {
        let first = match messages.recv_timeout(if screen.is_damaged() {
            RETRY_PERIOD
        } else {
            Duration::MAX
        }) {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        // Of the frames that are waiting, only the newest is worth taking.
        let batch: Vec<_> = first.into_iter().chain(messages.try_iter()).collect();
        let mut awaiting_frame = Vec::new();
        for message in batch {
            match message {
                Message::Abandon => screen.abandon(),
                Message::Reset => screen.release(),
                Message::Free(memory) => drop(memory),
                Message::Paint(_, owed) if !owed.guest().is_open() => {}
                Message::Paint(job, mut owed) => {
                    if let Err(error) = paint(job, &mut screen, guest.insert(owed.guest().clone()))
                    {
                        guest_warn!("the GPU cannot move pixels: {error}");
                        owed.set(error.response(), Vec::new());
                    }
                    // A reply tells the guest that its picture has been taken.
                    if screen.is_damaged() || !awaiting_frame.is_empty() {
                        awaiting_frame.push(owed);
                    }
                }
            }
        }
        if let Some(guest) = &guest {
            screen.refresh(guest);
        }
    }
}

fn paint(job: Job, screen: &mut Screen, guest: &Queues) -> Result<(), Error> {
    match job {
        Job::Nothing => {}
        Job::ToHost(Transfer { image, rect, pages }) => {
            pages.copy_to(guest, pages.whole(), &image, rect.x, rect.y)?
        }
        Job::FromHost(Transfer { image, rect, pages }) => {
            image.copy_to(guest, rect, &pages, 0, 0)?
        }
        Job::Blit { blits, has_failed } => {
            blit::run(&blits, guest, |resource, rect| {
                screen.damage_resource(resource, rect)
            })?;
            if has_failed {
                return Err(Error::Parameter("some of its commands were skipped"));
            }
        }
        Job::Show(scanout) => screen.show(scanout),
        Job::Freeze => screen.freeze(guest),
        Job::Flush(rect) => screen.damage(rect),
        Job::Cursor { shape, position } => screen.cursor(shape, position, guest)?,
    }
    Ok(())
}
