//! One guest process's Direct3D state.
//!
//! All of a context's rings share one session, behind one lock that a ring holds for a batch of
//! commands. That serialises every call on every device context, and keeps locks off the path of a
//! single call.

mod capture;
mod fence;
mod identities;
mod lookup;
mod memory;
mod objects;
mod path;
mod queries;
mod recent_blobs;
mod recording;
mod sharing;
mod transport;
mod uploads;

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use despina_wire::neptune::transport::{Mark, WireVersion};
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Command, CommandType, HResult, ObjectId};

use self::capture::Capture;
pub(crate) use self::fence::Fence;
pub(crate) use self::lookup::Target;
pub(crate) use self::objects::{Naming, Object, Objects, Role};
pub(crate) use self::path::Path;
pub(crate) use self::queries::Queries;
use self::recent_blobs::RecentBlobs;
pub(crate) use self::recording::Recording;
use self::uploads::OpenMaps;
use crate::budget::Charge;
use crate::calls;
use crate::context::Link;
use crate::dxvk::{Backend, Device};
use crate::fault::{Fault, Stop};

const MAX_DEVICES: usize = 64;
/// The memory of a device's threads and pools.
const DEVICE_SIZE: u64 = 8 << 20;

/// DXVK holds on to descriptor sets until a frame ends, and Neptune has no frames. We end one when
/// the guest submits after the least number of commands, or after the most if it does not. Each end
/// waits for DXVK's threads.
const COMMANDS_IN_GPU_FRAME: RangeInclusive<u64> = 32768..=65536;
/// On lavapipe each set is a memory mapping, of which a process has only 65,530.
const COMMANDS_IN_CPU_FRAME: RangeInclusive<u64> = 256..=4096;

pub(crate) struct Session {
    pub(crate) link: Arc<Link>,
    pub(crate) version: WireVersion,
    pub(crate) queries: Queries,
    pub(crate) objects: Objects,
    devices: Vec<Weak<Device>>,
    maps: OpenMaps,
    blobs: RecentBlobs,
    /// Releases that wait for other rings to pass these marks.
    late_releases: Vec<(ObjectId, Vec<Mark>, Charge)>,
    /// How many have run. A command list counts as many.
    pub(crate) commands: u64,
    /// That count when the frame began.
    frame_start: u64,
    /// The context that last submitted its work, and that count when it did.
    pub(crate) last_submission: (ObjectId, u64),
    capture: Option<Capture>,
}

impl Session {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        let options = &link.common.options;
        let version = options.wire_version;
        Self {
            version,
            queries: Queries::new(options.count_query_begins),
            objects: Objects::new(options, link.memory_budget.clone()),
            devices: Vec::new(),
            maps: OpenMaps::default(),
            blobs: RecentBlobs::default(),
            late_releases: Vec::new(),
            commands: 0,
            frame_start: 0,
            last_submission: (ObjectId::NULL, 0),
            capture: options
                .capture
                .clone()
                .map(|folder| Capture::new(folder, link.id, options)),
            link,
        }
    }

    pub(crate) fn backend(&self) -> &'static Backend {
        self.link.common.backend
    }

    /// Runs commands for as long as they are the usual ones, which need no reply, no log and no
    /// wait, or until the count reaches `end`. Returns the rest.
    #[inline(never)]
    pub(crate) fn run_plain<'a>(&mut self, mut stream: &'a [u32], end: u64) -> &'a [u32] {
        if self.capture.is_some() || calls::is_tracing() {
            return stream;
        }
        for _ in self.commands..end {
            let Ok((command, rest)) = Command::split_first(stream) else {
                break;
            };
            if command.wants_reply() || !self.run_if_plain(command) {
                break;
            }
            stream = rest;
            self.commands += 1;
        }
        stream
    }

    #[inline(always)]
    fn run_if_plain(&mut self, command: Command<'_>) -> bool {
        if command.header.kind == CommandType::UPDATE {
            return self.update_if_plain(command);
        }
        let has_run = calls::dispatch_plain(self, command);
        if has_run {
            self.count_recorded_call(command);
        }
        has_run
    }

    /// Runs any Direct3D call.
    pub(crate) fn call(&mut self, path: &mut Path, command: Command<'_>) -> Result<(), Stop> {
        self.objects.is_reply_wanted = command.wants_reply();
        calls::dispatch(self, path, command)?;
        self.count_recorded_call(command);
        self.record(command);
        Ok(())
    }

    #[inline]
    fn record(&mut self, command: Command<'_>) {
        if let Some(capture) = &mut self.capture {
            capture.command(command);
        }
    }

    pub(crate) fn add_device(
        &mut self,
        levels: &[FeatureLevel],
        flags: u32,
    ) -> Result<Arc<Device>, Fault> {
        self.devices.retain(|device| device.strong_count() > 0);
        if self.objects.are_devices_removed() {
            return Err(HResult::DEVICE_REMOVED.into());
        } else if self.devices.len() >= MAX_DEVICES {
            return Err(Fault::Limit("devices"));
        }
        let charges = vec![
            self.link.common.budgets.devices.charge(1)?,
            self.reserve_on_gpu(DEVICE_SIZE)?,
        ];
        let device = Arc::new(self.backend().create_device(levels, flags, charges)?);
        self.devices.push(Arc::downgrade(&device));
        Ok(device)
    }

    /// Once the GPU is lost, every device is removed: no call reaches it again, and nobody is left
    /// waiting for it.
    #[inline]
    pub(crate) fn notice_loss(&mut self) {
        if self.backend().loss().has_happened() && !self.objects.are_devices_removed() {
            self.devices.clear();
            self.objects.remove_devices();
            self.link.acknowledge_loss();
        }
    }

    /// Returns whether any query's result is still awaited.
    #[inline]
    pub(crate) fn poll_queries(&mut self) -> bool {
        self.queries.poll(self.objects.are_devices_removed())
    }

    fn commands_in_frame(&self) -> RangeInclusive<u64> {
        if self.backend().draws_on_cpu() {
            COMMANDS_IN_CPU_FRAME
        } else {
            COMMANDS_IN_GPU_FRAME
        }
    }

    /// Does what cannot wait for the end of a long batch.
    #[inline]
    pub(crate) fn do_chores(&mut self) {
        self.notice_loss();
        self.poll_queries();
        if self.commands - self.frame_start >= *self.commands_in_frame().end() {
            self.end_frame();
            self.devices().for_each(|device| device.throttle());
        }
    }

    /// Called when the guest submits its work.
    pub(crate) fn end_frame(&mut self) {
        if self.commands - self.frame_start >= *self.commands_in_frame().start() {
            self.frame_start = self.commands;
            self.devices().for_each(|device| device.end_frame());
        }
    }

    /// Does what is due when a ring has nothing to run. Returns whether query results are still
    /// awaited.
    pub(crate) fn settle(&mut self) -> bool {
        self.notice_loss();
        self.run_late_releases();
        self.blobs.forget_detached(&self.link);
        self.devices().for_each(|device| device.return_memory());
        if let Some(capture) = &mut self.capture {
            capture.flush();
        }
        self.poll_queries()
    }

    fn devices(&self) -> impl Iterator<Item = Arc<Device>> {
        self.devices.iter().filter_map(Weak::upgrade)
    }
}
