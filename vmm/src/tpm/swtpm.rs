//! swtpm, driven through its control channel as QEMU drives it (its `swtpm_ioctls(3)`).

use std::fs::DirBuilder;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use vmm_sys_util::sock_ctrl_msg::ScmSocket;

use super::{BUFFER_SIZE, HEADER_SIZE, claimed_size};
use crate::HelperError;
use crate::helper::Helper;

const PROGRAM: &str = "swtpm";
/// Making an RSA key can take minutes on a slow host.
const PATIENCE: Duration = Duration::from_secs(300);

const INIT: u32 = 2;
const SHUT_DOWN: u32 = 3;
const STOP: u32 = 14;
const SET_DATA_SOCKET: u32 = 16;
const SET_BUFFER_SIZE: u32 = 17;

/// After any error they may be out of step, and must not be used again.
pub(super) struct Channels {
    pub(super) control: UnixStream,
    pub(super) data: UnixStream,
}

impl Channels {
    /// Reads a reply with this many words after its status.
    fn reply(&mut self, words: usize) -> io::Result<()> {
        let mut status = [0; 4];
        self.control.read_exact(&mut status)?;
        match u32::from_be_bytes(status) {
            0 => self.control.read_exact(&mut vec![0; 4 * words]),
            error => Err(io::Error::other(format!("swtpm reports error {error:#x}"))),
        }
    }

    fn request(&mut self, words: &[u32], reply_words: usize) -> io::Result<()> {
        self.control.write_all(
            &words
                .iter()
                .flat_map(|word| word.to_be_bytes())
                .collect::<Vec<_>>(),
        )?;
        self.reply(reply_words)
    }

    fn connect(control: UnixStream) -> io::Result<Self> {
        let (data, theirs) = UnixStream::pair()?;
        [&control, &data]
            .iter()
            .try_for_each(|socket| socket.set_read_timeout(Some(PATIENCE)))?;
        control.send_with_fd(&SET_DATA_SOCKET.to_be_bytes()[..], theirs.as_raw_fd())?;
        let mut channels = Self { control, data };
        channels.reply(0)?;
        // This is when it first reads its state, and finds that damaged or in use.
        channels.power_on()?;
        Ok(channels)
    }

    pub(super) fn power_on(&mut self) -> io::Result<()> {
        self.request(&[STOP], 0)?;
        self.request(&[SET_BUFFER_SIZE, BUFFER_SIZE.into()], 3)?;
        self.request(&[INIT, 0], 0)
    }

    pub(super) fn run(&mut self, command: &[u8]) -> io::Result<Vec<u8>> {
        self.data.write_all(command)?;
        let mut response = vec![0; HEADER_SIZE];
        self.data.read_exact(&mut response)?;
        response.resize(
            claimed_size(&response)
                .ok_or_else(|| io::Error::other("its response has no sound size"))?,
            0,
        );
        self.data
            .read_exact(&mut response[HEADER_SIZE..])
            .map(|()| response)
    }

    /// When this returns, its state is saved.
    pub(super) fn shut_down(&mut self) -> io::Result<()> {
        self.request(&[SHUT_DOWN], 0)
    }
}

pub(super) fn start(state: &Path) -> Result<(Helper, Channels), HelperError> {
    let (control, theirs) = UnixStream::pair().map_err(failed)?;
    let is_new = !state.exists();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(state);
    made.map_err(|error| failed(format!("cannot make {}: {error}", state.display())))?;
    let started = Helper::start(PROGRAM, &theirs, |command, socket| {
        // Its options cannot hold a path with a comma, so it gets that as its working folder.
        command.current_dir(state).args([
            "socket",
            "--tpm2",
            "--terminate",
            "--tpmstate",
            "dir=.,mode=0600",
        ]);
        command
            .arg("--ctrl")
            .arg(format!("type=unixio,clientfd={socket}"));
    });
    drop(theirs);
    // An empty folder would later pass for a TPM that the guest has used.
    let mut swtpm = started.inspect_err(|_| drop(is_new.then(|| std::fs::remove_dir(state))))?;
    match Channels::connect(control) {
        Ok(channels) => {
            swtpm.stop_listening();
            Ok((swtpm, channels))
        }
        Err(error) => Err(swtpm.explain(&error)),
    }
}

pub(super) fn failed(cause: impl ToString) -> HelperError {
    HelperError::Failed(PROGRAM, cause.to_string())
}
