//! Unix sockets that have a name in the file system.

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags, fchmod};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

const BACKLOG: i32 = 128;

/// A socket's file. It is removed when this value is dropped, unless another socket has taken its
/// path since.
pub(crate) struct SocketFile {
    path: PathBuf,
    ours: Metadata,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let Ok(found) = fs::symlink_metadata(&self.path) else {
            return;
        };
        if found.dev() == self.ours.dev() && found.ino() == self.ours.ino() {
            // The next server replaces a socket that is left behind.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Calls `work` with an address for this path. An address holds only 107 bytes, so a longer path
/// goes through a descriptor of its folder.
fn with_address<T>(
    path: &Path,
    work: impl FnOnce(&SocketAddrUnix) -> io::Result<T>,
) -> io::Result<T> {
    if let Ok(address) = SocketAddrUnix::new(path) {
        return work(&address);
    }

    let folder = path.parent().ok_or(Errno::NAMETOOLONG)?;
    let name = path.file_name().ok_or(Errno::NAMETOOLONG)?;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = rustix::fs::open(Path::new(".").join(folder), flags, Mode::empty())?;
    let short_path = Path::new("/proc/self/fd")
        .join(folder.as_raw_fd().to_string())
        .join(name);
    work(&SocketAddrUnix::new(short_path)?)
}

fn new_socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)
}

/// Connects to a socket, however long its path is.
pub(crate) fn connect(path: &Path) -> io::Result<UnixStream> {
    let socket = new_socket(SocketFlags::empty())?;
    with_address(path, |address| Ok(rustix::net::connect(&socket, address)?))?;
    Ok(socket.into())
}

/// Makes a socket to which only its owner may connect.
pub(crate) fn listen(path: &Path) -> Result<(UnixListener, SocketFile)> {
    bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

/// Fails as `listen` would for a place that is missing or taken, but changes nothing.
pub(crate) fn check(path: &Path) -> Result<()> {
    is_left_behind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    Ok(())
}

/// Whether a server has left a socket there. Anything else that has the name is an error.
fn is_left_behind(path: &Path) -> Result<bool> {
    let Ok(existing) = fs::symlink_metadata(path) else {
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        ensure!(folder.is_dir(), "there is no such folder");
        return Ok(false);
    };
    ensure!(
        existing.file_type().is_socket(),
        "it exists and is not a socket"
    );

    // A server that is frozen would keep a blocking socket waiting.
    let client = new_socket(SocketFlags::NONBLOCK)?;
    match with_address(path, |address| Ok(rustix::net::connect(&client, address)?)) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(true),
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error.into()),
        _ => bail!("another server is listening there"),
    }
}

fn bind(path: &Path) -> Result<(UnixListener, SocketFile)> {
    if is_left_behind(path)? {
        fs::remove_file(path)?;
    }

    // Linux gives the file the socket's own permissions. A umask would hold for other threads'
    // files too.
    let socket = new_socket(SocketFlags::empty())?;
    fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    with_address(path, |address| Ok(rustix::net::bind(&socket, address)?))?;
    let file = SocketFile {
        path: path.to_owned(),
        ours: fs::symlink_metadata(path)?,
    };
    rustix::net::listen(&socket, BACKLOG)?;
    Ok((socket.into(), file))
}
