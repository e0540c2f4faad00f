//! The thread that starts children.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use super::process::Process;
use crate::channel::Channel;

/// A new child, and our end of its socket.
type Launched = io::Result<(Process, Channel)>;

/// Starts a renderer's process whenever a [`Supervisor`](crate::Supervisor) needs one.
///
/// It does so on a thread of its own, which nothing from a guest or a child ever reaches. So a
/// hypervisor that confines its threads can let this one alone start programs.
pub struct Launcher {
    requests: Sender<()>,
    children: Receiver<Launched>,
}

impl Launcher {
    /// `command` starts a program that calls [`Parent::serve`](crate::Parent::serve). Its standard
    /// input and output are replaced.
    ///
    /// The command should have no `pre_exec` hook. That would need a `fork`, which stalls the guest
    /// while its page tables are copied.
    pub fn new(mut command: Command) -> io::Result<Self> {
        // In a group of its own, the child does not get the terminal's Ctrl-C while the guest is
        // still shutting down.
        command.process_group(0).stdout(Stdio::null());

        let (requests, requested) = mpsc::channel();
        let (launched, children) = mpsc::channel();
        let run = move || {
            for () in requested {
                // If nobody takes the child, dropping it ends it.
                let _ = launched.send(launch(&mut command));
            }
        };
        thread::Builder::new()
            .name("launcher".to_owned())
            .spawn(run)?;
        Ok(Self { requests, children })
    }

    pub(super) fn launch(&self) -> Launched {
        self.requests.send(()).map_err(io::Error::other)?;
        self.children.recv().map_err(io::Error::other)?
    }
}

fn launch(command: &mut Command) -> Launched {
    let (ours, theirs) = Channel::pair()?;
    let child = command.stdin(theirs.0).spawn();
    // With our copy closed, the socket ends when the child does.
    command.stdin(Stdio::null());
    Ok((Process::new(child?)?, ours))
}
