//! `roundtrip` and `upload`: what a ring costs. This thread plays the guest.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use despina_driver::neptune::{Device, ExternalBuffer, Process};
use despina_wire::neptune::calls::{device, device_context};
use despina_wire::neptune::types::{BindFlags, BufferDesc, CpuAccess, FeatureLevel, Usage};

use crate::figure::{Figure, microseconds_each, time};
use crate::settings::{MissingPrerequisite, Settings};

/// A call that does nothing but answer.
pub(crate) fn ask(device: &mut Device) -> Result<()> {
    let level = device.ring.ask(device.id, &device::GetFeatureLevel {})?;
    ensure!(
        (FeatureLevel::LEVEL_10_0..=FeatureLevel::LEVEL_11_1).contains(&level),
        "the answer is {level:?}"
    );
    Ok(())
}

pub(crate) fn roundtrip(settings: &Settings) -> Result<Vec<Figure>> {
    const CALLS: u32 = 10_000;
    if thread::available_parallelism()?.get() < 2 {
        return Err(MissingPrerequisite("it needs two cores".to_owned()).into());
    }
    let mut device = Device::new(&Process::start(&settings.simulate()?.1)?)?;
    let mut pairs = Vec::new();
    for _ in 0..settings.count(41, 1) {
        let ours: Vec<_> = (0..CALLS)
            .map(|_| time(|| ask(&mut device)))
            .collect::<Result<_>>()?;
        // The ring's thread leaves its core.
        thread::sleep(Duration::from_millis(3));
        let both = ours.into_iter().zip(pass_a_flag(CALLS));
        pairs.extend(
            both.map(|times| <[Duration; 2]>::from(times).map(|time| time.as_secs_f64() * 1e9)),
        );
    }
    Ok(vec![
        Figure::of_pairs(&pairs, 0.5, "ns").and("p99", Figure::of_pairs(&pairs, 0.99, "ns")),
    ])
}

/// How long each trip to another thread and back took.
fn pass_a_flag(trips: u32) -> Vec<Duration> {
    #[repr(align(128))]
    struct Alone(AtomicU32);
    let flag = &Alone(AtomicU32::new(0)).0;
    let wait_for = |value| {
        while flag.load(Ordering::Acquire) != value {
            spin_loop();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            for trip in 0..trips {
                wait_for(2 * trip + 1);
                flag.store(2 * trip + 2, Ordering::Release);
            }
        });
        let trip = |trip| {
            let start = Instant::now();
            flag.store(2 * trip + 1, Ordering::Release);
            wait_for(2 * trip + 2);
            start.elapsed()
        };
        (0..trips).map(trip).collect()
    })
}

pub(crate) fn upload(settings: &Settings) -> Result<Vec<Figure>> {
    const SIZE: u32 = 4 << 20;
    let mut device = Device::new(&Process::start(&settings.simulate()?.1)?)?;
    let mut data: Vec<u8> = (0..SIZE)
        .map(|index| (index % 251).to_le_bytes()[0])
        .collect();
    let mut copy = data.clone();
    let buffer = device.buffer(BindFlags::VERTEX_BUFFER, Usage::DYNAMIC, &data)?;
    let usage = Usage::STAGING;
    let cpu_access_flags = CpuAccess::READ;
    let desc = Some(BufferDesc {
        byte_width: SIZE,
        usage,
        cpu_access_flags,
        ..BufferDesc::default()
    });
    let mut external = ExternalBuffer::new(&mut device, buffer, data.len())?;
    let staging = device.create(|buffer| device::CreateBuffer {
        desc,
        buffer,
        ..Default::default()
    })?;

    let count = settings.count(200, 4);
    let mut measure = |is_external: bool| {
        Figure::of_rounds(settings.count(15, 1), "GB/s", || {
            let ours = time(|| {
                for _ in 0..count {
                    data[0] = data[0].wrapping_add(1);
                    if is_external {
                        external.write_discarding(&mut device, &data)?;
                    } else {
                        device.write_discarding(buffer, &data)?;
                    }
                }
                Ok(device.ring.drain()?)
            })?;
            device.run(&device_context::CopyResource {
                dst_resource: staging.upcast(),
                src_resource: buffer.upcast(),
            })?;
            ensure!(
                device.read_staging(staging, data.len())?.1 == data,
                "the buffer does not hold the last upload"
            );
            let baseline = microseconds_each(count, || {
                black_box(&mut copy).copy_from_slice(&data);
                Ok(())
            })?;
            Ok([ours.as_secs_f64() * 1e6 / f64::from(count), baseline]
                .map(|each| f64::from(SIZE) / each / 1e3))
        })
    };
    Ok(vec![measure(true)?.and("by a slot", measure(false)?)])
}
