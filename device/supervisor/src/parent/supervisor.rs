//! The hypervisor's handle to its renderers' process.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use despina_renderer::Renderer;
use parking_lot::Mutex;

use super::connection::Connection;
use super::launcher::Launcher;
use super::recovery::{History, Recovery, Restart};
use super::renderer::RemoteRenderer;
use super::session::Session;
use super::state::State;
use super::waker::Waker;
use crate::protocol::OfferedRenderer;

/// Looks after a child that runs renderers. The child ends once every clone of this has been
/// dropped, and the renderers too.
#[derive(Clone)]
pub struct Supervisor(Arc<Running>);

struct Running {
    renderers: Vec<OfferedRenderer>,
    adapter: Option<String>,
    time_limit: Duration,
    state: Arc<Mutex<State>>,
    history: Arc<Mutex<History>>,
    waker: Arc<Waker>,
    thread: Option<JoinHandle<()>>,
}

impl Supervisor {
    /// Starts the first child, and waits until it is ready. If it refuses, its reason is the error.
    pub fn start(launcher: Launcher, restart: Restart) -> io::Result<Self> {
        let waker = Arc::new(Waker::new()?);
        let connection = Connection::new(&waker);
        let session = Session::start(&launcher, connection.clone(), &waker)?;

        let history = History {
            process_id: Some(session.process_id()),
            ..History::default()
        };
        let mut running = Running {
            renderers: session.offer.renderers.clone(),
            adapter: session.offer.adapter.clone(),
            time_limit: session.offer.time_limit,
            state: Arc::new(Mutex::new(State::new(connection))),
            history: Arc::new(Mutex::new(history)),
            waker,
            thread: None,
        };
        let recovery = Recovery {
            launcher,
            restart,
            state: running.state.clone(),
            history: running.history.clone(),
            waker: running.waker.clone(),
        };
        let thread = thread::Builder::new().name("supervisor".to_owned());
        running.thread = Some(thread.spawn(move || recovery.run(session))?);
        Ok(Self(Arc::new(running)))
    }

    /// Renderers that stand in for the child's. They must all go to one device.
    ///
    /// virgl needs the guest's RAM to be in files. No other renderer is given it.
    pub fn renderers(&self) -> Vec<Box<dyn Renderer>> {
        let mut renderers: Vec<Box<dyn Renderer>> = Vec::new();
        for offer in &self.0.renderers {
            renderers.push(Box::new(RemoteRenderer {
                offer: offer.clone(),
                state: self.0.state.clone(),
                waker: self.0.waker.clone(),
                _supervisor: self.0.clone(),
            }));
        }
        renderers
    }

    /// The name of the GPU that the first child drew on.
    pub fn adapter(&self) -> Option<&str> {
        self.0.adapter.as_deref()
    }

    /// How long the child may make no progress.
    pub fn time_limit(&self) -> Duration {
        self.0.time_limit
    }

    /// The child's process id, unless it is being replaced.
    pub fn process_id(&self) -> Option<u32> {
        self.0.history.lock().process_id
    }

    /// How many children have failed and been replaced.
    pub fn recoveries(&self) -> u64 {
        self.0.history.lock().recoveries
    }

    /// How the last child to fail did so. This is known before the guest is told.
    pub fn last_failure(&self) -> Option<String> {
        self.0.history.lock().last_failure.clone()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.waker.stop();
        if let Some(thread) = self.thread.take() {
            // If the thread has panicked, it has said so itself.
            let _ = thread.join();
        }
    }
}
