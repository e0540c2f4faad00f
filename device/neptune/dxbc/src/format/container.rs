//! Finds the chunks that DXVK reads in a container, and puts chunks together into a new one.
//!
//! A container is a [`Header`], the offset of each chunk, and the chunks. A chunk is a tag, the
//! size of its body, and that body.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::encode::{Words, length};
use super::hash::seal;
use super::reader::{Reader, to_words};
use crate::error::{ErrorKind, ShaderError, ensure};
use crate::spec::token::WORD;
use crate::spec::{Part, Tag};

const MAGIC: Tag = *b"DXBC";
const VERSION: u32 = 1;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: Tag,
    /// Nothing here checks the hash or the version.
    hash: [u8; 16],
    version: U32,
    /// The size of the whole container.
    size: U32,
    chunk_count: U32,
}

/// A chunk of a container that has been read.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub(crate) tag: Tag,
    pub(crate) body: Reader<'a>,
}

/// A chunk to write.
pub(crate) struct NewChunk {
    pub(crate) tag: Tag,
    pub(crate) body: Words,
}

/// A container's chunk for each [`Part`] that it has.
pub(crate) struct Container<'a>([Option<Chunk<'a>>; Part::COUNT]);

impl<'a> Container<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, ShaderError> {
        let whole = Reader {
            rest: bytes,
            offset: 0,
        };
        let mut offsets = read_header(whole).map_err(|kind| kind.at(0))?;

        let mut container = Self([None; Part::COUNT]);
        while !offsets.is_empty() {
            let mut chunk = offsets.item(|offsets| whole.at(offsets.word()?))?;
            chunk.item(|chunk| container.read_chunk(chunk))?;
        }
        Ok(container)
    }

    fn read_chunk(&mut self, reader: &mut Reader<'a>) -> Result<(), ErrorKind> {
        let tag = reader.tag()?;
        let size = reader.word()?;
        let body = reader.take(size as usize)?;

        if let Some(part) = Part::of(tag) {
            // Versions of DXVK differ in which of two they would take.
            ensure(self.get(part).is_none(), ErrorKind::RepeatedPart(part))?;
            self.0[part as usize] = Some(Chunk { tag, body });
        }
        Ok(())
    }

    pub(crate) fn get(&self, part: Part) -> Option<Chunk<'a>> {
        self.0[part as usize]
    }

    pub(crate) fn require(&self, part: Part) -> Result<Chunk<'a>, ShaderError> {
        self.get(part).ok_or(ErrorKind::MissingPart(part).at(0))
    }
}

/// Returns a reader of the chunks' offsets.
fn read_header(whole: Reader<'_>) -> Result<Reader<'_>, ErrorKind> {
    ensure(whole.rest.starts_with(&MAGIC), ErrorKind::NotDxbc)?;

    let mut reader = whole;
    let bytes = reader.take(size_of::<Header>())?.rest;
    let header = Header::read_from_bytes(bytes).map_err(|_| ErrorKind::Truncated)?;
    let is_whole = header.size.get() as usize <= whole.rest.len();
    ensure(is_whole, ErrorKind::Truncated)?;
    reader.take(header.chunk_count.get() as usize * WORD)
}

/// Makes a container of the chunks, with a valid hash.
pub(crate) fn write(chunks: &[NewChunk]) -> Vec<u8> {
    let first_chunk = size_of::<Header>() / WORD + chunks.len();
    let mut offsets = Words::new();
    let mut contents = Words::new();
    for chunk in chunks {
        offsets.push(size_of_words(first_chunk + contents.len()));
        contents.push(u32::from_le_bytes(chunk.tag));
        contents.push(size_of_words(chunk.body.len()));
        contents.extend(&chunk.body);
    }

    let header = Header {
        magic: MAGIC,
        hash: [0; 16],
        version: VERSION.into(),
        size: size_of_words(first_chunk + contents.len()).into(),
        chunk_count: length(chunks).into(),
    };
    let mut words = [to_words(header.as_bytes()), offsets, contents].concat();
    seal(&mut words);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The size in bytes of `count` words.
fn size_of_words(count: usize) -> u32 {
    (count * WORD).try_into().unwrap_or(u32::MAX)
}
