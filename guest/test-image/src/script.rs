//! Plays frames that the host has encoded, a call at a time as an application makes them. The
//! benchmarks time it.

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_driver::kernel::{Adapter, Delivery, Driver};
use despina_driver::neptune::{Device, Process, texture_desc};
use despina_driver::{Error, Platform};
use despina_wire::neptune::interfaces::{Buffer, Texture2D};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{BindFlags, Format, Texture2dDesc};
use despina_wire::neptune::{Command, CommandType, Id, ObjectId};
use zerocopy::IntoBytes;

use crate::{Failure, Message, Pixels, checksum};

/// The objects that a script finds made.
pub const DEVICE: ObjectId = ObjectId(1);
pub const CONTEXT: ObjectId = ObjectId(2);
pub const TARGET: Id<Texture2D> = Id::new(ObjectId(4096));
/// A script's own ids lie between the target's and this.
const LAST_ID: ObjectId = ObjectId(1 << 32);

/// Said before and after the frames that count.
pub const STOPWATCH: Message<'static> = Message::Progress("stopwatch");

#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub size: [u32; 2],
    pub set_up: &'a [u32],
    pub frame: &'a [u32],
    /// Whether the frame's updates are made as maps that discard.
    pub discards: bool,
    pub warm_up_frames: u32,
    pub timed_frames: u32,
}

/// One call, as the application has it.
enum Step<'a> {
    Call(&'a [u8]),
    Discard(Id<Buffer>, &'a [u8]),
}

impl<'a> Script<'a> {
    pub fn to_words(&self) -> Vec<u32> {
        let ([width, height], length) =
            (self.size, self.set_up.len().try_into().unwrap_or(u32::MAX));
        let header = [
            width,
            height,
            self.discards.into(),
            self.warm_up_frames,
            self.timed_frames,
            length,
        ];
        [&header, self.set_up, self.frame].concat()
    }

    pub fn from_words(words: &'a [u32]) -> Option<Self> {
        let (
            &[
                width,
                height,
                discards,
                warm_up_frames,
                timed_frames,
                length,
            ],
            rest,
        ) = words.split_first_chunk()?;
        let (set_up, frame) = rest.split_at_checked(length as usize)?;
        Some(Self {
            size: [width, height],
            set_up,
            frame,
            discards: discards != 0,
            warm_up_frames,
            timed_frames,
        })
    }

    pub fn target_desc(&self) -> Texture2dDesc {
        texture_desc(
            self.size[0],
            self.size[1],
            Format::B8G8R8A8_UNORM,
            BindFlags::RENDER_TARGET,
        )
    }

    /// Leaves the last frame on the screen.
    pub fn play(
        &self,
        platform: Rc<dyn Platform>,
        tell: &mut dyn FnMut(Message<'_>),
    ) -> Result<(), Failure> {
        let adapter = Adapter::boot(platform, Driver::Triton, Delivery::Polling)?;
        let mut device = Device::new(&Process::start(&adapter)?)?;
        device.process().skip_ids_to(ObjectId(TARGET.erase().0 - 1));
        // Shared, as a swap chain's buffers are.
        let target = device.shared_texture(&self.target_desc())?;
        device.process().skip_ids_to(LAST_ID);
        run(&mut device, &steps(self.set_up, false)?)?;

        let frame = steps(self.frame, self.discards)?;
        for count in [self.warm_up_frames, self.timed_frames] {
            // One frame is made while the one before it is drawn.
            let mut earlier = None;
            for _ in 0..count {
                run(&mut device, &frame)?;
                earlier
                    .replace(device.submit_frame()?)
                    .map(|ticket| adapter.wait(ticket)?.check())
                    .transpose()?;
            }
            earlier
                .map(|ticket| adapter.wait(ticket)?.check())
                .transpose()?;
            tell(STOPWATCH);
        }

        adapter.wait(adapter.flip(&target.for_kernel())?)?.check()?;
        let ([width, height], bytes) = (self.size, &device.read_texture(TARGET)?.1);
        tell(Message::Passed {
            checksum: checksum(Pixels {
                width,
                height,
                bytes,
            }),
        });
        Ok(())
    }
}

fn steps(mut stream: &[u32], discards: bool) -> Result<Vec<Step<'_>>, Failure> {
    let mut steps = Vec::new();
    while !stream.is_empty() {
        let (command, rest) =
            Command::split_first(stream).map_err(|_| Failure::Check("the script is broken"))?;
        steps.push(if discards && command.header.kind == CommandType::UPDATE {
            Step::Discard(
                Id::new(command.header.object),
                Update::decode(command.body).map_err(Error::from)?.2,
            )
        } else {
            Step::Call(stream[..stream.len() - rest.len()].as_bytes())
        });
        stream = rest;
    }
    Ok(steps)
}

fn run(device: &mut Device, steps: &[Step<'_>]) -> Result<(), Error> {
    steps.iter().try_for_each(|step| match *step {
        Step::Call(bytes) => device.ring.write(bytes),
        Step::Discard(buffer, data) => device.write_discarding(buffer, data),
    })
}
