//! Records a context's commands, in the order in which they ran, with the memory that they read.
//!
//! `despina replay` plays the file. Its format is in [`despina_wire::neptune::capture`].

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use despina_renderer::{ContextId, Image, Rect, SharedRange, guest_warn};
use despina_wire::neptune::Command;
use despina_wire::neptune::capture::{FileHeader, MAGIC, RecordHeader, RecordKind, VERSION};
use parking_lot::Mutex;
use zerocopy::IntoBytes;

use crate::options::Options;

/// The format in which each higher tier of an interface has an id of its own.
const VERSION_WITH_AN_ID_PER_TIER: u32 = 1;
const RECORD_ALIGNMENT: usize = 4;

/// The recording of one context. If writing it fails, rendering carries on without it.
pub struct Capture(Mutex<State>);

enum State {
    /// The file is made when there is something to put in it.
    Unopened {
        folder: PathBuf,
        context: ContextId,
        header: FileHeader,
    },
    Open(BufWriter<File>),
    Failed,
}

impl Capture {
    pub(super) fn if_enabled(context: ContextId, options: &Options) -> Option<Self> {
        let folder = options.capture_folder.clone()?;
        let version = if options.keeps_ids_across_tiers {
            VERSION
        } else {
            VERSION_WITH_AN_ID_PER_TIER
        };
        let header = FileHeader {
            magic: MAGIC,
            version,
            wire_version: options.wire_version,
        };
        Some(Self(Mutex::new(State::Unopened {
            folder,
            context,
            header,
        })))
    }

    #[cold]
    pub(super) fn record_command(&self, command: Command<'_>) {
        let parts = [command.header.as_bytes(), command.body.as_bytes()];
        self.record(RecordKind::COMMAND, &parts);
    }

    /// Records the shared memory that the next command has read.
    pub fn record_memory(&self, range: &SharedRange) {
        let mut bytes = vec![0; range.size()];
        range.read(0, &mut bytes);
        self.record(RecordKind::MEMORY, &[&bytes]);
    }

    /// Records the image that the next command has opened. One that cannot be read replays as
    /// zeros.
    pub fn record_pixels(&self, image: &Image) {
        let whole = Rect::of_size(image.width(), image.height());
        let outcome = image.read(whole, |rows| {
            let rows: Vec<_> = rows.iter().collect();
            self.record(RecordKind::PIXELS, &rows);
        });
        if let Err(error) = outcome {
            log::debug!("an opened texture is captured without its pixels: {error}");
        }
    }

    pub(super) fn flush(&self) {
        let mut state = self.0.lock();
        if let State::Open(file) = &mut *state
            && let Err(error) = file.flush()
        {
            state.give_up(&error);
        }
    }

    fn record(&self, kind: RecordKind, parts: &[&[u8]]) {
        let mut state = self.0.lock();
        if let Err(error) = state.write_record(kind, parts) {
            state.give_up(&error);
        }
    }
}

impl State {
    fn give_up(&mut self, error: &io::Error) {
        guest_warn!("a capture ends here: {error}");
        *self = Self::Failed;
    }

    fn write_record(&mut self, kind: RecordKind, parts: &[&[u8]]) -> io::Result<()> {
        self.open()?;
        let Self::Open(file) = self else {
            return Ok(());
        };

        let size: usize = parts.iter().map(|part| part.len()).sum();
        let header = RecordHeader {
            kind,
            size: size.try_into().map_err(io::Error::other)?,
        };
        file.write_all(header.as_bytes())?;
        for part in parts {
            file.write_all(part)?;
        }

        let padding = size.next_multiple_of(RECORD_ALIGNMENT) - size;
        file.write_all(&[0; RECORD_ALIGNMENT][..padding])
    }

    /// Makes the file, unless that has been done or has failed.
    fn open(&mut self) -> io::Result<()> {
        if let Self::Unopened {
            folder,
            context,
            header,
        } = self
        {
            let mut file = BufWriter::new(create_unique_file(folder, *context)?);
            file.write_all(header.as_bytes())?;
            *self = Self::Open(file);
        }
        Ok(())
    }
}

/// Context ids come round again, and an earlier capture is never overwritten.
fn create_unique_file(folder: &Path, context: ContextId) -> io::Result<File> {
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
