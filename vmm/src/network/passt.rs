//! passt, which turns the guest's frames into ordinary sockets of the host, and serves it DHCP.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionread;

use super::access::{Access, GATEWAY_V4, GATEWAY_V6, GUEST, NameServer, PREFIX_LENGTH, Protocol};
use crate::HelperError;
use crate::helper::Helper;

const PROGRAM: &str = "passt";
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts passt, and returns the socket for its frames.
///
/// passt ends when the socket closes, and is killed when this process ends. It does not enforce all
/// of `access`, so give that to the `Network` too.
pub fn start_passt(access: &Access) -> Result<UnixStream, HelperError> {
    let failed = |error: io::Error| HelperError::Failed(PROGRAM, error.to_string());
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    let mut passt = Helper::start(PROGRAM, &theirs, |command, socket| {
        // In the background, passt would be no child of ours.
        command.args(["--foreground", "--quiet"]);
        // Its default MTU of 65520 is too much for Windows's driver.
        command.args(["--mtu", "1500"]);
        command.args(["--fd", &socket.to_string()]);
        configure(command, access);
    })?;
    if let Err(error) = await_start(&mut passt, &ours, &theirs) {
        return Err(passt.explain(&error));
    }
    passt.leave_running().map_err(failed)?;
    Ok(ours)
}

fn configure(command: &mut Command, access: &Access) {
    // By default passt copies the host's addresses, and the gateway then hides the router, which is
    // often the name server.
    command.args(["--address", &GUEST.to_string()]);
    command.args(["--netmask", &PREFIX_LENGTH.to_string()]);
    for gateway in [GATEWAY_V4, GATEWAY_V6] {
        command.args(["--gateway", &gateway.to_string()]);
    }
    if !access.uses_loopback() {
        command.arg("--no-map-gw");
    }
    for server in &access.name_servers {
        let flag = match server {
            NameServer::Forwarded(gateway) if gateway.is_ipv4() => "--dns-forward",
            // IPv6's loopback is one address, to which the gateway's leads as it is.
            NameServer::Forwarded(_) | NameServer::Direct(_) => "--dns",
        };
        command.args([flag, &server.address().to_string()]);
    }
    for forward in &access.forwards {
        let flag = match forward.protocol {
            Protocol::Tcp => "--tcp-ports",
            Protocol::Udp => "--udp-ports",
        };
        let host = forward.host;
        let ports = format!("{}/{}:{}", host.ip(), host.port(), forward.guest_port);
        command.args([flag, &ports]);
    }
}

/// passt reads its socket once the ports are open and its sandbox is up, and gives no other sign of
/// that. So we send it a frame, and wait until that has gone from its end of the socket.
fn await_start(passt: &mut Helper, mut ours: &UnixStream, theirs: &UnixStream) -> io::Result<()> {
    // The frame is of no protocol, and comes from the address that passt assumes until the guest
    // has spoken.
    const FRAME_SIZE: u32 = 60;
    const IGNORED_FRAME: [u8; FRAME_SIZE as usize] = [0xff; _];
    ours.write_all(&[&FRAME_SIZE.to_be_bytes()[..], &IGNORED_FRAME].concat())?;

    let deadline = Instant::now() + START_TIMEOUT;
    while ioctl_fionread(theirs)? != 0 {
        passt.check_running()?;
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
