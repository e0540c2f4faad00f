//! Runs one of QEMU's tools on an image whose files are already open.

#![expect(unsafe_code, reason = "runs code between fork and exec")]

use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};

use crate::disk::chain::Chain;
use crate::disk::qcow2::Header;
use crate::disk::source::ImageFile;
use crate::helper::{Helper, HelperError};

/// One of QEMU's tools, at work on an image.
pub(super) struct Tool {
    pub(super) helper: Helper,
    /// The tool holds the other end, so this socket reads as closed once the tool has ended.
    exit_socket: UnixStream,
}

impl Tool {
    /// `configure` gets the name by which the tool can open the image.
    pub(super) fn start(
        program: &'static str,
        chain: &Chain,
        configure: impl FnOnce(&mut Command, &str),
    ) -> io::Result<Self> {
        let mut descriptors = Vec::new();
        let image = format!("json:{}", describe_chain(chain, &mut descriptors));

        let (exit_socket, theirs) = UnixStream::pair()?;
        let started = Helper::start(program, &theirs, |command, _| {
            configure(command, &image);

            // The tool shares our locks through these descriptors, so an image stays locked for as
            // long as the tool could write to it.
            for descriptor in descriptors {
                let inherit = move || {
                    // SAFETY: `chain` keeps the descriptor open until the child has started.
                    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
                    fcntl_setfd(descriptor, FdFlags::empty()).map_err(io::Error::from)
                };
                // SAFETY: `inherit` only calls `fcntl`, which is safe to call after a fork.
                unsafe { command.pre_exec(inherit) };
            }
        });

        match started {
            Ok(helper) => Ok(Self {
                helper,
                exit_socket,
            }),
            Err(HelperError::Missing(_)) => Err(io::Error::other(format!(
                "{program} is not installed. On Debian, run: sudo apt install qemu-utils"
            ))),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// Waits for the tool to end.
    pub(super) fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.exit_socket.set_read_timeout(timeout)?;
        self.exit_socket.read_to_end(&mut Vec::new())?;
        Ok(())
    }
}

/// Returns the chain as QEMU's block options, and notes the descriptors that those name. The
/// options hold no text from a user or an image, so nothing needs escaping.
fn describe_chain(chain: &Chain, descriptors: &mut Vec<RawFd>) -> String {
    let file = describe_file(&chain.file, descriptors);
    if chain.header.is_none() {
        return format!(r#"{{"driver":"raw","file":{file}}}"#);
    }

    let data_file = match &chain.data_file {
        Some(file) => format!(r#","data-file":{}"#, describe_file(file, descriptors)),
        None => String::new(),
    };
    let backing = match &chain.backing {
        Some(backing) => describe_chain(backing, descriptors),
        None => "null".to_owned(),
    };
    format!(r#"{{"driver":"qcow2","file":{file},"backing":{backing}{data_file}}}"#)
}

fn describe_file(file: &ImageFile, descriptors: &mut Vec<RawFd>) -> String {
    let descriptor = file.file.as_raw_fd();
    descriptors.push(descriptor);

    let driver = if file.is_block_device {
        "host_device"
    } else {
        "file"
    };
    format!(r#"{{"driver":"{driver}","filename":"/proc/self/fd/{descriptor}","locking":"off"}}"#)
}

/// Has `qemu-img` grow a qcow2 image.
pub(in crate::disk) fn resize(chain: &Chain, size: u64) -> io::Result<()> {
    let mut tool = Tool::start("qemu-img", chain, |command, image| {
        command.args(["resize", image, &size.to_string()]);
    })?;
    tool.wait(None)?;

    if Header::read(&chain.file)?.is_some_and(|header| header.size() == size) {
        return Ok(());
    }
    let symptom = io::Error::other("the size has not changed");
    Err(io::Error::other(tool.helper.explain(&symptom)))
}
