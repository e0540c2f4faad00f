//! passt, which turns the guest's frames into ordinary sockets of the host, and serves it DHCP.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionread;

use super::access::{
    Access, Forward, GATEWAY_V4, GATEWAY_V6, GUEST, NameServer, PREFIX_LENGTH, Protocol,
};
use crate::HelperError;
use crate::helper::Helper;

const PROGRAM: &str = "passt";
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// passt ends when the socket closes, and is killed when this process ends. It does not enforce all
/// of `access`, so give that to the `Network` too.
pub fn start_passt(access: &Access) -> Result<UnixStream, HelperError> {
    let failed = |error: io::Error| HelperError::Failed(PROGRAM, error.to_string());
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    let mut passt = Helper::start(PROGRAM, &theirs, |command, socket| {
        // In the background it would be no child of ours. Its default MTU of 65520 is too much for
        // Windows's driver.
        command.args([
            "--foreground",
            "--quiet",
            "--mtu",
            "1500",
            "--fd",
            &socket.to_string(),
        ]);
        configure(command, access);
    })?;
    match await_start(&mut passt, &ours, &theirs) {
        Ok(()) => passt.leave_running().map(|()| ours).map_err(failed),
        Err(error) => Err(passt.explain(&error)),
    }
}

fn configure(command: &mut Command, access: &Access) {
    // By default it copies the host's addresses, and the gateway then hides the router, which is
    // often the name server.
    command.args([
        "--address",
        &GUEST.to_string(),
        "--netmask",
        &PREFIX_LENGTH.to_string(),
    ]);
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
    for Forward {
        protocol,
        host,
        guest_port,
    } in &access.forwards
    {
        command.arg(if *protocol == Protocol::Tcp {
            "--tcp-ports"
        } else {
            "--udp-ports"
        });
        command.arg(format!("{}/{}:{guest_port}", host.ip(), host.port()));
    }
}

/// It reads its socket once the ports are open and its sandbox is up, which is the only sign that
/// it gives.
fn await_start(passt: &mut Helper, mut ours: &UnixStream, theirs: &UnixStream) -> io::Result<()> {
    // It is of no protocol, and comes from the address that passt assumes until the guest has
    // spoken.
    const IGNORED_FRAME: [u8; 60] = [0xff; 60];
    ours.write_all(&[&60_u32.to_be_bytes()[..], &IGNORED_FRAME].concat())?;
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
