//! The cost of an operation among many objects, blobs or contexts. The baseline is the same among a
//! tenth as many.

use anyhow::{Result, ensure};
use despina_driver::kernel::{Adapter, GuestDevice};
use despina_driver::neptune::{Device, Process, Ring};
use despina_wire::gpu::{BlobId, ContextId, MapBlob, PAGE_SIZE, ResourceId, ResourceUnref};
use despina_wire::neptune::calls::device_context::{DrawIndexed, IASetIndexBuffer};
use despina_wire::neptune::types::{BindFlags, Format, Usage};

use crate::figure::{Figure, microseconds_each};
use crate::frames::scene::Stream;
use crate::no_op;
use crate::settings::Settings;

/// `prepare` makes a machine with a load, and returns what times an operation there.
fn compare<F: FnMut() -> Result<f64>>(
    settings: &Settings,
    load: u32,
    unit: &str,
    prepare: impl Fn(u32) -> Result<F>,
) -> Result<Vec<Figure>> {
    let mut many = prepare(10 * load)?;
    let mut few = prepare(load)?;
    Ok(vec![Figure::of_rounds(
        settings.count(21, 1),
        unit,
        || Ok([many()?, few()?]),
    )?])
}

/// Binds each of 1,000 or 10,000 buffers in a scattered order and draws, with objects that do
/// nothing.
pub(crate) fn objects(settings: &Settings) -> Result<Vec<Figure>> {
    const DRAWS: u32 = 40_000;
    let settings = no_op::load(settings)?;
    compare(&settings, 1000, "ns", |count| {
        let mut device = Device::new(&Process::start(&settings.simulate_embedded()?.1)?)?;
        let buffers =
            (0..count).map(|_| device.buffer(BindFlags::INDEX_BUFFER, Usage::DEFAULT, &[0; 8]));
        let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let mut frame = Stream::default();
        for draw in 0..DRAWS {
            let index_buffer = buffers[(draw * 7919 % count) as usize];
            frame.run(IASetIndexBuffer {
                index_buffer,
                format: Format::R16_UINT,
                offset: 0,
            });
            frame.run(DrawIndexed {
                index_count: 3,
                ..Default::default()
            });
        }
        Ok(move || {
            let before = no_op::draws(&mut device)?;
            let part = 500 * frame.bytes.len() / DRAWS as usize;
            let each = microseconds_each(10, || {
                for calls in frame.bytes.chunks(part) {
                    device.ring.write(calls)?;
                }
                Ok(device.ring.drain()?)
            })?;
            ensure!(
                no_op::draws(&mut device)? - before == 10 * DRAWS,
                "some draws did not arrive"
            );
            Ok(each * 1e3 / f64::from(DRAWS))
        })
    })
}

/// Makes a blob of one page, and maps it at that page of the window.
fn mapped_blob(device: &GuestDevice, page: u32) -> Result<ResourceId> {
    let resource = device.adapter.new_resource();
    device.create_blob(resource, BlobId(0), PAGE_SIZE)?;
    device.adapter.call(
        device.main,
        &MapBlob {
            resource,
            padding: 0,
            offset: 2 * PAGE_SIZE * u64::from(page),
        },
    )?;
    Ok(resource)
}

/// Makes, maps and frees a blob in a context of its own, among 500 or 5,000 that are mapped.
pub(crate) fn blobs(settings: &Settings) -> Result<Vec<Figure>> {
    compare(settings, 500, "µs", |count| {
        let (machine, adapter) = settings.simulate_embedded()?;
        let holder = GuestDevice::for_neptune(&adapter, "holder")?;
        for page in 1..=count {
            mapped_blob(&holder, page)?;
        }
        Ok(move || {
            let each = microseconds_each(settings.count(200, 2), || {
                let device = GuestDevice::for_neptune(&adapter, "")?;
                adapter.post(
                    ContextId(0),
                    &ResourceUnref {
                        resource: mapped_blob(&device, 0)?,
                        padding: 0,
                    },
                )?;
                device.destroy()?;
                wait_until_idle(&adapter)
            })?;
            ensure!(
                machine.hardware.gpu.usage().mapped_blobs == count as usize,
                "blobs were lost, or left behind"
            );
            Ok(each)
        })
    })
}

/// Starts a process with a ring, has that answer, and ends it, among 30 or 300 others.
pub(crate) fn contexts(settings: &Settings) -> Result<Vec<Figure>> {
    compare(settings, 30, "µs", |count| {
        let (machine, adapter) = settings.simulate_embedded()?;
        let others = (0..count)
            .map(|_| Ring::new(&Process::start(&adapter)?, 4096))
            .collect::<Result<Vec<_>, _>>()?;
        let contexts = machine.hardware.gpu.usage().contexts;
        Ok(move || {
            let each = microseconds_each(settings.count(50, 2), || {
                let process = Process::start(&adapter)?;
                let ring = Ring::new(&process, 4096)?;
                ring.drain()?;
                ring.destroy()?;
                process.end()?;
                wait_until_idle(&adapter)
            })?;
            for ring in &others {
                ring.drain()?;
            }
            ensure!(
                machine.hardware.gpu.usage().contexts == contexts,
                "contexts were lost, or left behind"
            );
            Ok(each)
        })
    })
}

fn wait_until_idle(adapter: &Adapter) -> Result<()> {
    match adapter.wait_until_idle()?.pop() {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
