//! Reads commands from a capture or a bare stream, and says where one is broken.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use despina_wire::neptune::calls::{self, Visitor};
use despina_wire::neptune::capture::{FileHeader, MAGIC, RecordHeader, RecordKind, VERSION};
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{Call, Command, FramingError, Header, Reader};
use zerocopy::{FromBytes, IntoBytes};

/// One command that is known to decode.
pub(super) struct Item {
    /// Where the command starts in the file.
    pub(super) offset: u64,
    pub(super) words: Vec<u32>,
    /// In a capture, the memory or the pixels that the command read.
    pub(super) data: Vec<u8>,
}

/// A file that is being read.
pub(super) struct Source<R> {
    file: R,
    /// The version of the capture's format, or `None` for a bare stream.
    pub(super) format: Option<u32>,
    pub(super) wire_version: WireVersion,
    /// How many bytes have been read.
    pub(super) offset: u64,
}

impl<R: BufRead> Source<R> {
    /// `wire_version` is for a bare stream. A capture knows its own.
    pub(super) fn open(mut file: R, wire_version: WireVersion) -> Result<Self> {
        let is_capture = file.fill_buf()?.starts_with(&MAGIC);
        let mut source = Self {
            file,
            format: None,
            wire_version,
            offset: 0,
        };
        if is_capture {
            let header: FileHeader = source
                .read_value("the file's header")
                .context("at byte 0")?;
            ensure!(
                (1..=VERSION).contains(&header.version)
                    && (WireVersion::V1..=WireVersion::V2).contains(&header.wire_version),
                "at byte 8: it is a capture of format {} and wire version {}, which needs a later \
                 Despina",
                header.version,
                header.wire_version.0,
            );
            source.format = Some(header.version);
            source.wire_version = header.wire_version;
        }
        Ok(source)
    }

    /// Returns the next command, with the data that came before it.
    pub(super) fn next(&mut self) -> Result<Option<Item>> {
        let mut data = None;
        loop {
            let offset = self.offset;
            if self.file.fill_buf()?.is_empty() {
                ensure!(
                    data.is_none(),
                    "at byte {offset}: the file ends before the command that read the last data"
                );
                return Ok(None);
            }

            let at_offset = || format!("at byte {offset}");
            match self.read_record().with_context(at_offset)? {
                (RecordKind::COMMAND, bytes) => {
                    let (words, _) = bytes.as_chunks();
                    let words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
                    self.check(&words).with_context(at_offset)?;
                    return Ok(Some(Item {
                        offset,
                        words,
                        data: data.unwrap_or_default(),
                    }));
                }
                (RecordKind::MEMORY | RecordKind::PIXELS, bytes) => data = Some(bytes),
                (kind, _) => bail!("at byte {offset}: there is no record of kind {kind:?}"),
            }
        }
    }

    /// Reads a capture's next record. A bare stream's next command counts as one too.
    fn read_record(&mut self) -> Result<(RecordKind, Vec<u8>)> {
        if self.format.is_none() {
            return Ok((RecordKind::COMMAND, self.read_bare_command()?));
        }
        let RecordHeader { kind, size } = self.read_value("a record's header")?;
        let padded_size = u64::from(size).next_multiple_of(4);
        let mut bytes = self.read_bytes(padded_size, "a record")?;
        bytes.truncate(size as usize);
        Ok((kind, bytes))
    }

    fn read_bare_command(&mut self) -> Result<Vec<u8>> {
        let header: Header = self.read_value("a command's header")?;
        let body_size = u64::from(header.size)
            .checked_sub(size_of::<Header>() as u64)
            .filter(|size| size.is_multiple_of(4))
            .ok_or(FramingError::BadSize(header.size))?;
        let body = self.read_bytes(body_size, "a command")?;
        Ok([header.as_bytes(), &body].concat())
    }

    /// Memory is only taken as the bytes arrive, so a false size costs nothing.
    fn read_bytes(&mut self, size: u64, what: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.file.by_ref().take(size).read_to_end(&mut bytes)? as u64;
        self.offset += read;
        ensure!(
            read == size,
            "the file ends within {what}, at byte {}, {} bytes short",
            self.offset,
            size - read
        );
        Ok(bytes)
    }

    fn read_value<T: FromBytes>(&mut self, what: &str) -> Result<T> {
        T::read_from_bytes(&self.read_bytes(size_of::<T>() as u64, what)?)
            .map_err(|_| anyhow!("{what} has the wrong size"))
    }

    /// Decodes a call here, because the host would only say that the context has ended.
    /// Transport commands are left to the host.
    fn check(&self, words: &[u32]) -> Result<()> {
        let (command, rest) = Command::split_first(words)?;
        ensure!(rest.is_empty(), "the record is longer than its command");
        let kind = command.header.kind;
        let body = Reader::in_version(command.body, self.wire_version);
        match calls::visit(kind, TryDecoding(body)) {
            Some(decoded) => decoded,
            None if kind.is_transport() || calls::refusal(kind).is_some() => Ok(()),
            None => bail!("command {kind:?} is unknown"),
        }
    }
}

/// Decodes a body as whichever call it is visited with.
struct TryDecoding<'a>(Reader<'a>);

impl<'a> Visitor<'a> for TryDecoding<'a> {
    type Output = Result<()>;

    fn visit<C: Call<'a>>(mut self) -> Result<()> {
        C::decode(&mut self.0).with_context(|| format!("{} is malformed", C::NAME))?;
        Ok(())
    }
}
