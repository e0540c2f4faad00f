//! Reads a part of a container, and knows where it is.

use std::ops::Range;

use super::error::{ErrorKind, ShaderError};

pub(crate) const WORD: usize = size_of::<u32>();
/// In an opcode or operand token: another token follows.
pub(crate) const EXTENDED: u32 = 1 << 31;
/// The format has no limit, but DXVK copies a name for each record that shares it.
const MAX_NAME_SIZE: usize = 4096;

pub(crate) fn bits(token: u32, range: Range<u32>) -> u32 {
    token >> range.start & ((1 << range.len()) - 1)
}

/// Zeros fill the last word.
pub(crate) fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes
        .chunks(WORD)
        .map(|word| {
            word.iter()
                .rfold(0, |high, &byte| high << 8 | u32::from(byte))
        })
        .collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) rest: &'a [u8],
    /// From the container's start.
    pub(crate) offset: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn take(&mut self, size: usize) -> Result<Self, ErrorKind> {
        let (taken, rest) = self
            .rest
            .split_at_checked(size)
            .ok_or(ErrorKind::Truncated)?;
        let offset = self.offset;
        *self = Self {
            rest,
            offset: offset + size,
        };
        Ok(Self {
            rest: taken,
            offset,
        })
    }

    pub(crate) fn after(mut self, size: u32) -> Result<Self, ErrorKind> {
        self.take(size as usize).map(|_| self)
    }

    pub(crate) fn name_at(self, offset: u32) -> Result<&'a [u8], ErrorKind> {
        let text = self.after(offset)?.rest;
        let size = text.iter().take(MAX_NAME_SIZE).position(|&byte| byte == 0);
        size.map(|size| &text[..size]).ok_or(ErrorKind::EndlessName)
    }

    pub(crate) fn tag(&mut self) -> Result<[u8; WORD], ErrorKind> {
        self.take(WORD)?
            .rest
            .try_into()
            .map_err(|_| ErrorKind::Truncated)
    }

    pub(crate) fn word(&mut self) -> Result<u32, ErrorKind> {
        self.tag().map(u32::from_le_bytes)
    }

    /// All that is left, with zeros to fill the last word.
    pub(crate) fn words(self) -> Vec<u32> {
        to_words(self.rest)
    }

    /// Reads an opcode or operand token. Those that extend it hold modifiers and hints, which any
    /// value suits.
    pub(crate) fn token(&mut self) -> Result<u32, ErrorKind> {
        let token = self.word()?;
        let mut last = token;
        while last & EXTENDED != 0 {
            last = self.word()?;
        }
        Ok(token)
    }

    /// Reads one thing, and blames its start for any kind.
    pub(crate) fn item<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, ErrorKind>,
    ) -> Result<T, ShaderError> {
        let start = self.offset;
        read(self).map_err(|kind| kind.at(start))
    }
}
