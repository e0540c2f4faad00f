//! A running child, and the threads that listen to it.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use despina_gpu::{Display, HostmemMapper, Interrupt, ReservedWindow};
use despina_sandbox::Role;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, getsockname, listen,
    socket_with,
};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use vhost::vhost_user::{Error as ProtocolError, FrontendReqHandler};
use vmm_sys_util::sock_ctrl_msg::ScmSocket;

use super::front_end::FrontEnd;
use super::link::{self, Kind, Note};
use super::listeners::{Maps, hear_notes, show_frames};

/// The child's process. It can be polled for its end.
#[derive(Clone)]
pub(super) struct Handle(pub(super) Arc<OwnedFd>);

impl Handle {
    pub(super) fn kill(&self) {
        // This only fails if it has ended.
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

/// Dropping it ends the child. Once it has, nothing that the child sent has any more effect.
pub(super) struct Remote {
    pub(super) front_end: FrontEnd,
    notes: UnixStream,
    answers: Receiver<Note>,
    pub(super) process: Process,
}

pub(super) struct Process {
    child: Child,
    pub(super) handle: Handle,
    /// The child's own children may hold their other ends, so we shut them down ourselves.
    sockets: Vec<UnixStream>,
    listeners: Vec<JoinHandle<()>>,
}

impl Process {
    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn end(&mut self) -> io::Result<ExitStatus> {
        self.handle.kill();
        self.sockets
            .iter()
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        self.listeners
            .drain(..)
            .for_each(|listener| drop(listener.join()));
        self.child.wait()
    }

    /// Whatever ends the listener ends the child.
    fn listen(
        &mut self,
        socket: UnixStream,
        listen: impl FnOnce(&UnixStream) + Send + 'static,
    ) -> io::Result<()> {
        self.sockets.push(socket.try_clone()?);
        let handle = self.handle.clone();
        self.listeners.push(despina_sandbox::spawn(
            Role::Device,
            "gpu-child",
            move || {
                listen(&socket);
                handle.kill();
            },
        )?);
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.end());
    }
}

/// A connection that waits for its listener to accept it. vhost-user-backend takes no other kind.
///
/// The kernel picks an abstract name, so no folder is needed. The listener has room for one
/// connection, so if ours succeeds, nobody else's is ahead of it.
fn private_connection() -> io::Result<(UnixStream, UnixListener)> {
    let listener = socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    bind(&listener, &SocketAddrUnix::new_unnamed())?;
    listen(&listener, 0)?;
    let ours = socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    connect(&ours, &getsockname(&listener)?)?;
    let ours = UnixStream::from(ours);
    ours.set_nonblocking(false)?;
    Ok((ours, listener.into()))
}

#[expect(unsafe_code, reason = "the protocol's crate predates `AsFd`")]
fn duplicate(socket: &impl AsRawFd) -> io::Result<UnixStream> {
    // SAFETY: the socket is open for as long as it is borrowed.
    Ok(unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) }
        .try_clone_to_owned()?
        .into())
}

impl Remote {
    /// Returns the name of the child's adapter too.
    pub(super) fn start(
        mut command: Command,
        (window, ledger): (ReservedWindow, RawFd),
        mut display: Box<dyn Display>,
        interrupt: Arc<dyn Interrupt>,
    ) -> io::Result<(Self, String)> {
        let ((mut notes, their_notes), (frames, their_frames)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let (main, listener) = private_connection()?;
        notes.write_all(&window.size().to_ne_bytes())?;
        for file in [listener.as_raw_fd(), ledger, their_frames.as_raw_fd()] {
            notes.send_with_fd(&[0][..], file)?;
        }
        // In a group of its own, it does not get the terminal's Ctrl-C while the guest is still
        // shutting down.
        let child = command
            .process_group(0)
            .stdin(OwnedFd::from(their_notes))
            .stdout(Stdio::null())
            .spawn()?;
        drop((command, listener, their_frames));
        let handle = Handle(Arc::new(pidfd_open(
            Pid::from_child(&child),
            PidfdFlags::empty(),
        )?));
        let mut process = Process {
            child,
            handle,
            sockets: vec![main.try_clone()?],
            listeners: Vec::new(),
        };

        let adapter = match Note::receive(&notes) {
            Ok(Note {
                kind: Kind::Ready,
                text,
                ..
            }) => text,
            Ok(Note { text, .. }) => return Err(io::Error::other(text)),
            Err(_) => {
                return Err(io::Error::other(format!(
                    "the renderer's process ended with {}",
                    process.end()?
                )));
            }
        };
        let mut maps = FrontendReqHandler::new(Arc::new(Maps(window))).map_err(io::Error::other)?;
        maps.set_reply_ack_flag(true);
        let front_end = FrontEnd::connect(main, &maps.get_tx_raw_fd()).map_err(io::Error::other)?;
        let (answer, answers) = mpsc::sync_channel(1);
        process.listen(notes.try_clone()?, move |socket| {
            drop(hear_notes(socket, &*interrupt, &answer))
        })?;
        process.listen(frames, move |socket| {
            drop(show_frames(socket, &mut *display))
        })?;
        process.listen(duplicate(&maps)?, move |_| {
            while matches!(
                maps.handle_request(),
                Ok(_) | Err(ProtocolError::ReqHandlerError(_))
            ) {}
        })?;
        Ok((
            Self {
                front_end,
                notes,
                answers,
                process,
            },
            adapter,
        ))
    }

    pub(super) fn ask(&self, kind: Kind, [first, second]: [u32; 2]) -> io::Result<Note> {
        link::send(
            &self.notes,
            kind,
            [first.into(), second.into(), 0, 0],
            None,
            "",
        )?;
        self.answers.recv().map_err(io::Error::other)
    }
}
