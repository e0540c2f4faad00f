//! A desktop in the manner of Windows's: a compositor, and applications that are each a process of
//! their own.

mod applications;
mod canvas;
mod compositor;
pub(crate) mod d3d12;
mod quads;
pub(crate) mod recovery;

use alloc::rc::Rc;

use despina_driver::kernel::Adapter;
use despina_driver::neptune::texture_desc;
use despina_wire::gpu::Rect;
use despina_wire::neptune::types::{BindFlags, Format};
use zerocopy::IntoBytes;

use self::applications::{BlitModelApp, Console, FlipModelApp};
use self::compositor::Compositor;
use crate::{Failure, Message, Pixels, checksum, cubes};

const FIRST_MODE: Rect = Rect::of_size(1024, 768);
const LAST_MODE: Rect = Rect::of_size(1440, 810);
/// No window's frame or shadow reaches another's contents.
const CUBES: Rect = Rect {
    x: 64,
    y: 86,
    width: 720,
    height: 450,
};
const FRACTAL: Rect = Rect {
    x: 850,
    y: 140,
    width: 520,
    height: 330,
};
const CONSOLE: Rect = Rect {
    x: 200,
    y: 616,
    width: 560,
    height: 140,
};

/// Builds the desktop up a window at a time, and checks the last frame. Returns the message that
/// says that it passed.
pub(crate) fn run(
    adapter: &Rc<Adapter>,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<Message<'static>, Failure> {
    let mut console = Console::start(adapter, CONSOLE)?;
    let mut compositor = Compositor::start(adapter)?;
    compositor.set_mode(change_mode(adapter, FIRST_MODE, tell)?)?;
    let opened = compositor.device.open(&console.as_texture())?;
    let console_window = compositor.add_window("Console - GDI surface", opened, CONSOLE)?;
    report_step(&mut console, tell, "compositor started at 1024x768")?;

    outlive_an_application(adapter, &mut compositor)?;
    report_step(&mut console, tell, "application killed in mid-frame")?;

    let mut flipping = FlipModelApp::start(adapter, CUBES)?;
    let opened = compositor.device.open(&flipping.back_buffer)?;
    let cubes_window = compositor.add_window("Cubes - flip model", opened, CUBES)?;
    flipping.present()?;
    compositor.present(&[&cubes_window, &console_window])?;
    report_step(&mut console, tell, "flip model: shared texture sampled")?;

    let mut blitting = BlitModelApp::start(adapter, FRACTAL)?;
    let desc = texture_desc(
        FRACTAL.width,
        FRACTAL.height,
        Format::B8G8R8X8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );
    let redirection = compositor.device.texture(&desc)?;
    let fractal_window = compositor.add_window("Fractal - blit model", redirection, FRACTAL)?;
    report_step(&mut console, tell, "blit model: copied and converted")?;

    compositor.set_mode(change_mode(adapter, LAST_MODE, tell)?)?;
    report_step(&mut console, tell, "display resized to 1440x810")?;
    for point in [[-0.4, 0.6], [-0.79, 0.165]] {
        flipping.present()?;
        let fractal = blitting.present(point)?;
        compositor
            .device
            .update(redirection, None, FRACTAL.width * 4, &fractal)?;
        compositor.present(&[&cubes_window, &fractal_window, &console_window])?;
    }

    let (desc, bytes) = compositor.read_screen()?;
    let screen = Pixels {
        width: desc.width,
        height: desc.height,
        bytes: &bytes,
    };

    let (_, cubes_picture) = flipping.device.read_texture(flipping.back_buffer.id)?;
    cubes::check(pixels_of(CUBES, &cubes_picture))?;
    check_window(
        screen,
        cubes_window.area,
        &cubes_picture,
        "the flip-model window is not what was drawn",
    )?;

    let (_, mut fractal) = blitting.device.read_texture(blitting.back_buffer.id)?;
    // The back buffer is RGBA, and the screen is BGRA.
    for pixel in fractal.chunks_mut(4) {
        pixel.swap(0, 2);
    }
    if fractal.chunks(4).all(|pixel| *pixel == fractal[..4]) {
        return Err(Failure::Check("the fractal is blank"));
    }
    check_window(
        screen,
        fractal_window.area,
        &fractal,
        "the blit-model window is not what was drawn",
    )?;
    check_window(
        screen,
        console_window.area,
        console.canvas.pixels.as_bytes(),
        "the GDI window is not what was drawn",
    )?;
    Ok(Message::Passed {
        checksum: checksum(screen),
    })
}

/// Tells the host of a step, and prints it in the console's window.
fn report_step(
    console: &mut Console,
    tell: &mut dyn FnMut(Message<'_>),
    step: &str,
) -> Result<(), Failure> {
    tell(Message::Progress(step));
    Ok(console.print(step)?)
}

/// Has the host resize the display, and waits for the display event.
fn change_mode(
    adapter: &Adapter,
    wanted: Rect,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<Rect, Failure> {
    tell(Message::Resize {
        width: wanted.width,
        height: wanted.height,
    });
    let mode = adapter.await_display_event()?;
    if mode == wanted {
        Ok(mode)
    } else {
        Err(Failure::Check(
            "the display did not take the size that was asked for",
        ))
    }
}

/// A window's last frame must stay readable after its process is gone, until the compositor lets go
/// of it.
fn outlive_an_application(
    adapter: &Rc<Adapter>,
    compositor: &mut Compositor,
) -> Result<(), Failure> {
    let area = Rect {
        width: 320,
        height: 200,
        ..CUBES
    };
    let mut doomed = FlipModelApp::start(adapter, area)?;
    let back_buffer = doomed.back_buffer;
    let opened = compositor.device.open(&back_buffer)?;
    let window = compositor.add_window("Doomed", opened, area)?;
    doomed.present()?;
    let (_, last_frame) = doomed.device.read_texture(back_buffer.id)?;
    doomed.kill()?;

    compositor.present(&[&window])?;
    let (desc, bytes) = compositor.read_screen()?;
    let screen = Pixels {
        width: desc.width,
        height: desc.height,
        bytes: &bytes,
    };
    check_window(
        screen,
        area,
        &last_frame,
        "a killed application's window lost its picture",
    )?;
    compositor.remove_window(window)?;
    let process = compositor.device.process();
    process.runtime()?.close(back_buffer.resource)?;
    Ok(process.transport.close(back_buffer.resource)?)
}

fn pixels_of(area: Rect, bytes: &[u8]) -> Pixels<'_> {
    Pixels {
        width: area.width,
        height: area.height,
        bytes,
    }
}

/// Checks that an area of the screen shows exactly `contents`.
fn check_window(
    screen: Pixels<'_>,
    area: Rect,
    contents: &[u8],
    complaint: &'static str,
) -> Result<(), Failure> {
    let contents = pixels_of(area, contents);
    for y in 0..area.height {
        for x in 0..area.width {
            if screen.rgb(area.x + x, area.y + y) != contents.rgb(x, y) {
                return Err(Failure::Check(complaint));
            }
        }
    }
    Ok(())
}
