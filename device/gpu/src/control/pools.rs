//! Counts the host's memory that resources take.

use std::sync::{Arc, Weak};

use super::Error;
use super::resources::MAX_RESOURCES;

/// What a resource's size counts against.
#[derive(Clone, Copy)]
pub(super) enum Pool {
    Images,
    Blobs,
    /// Counted in entries rather than bytes.
    Backing,
}

#[derive(Default)]
struct Account {
    held: u64,
    /// What the guest has freed, with its size, but a renderer or the paint thread may still be
    /// using.
    leftovers: Vec<(Weak<dyn Send + Sync>, u64)>,
}

#[derive(Default)]
pub(super) struct Pools([Account; 3]);

impl Pools {
    /// Leftovers may reach the limit a second time, so that a guest can replace what it has just
    /// freed.
    pub(super) fn check_room(&mut self, pool: Pool, size: u64, limit: u64) -> Result<(), Error> {
        let Account { held, leftovers } = &mut self.0[pool as usize];
        leftovers.retain(|(memory, _)| memory.strong_count() > 0);
        if held.saturating_add(size) > limit {
            Err(Error::Limit(match pool {
                Pool::Images => "much memory in images",
                Pool::Blobs => "much memory in blobs",
                Pool::Backing => "many pages of backing",
            }))
        } else if leftovers.len() > MAX_RESOURCES
            || leftovers.iter().map(|(_, size)| size).sum::<u64>() > limit
        {
            Err(Error::Limit(
                "much memory in resources that it has freed but still uses",
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn take(&mut self, pool: Pool, size: u64) {
        self.0[pool as usize].held += size;
    }

    pub(super) fn give_back(
        &mut self,
        pool: Pool,
        size: u64,
        memory: &Arc<impl Send + Sync + 'static>,
    ) {
        let (account, memory) = (&mut self.0[pool as usize], Arc::downgrade(memory));
        account.held -= size;
        account.leftovers.push((memory, size));
    }
}
