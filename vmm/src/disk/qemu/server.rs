//! The backend that has `qemu-nbd` serve an image.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use imago::io_buffers::{IoVector, IoVectorMut};
use parking_lot::Mutex;

use super::nbd::Client;
use super::tool::Tool;
use crate::disk::backend::Backend;
use crate::disk::chain::Chain;
use crate::helper::Helper;

/// How long `qemu-nbd` may take to store its bitmaps and mark the image as clean. What the guest
/// wrote has been flushed before.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_INTERVAL: Duration = Duration::from_millis(2);

/// An image that `qemu-nbd` serves to us alone.
pub(in crate::disk) struct Server {
    client: Mutex<Client>,
    size: u64,
    tool: Tool,
    /// This file keeps the image locked even if `qemu-nbd` dies.
    _file: File,
}

impl Server {
    pub(in crate::disk) fn start(chain: &Chain) -> io::Result<Self> {
        // Only we can enter the socket's folder, and it is gone as soon as we have connected.
        let folder = tempfile::Builder::new()
            .prefix("despina-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;

        let mode = if chain.is_writable {
            "--discard=unmap"
        } else {
            "--read-only"
        };
        let mut tool = Tool::start("qemu-nbd", chain, |command, image| {
            // A socket's path must be short, which the folder's own may not be.
            command.current_dir(folder.path());
            command.args(["--socket=/proc/self/cwd/socket", mode, image]);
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

/// Connects as soon as the server listens, unless it ends first.
fn connect(helper: &mut Helper, folder: &File) -> io::Result<Client> {
    let socket = format!("/proc/self/fd/{}/socket", folder.as_raw_fd());
    loop {
        let error = match UnixStream::connect(&socket) {
            Ok(stream) => return Client::new(stream),
            Err(error) => error,
        };
        if !matches!(
            error.kind(),
            ErrorKind::NotFound | ErrorKind::ConnectionRefused
        ) {
            return Err(error);
        }
        helper.check_running()?;
        thread::sleep(CONNECT_INTERVAL);
    }
}

impl Backend for Server {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, mut buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()> {
        let mut bytes = vec![0; buffers.len().try_into().map_err(io::Error::other)?];

        // The server refuses to read beyond the end, so that part stays as zeros.
        let left = usize::try_from(self.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let present = bytes.len().min(left);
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
        // `qemu-nbd` closes the image and ends when its client leaves.
        self.client.get_mut().disconnect();
        if let Err(error) = self.tool.wait(Some(CLOSE_TIMEOUT)) {
            log::warn!("qemu-nbd has not closed its image: {error}");
        }
    }
}
