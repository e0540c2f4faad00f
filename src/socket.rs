//! Unix sockets that we listen on.

use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, fchmod};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

const BACKLOG: i32 = 128;

/// Removes the socket's name when it is dropped.
pub(crate) struct Name(PathBuf);

impl Drop for Name {
    fn drop(&mut self) {
        // Someone else may have done so.
        let _ = fs::remove_file(&self.0);
    }
}

/// Only the owner may connect.
pub(crate) fn listen(path: &Path) -> Result<(UnixListener, Name)> {
    let listener = bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    Ok((listener, Name(path.to_owned())))
}

/// A socket that a server has left behind is replaced, and nothing else is.
fn bind(path: &Path) -> Result<UnixListener> {
    if let Ok(existing) = fs::symlink_metadata(path) {
        ensure!(existing.file_type().is_socket(), "it exists and is not a socket");
        match UnixStream::connect(path) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error.into()),
            Ok(_) => bail!("another server is listening there"),
        }
    }
    // Linux gives the name the socket's own permissions. A umask would hold for other threads' files too.
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    rustix::net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}
