//! `despina vtest`: serves the renderer on a socket, for clients that run on the host.

mod connection;

use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, ensure};
use clap::Args;
use despina_renderer::{ContextId, Renderer, guest_warn};
use parking_lot::Mutex;

use self::connection::Connection;
use crate::graphics::Graphics;
use crate::socket;

const MAX_CLIENTS: usize = 256;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Where to listen. Clients look in VTEST_SOCKET_NAME
    #[arg(long, value_name = "PATH", default_value = "/tmp/.virgl_test")]
    socket: PathBuf,

    #[command(flatten)]
    graphics: Graphics,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    arguments.graphics.prepare_process()?;
    let (listener, _name) = socket::listen(&arguments.socket)?;
    arguments.graphics.confined(|| {
        let renderer = Arc::new(Mutex::new(arguments.graphics.renderer()?));
        writeln!(io::stdout(), "listening on {}", arguments.socket.display())?;
        serve(&listener, renderer);
        Ok(())
    })
}

fn serve(listener: &UnixListener, renderer: Arc<Mutex<dyn Renderer>>) {
    for (id, stream) in (1..=u32::MAX).cycle().map(ContextId).zip(listener.incoming()) {
        let served = stream.map_err(Into::into).and_then(|stream| {
            // Each client's thread holds a reference.
            ensure!(Arc::strong_count(&renderer) <= MAX_CLIENTS, "there are too many");
            let connection = Connection::new(id, stream, renderer.clone());
            let serve =
                move || connection.serve().inspect_err(|error| guest_warn!("client {id} is dropped: {error:#}"));
            Ok(thread::Builder::new().name(format!("vtest-{id}")).spawn(serve)?)
        });
        if let Err(error) = served {
            guest_warn!("a client is turned away: {error}");
        }
    }
}
