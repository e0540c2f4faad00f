//! Plays frames that the host has encoded, a call at a time as an application makes them. The
//! benchmarks time it.

use alloc::collections::VecDeque;
use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_driver::kernel::{Adapter, Delivery, Driver};
use despina_driver::neptune::{Device, Process, texture_desc};
use despina_driver::{Error, Platform};
use despina_wire::neptune::interfaces::{Buffer, Texture2D};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{BindFlags, Format, Texture2dDesc};
use despina_wire::neptune::{Command, CommandType, Id, ObjectId};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Failure, Message, Pixels, checksum};

// These objects exist before a script starts.
pub const DEVICE: ObjectId = ObjectId(1);
pub const CONTEXT: ObjectId = ObjectId(2);
pub const TARGET: Id<Texture2D> = Id::new(ObjectId(4096));
/// A script's own ids lie between the target's and this.
const LAST_ID: ObjectId = ObjectId(1 << 32);

/// How many frames may be unfinished while the next is made. With that one they are three, which is
/// DXGI's default latency.
pub const FRAMES_IN_FLIGHT: usize = 2;

/// The image sends this before and after the frames that count.
pub const STOPWATCH: Message<'static> = Message::Progress("stopwatch");

/// Neptune commands that set a scene up, and those that draw each frame of it.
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

/// The start of a script in guest memory. The set-up follows it, and the frame takes the rest.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct ScriptHeader {
    size: [u32; 2],
    discards: u32,
    warm_up_frames: u32,
    timed_frames: u32,
    set_up_words: u32,
}

type HeaderWords = [u32; size_of::<ScriptHeader>() / size_of::<u32>()];

impl<'a> Script<'a> {
    pub fn to_words(&self) -> Vec<u32> {
        let header = ScriptHeader {
            size: self.size,
            discards: self.discards.into(),
            warm_up_frames: self.warm_up_frames,
            timed_frames: self.timed_frames,
            set_up_words: self.set_up.len().try_into().unwrap_or(u32::MAX),
        };
        let header: HeaderWords = zerocopy::transmute!(header);
        [&header, self.set_up, self.frame].concat()
    }

    pub fn from_words(words: &'a [u32]) -> Option<Self> {
        let (header, rest): (&HeaderWords, _) = words.split_first_chunk()?;
        let header: ScriptHeader = zerocopy::transmute!(*header);
        let (set_up, frame) = rest.split_at_checked(header.set_up_words as usize)?;
        Some(Self {
            size: header.size,
            set_up,
            frame,
            discards: header.discards != 0,
            warm_up_frames: header.warm_up_frames,
            timed_frames: header.timed_frames,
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

    /// Plays the script, and leaves the last frame on the screen.
    pub fn play(
        &self,
        platform: Rc<dyn Platform>,
        tell: &mut dyn FnMut(Message<'_>),
    ) -> Result<(), Failure> {
        let adapter = Adapter::boot(platform, Driver::Triton, Delivery::Polling)?;
        let mut device = Device::new(&Process::start(&adapter)?)?;
        device.process().skip_ids_to(ObjectId(TARGET.erase().0 - 1));
        // The target is shared, as a swap chain's buffers are.
        let target = device.shared_texture(&self.target_desc())?;
        device.process().skip_ids_to(LAST_ID);
        run(&mut device, &steps(self.set_up, false)?)?;

        let frame = steps(self.frame, self.discards)?;
        for count in [self.warm_up_frames, self.timed_frames] {
            play_frames(&adapter, &mut device, &frame, count)?;
            tell(STOPWATCH);
        }

        let flip = adapter.flip(&target.as_allocation())?;
        adapter.wait(flip)?.check()?;

        let [width, height] = self.size;
        let (_, bytes) = device.read_texture(TARGET)?;
        let checksum = checksum(Pixels {
            width,
            height,
            bytes: &bytes,
        });
        tell(Message::Passed { checksum });
        Ok(())
    }
}

/// Plays a frame `count` times, and waits for the last.
fn play_frames(
    adapter: &Adapter,
    device: &mut Device,
    frame: &[Step<'_>],
    count: u32,
) -> Result<(), Error> {
    let mut in_flight = VecDeque::new();
    for _ in 0..count {
        run(device, frame)?;
        in_flight.push_back(device.submit_frame()?);
        if in_flight.len() > FRAMES_IN_FLIGHT
            && let Some(oldest) = in_flight.pop_front()
        {
            adapter.wait(oldest)?.check()?;
        }
    }
    for request in in_flight {
        adapter.wait(request)?.check()?;
    }
    Ok(())
}

/// Cuts a stream into its commands.
fn steps(mut stream: &[u32], discards: bool) -> Result<Vec<Step<'_>>, Failure> {
    let mut steps = Vec::new();
    while !stream.is_empty() {
        let Ok((command, rest)) = Command::split_first(stream) else {
            return Err(Failure::Check("the script is broken"));
        };
        if discards && command.header.kind == CommandType::UPDATE {
            let (_, _, data) = Update::decode(command.body).map_err(Error::from)?;
            steps.push(Step::Discard(Id::new(command.header.object), data));
        } else {
            let words = &stream[..stream.len() - rest.len()];
            steps.push(Step::Call(words.as_bytes()));
        }
        stream = rest;
    }
    Ok(steps)
}

fn run(device: &mut Device, steps: &[Step<'_>]) -> Result<(), Error> {
    for step in steps {
        match *step {
            Step::Call(bytes) => device.ring.write(bytes)?,
            Step::Discard(buffer, data) => device.write_discarding(buffer, data)?,
        }
    }
    Ok(())
}
