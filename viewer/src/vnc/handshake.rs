//! The start of a connection (RFC 6143, sections 7.1 to 7.3): agrees on a version, and checks the
//! password. Appendix A of the RFC has the differences between versions.

use std::io::{self, Write};

use super::password::{Password, random_bytes};
use super::rfb::{self, protocol_error, read};
use super::socket::Stream;
use super::throttle::PasswordThrottle;

// The security types.
const SECURITY_INVALID: u8 = 0;
const SECURITY_NONE: u8 = 1;
const SECURITY_VNC_AUTHENTICATION: u8 = 2;

// The values of the SecurityResult message.
const RESULT_OK: u32 = 0;
const RESULT_FAILED: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    V3_3,
    V3_7,
    V3_8,
}

/// Tells a client that the server is full. This uses version 3.3, the only one in which a server
/// can give its reason without waiting for an answer.
pub(super) fn reject(client: &mut impl Write) -> io::Result<()> {
    let mut message = b"RFB 003.003\n".to_vec();
    message.extend(u32::from(SECURITY_INVALID).to_be_bytes());
    message.extend(rfb::string("there are too many clients"));
    client.write_all(&message)
}

/// Takes a client as far as its ClientInit message.
pub(super) fn perform(
    client: &mut Stream<'_>,
    password: Option<&Password>,
    throttle: &PasswordThrottle,
) -> io::Result<()> {
    let version = agree_on_version(client)?;
    if let Some(password) = password {
        agree_on_security(client, version, SECURITY_VNC_AUTHENTICATION)?;
        check_password(client, version, password, throttle)?;
    } else {
        agree_on_security(client, version, SECURITY_NONE)?;
    }
    if password.is_some() || version == Version::V3_8 {
        client.write_all(&RESULT_OK.to_be_bytes())?;
    }

    // No client gets the screen to itself, whatever it asks for.
    let _shared_flag: u8 = read(client)?;
    Ok(())
}

fn agree_on_version(client: &mut Stream<'_>) -> io::Result<Version> {
    client.write_all(b"RFB 003.008\n")?;
    match &read::<[u8; 12]>(client)? {
        b"RFB 003.008\n" => Ok(Version::V3_8),
        b"RFB 003.007\n" => Ok(Version::V3_7),
        other if other.starts_with(b"RFB 003.") => Ok(Version::V3_3),
        _ => Err(protocol_error("it does not speak VNC")),
    }
}

fn agree_on_security(client: &mut Stream<'_>, version: Version, security: u8) -> io::Result<()> {
    // In version 3.3 the server decides. Later it offers a list, and ours has one entry.
    if version == Version::V3_3 {
        return client.write_all(&u32::from(security).to_be_bytes());
    }
    client.write_all(&[1, security])?;
    if read::<u8>(client)? != security {
        return Err(protocol_error(
            "it asks for a kind of security that was not offered",
        ));
    }
    Ok(())
}

fn check_password(
    client: &mut Stream<'_>,
    version: Version,
    password: &Password,
    throttle: &PasswordThrottle,
) -> io::Result<()> {
    let challenge = random_bytes()?;
    client.write_all(&challenge)?;
    let response: [u8; 16] = read(client)?;
    let is_right = response == password.response_to(challenge);
    throttle.delay(is_right, |delay| client.socket.pause(delay))?;
    if is_right {
        return Ok(());
    }

    client.write_all(&RESULT_FAILED.to_be_bytes())?;
    if version == Version::V3_8 {
        client.write_all(&rfb::string("wrong password"))?;
    }
    Err(protocol_error("its password is wrong"))
}
