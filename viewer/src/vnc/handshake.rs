//! Agrees on a version, and checks the password.

use std::io::{self, Write};

use super::guesses::Guesses;
use super::password::{Password, random_bytes};
use super::socket::Stream;
use super::{read, refusal};

const NO_SECURITY: u8 = 1;
const CHALLENGE: u8 = 2;

const PASSED: u32 = 0;
const FAILED: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    V3_3,
    V3_7,
    V3_8,
}

/// Only in version 3.3 can a server give its reason without waiting for an answer (RFC 6143,
/// appendix A.1).
pub(super) fn turn_away(client: &mut impl Write) -> io::Result<()> {
    client.write_all(b"RFB 003.003\n\0\0\0\0\0\0\0\x1athere are too many clients")
}

pub(super) fn greet(
    client: &mut Stream<'_>,
    password: Option<&Password>,
    guesses: &Guesses,
) -> io::Result<()> {
    client.write_all(b"RFB 003.008\n")?;
    let version = match &read::<12>(client)? {
        b"RFB 003.008\n" => Version::V3_8,
        b"RFB 003.007\n" => Version::V3_7,
        other if other.starts_with(b"RFB 003.") => Version::V3_3,
        _ => return Err(refusal("it does not speak VNC")),
    };
    let security = if password.is_some() {
        CHALLENGE
    } else {
        NO_SECURITY
    };
    if version == Version::V3_3 {
        client.write_all(&u32::from(security).to_be_bytes())?;
    } else {
        client.write_all(&[1, security])?;
        if read(client)? != [security] {
            return Err(refusal(
                "it asks for a kind of security that was not offered",
            ));
        }
    }
    if let Some(password) = password {
        check_password(client, version, password, guesses)?;
    }
    if password.is_some() || version == Version::V3_8 {
        client.write_all(&PASSED.to_be_bytes())?;
    }
    // Whether it wants the screen to itself, which no client gets.
    read::<1>(client)?;
    Ok(())
}

fn check_password(
    client: &mut Stream<'_>,
    version: Version,
    password: &Password,
    guesses: &Guesses,
) -> io::Result<()> {
    let challenge = random_bytes()?;
    client.write_all(&challenge)?;
    let is_right = read(client)? == password.response_to(challenge);
    guesses.delay(is_right, |delay| client.socket.pause(delay))?;
    if is_right {
        return Ok(());
    }
    client.write_all(&FAILED.to_be_bytes())?;
    if version == Version::V3_8 {
        client.write_all(b"\0\0\0\x0ewrong password")?;
    }
    Err(refusal("its password is wrong"))
}
