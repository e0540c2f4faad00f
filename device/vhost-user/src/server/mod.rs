//! The back end: one device, served to one front end after another.

mod connection;
mod display;
mod mapper;

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use despina_gpu::{Display, Gpu, Interrupt, Renderer};
use vhost::vhost_user::{Error as ProtocolError, Listener};
use vhost_user_backend::{Error, VhostUserDaemon};
use vm_memory::{GuestMemoryAtomic, GuestMemoryMmap};

use self::connection::Connection;
use self::display::Output;
use self::mapper::Mapper;

pub struct Server {
    gpu: Arc<Gpu>,
    mapper: Mapper,
    output: Output,
}

impl Server {
    /// `display` gets the picture whenever the front end has no display socket.
    pub fn new(
        renderers: Vec<Box<dyn Renderer>>,
        hostmem_size: u64,
        display: Box<dyn Display>,
    ) -> io::Result<Self> {
        let (mapper, output) = (Mapper::new(hostmem_size), Output::default());
        let gpu = Arc::new(Gpu::new(
            renderers,
            Box::new(mapper.clone()),
            Box::new(output.display(display)),
        )?);
        Ok(Self {
            gpu,
            mapper,
            output,
        })
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Waits for a front end, and serves it until it goes. The device is then as new.
    pub fn serve_one(&self, listener: &UnixListener) -> io::Result<()> {
        self.serve_with(listener, None)
    }

    /// The protocol's crate cannot tell a front end of a change of configuration, or of a broken
    /// queue. So `others` hears of those.
    pub(crate) fn serve_with(
        &self,
        listener: &UnixListener,
        others: Option<Arc<dyn Interrupt>>,
    ) -> io::Result<()> {
        let failure = |error: Error| io::Error::other(error.to_string());
        let connection = Arc::new(Connection::new(self, others)?);
        let memory = GuestMemoryAtomic::new(GuestMemoryMmap::new());
        let mut daemon =
            VhostUserDaemon::new("vhost-user".to_owned(), connection, memory).map_err(failure)?;
        daemon
            .start(&mut Listener::from(listener.try_clone()?))
            .map_err(failure)?;
        let outcome = daemon.wait();
        drop(daemon);
        self.mapper.connect(None);
        self.output.connect(None);
        self.gpu.reset();
        match outcome {
            Err(Error::HandleRequest(
                ProtocolError::Disconnected | ProtocolError::PartialMessage,
            )) => Ok(()),
            outcome => outcome.map_err(failure),
        }
    }
}
