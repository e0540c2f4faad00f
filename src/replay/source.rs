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
    /// In the file.
    pub(super) offset: u64,
    pub(super) words: Vec<u32>,
    /// In a capture, the memory or the pixels that the command read.
    pub(super) data: Vec<u8>,
}

pub(super) struct Source<R> {
    file: R,
    /// `None` for a bare stream.
    pub(super) format: Option<u32>,
    pub(super) wire_version: WireVersion,
    pub(super) offset: u64,
}

impl<R: BufRead> Source<R> {
    /// A capture knows its own wire version.
    pub(super) fn open(mut file: R, wire_version: WireVersion) -> Result<Self> {
        let is_capture = file.fill_buf()?.starts_with(&MAGIC);
        let mut source = Self {
            file,
            format: None,
            wire_version,
            offset: 0,
        };
        if is_capture {
            let header: FileHeader = source.fixed("the file's header").context("at byte 0")?;
            ensure!(
                (1..=VERSION).contains(&header.version)
                    && (WireVersion::V1..=WireVersion::V2).contains(&header.wire_version),
                "at byte 8: it is a capture of format {} and wire version {}, which needs a later Despina",
                header.version,
                header.wire_version.0,
            );
            (source.format, source.wire_version) = (Some(header.version), header.wire_version);
        }
        Ok(source)
    }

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
            match self.record().with_context(|| format!("at byte {offset}"))? {
                (RecordKind::COMMAND, bytes) => {
                    let mut words = vec![0_u32; bytes.len() / 4];
                    let size = size_of_val(&words[..]);
                    words.as_mut_bytes().copy_from_slice(&bytes[..size]);
                    self.check(&words)
                        .with_context(|| format!("at byte {offset}"))?;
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

    fn record(&mut self) -> Result<(RecordKind, Vec<u8>)> {
        if self.format.is_some() {
            let RecordHeader { kind, size } = self.fixed("a record's header")?;
            let mut bytes = self.bytes(u64::from(size).next_multiple_of(4), "a record")?;
            bytes.truncate(size as usize);
            return Ok((kind, bytes));
        }
        let header: Header = self.fixed("a command's header")?;
        let body_size = (header.size as usize)
            .checked_sub(size_of::<Header>())
            .filter(|size| size.is_multiple_of(4));
        let body = self.bytes(
            body_size.ok_or(FramingError::BadSize(header.size))? as u64,
            "a command",
        )?;
        Ok((RecordKind::COMMAND, [header.as_bytes(), &body].concat()))
    }

    /// Memory is only taken as the bytes arrive, so a false size costs nothing.
    fn bytes(&mut self, size: u64, what: &str) -> Result<Vec<u8>> {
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

    fn fixed<T: FromBytes>(&mut self, what: &str) -> Result<T> {
        T::read_from_bytes(&self.bytes(size_of::<T>() as u64, what)?)
            .map_err(|_| anyhow!("{what} has the wrong size"))
    }

    /// The host would only say that the context has ended. Transport commands are left to it.
    fn check(&self, words: &[u32]) -> Result<()> {
        let (command, rest) = Command::split_first(words)?;
        ensure!(rest.is_empty(), "the record is longer than its command");
        let kind = command.header.kind;
        match calls::visit(
            kind,
            Decodes(Reader::in_version(command.body, self.wire_version)),
        ) {
            Some(decoded) => decoded,
            None if kind.is_transport() || calls::refusal(kind).is_some() => Ok(()),
            None => bail!("command {kind:?} is unknown"),
        }
    }
}

struct Decodes<'a>(Reader<'a>);

impl<'a> Visitor<'a> for Decodes<'a> {
    type Output = Result<()>;

    fn visit<C: Call<'a>>(mut self) -> Result<()> {
        C::decode(&mut self.0)
            .map(drop)
            .with_context(|| format!("{} is malformed", C::NAME))
    }
}
