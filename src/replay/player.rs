//! Plays the guest's part: sends recorded commands, and supplies the memory that they name.

use std::collections::{HashMap, VecDeque};
use std::io::BufRead;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use despina_driver::kernel::Adapter;
use despina_driver::neptune::{Device, Process, Ring, texture_desc};
use despina_wire::neptune::calls::{device, device_child, device_context, device3};
use despina_wire::neptune::capture::PRESENTED_FRAME;
use despina_wire::neptune::interfaces::{self, Texture2D};
use despina_wire::neptune::ring::Seqno;
use despina_wire::neptune::transport::{Map, OpenResource, QueryInterface, Unmap};
use despina_wire::neptune::types::{MiscFlags, SampleDesc, Texture2dDesc};
use despina_wire::neptune::{Call, Command, CommandType, Id, Interface, ObjectId, Reader};
use zerocopy::IntoBytes;

use super::source::{Item, Source};

/// Guests count their ids up from one, so ours start far above theirs.
const OWN_IDS: ObjectId = ObjectId(1 << 62);
const MAX_SLOT_SIZE: usize = 1 << 30;

pub(super) struct Player {
    /// Only for its ring and its pools, as the stream makes its own device.
    guest: Device,
    chosen: Option<ObjectId>,
    /// The resource of each render target view. A release need not be an id's last, so none is
    /// forgotten.
    views: HashMap<ObjectId, ObjectId>,
    last_target: Option<ObjectId>,
    /// The texture that our Wine libraries last showed in a window.
    last_presented: Option<ObjectId>,
    /// The stream's id for the texture that may be the picture, once it has released it, and our
    /// own.
    kept: Option<(ObjectId, ObjectId)>,
    /// For each command that the host may not have run: where it ends in the ring, and where it
    /// began in the file.
    in_flight: VecDeque<(Seqno, u64)>,
}

impl Player {
    pub(super) fn new(adapter: &Rc<Adapter>, chosen: Option<ObjectId>) -> Result<Self> {
        let process = Process::start(adapter)?;
        process.skip_ids_to(OWN_IDS);
        let guest = Device::on(Ring::new(&process, Ring::PRIMARY_SIZE)?, Id::NULL, Id::NULL);
        let (views, last_target, last_presented, kept, in_flight) = Default::default();
        Ok(Self {
            guest,
            chosen,
            views,
            last_target,
            last_presented,
            kept,
            in_flight,
        })
    }

    /// Returns how many commands there were.
    pub(super) fn play(&mut self, source: &mut Source<impl BufRead>) -> Result<u64> {
        let mut count = 0;
        while let Some(item) = source.next()? {
            let sent = self.send(&item);
            self.in_flight
                .push_back((self.guest.ring.mark().seqno, item.offset));
            self.blame(sent, item.offset)?;
            count += 1;
        }
        let drained = self.guest.ring.drain().map_err(Into::into);
        self.blame(drained, source.offset).map(|()| count)
    }

    /// If the host has stopped, it did so at the first command that it has not finished.
    fn blame(&mut self, outcome: Result<()>, current_offset: u64) -> Result<()> {
        let head = self.guest.ring.head();
        while self
            .in_flight
            .pop_front_if(|(end, _)| head.has_reached(*end))
            .is_some()
        {}
        outcome.map_err(|error| {
            let is_hosts = error.is::<despina_driver::Error>();
            let offset = self
                .in_flight
                .front()
                .filter(|_| is_hosts)
                .map_or(current_offset, |&(_, offset)| offset);
            error.context(format!("at byte {offset}"))
        })
    }

    fn send(&mut self, item: &Item) -> Result<()> {
        let (command, _) = Command::split_first(&item.words)?;
        let mut body = Reader::new(command.body);
        match command.header.kind {
            CommandType::MAP => {
                let map = Map::decode(command.body).context("a Map is malformed")?;
                // The host remembers the size for the Unmap, so the slot must be as large as it
                // was.
                let size = usize::try_from(map.byte_size)
                    .ok()
                    .filter(|&size| size <= MAX_SLOT_SIZE);
                let (_, slot) = self.guest.slot(size.context("a Map is too large")?)?;
                self.guest.ring.post(
                    ObjectId::NULL,
                    &Map {
                        blob: slot.blob,
                        blob_offset: slot.blob_offset,
                        ..map
                    },
                )?;
            }
            CommandType::UNMAP => {
                let unmap: Unmap = body.plain().context("an Unmap is malformed")?;
                let (
                    memory,
                    Unmap {
                        blob,
                        blob_offset,
                        byte_size,
                        ..
                    },
                ) = self.guest.slot(item.data.len())?;
                memory.write(0, &item.data);
                self.guest.ring.post(
                    ObjectId::NULL,
                    &Unmap {
                        blob,
                        blob_offset,
                        byte_size,
                        ..unmap
                    },
                )?;
            }
            CommandType::OPEN_RES => self.open(
                command.header.object,
                &body.plain().context("an open is malformed")?,
                &item.data,
            )?,
            CommandType::RELEASE => self.release(command.header.object)?,
            // These name blobs, rings and events that only the recorded guest had, and none of them
            // draws.
            CommandType::SET_REPLY_STREAM
            | CommandType::EXPORT_BLOB
            | CommandType::WAIT_VQ_SEQNO
            | CommandType::WAIT_PEER => {}
            kind if (CommandType::EVENT_REGISTER..=CommandType::REGISTER_FENCE).contains(&kind) => {
            }
            _ => {
                self.note_picture(command)?;
                // Nobody reads the replies. Wire version 2 only reuses an id when it has one to
                // send, though.
                if command.wants_reply() {
                    self.guest.ring.set_reply_window(Ring::REPLY_POOL_SIZE)?;
                }
                self.guest.ring.write(item.words.as_bytes())?;
            }
        }
        Ok(())
    }

    /// The picture is kept as a bare `IUnknown`. Under any other id, the host could answer a getter
    /// with that in place of the id that the stream goes on to use.
    fn release(&mut self, id: ObjectId) -> Result<()> {
        if Some(id) == self.picture() && self.kept.is_none() {
            let new_id = self.guest.process().new_id::<()>().erase();
            self.guest.ring.post(
                id,
                &QueryInterface {
                    iid: Interface::Unknown.iid(),
                    new_id,
                },
            )?;
            self.kept = Some((id, new_id));
        }
        Ok(self.guest.ring.release(id, &[])?)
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
        let (device, texture) = (Id::<interfaces::Device>::new(device), Id::new(open.new_id));
        self.guest.ring.send(
            device,
            &device::CreateTexture2D {
                desc: Some(desc),
                texture,
                ..Default::default()
            },
        )?;
        if let Some(row_pitch) = pixels
            .len()
            .checked_div(open.height as usize)
            .filter(|&pitch| pitch > 0)
        {
            self.guest
                .update(texture, None, row_pitch.try_into()?, pixels)?;
        }
        Ok(())
    }

    fn picture(&self) -> Option<ObjectId> {
        self.chosen.or(self.last_presented).or(self.last_target)
    }

    fn note_picture(&mut self, command: Command<'_>) -> Result<()> {
        fn decode<'a, C: Call<'a>>(command: Command<'a>) -> Option<C> {
            (command.header.kind == C::TYPE)
                .then(|| C::decode(&mut Reader::new(command.body)).ok())?
        }
        let created = decode(command)
            .map(|call: device::CreateRenderTargetView| (call.view.erase(), call.resource));
        let created = created.or(decode(command)
            .map(|call: device3::CreateRenderTargetView1| (call.view.erase(), call.resource)));
        self.views
            .extend(created.map(|(view, resource)| (view, resource.erase())));

        let bound = (decode(command)
            .map(|call: device_context::OMSetRenderTargets| call.render_target_views))
        .or(decode(command).map(
            |call: device_context::OMSetRenderTargetsAndUnorderedAccessViews| {
                call.render_target_views
            },
        ))
        .and_then(|views| views.first().copied())
        .or(decode(command)
            .map(|call: device_context::ClearRenderTargetView| call.render_target_view));
        if let Some(&target) = bound.and_then(|view| self.views.get(&view.erase())) {
            self.last_target = Some(target);
        }
        if decode(command)
            .is_some_and(|call: device_child::SetPrivateData| call.guid == Some(PRESENTED_FRAME))
        {
            self.last_presented = Some(command.header.object);
        }
        let picture = self.picture();
        if let Some((_, replaced)) = self
            .kept
            .take_if(|(released, _)| Some(*released) != picture)
        {
            self.guest.ring.release(replaced, &[])?;
        }
        Ok(())
    }

    pub(super) fn into_picture(mut self) -> Result<(ObjectId, Texture2dDesc, Vec<u8>)> {
        let id = self
            .picture()
            .context("it never drew into a texture; name one with --texture")?;
        let held_as = self.kept.map_or(id, |(_, own)| own);
        let Ok(texture) = self
            .guest
            .query_interface::<Texture2D, ()>(Id::new(held_as))
        else {
            bail!("it leaves no 2D texture with the id {id}");
        };
        let read = Device::owning(self.guest.ring, texture)
            .and_then(|mut device| device.read_texture(texture));
        let (desc, pixels) = read.with_context(|| format!("texture {id} cannot be read"))?;
        Ok((id, desc, pixels))
    }
}
