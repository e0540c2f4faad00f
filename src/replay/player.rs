//! Plays the guest's part: sends recorded commands, and supplies the memory that they name.

use std::collections::VecDeque;
use std::io::BufRead;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use despina_driver::kernel::Adapter;
use despina_driver::neptune::{Device, Device12, Process, Ring, texture_desc};
use despina_wire::neptune::calls::device::CreateTexture2D;
use despina_wire::neptune::interfaces::{self, D3d12Resource, Texture2D};
use despina_wire::neptune::ring::Seqno;
use despina_wire::neptune::transport::{Map, OpenResource, QueryInterface, Unmap};
use despina_wire::neptune::types::{MiscFlags, SampleDesc, Texture2dDesc};
use despina_wire::neptune::{Command, CommandType, Id, Interface, ObjectId, Reader};
use zerocopy::IntoBytes;

use super::picture::PictureTracker;
use super::source::{Item, Source};

/// Guests count their ids up from one, so ours start far above theirs.
const OWN_IDS: ObjectId = ObjectId(1 << 62);
const MAX_SLOT_SIZE: usize = 1 << 30;

/// A texture that has been read back.
pub(super) struct Texture {
    pub(super) id: ObjectId,
    pub(super) desc: Texture2dDesc,
    pub(super) pixels: Vec<u8>,
}

/// A reference of our own to a texture that the stream has released, and that may be its picture.
#[derive(Clone, Copy)]
struct RetainedPicture {
    stream_id: ObjectId,
    own_id: ObjectId,
}

/// A command that is in the ring, and that the host may not have run yet.
struct SentCommand {
    ring_end: Seqno,
    file_offset: u64,
}

/// A guest process that sends what a [`Source`] has recorded.
pub(super) struct Player {
    /// Only its ring and its pools are used, as the stream makes its own device.
    guest: Device,
    tracker: PictureTracker,
    retained: Option<RetainedPicture>,
    in_flight: VecDeque<SentCommand>,
}

impl Player {
    /// `chosen` is the texture to save, if the user has named one.
    pub(super) fn new(adapter: &Rc<Adapter>, chosen: Option<ObjectId>) -> Result<Self> {
        let process = Process::start(adapter)?;
        process.skip_ids_to(OWN_IDS);
        let ring = Ring::new(&process, Ring::PRIMARY_SIZE)?;
        Ok(Self {
            guest: Device::on(ring, Id::NULL, Id::NULL),
            tracker: PictureTracker::new(chosen),
            retained: None,
            in_flight: VecDeque::new(),
        })
    }

    /// Sends all commands, and waits until the host has run them. Returns how many there were.
    pub(super) fn play(&mut self, source: &mut Source<impl BufRead>) -> Result<u64> {
        let mut count = 0;
        while let Some(item) = source.next()? {
            let sent = self.send(&item);
            self.in_flight.push_back(SentCommand {
                ring_end: self.guest.ring.mark().seqno,
                file_offset: item.offset,
            });
            self.forget_finished_commands();
            sent.map_err(|error| self.with_offset(error, item.offset))?;
            count += 1;
        }

        let drained = self.guest.ring.drain();
        self.forget_finished_commands();
        drained.map_err(|error| self.with_offset(error.into(), source.offset))?;
        Ok(count)
    }

    fn forget_finished_commands(&mut self) {
        let head = self.guest.ring.head();
        while let Some(oldest) = self.in_flight.front()
            && head.has_reached(oldest.ring_end)
        {
            self.in_flight.pop_front();
        }
    }

    /// Says where in the file an error arose. If the host has stopped, it did so at the first
    /// command that it has not finished.
    fn with_offset(&self, error: anyhow::Error, current_offset: u64) -> anyhow::Error {
        let offset = match self.in_flight.front() {
            Some(unfinished) if error.is::<despina_driver::Error>() => unfinished.file_offset,
            _ => current_offset,
        };
        error.context(format!("at byte {offset}"))
    }

    fn send(&mut self, item: &Item) -> Result<()> {
        let (command, _) = Command::split_first(&item.words)?;
        let object = command.header.object;
        let mut body = Reader::new(command.body);
        match command.header.kind {
            CommandType::MAP => {
                let map = Map::decode(command.body).context("a Map is malformed")?;
                self.map(map)
            }
            CommandType::UNMAP => {
                let unmap = body.plain().context("an Unmap is malformed")?;
                self.unmap(unmap, &item.data)
            }
            CommandType::OPEN_RES => {
                let open = body.plain().context("an open is malformed")?;
                self.open(object, &open, &item.data)
            }
            CommandType::RELEASE => self.release(object),
            kind if is_skipped(kind) => Ok(()),
            _ => self.send_unchanged(command, item),
        }
    }

    /// Sends a Map, with a slot of ours in place of the recorded guest's.
    fn map(&mut self, mut map: Map) -> Result<()> {
        // The host remembers the size for the Unmap, so the slot must be as large as it was.
        let size = usize::try_from(map.byte_size).unwrap_or(usize::MAX);
        ensure!(size <= MAX_SLOT_SIZE, "a Map is too large");

        let (_, slot) = self.guest.slot(size)?;
        map.blob = slot.blob;
        map.blob_offset = slot.blob_offset;
        self.guest.ring.post(ObjectId::NULL, &map)?;
        Ok(())
    }

    /// Sends an Unmap, with a slot of ours that holds what the recorded guest had written.
    fn unmap(&mut self, mut unmap: Unmap, data: &[u8]) -> Result<()> {
        let (memory, slot) = self.guest.slot(data.len())?;
        memory.write(0, data);
        unmap.blob = slot.blob;
        unmap.blob_offset = slot.blob_offset;
        unmap.byte_size = slot.byte_size;
        self.guest.ring.post(ObjectId::NULL, &unmap)?;
        Ok(())
    }

    /// Another process's texture becomes one of this process's own, with the pixels that it had
    /// when it was opened.
    fn open(&mut self, device: ObjectId, open: &OpenResource, pixels: &[u8]) -> Result<()> {
        let desc = Texture2dDesc {
            mip_levels: open.mip_levels,
            array_size: open.array_size.max(1),
            sample_desc: SampleDesc {
                count: open.sample_count.max(1),
                quality: 0,
            },
            misc_flags: open.misc_flags | MiscFlags::SHARED,
            ..texture_desc(open.width, open.height, open.format, open.bind_flags)
        };
        let texture = Id::new(open.new_id);
        let create = CreateTexture2D {
            desc: Some(desc),
            texture,
            ..Default::default()
        };
        self.guest
            .ring
            .send(Id::<interfaces::Device>::new(device), &create)?;

        let row_pitch = pixels.len().checked_div(open.height as usize).unwrap_or(0);
        if row_pitch > 0 {
            self.guest
                .update(texture, None, row_pitch.try_into()?, pixels)?;
        }
        Ok(())
    }

    /// Sends a release, but first takes a reference of our own if the object is the picture.
    fn release(&mut self, id: ObjectId) -> Result<()> {
        if Some(id) == self.tracker.picture() && self.retained.is_none() {
            // The reference is a bare `IUnknown`. With any other interface, the host could answer a
            // getter with our id, in place of the one that the stream goes on to use.
            let own_id = self.guest.process().new_id::<()>().erase();
            let query = QueryInterface {
                iid: Interface::Unknown.iid(),
                new_id: own_id,
            };
            self.guest.ring.post(id, &query)?;
            self.retained = Some(RetainedPicture {
                stream_id: id,
                own_id,
            });
        }
        Ok(self.guest.ring.release(id, &[])?)
    }

    fn send_unchanged(&mut self, command: Command<'_>, item: &Item) -> Result<()> {
        self.tracker.observe(command);
        if let Some(retained) = self.retained
            && Some(retained.stream_id) != self.tracker.picture()
        {
            self.retained = None;
            self.guest.ring.release(retained.own_id, &[])?;
        }

        // Nobody reads the replies. Wire version 2 only reuses an id when it has one to send,
        // though.
        if command.wants_reply() {
            self.guest.ring.set_reply_window(Ring::REPLY_POOL_SIZE)?;
        }
        self.guest.ring.write(item.words.as_bytes())?;
        Ok(())
    }

    /// Reads back the texture that holds the stream's picture.
    pub(super) fn into_picture(mut self) -> Result<Texture> {
        let Some(id) = self.tracker.picture() else {
            bail!("it never drew into a texture; name one with --texture");
        };
        let live_id = self.retained.map_or(id, |retained| retained.own_id);
        let live_id = Id::<()>::new(live_id);
        let read = if let Ok(texture) = self.guest.query_interface::<Texture2D, _>(live_id) {
            Device::owning(self.guest.ring, texture)
                .and_then(|mut device| device.read_texture(texture))
        } else if let Ok(texture) = self.guest.query_interface::<D3d12Resource, _>(live_id) {
            Device12::owning(self.guest.ring, texture)
                .and_then(|mut device| device.read_texture(texture))
        } else {
            bail!("it leaves no 2D texture with the id {id}");
        };

        let (desc, pixels) = read.with_context(|| format!("texture {id} cannot be read"))?;
        Ok(Texture { id, desc, pixels })
    }
}

/// Whether a command names blobs, rings or events that only the recorded guest had. None of those
/// draws.
fn is_skipped(kind: CommandType) -> bool {
    let is_about_events =
        (CommandType::EVENT_REGISTER..=CommandType::REGISTER_FENCE).contains(&kind);
    is_about_events
        || matches!(
            kind,
            CommandType::SET_REPLY_STREAM
                | CommandType::EXPORT_BLOB
                | CommandType::WAIT_VQ_SEQNO
                | CommandType::WAIT_PEER
        )
}
