//! Records a context's commands, in the order in which they ran, with the memory that they read.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use despina_renderer::{ContextId, Image, Rect, SharedRange};
use despina_wire::neptune::Command;
use despina_wire::neptune::capture::{FileHeader, MAGIC, RecordHeader, RecordKind, VERSION};
use zerocopy::IntoBytes;

use crate::Options;

pub(super) enum Capture {
    /// The file is made when there is something to put in it.
    Unopened {
        folder: PathBuf,
        context: ContextId,
        header: FileHeader,
    },
    Open(BufWriter<File>),
    /// Rendering carries on without it.
    Failed,
}

impl Capture {
    pub(super) fn new(folder: PathBuf, context: ContextId, options: &Options) -> Self {
        let version = if options.keeps_ids_across_tiers {
            VERSION
        } else {
            1
        };
        let header = FileHeader {
            magic: MAGIC,
            version,
            wire_version: options.wire_version,
        };
        Self::Unopened {
            folder,
            context,
            header,
        }
    }

    #[cold]
    pub(super) fn command(&mut self, command: Command<'_>) {
        self.record(
            RecordKind::COMMAND,
            &[command.header.as_bytes(), command.body.as_bytes()],
        );
    }

    pub(super) fn memory(&mut self, slot: &SharedRange) {
        let mut bytes = vec![0; slot.size()];
        slot.read(0, &mut bytes);
        self.record(RecordKind::MEMORY, &[&bytes]);
    }

    /// An image that cannot be read replays as zeros.
    pub(super) fn pixels(&mut self, image: &Image) {
        let whole = Rect::of_size(image.width(), image.height());
        if let Err(error) = image.read(whole, |rows| {
            self.record(RecordKind::PIXELS, &rows.iter().collect::<Vec<_>>())
        }) {
            log::debug!("an opened texture is captured without its pixels: {error}");
        }
    }

    pub(super) fn flush(&mut self) {
        if let Self::Open(file) = self
            && let Err(error) = file.flush()
        {
            self.give_up(&error);
        }
    }

    fn record(&mut self, kind: RecordKind, parts: &[&[u8]]) {
        if let Err(error) = self.try_record(kind, parts) {
            self.give_up(&error);
        }
    }

    fn give_up(&mut self, error: &io::Error) {
        despina_renderer::guest_warn!("a capture ends here: {error}");
        *self = Self::Failed;
    }

    fn try_record(&mut self, kind: RecordKind, parts: &[&[u8]]) -> io::Result<()> {
        if let Self::Unopened {
            folder,
            context,
            header,
        } = self
        {
            let mut file = BufWriter::new(create_unique(folder, *context)?);
            file.write_all(header.as_bytes())?;
            *self = Self::Open(file);
        }
        let Self::Open(file) = self else {
            return Ok(());
        };
        let size: usize = parts.iter().map(|part| part.len()).sum();
        file.write_all(
            RecordHeader {
                kind,
                size: size.try_into().map_err(io::Error::other)?,
            }
            .as_bytes(),
        )?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.write_all(&[0; 3][..size.wrapping_neg() % 4])
    }
}

/// Context ids come round again, and an earlier capture is never overwritten.
fn create_unique(folder: &std::path::Path, context: ContextId) -> io::Result<File> {
    let mut path = folder.join(format!("context-{context}.capture"));
    for attempt in 2.. {
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path = folder.join(format!("context-{context}-{attempt}.capture"));
            }
            created => {
                log::info!("capturing to {}", path.display());
                return created;
            }
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
