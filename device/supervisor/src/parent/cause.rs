//! Why a child is replaced.

use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use despina_renderer::{ContextId, Failure};

pub(super) enum Cause {
    /// The child has said that it can draw no more.
    Reported(Failure),
    /// Its process has ended, or has closed its socket.
    Ended(Option<ExitStatus>),
    Silent(Duration),
    TooLarge {
        size: u64,
        limit: u64,
    },
    /// It takes requests far more slowly than the guest makes them.
    Behind,
    /// The socket has failed, or the child has sent nonsense.
    Broken(io::Error),
}

impl Cause {
    /// A sentence for the user. `last_running` is the context whose commands the child ran last.
    pub(super) fn describe(&self, last_running: Option<ContextId>) -> String {
        let names_a_context = matches!(self, Self::Reported(failure) if failure.context.is_some());
        match last_running {
            Some(context) if !names_a_context => {
                format!("{self}; it last ran the work of context {context}")
            }
            _ => self.to_string(),
        }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::Ended(None),
            _ => Self::Broken(error),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reported(failure) => failure.fmt(formatter),
            Self::Ended(Some(status)) => {
                write!(formatter, "the renderer's process has ended with {status}")
            }
            Self::Ended(None) => {
                formatter.write_str("the renderer's process has closed its socket")
            }
            Self::Silent(time) => write!(
                formatter,
                "the renderer has hung, with no answer for {:.1} seconds",
                time.as_secs_f64()
            ),
            Self::TooLarge { size, limit } => write!(
                formatter,
                "the renderer has grown to {} MiB, where the guest may have {} MiB",
                size >> 20,
                limit >> 20
            ),
            Self::Behind => formatter.write_str("the renderer has fallen too far behind the guest"),
            Self::Broken(error) => write!(formatter, "the renderer cannot be talked to: {error}"),
        }
    }
}
