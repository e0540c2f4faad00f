//! Has QEMU's tools serve the kinds of qcow2 that imago does not know.
//!
//! They get the files that we have opened, vetted and locked, and never look up a name that is in
//! an image.

#![expect(unsafe_code, reason = "runs code between fork and exec")]

mod nbd;

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use imago::io_buffers::{IoVector, IoVectorMut};
use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd};

use self::nbd::Client;
use super::Backend;
use super::chain::Chain;
use super::qcow2::Header;
use super::source::ImageFile;
use crate::helper::{Helper, HelperError};

/// For `qemu-nbd` to store its bitmaps and mark the image as clean. What the guest wrote has been
/// flushed by then.
const TIME_TO_CLOSE: Duration = Duration::from_secs(30);

/// One of QEMU's tools, at work on an image.
struct Tool {
    helper: Helper,
    /// It holds the other end, so this reads as closed once it has ended.
    presence: UnixStream,
}

impl Tool {
    /// `configure` gets the name by which the tool can open the image.
    fn start(
        program: &'static str,
        chain: &Chain,
        configure: impl FnOnce(&mut Command, &str),
    ) -> io::Result<Self> {
        let mut descriptors = Vec::new();
        let image = format!("json:{}", describe(chain, &mut descriptors));
        let (presence, theirs) = UnixStream::pair()?;
        let started = Helper::start(program, &theirs, |command, _| {
            configure(command, &image);
            // It shares our locks through these, so an image stays locked for as long as the tool
            // could write to it.
            for descriptor in descriptors {
                // SAFETY: `chain` keeps it open until the child has started, and `fcntl` is safe to
                // call after a fork.
                unsafe {
                    command.pre_exec(move || {
                        Ok(fcntl_setfd(
                            BorrowedFd::borrow_raw(descriptor),
                            FdFlags::empty(),
                        )?)
                    })
                };
            }
        });
        match started {
            Ok(helper) => Ok(Self { helper, presence }),
            Err(HelperError::Missing(_)) => Err(io::Error::other(format!(
                "{program} is not installed. On Debian, run: sudo apt install qemu-utils"
            ))),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn wait(&mut self, limit: Option<Duration>) -> io::Result<()> {
        self.presence.set_read_timeout(limit)?;
        self.presence.read_to_end(&mut Vec::new()).map(drop)
    }
}

/// The chain as QEMU's block options. It holds no text from a user or an image, so nothing needs
/// escaping.
fn describe(chain: &Chain, descriptors: &mut Vec<RawFd>) -> String {
    let mut describe_file = |file: &ImageFile| {
        let descriptor = file.file.as_raw_fd();
        descriptors.push(descriptor);
        let driver = if file.is_block_device {
            "host_device"
        } else {
            "file"
        };
        format!(
            r#"{{"driver":"{driver}","filename":"/proc/self/fd/{descriptor}","locking":"off"}}"#
        )
    };
    let file = describe_file(&chain.file);
    if chain.header.is_none() {
        return format!(r#"{{"driver":"raw","file":{file}}}"#);
    }
    let data_file = chain
        .data_file
        .as_ref()
        .map(|file| format!(r#","data-file":{}"#, describe_file(file)));
    let backing = chain
        .backing
        .as_ref()
        .map_or("null".to_owned(), |backing| describe(backing, descriptors));
    format!(
        r#"{{"driver":"qcow2","file":{file},"backing":{backing}{}}}"#,
        data_file.unwrap_or_default()
    )
}

pub(super) fn resize(chain: &Chain, size: u64) -> io::Result<()> {
    let mut tool = Tool::start("qemu-img", chain, |command, image| {
        command.args(["resize", image, &size.to_string()]);
    })?;
    tool.wait(None)?;
    if Header::read(&chain.file)?.is_some_and(|header| header.size() == size) {
        return Ok(());
    }
    Err(io::Error::other(
        tool.helper
            .explain(&io::Error::other("the size has not changed")),
    ))
}

/// An image that `qemu-nbd` serves to us alone.
pub(super) struct Server {
    client: Mutex<Client>,
    size: u64,
    tool: Tool,
    /// It keeps the image locked even if `qemu-nbd` dies.
    _file: File,
}

impl Server {
    pub(super) fn start(chain: &Chain) -> io::Result<Self> {
        // Only we can enter it, and it is gone as soon as we have connected.
        let folder = tempfile::Builder::new()
            .prefix("despina-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let mut tool = Tool::start("qemu-nbd", chain, |command, image| {
            // A socket's path must be short, which the folder's own may not be.
            command
                .current_dir(folder.path())
                .arg("--socket=/proc/self/cwd/socket");
            command.args([
                if chain.is_writable {
                    "--discard=unmap"
                } else {
                    "--read-only"
                },
                image,
            ]);
        })?;
        let client = match connect(&mut tool.helper, &File::open(folder.path())?) {
            Ok(client) => client,
            Err(symptom) => return Err(io::Error::other(tool.helper.explain(&symptom))),
        };
        tool.helper.stop_listening();
        Ok(Self {
            size: client.size(),
            client: Mutex::new(client),
            tool,
            _file: chain.file.file.try_clone()?,
        })
    }
}

fn connect(helper: &mut Helper, folder: &File) -> io::Result<Client> {
    let socket = format!("/proc/self/fd/{}/socket", folder.as_raw_fd());
    loop {
        match UnixStream::connect(&socket) {
            Ok(stream) => return Client::new(stream),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused
                ) => {}
            Err(error) => return Err(error),
        }
        helper.check_running()?;
        thread::sleep(Duration::from_millis(2));
    }
}

impl Backend for Server {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, mut buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()> {
        let mut bytes = vec![0; buffers.len().try_into().map_err(io::Error::other)?];
        let present = buffers
            .len()
            .min(self.size.saturating_sub(offset))
            .try_into()
            .map_err(io::Error::other)?;
        self.client.lock().read(&mut bytes[..present], offset)?;
        buffers.copy_from_slice(&bytes);
        Ok(())
    }

    fn write(&self, buffers: IoVector<'_>, offset: u64) -> io::Result<()> {
        let mut bytes = vec![0; buffers.len().try_into().map_err(io::Error::other)?];
        buffers.copy_into_slice(&mut bytes);
        self.client.lock().write(&bytes, offset)
    }

    fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        self.client.lock().write_zeros(range)
    }

    fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.client.lock().trim(range)
    }

    fn flush_to_host(&self) -> io::Result<()> {
        self.flush()
    }

    fn flush(&self) -> io::Result<()> {
        self.client.lock().flush()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It closes the image and ends when its client leaves.
        self.client.get_mut().disconnect();
        if let Err(error) = self.tool.wait(Some(TIME_TO_CLOSE)) {
            log::warn!("qemu-nbd has not closed its image: {error}");
        }
    }
}
