//! `present`: from the guest's flip until the screen, from which every viewer takes its picture,
//! has the frame.

mod bare_copy;

use anyhow::{Context, Result, ensure};
use despina_driver::neptune::{Device, Process, texture_desc};
use despina_wire::neptune::calls::{device, device_context};
use despina_wire::neptune::types::{BindFlags, Format};

use self::bare_copy::BareCopy;
use crate::figure::{Figure, time};
use crate::settings::Settings;

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    eprintln!("  on {}", settings.backend()?.adapter_name());
    const FULL_HD: [u32; 2] = [1920, 1080];
    let at_4k = at(settings, [3840, 2160], Format::B8G8R8A8_UNORM)?;
    Ok(vec![
        at(settings, FULL_HD, Format::B8G8R8A8_UNORM)?.and("4K", at_4k),
        at(settings, FULL_HD, Format::R8G8B8A8_UNORM)?,
        at(settings, FULL_HD, Format::R10G10B10A2_UNORM)?,
    ])
}

fn at(settings: &Settings, [width, height]: [u32; 2], format: Format) -> Result<Figure> {
    let (machine, adapter) = settings.simulate()?;
    let mut device = Device::new(&Process::start(&adapter)?)?;
    let texture = device.shared_texture(&texture_desc(
        width,
        height,
        format,
        BindFlags::RENDER_TARGET,
    ))?;
    let resource = texture.id.upcast();
    let render_target_view = device.create(|view| device::CreateRenderTargetView {
        resource,
        desc: None,
        view,
    })?;
    let mut bare = BareCopy::new(settings.backend()?.adapter_name(), [width, height])?;

    let mut level = 0_u8;
    Figure::of_rounds(settings.count(301, 3), "µs", || {
        level = level.wrapping_add(1);
        let colour = [f32::from(level) / 255.0, 1.0, 0.0, 1.0];
        device.run(&device_context::ClearRenderTargetView {
            render_target_view,
            color_rgba: colour,
        })?;
        device.finish_frame()?;
        // The reply comes once the display has taken the frame.
        let ours = time(|| {
            Ok(adapter
                .wait(adapter.flip(&texture.as_allocation())?)?
                .check()
                .map(drop)?)
        })?;
        let shown = machine
            .hardware
            .screen
            .shown()
            .picture
            .context("the screen is off")?;
        check(shown.rows().bytes, level)?;

        bare.clear(colour)?;
        let baseline = time(|| bare.copy())?;
        check(bare.bytes(), level).context("in the baseline")?;
        Ok([ours, baseline].map(|time| time.as_secs_f64() * 1e6))
    })
}

/// Looks at pixels all over the frame, but at too few to draw it into the caches.
fn check(bytes: &[u8], red: u8) -> Result<()> {
    let mut pixels = bytes.as_chunks::<4>().0.iter().rev().step_by(4093);
    ensure!(
        !bytes.is_empty() && pixels.all(|pixel| pixel[..3] == [0, 255, red]),
        "the frame is not the newest"
    );
    Ok(())
}
