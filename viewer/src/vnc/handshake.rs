//! Agrees on a version, and checks the password.

use std::io::{self, Read, Write};
use std::thread;
use std::time::Duration;

use des::Des;
use des::cipher::{BlockEncrypt, KeyInit};
use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};

use super::{read, refusal};

const NO_SECURITY: u8 = 1;
const CHALLENGE: u8 = 2;

pub struct Password {
    key: [u8; 8],
    /// Held for a while after each wrong guess, so that all clients together guess slowly.
    turn: Mutex<()>,
}

impl Password {
    /// The protocol has room for one to eight bytes.
    pub fn new(text: &[u8]) -> Option<Self> {
        let key = std::array::from_fn(|index| text.get(index).map_or(0, |byte| byte.reverse_bits()));
        (1..=8).contains(&text.len()).then(|| Self { key, turn: Mutex::default() })
    }

    fn is_known_to(&self, client: &mut (impl Read + Write)) -> io::Result<bool> {
        let mut blocks = [[0; 8]; 2];
        getrandom(blocks.as_flattened_mut(), GetRandomFlags::empty())?;
        client.write_all(blocks.as_flattened())?;
        blocks.iter_mut().for_each(|block| Des::new(&self.key.into()).encrypt_block(block.into()));
        let (response, _turn) = (read::<16>(client)?, self.turn.lock());
        let is_right = response == blocks.as_flattened();
        if !is_right {
            thread::sleep(Duration::from_secs(1));
        }
        Ok(is_right)
    }
}

/// Only in version 3.3 can a server give its reason without waiting for an answer (RFC 6143, appendix A.1).
pub(super) fn turn_away(client: &mut impl Write) -> io::Result<()> {
    client.write_all(b"RFB 003.003\n\0\0\0\0\0\0\0\x1athere are too many clients")
}

pub(super) fn greet(client: &mut (impl Read + Write), password: Option<&Password>) -> io::Result<()> {
    client.write_all(b"RFB 003.008\n")?;
    let version = match &read::<12>(client)? {
        b"RFB 003.008\n" => 8,
        b"RFB 003.007\n" => 7,
        other if other.starts_with(b"RFB 003.") => 3,
        _ => return Err(refusal("it does not speak VNC")),
    };
    let security = if password.is_some() { CHALLENGE } else { NO_SECURITY };
    client.write_all(&if version == 3 { vec![0, 0, 0, security] } else { vec![1, security] })?;
    if version > 3 && read(client)? != [security] {
        return Err(refusal("it asks for a kind of security that was not offered"));
    }
    if !password.map_or(Ok(true), |password| password.is_known_to(client))? {
        client.write_all(if version == 8 { b"\0\0\0\x01\0\0\0\x0ewrong password" } else { b"\0\0\0\x01" })?;
        return Err(refusal("its password is wrong"));
    }
    if password.is_some() || version == 8 {
        client.write_all(&[0; 4])?;
    }
    // Whether it wants the screen to itself, which no client gets.
    read::<1>(client).map(drop)
}
