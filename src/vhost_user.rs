//! `despina vhost-user`: serves the GPU to another hypervisor.

use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use despina_renderer::guest_warn;
use despina_sandbox::Role;
use despina_vhost_user::{Server, exit_at_once};
use despina_viewer::{GuestConsole, WindowOptions};
use despina_vmm::{EventLoop, GpuDevice, HostmemSize, Remote, Screen};

use crate::graphics::Renderers;
use crate::settings::Renderer;
use crate::viewers::Viewers;
use crate::window::PendingWindow;
use crate::{size, socket};

const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(crate) struct Arguments {
    /// Where to listen for the hypervisor
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,

    #[command(flatten)]
    viewers: Viewers,

    /// What runs the guest's Direct3D
    #[arg(long, value_name = "KIND", default_value = "auto", ignore_case = true, help_heading = "Graphics", value_parser = Renderer::among(&[Renderer::Auto, Renderer::Embedded, Renderer::None]))]
    renderer: Renderer,

    /// The size of the window in which the guest sees the renderer's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = size::hostmem, help_heading = "Graphics")]
    hostmem: HostmemSize,

    #[command(flatten)]
    renderers: Renderers,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    crate::refuse(arguments.viewers.conflict());
    let sandbox = arguments.renderers.neptune.prepare_process()?;
    let mut pending_window = Some(PendingWindow::start(arguments.viewers.display, sandbox));
    let screen = Screen::default();
    let server = arguments
        .renderers
        .load_confined(arguments.renderer.direct3d(), |loaded| {
            Ok(Server::new(
                loaded.renderers,
                arguments.hostmem.bytes(),
                Box::new(screen.clone()),
            )?)
        })?;
    crate::logging::spool()?;
    despina_sandbox::confine(Role::Host)?;
    size::warn_if_large(arguments.viewers.resolution);
    server.gpu().set_display_size(arguments.viewers.resolution);
    // Input belongs to the hypervisor.
    let (gpu, usb) = (
        Arc::new(GpuDevice::Embedded(server.gpu().clone())),
        Default::default(),
    );
    let console = GuestConsole {
        screen,
        gpu,
        usb,
        remote: Remote::new()?,
    };
    let mut events = EventLoop::new(&console.remote)?;
    let vnc = arguments.viewers.serve_vnc(&console)?;
    let (listener, name) = socket::listen(&arguments.socket)?;
    despina_sandbox::spawn(Role::Device, "vhost-user-accept", move || {
        serve(&server, &listener)
    })?;
    writeln!(io::stdout(), "listening on {}", arguments.socket.display())?;

    // A picture only comes to our screen if the hypervisor has none, so the window waits for one.
    let mut window = None;
    while events
        .wait(pending_window.is_some().then(|| Instant::now() + POLL))?
        .is_none()
    {
        if let Some(pending) = pending_window.take_if(|_| console.screen.shown().is_claimed) {
            if arguments.viewers.leave_the_screen_unseen() {
                log::warn!(
                    "the hypervisor shows no picture, and there is no desktop for a window. Add --vnc"
                );
            }
            window = pending.open(&console, window_options(&arguments.viewers))?;
        }
    }
    drop((name, vnc, window));
    crate::logging::finish(None);
    exit_at_once(0)
}

fn window_options(viewers: &Viewers) -> WindowOptions {
    WindowOptions {
        title: "Despina".to_owned(),
        size: viewers.resolution,
        is_full_screen: viewers.full_screen,
        resizes_guest: false,
        advice_if_lost: viewers.vnc_advice() + "Its hypervisor can shut it down",
    }
}

fn serve(server: &Server, listener: &UnixListener) -> ! {
    loop {
        match server.serve_one(listener) {
            Ok(()) => log::info!("the hypervisor has gone"),
            Err(error) => {
                guest_warn!("a hypervisor is dropped: {error}");
                thread::sleep(POLL);
            }
        }
    }
}
