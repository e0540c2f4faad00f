//! Finds the chunks that DXVK reads, and puts chunks together again.

use super::encode::{Words, length};
use super::error::{ErrorKind, ShaderError};
use super::hash::seal;
use super::reader::{Reader, WORD};

/// The hash, which is not checked, and a version.
const IGNORED_HEADER_SIZE: usize = 20;
const HEADER_WORDS: usize = 8;

pub(crate) type Tag = [u8; WORD];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Code,
    Inputs,
    Outputs,
    PatchConstants,
    Classes,
}

const PARTS: usize = Part::Classes as usize + 1;

#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub(crate) tag: Tag,
    pub(crate) body: Reader<'a>,
}

impl Chunk<'_> {
    fn part(&self) -> Option<Part> {
        match &self.tag {
            b"SHDR" | b"SHEX" => Some(Part::Code),
            b"ISGN" | b"ISG1" => Some(Part::Inputs),
            b"OSGN" | b"OSG1" | b"OSG5" => Some(Part::Outputs),
            b"PCSG" | b"PSG1" => Some(Part::PatchConstants),
            b"IFCE" => Some(Part::Classes),
            _ => None,
        }
    }
}

/// A chunk for each [`Part`].
pub(crate) struct Container<'a>([Option<Chunk<'a>>; PARTS]);

impl<'a> Container<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, ShaderError> {
        let whole = Reader {
            rest: bytes,
            offset: 0,
        };
        let mut table = { whole }.item(|header| {
            ErrorKind::NotDxbc.unless(header.tag() == Ok(*b"DXBC"))?;
            header.take(IGNORED_HEADER_SIZE)?;
            whole.after(header.word()?)?;
            let count = header.word()?;
            header.take(count as usize * WORD)
        })?;
        let mut parts = [None; PARTS];
        while !table.rest.is_empty() {
            table
                .item(|table| whole.after(table.word()?))?
                .item(|reader| {
                    let (tag, size) = (reader.tag()?, reader.word()?);
                    let chunk = Chunk {
                        tag,
                        body: reader.take(size as usize)?,
                    };
                    let Some(part) = chunk.part() else {
                        return Ok(());
                    };
                    // Versions of DXVK differ in which of two they would take.
                    ErrorKind::RepeatedPart(part)
                        .unless(parts[part as usize].replace(chunk).is_none())
                })?;
        }
        Ok(Self(parts))
    }

    pub(crate) fn part(&self, part: Part) -> Result<Chunk<'a>, ShaderError> {
        self.0[part as usize].ok_or(ErrorKind::MissingPart(part).at(0))
    }
}

pub(crate) fn write(chunks: &[(Tag, Words)]) -> Vec<u8> {
    let size = |words: &[u32]| length(words).wrapping_mul(4);
    let mut words = vec![
        u32::from_le_bytes(*b"DXBC"),
        0,
        0,
        0,
        0,
        1,
        0,
        length(chunks),
    ];
    words.resize(HEADER_WORDS + chunks.len(), 0);
    for (place, (tag, body)) in chunks.iter().enumerate() {
        words[HEADER_WORDS + place] = size(&words);
        words.extend([u32::from_le_bytes(*tag), size(body)]);
        words.extend(body);
    }
    words[HEADER_WORDS - 2] = size(&words);
    seal(&mut words);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
