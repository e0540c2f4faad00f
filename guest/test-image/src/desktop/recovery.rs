//! A desktop whose renderer fails again and again.
//!
//! It goes on as Windows does after a reset of its GPU. The kernel keeps its resources, programs
//! find their devices removed, and a new compositor and a new application start.

use alloc::rc::Rc;
use core::iter;

use despina_driver::kernel::Adapter;
use despina_driver::neptune::{Device, SharedTexture};
use despina_wire::neptune::ring::RingStatus;
use despina_wire::neptune::transport::NotifyRing;
use zerocopy::IntoBytes;

use super::applications::{Console, FlipModelApp};
use super::compositor::{Compositor, Window};
use super::{CONSOLE, CUBES, FIRST_MODE, change_mode, check_window, pixels_of};
use crate::{Failure, Fault, Faults, Message, Pixels, checksum, cubes};

/// Other work, which is done after each frame while a fault is awaited.
type BetweenFrames<'a> = &'a mut dyn FnMut() -> Result<(), Failure>;

/// Returns the message that says that the scene has passed.
pub(crate) fn run(
    adapter: &Rc<Adapter>,
    faults: Faults,
    tell: &mut dyn FnMut(Message<'_>),
    between_frames: BetweenFrames<'_>,
) -> Result<Message<'static>, Failure> {
    change_mode(adapter, FIRST_MODE, tell)?;
    let mut console = Console::start(adapter, CONSOLE)?;
    let mut programs = Programs::start(adapter, &console)?;
    let mut checksum = programs.draw_and_check(&console)?;

    let kills = (0..faults.kills).map(|_| Fault::Kill);
    let all = iter::chain([faults.first, Fault::Crash], kills);
    for (count, fault) in (1..).zip(all) {
        tell(Message::Fault(fault));
        programs.draw_until_lost(fault, between_frames)?;
        // Some requests that nobody awaited have failed, as they may.
        adapter.wait_until_idle()?;

        console.clear()?;
        console.print(&alloc::format!("recovery {count}: {}", fault.name()))?;
        let mut next = Programs::start(adapter, &console)?;
        checksum = next.draw_and_check(&console)?;
        tell(Message::Drawn { faults: count });

        check_is_blank(
            &mut next.compositor.device,
            &programs.application.back_buffer,
        )?;
        programs.end()?;
        programs = next;
    }
    Ok(Message::Passed { checksum })
}

/// A compositor and an application, which one renderer serves.
struct Programs {
    compositor: Compositor,
    application: FlipModelApp,
    cubes_window: Window,
    console_window: Window,
}

impl Programs {
    fn start(adapter: &Rc<Adapter>, console: &Console) -> Result<Self, Failure> {
        let mut compositor = Compositor::start(adapter)?;
        compositor.set_mode(FIRST_MODE)?;
        let opened = compositor.device.open(&console.as_texture())?;
        let console_window = compositor.add_window("Console", opened, CONSOLE)?;

        let application = FlipModelApp::start(adapter, CUBES)?;
        let opened = compositor.device.open(&application.back_buffer)?;
        Ok(Self {
            cubes_window: compositor.add_window("Cubes", opened, CUBES)?,
            console_window,
            compositor,
            application,
        })
    }

    fn draw(&mut self) -> despina_driver::Result<()> {
        self.application.present()?;
        let windows = [&self.cubes_window, &self.console_window];
        self.compositor.present(&windows)
    }

    /// Returns the checksum of the frame.
    fn draw_and_check(&mut self, console: &Console) -> Result<u64, Failure> {
        self.draw()?;
        let (desc, bytes) = self.compositor.read_screen()?;
        let screen = Pixels {
            width: desc.width,
            height: desc.height,
            bytes: &bytes,
        };

        let back_buffer = self.application.back_buffer.id;
        let (_, drawn) = self.application.device.read_texture(back_buffer)?;
        cubes::check(pixels_of(CUBES, &drawn))?;
        let complaint = "the application's window is not what was drawn";
        check_window(screen, CUBES, &drawn, complaint)?;
        let complaint = "the kernel's surface is not what was drawn";
        check_window(screen, CONSOLE, console.canvas.pixels.as_bytes(), complaint)?;
        Ok(checksum(screen))
    }

    /// Draws until something fails, and checks that both programs are told why.
    fn draw_until_lost(
        &mut self,
        fault: Fault,
        between_frames: BetweenFrames<'_>,
    ) -> Result<(), Failure> {
        if fault != Fault::Hang {
            while self.draw().is_ok() {
                between_frames()?;
            }
        } else if self.application.hang().is_ok() {
            return Err(Failure::Check("a frame that never ends has ended"));
        }

        for device in [&self.compositor.device, &self.application.device] {
            let ring = &device.ring;
            let doorbell = device.process().submit(&NotifyRing { ring: ring.id });
            if doorbell.is_ok() || !ring.status().contains(RingStatus::FATAL) {
                return Err(Failure::Check(
                    "a program was not told that its device is lost",
                ));
            }
        }
        Ok(())
    }

    fn end(self) -> despina_driver::Result<()> {
        self.compositor.device.process().end()?;
        self.application.device.process().end()
    }
}

/// A texture that was shared before the fault can still be opened, and has nothing in it.
fn check_is_blank(device: &mut Device, lost: &SharedTexture) -> Result<(), Failure> {
    let opened = device.open(lost)?;
    let (_, bytes) = device.read_texture(opened)?;
    if bytes.iter().any(|&byte| byte != 0) {
        return Err(Failure::Check("a lost texture did not come back blank"));
    }

    device.release(opened)?;
    let process = device.process();
    process.runtime()?.close(lost.resource)?;
    Ok(process.transport.close(lost.resource)?)
}
