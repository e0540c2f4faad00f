//! `despina vtest`: serves the renderer on a socket, for clients that run on the host.

mod connection;
mod exports;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use clap::Args;
use despina_renderer::{ContextId, Renderer, guest_warn};
use parking_lot::Mutex;

use self::connection::Connection;
use self::exports::Exports;
use crate::clients::Clients;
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
        let renderer: Arc<Mutex<dyn Renderer>> =
            Arc::new(Mutex::new(arguments.graphics.renderer()?));
        writeln!(io::stdout(), "listening on {}", arguments.socket.display())?;
        let exports = Arc::new(Exports::default());
        let mut id = ContextId(0);
        // The protocol has no way to give a reason.
        Clients::new(listener, MAX_CLIENTS, Vec::new()).serve("vtest", |client| {
            id = ContextId(id.0.checked_add(1).unwrap_or(1));
            let connection = Connection::new(id, client, renderer.clone(), exports.clone());
            let serve = move || {
                connection
                    .serve()
                    .inspect_err(|error| guest_warn!("client {id} is dropped: {error:#}"))
            };
            thread::Builder::new()
                .name(format!("vtest-{id}"))
                .spawn(serve)?;
            Ok(())
        })
    })
}
