//! The parent's handle to a running child: its process, its sockets, and the threads that read
//! them.
//!
//! | Socket | Carries |
//! |---|---|
//! | vhost-user's own | Our requests to set up and reset the queues |
//! | vhost-user's back-end channel | The child's requests to map blobs |
//! | Control, the child's standard input | Our other requests, their replies, and `NeedsReset` |
//! | Display | Frames and the cursor |

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use despina_gpu::{Display, DisplaySize, HostmemMapper, Interrupt, Picture, ReservedWindow, Usage};
use despina_sandbox::Role;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, getsockname, listen,
    socket_with,
};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use vhost::vhost_user::FrontendReqHandler;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;
use zerocopy::{Immutable, IntoBytes};

use super::front_end::FrontEnd;
use super::handlers::{self, MapHandler};
use super::message::{self, EventsReply, Kind, Message, Size, UsageReply};

/// A running child. Dropping this ends the child, after which nothing that it sent has any effect.
pub(super) struct Child {
    pub(super) front_end: FrontEnd,
    control: UnixStream,
    replies: Receiver<Message>,
    pub(super) process: Process,
}

impl Child {
    /// Starts a child and waits until it is ready. Returns the name of its Vulkan adapter too.
    pub(super) fn start(
        command: Command,
        window: ReservedWindow,
        inflight: BorrowedFd<'_>,
        mut display: Box<dyn Display>,
        interrupt: Arc<dyn Interrupt>,
    ) -> io::Result<(Self, String)> {
        let (mut control, childs_control) = UnixStream::pair()?;
        let (frames, childs_frames) = UnixStream::pair()?;
        let (vhost_user, listener) = private_connection()?;

        // `Parent::serve` reads these in the same order.
        control.write_all(&window.size().to_ne_bytes())?;
        for file in [
            listener.as_raw_fd(),
            inflight.as_raw_fd(),
            childs_frames.as_raw_fd(),
        ] {
            control.send_with_fd(&[0][..], file)?;
        }
        let mut process = Process::spawn(command, childs_control)?;
        process.sockets.push(vhost_user.try_clone()?);
        // With our copies closed, the sockets end when the child does.
        drop(listener);
        drop(childs_frames);

        let adapter = await_ready(&control, &mut process)?;

        let mut maps =
            FrontendReqHandler::new(Arc::new(MapHandler(window))).map_err(io::Error::other)?;
        maps.set_reply_ack_flag(true);
        let front_end =
            FrontEnd::connect(vhost_user, &maps.get_tx_raw_fd()).map_err(io::Error::other)?;

        let (reply_sender, replies) = mpsc::sync_channel(1);
        process.spawn_reader(control.try_clone()?, move |socket| {
            handlers::serve_control(socket, &*interrupt, &reply_sender)
        })?;
        process.spawn_reader(frames, move |socket| {
            handlers::serve_display(socket, &mut *display)
        })?;
        process.spawn_reader(duplicate(&maps)?, move |_| handlers::serve_maps(&mut maps))?;

        let child = Self {
            front_end,
            control,
            replies,
            process,
        };
        Ok((child, adapter))
    }

    pub(super) fn resize(&self, size: DisplaySize) -> io::Result<EventsReply> {
        let size = Size {
            width: size.width(),
            height: size.height(),
        };
        Ok(self.request(Kind::Resize, &size)?.arguments())
    }

    pub(super) fn clear_events(&self, events: u32) -> io::Result<EventsReply> {
        Ok(self.request(Kind::ClearEvents, &events)?.arguments())
    }

    pub(super) fn blue_screen(&self) -> io::Result<Option<Picture>> {
        Ok(self.request(Kind::BlueScreen, &())?.picture)
    }

    pub(super) fn usage(&self) -> io::Result<Usage> {
        let reply: UsageReply = self.request(Kind::Usage, &())?.arguments();
        Ok(reply.into())
    }

    fn request(&self, kind: Kind, arguments: &(impl IntoBytes + Immutable)) -> io::Result<Message> {
        message::send(&self.control, kind, arguments, None)?;
        self.replies.recv().map_err(io::Error::other)
    }
}

/// Reads the child's first message, and returns the name of its adapter.
fn await_ready(control: &UnixStream, process: &mut Process) -> io::Result<String> {
    let Ok(message) = Message::receive(control) else {
        let status = process.end()?;
        return Err(io::Error::other(format!(
            "the renderer's process ended with {status}"
        )));
    };
    match message.kind {
        Kind::Ready => Ok(message.text),
        _ => Err(io::Error::other(message.text)),
    }
}

/// The child's process, and the threads that read from it.
pub(super) struct Process {
    child: process::Child,
    pub(super) pidfd: PidFd,
    /// The child's own children may hold the other ends of these, so we shut them down ourselves.
    sockets: Vec<UnixStream>,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    fn spawn(mut command: Command, stdin: UnixStream) -> io::Result<Self> {
        // In a group of its own, the child does not get the terminal's Ctrl-C while the guest is
        // still shutting down.
        let child = command
            .process_group(0)
            .stdin(OwnedFd::from(stdin))
            .stdout(Stdio::null())
            .spawn()?;
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok(Self {
            child,
            pidfd: PidFd(Arc::new(pidfd)),
            sockets: Vec::new(),
            readers: Vec::new(),
        })
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Kills the child if it is still running, and waits for it and for the threads.
    pub(super) fn end(&mut self) -> io::Result<ExitStatus> {
        self.pidfd.kill();
        for socket in &self.sockets {
            // This only fails if the socket is closed already.
            let _ = socket.shutdown(Shutdown::Both);
        }
        for reader in self.readers.drain(..) {
            // If the thread has panicked, it has said so itself.
            let _ = reader.join();
        }
        self.child.wait()
    }

    /// Starts a thread that reads a socket.
    fn spawn_reader(
        &mut self,
        socket: UnixStream,
        read: impl FnOnce(&UnixStream) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        self.sockets.push(socket.try_clone()?);
        let pidfd = self.pidfd.clone();
        let reader = despina_sandbox::spawn(Role::Device, "gpu-child", move || {
            // The child has either closed the socket or misused it, and is of no use in both cases.
            let _ = read(&socket);
            pidfd.kill();
        })?;
        self.readers.push(reader);
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// A file that names the child's process. It becomes readable when the process ends.
#[derive(Clone)]
pub(super) struct PidFd(Arc<OwnedFd>);

impl PidFd {
    pub(super) fn kill(&self) {
        // This only fails if the process has ended.
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

impl AsRawFd for PidFd {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Makes a connection that waits for its listener to accept it, as vhost-user-backend cannot take a
/// socket pair.
///
/// The kernel picks an abstract name, so no folder is needed. The listener has room for one
/// connection, so if ours succeeds, nobody else's is ahead of it.
fn private_connection() -> io::Result<(UnixStream, UnixListener)> {
    let new_socket = |flags| socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None);

    let listener = new_socket(SocketFlags::CLOEXEC)?;
    bind(&listener, &SocketAddrUnix::new_unnamed())?;
    listen(&listener, 0)?;

    let ours = new_socket(SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    connect(&ours, &getsockname(&listener)?)?;
    let ours = UnixStream::from(ours);
    ours.set_nonblocking(false)?;
    Ok((ours, listener.into()))
}

#[expect(unsafe_code, reason = "the protocol's crate predates `AsFd`")]
fn duplicate(socket: &impl AsRawFd) -> io::Result<UnixStream> {
    // SAFETY: `socket` keeps its descriptor open for as long as it is borrowed.
    let descriptor = unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) };
    Ok(descriptor.try_clone_to_owned()?.into())
}
