//! passt, which turns the guest's frames into ordinary sockets of the host, and serves it DHCP.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionread;

use crate::HelperError;
use crate::helper::Helper;

const PROGRAM: &str = "passt";
/// For it to start.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// Passes what reaches an address of the host on to a port of the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    pub protocol: Protocol,
    pub host: SocketAddr,
    pub guest_port: u16,
}

/// passt ends when the socket closes, and is killed when this process ends.
pub fn start_passt(forwards: &[Forward]) -> Result<UnixStream, HelperError> {
    let failed = |error: io::Error| HelperError::Failed(PROGRAM, error.to_string());
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    let mut passt = Helper::start(PROGRAM, &theirs, |command, socket| {
        // In the background it would be no child of ours. Its default MTU of 65520 is too much for Windows's driver.
        command.args(["--foreground", "--quiet", "--mtu", "1500", "--fd", &socket.to_string()]);
        for Forward { protocol, host, guest_port } in forwards {
            command.arg(if *protocol == Protocol::Tcp { "--tcp-ports" } else { "--udp-ports" });
            command.arg(format!("{}/{}:{guest_port}", host.ip(), host.port()));
        }
    })?;
    match await_start(&mut passt, &ours, &theirs) {
        Ok(()) => passt.leave_running().map(|()| ours).map_err(failed),
        Err(error) => Err(passt.explain(&error)),
    }
}

/// It reads its socket once the ports are open and its sandbox is up, which is the only sign that it gives.
fn await_start(passt: &mut Helper, mut ours: &UnixStream, theirs: &UnixStream) -> io::Result<()> {
    // It is of no protocol, and comes from the address that passt assumes until the guest has spoken.
    const IGNORED_FRAME: [u8; 60] = [0xff; 60];
    ours.write_all(&[&60_u32.to_be_bytes()[..], &IGNORED_FRAME].concat())?;
    let deadline = Instant::now() + PATIENCE;
    while ioctl_fionread(theirs)? != 0 {
        passt.check_running()?;
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
