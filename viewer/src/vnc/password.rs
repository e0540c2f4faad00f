//! Passwords: making one, reading one from a file, and answering a challenge with it (RFC 6143,
//! section 7.2.2).

use std::io;

use des::Des;
use des::cipher::{BlockDecrypt, BlockEncrypt, KeyInit};
use rustix::rand::{GetRandomFlags, getrandom};

/// All that the protocol has room for.
const MAX_LENGTH: usize = 8;

/// Letters and digits that cannot be taken for each other.
const ALPHABET: &[u8] = b"abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789";

/// Every `vncpasswd` encrypts its file with this.
const FILE_KEY: [u8; MAX_LENGTH] = [23, 82, 107, 6, 35, 78, 88, 7];

/// Why a text or a file cannot be a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PasswordError {
    #[error("its first line is empty")]
    Empty,
    #[error("it is {0} bytes long, and VNC has room for eight")]
    TooLong(usize),
    #[error(
        "it is neither text, in UTF-8 or in UTF-16 with a byte order mark, nor a file from \
         vncpasswd"
    )]
    NotText,
}

/// A password for VNC authentication, padded with zeros.
pub struct Password([u8; MAX_LENGTH]);

impl Password {
    pub fn new(text: &[u8]) -> Result<Self, PasswordError> {
        if text.is_empty() {
            return Err(PasswordError::Empty);
        }
        if text.len() > MAX_LENGTH {
            return Err(PasswordError::TooLong(text.len()));
        }
        let mut padded = [0; MAX_LENGTH];
        padded[..text.len()].copy_from_slice(text);
        Ok(Self(padded))
    }

    /// Makes a password, and also returns it as text.
    pub fn random() -> io::Result<(Self, String)> {
        let mut password = [0; MAX_LENGTH];
        for character in &mut password {
            // From so wide a number, no character is noticeably likelier than another.
            *character = ALPHABET[usize::from_ne_bytes(random_bytes()?) % ALPHABET.len()];
        }
        Ok((Self(password), password.escape_ascii().to_string()))
    }

    /// Takes what `vncpasswd` writes, or else the first line of a text, without the blanks at its
    /// end.
    pub fn from_file(contents: &[u8]) -> Result<Self, PasswordError> {
        // The first three cases are byte order marks.
        let text = match contents {
            [0xef, 0xbb, 0xbf, text @ ..] => text.to_vec(),
            [0xff, 0xfe, text @ ..] => from_utf16(text, u16::from_le_bytes)?,
            [0xfe, 0xff, text @ ..] => from_utf16(text, u16::from_be_bytes)?,
            _ => from_vncpasswd(contents).unwrap_or_else(|| contents.to_vec()),
        };
        if text
            .iter()
            .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
        {
            return Err(PasswordError::NotText);
        }
        let line = text
            .split(|byte| b"\r\n".contains(byte))
            .next()
            .unwrap_or_default();
        Self::new(line.trim_ascii_end())
    }

    /// Returns what a client that knows the password answers to a challenge.
    pub(super) fn response_to(&self, mut challenge: [u8; 16]) -> [u8; 16] {
        let cipher = cipher(self.0);
        for block in challenge.as_chunks_mut::<8>().0 {
            cipher.encrypt_block(block.into());
        }
        challenge
    }
}

/// Returns random bytes. `N` must be at most 256, a number that the kernel always gives whole.
pub(super) fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes[..], GetRandomFlags::empty())?;
    Ok(bytes)
}

/// VNC has the bits of a key's bytes the other way round.
fn cipher(key: [u8; MAX_LENGTH]) -> Des {
    Des::new(&key.map(u8::reverse_bits).into())
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Vec<u8>, PasswordError> {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    let text = String::from_utf16(&units).map_err(|_| PasswordError::NotText)?;
    Ok(text.into_bytes())
}

/// Decrypts a file from `vncpasswd`. Such a file has no header. It is known by its size, and by
/// being text only when it is decrypted.
fn from_vncpasswd(contents: &[u8]) -> Option<Vec<u8>> {
    // A second block is a password for viewing only, which we do not offer.
    let ([block] | [block, _], []) = contents.as_chunks::<MAX_LENGTH>() else {
        return None;
    };
    let mut block = *block;
    cipher(FILE_KEY).decrypt_block((&mut block).into());
    let password = str::from_utf8(&block).ok()?.trim_end_matches('\0');
    let is_plain_text_file = str::from_utf8(contents).is_ok_and(is_text);
    if is_plain_text_file || !is_text(password) {
        return None;
    }
    Some(password.into())
}

fn is_text(text: &str) -> bool {
    text.chars()
        .all(|character| !character.is_control() || character.is_ascii_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(contents: &[u8]) -> Result<[u8; MAX_LENGTH], PasswordError> {
        Password::from_file(contents).map(|password| password.0)
    }

    #[test]
    fn files_are_read_as_editors_shells_and_vncpasswd_save_them() {
        let files: [&[u8]; 9] = [
            b"secret",
            b"secret\r\n",
            b"secret \r\n",
            b"secret\nsomething else\n",
            b"\xef\xbb\xbfsecret\n",
            b"\xff\xfes\0e\0c\0r\0e\0t\0\r\0\n\0",
            b"\xfe\xff\0s\0e\0c\0r\0e\0t",
            // From TigerVNC's `vncpasswd -f`, without and with a password for viewing.
            b"\x2e\x2d\xbf\x57\x6e\xb0\x6c\x9e",
            b"\x2e\x2d\xbf\x57\x6e\xb0\x6c\x9e\xdb\xd8\x3c\xfd\x72\x7a\x14\x58",
        ];
        for file in files {
            assert_eq!(read(file), Ok(*b"secret\0\0"), "{}", file.escape_ascii());
        }
        assert_eq!(read(b"12345678"), Ok(*b"12345678"));
    }

    #[test]
    fn a_file_that_cannot_work_is_refused_for_its_cause() {
        assert_eq!(read(b"\nsecret"), Err(PasswordError::Empty));
        assert_eq!(read(b"123456789\n"), Err(PasswordError::TooLong(9)));
        assert_eq!(read(b"a\0b\0c\0"), Err(PasswordError::NotText));
    }
}
