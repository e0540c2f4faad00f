//! The settings of a transport.

use std::path::PathBuf;
use std::time::Duration;

use despina_wire::neptune::transport::WireVersion;

/// How a transport serves its guest.
#[derive(Clone, Debug)]
pub struct Options {
    /// The version of the protocol that the guest speaks.
    pub wire_version: WireVersion,
    /// An existing folder in which to record each context that runs commands.
    pub capture_folder: Option<PathBuf>,
    /// Whether an object keeps its id when the guest asks for a higher tier of its interface. In a
    /// capture of format 1 it does not.
    pub keeps_ids_across_tiers: bool,
    /// How long work may make no progress before it has hung, and how long a command waits for an
    /// object or a resource that is yet to come.
    pub time_limit: Duration,
}
