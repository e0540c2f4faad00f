//! Reads a part of a container within its bounds, and knows its offset for the sake of errors.

use crate::error::{ErrorKind, ShaderError};
use crate::spec::Tag;
use crate::spec::token::{EXTENDED, WORD};

/// The format has no limit, but DXVK copies a name for each record that shares it.
const MAX_NAME_SIZE: usize = 4096;

/// Packs bytes into little-endian words. Zeros fill the last word.
pub(crate) fn to_words(bytes: &[u8]) -> Vec<u32> {
    let (whole, rest) = bytes.as_chunks::<WORD>();
    let mut words: Vec<u32> = whole.iter().copied().map(u32::from_le_bytes).collect();
    if !rest.is_empty() {
        let mut last = [0; WORD];
        last[..rest.len()].copy_from_slice(rest);
        words.push(u32::from_le_bytes(last));
    }
    words
}

/// A cursor over some of a container's bytes. A copy of one reads ahead without moving it.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    /// The bytes that are left.
    pub(crate) rest: &'a [u8],
    /// Where `rest` starts in the container.
    pub(crate) offset: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Moves past `size` bytes, and returns a reader of those.
    pub(crate) fn take(&mut self, size: usize) -> Result<Self, ErrorKind> {
        let Some((taken, rest)) = self.rest.split_at_checked(size) else {
            return Err(ErrorKind::Truncated);
        };
        let taken = Self {
            rest: taken,
            offset: self.offset,
        };
        self.rest = rest;
        self.offset += size;
        Ok(taken)
    }

    /// A reader of all that lies from `offset` bytes ahead.
    pub(crate) fn at(mut self, offset: u32) -> Result<Self, ErrorKind> {
        self.take(offset as usize)?;
        Ok(self)
    }

    /// The text that starts `offset` bytes ahead, without the zero that ends it.
    pub(crate) fn name_at(self, offset: u32) -> Result<&'a [u8], ErrorKind> {
        let text = self.at(offset)?.rest;
        match text.iter().take(MAX_NAME_SIZE).position(|&byte| byte == 0) {
            Some(size) => Ok(&text[..size]),
            None => Err(ErrorKind::EndlessName),
        }
    }

    pub(crate) fn tag(&mut self) -> Result<Tag, ErrorKind> {
        self.word().map(u32::to_le_bytes)
    }

    pub(crate) fn word(&mut self) -> Result<u32, ErrorKind> {
        let bytes = *self.rest.first_chunk().ok_or(ErrorKind::Truncated)?;
        self.take(WORD)?;
        Ok(u32::from_le_bytes(bytes))
    }

    /// All that is left, with zeros to fill the last word.
    pub(crate) fn words(self) -> Vec<u32> {
        to_words(self.rest)
    }

    /// Reads an opcode or an operand token, and skips the tokens that extend it. Those hold
    /// modifiers and hints, for which any value is safe.
    pub(crate) fn token(&mut self) -> Result<u32, ErrorKind> {
        let token = self.word()?;
        let mut last = token;
        while last & EXTENDED != 0 {
            last = self.word()?;
        }
        Ok(token)
    }

    /// Reads one item, such as a header or an instruction. An error gets the item's offset.
    pub(crate) fn item<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, ErrorKind>,
    ) -> Result<T, ShaderError> {
        let start = self.offset;
        read(self).map_err(|kind| kind.at(start))
    }
}
