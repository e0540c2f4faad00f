//! An image's file, and the order in which changes to qcow2's tables reach it.
//!
//! imago points to a new table before it has counted that table's cluster, and never waits for the
//! disk between two writes. So its tables are held back here, and written in steps after each of
//! which, or part of which, the image is sound. A kill or a loss of power can only leave clusters
//! that are counted but not used.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::{fs, io};

use imago::file::File;
use imago::{StorageExt, StorageOpenOptions};
use parking_lot::RwLock;
use zerocopy::big_endian::U64;
use zerocopy::{FromZeros, IntoBytes};

use super::qcow2::{Fields, OFFSET_MASK};

/// A table fills a cluster at least. Anything shorter is a pointer to one.
const SMALLEST_CLUSTER: usize = 512;

/// Bytes, and their offset in the file.
type Change = (u64, Vec<u8>);

#[derive(Debug, Default)]
struct Tables {
    held: BTreeMap<u64, Vec<u8>>,
    /// In the order of their making, as one may count the cluster to which the next leads.
    held_pointers: Vec<Change>,
    /// The offsets of those that the file leads to already.
    refcount_blocks: BTreeSet<u64>,
    l2_tables: BTreeSet<u64>,
}

#[derive(Debug)]
pub(super) struct Writeback {
    /// It keeps track of the file's length, so every write goes through it.
    pub(super) file: File,
    /// The same file. imago would keep readers out while it waits for the disk.
    for_syncing: fs::File,
    /// Linux reports a failure once, and forgets the data. The next attempt would seem to succeed.
    failed_sync: OnceLock<io::Error>,
    tables: RwLock<Tables>,
}

pub(super) fn storage(file: fs::File, is_writable: bool) -> io::Result<File> {
    File::from_open_file(file, StorageOpenOptions::new().write(is_writable))
}

impl Writeback {
    pub(super) fn new(file: fs::File, is_writable: bool) -> io::Result<Self> {
        let for_syncing = file.try_clone()?;
        Ok(Self {
            file: storage(file, is_writable)?,
            for_syncing,
            failed_sync: OnceLock::new(),
            tables: <_>::default(),
        })
    }

    /// Finds the tables of a qcow2 image, once imago has checked its header.
    pub(super) fn survey(&self) -> io::Result<()> {
        let mut header = Fields::new_zeroed();
        self.file.read(header.as_mut_bytes(), 0)?;
        let targets = |table: U64, count: usize| {
            let mut entries = vec![U64::ZERO; count];
            self.file.read(entries.as_mut_bytes(), table.get())?;
            io::Result::Ok(
                entries
                    .iter()
                    .map(|entry| entry.get() & OFFSET_MASK)
                    .filter(|&offset| offset != 0)
                    .collect(),
            )
        };
        let refcount_table_size =
            (header.refcount_table_clusters.get() as usize) << header.cluster_bits.get();
        let refcount_blocks = targets(
            header.refcount_table,
            refcount_table_size / size_of::<U64>(),
        )?;
        let l2_tables = targets(header.l1_table, header.l1_entries.get() as usize)?;
        let mut tables = self.tables.write();
        (tables.refcount_blocks, tables.l2_tables) = (refcount_blocks, l2_tables);
        Ok(())
    }

    fn stored(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read(&mut bytes[..], offset).map(|()| bytes)
    }

    /// Takes a write to the tables.
    pub(super) fn hold(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        let mut tables = self.tables.write();
        if bytes.len() < SMALLEST_CLUSTER {
            tables.held_pointers.push((offset, bytes));
            return Ok(());
        }
        let is_in_file =
            tables.refcount_blocks.contains(&offset) || tables.l2_tables.contains(&offset);
        if !is_in_file
            && tables
                .held
                .get(&offset)
                .is_none_or(|held| held.len() < bytes.len())
        {
            // Room is claimed now, so that a full disk fails the write that needs the table, and
            // not every flush.
            self.file
                .write(&self.stored(offset, bytes.len())?[..], offset)?;
        }
        tables.held.insert(offset, bytes);
        Ok(())
    }

    /// A table that is newer than the file's.
    pub(super) fn held(&self, offset: u64) -> Option<Vec<u8>> {
        self.tables.read().held.get(&offset).cloned()
    }

    pub(super) fn is_empty(&self) -> bool {
        let tables = self.tables.read();
        tables.held.is_empty() && tables.held_pointers.is_empty()
    }

    /// Whether a commit must come before any cluster gets new data, as the file may still use that
    /// cluster for something else, or have nowhere to count it. imago hands over its L2 tables
    /// before it reuses a cluster for data.
    pub(super) fn is_due(&self) -> bool {
        let tables = self.tables.read();
        !tables.held_pointers.is_empty()
            || tables
                .held
                .keys()
                .any(|offset| !tables.refcount_blocks.contains(offset))
    }

    /// Puts all that has been written on the host's disk. imago must have handed over all its
    /// changes, and make no others meanwhile. After a failure to write, it can be tried again.
    pub(super) fn commit(&self) -> io::Result<()> {
        let tables = self.tables.read();
        let [
            mut raised_counts,
            mut mappings,
            mut new_tables,
            mut lowered_counts,
        ] = [const { Vec::new() }; 4];
        for (&offset, table) in &tables.held {
            if tables.refcount_blocks.contains(&offset) {
                // Whatever their width, no count is then below its old value or its new one.
                let mut both = self.stored(offset, table.len())?;
                both.iter_mut()
                    .zip(table)
                    .for_each(|(old, new)| *old |= new);
                lowered_counts.extend((both != *table).then(|| (offset, table.clone())));
                raised_counts.push((offset, both));
            } else if tables.l2_tables.contains(&offset) {
                mappings.push((offset, table.clone()));
            } else {
                new_tables.push((offset, table.clone()));
            }
        }
        // The guest's data goes with the first step. A new table may take a cluster that the
        // mappings have given up.
        self.store(&raised_counts)?;
        let steps = [&mappings[..], &new_tables]
            .into_iter()
            .chain(tables.held_pointers.chunks(1));
        steps
            .chain([&lowered_counts[..]])
            .filter(|step| !step.is_empty())
            .try_for_each(|step| self.store(step))?;

        let has_new_tables = !tables.held_pointers.is_empty();
        drop(tables);
        if has_new_tables {
            self.survey()?;
        }
        let mut tables = self.tables.write();
        tables.held.clear();
        tables.held_pointers.clear();
        Ok(())
    }

    /// One step, whose changes may reach the disk in any order.
    fn store(&self, changes: &[Change]) -> io::Result<()> {
        let lost = |cause: &io::Error| {
            io::Error::other(format!(
                "the host may have lost writes to it, so every flush fails until Despina is started again: {cause}"
            ))
        };
        self.failed_sync.get().map(lost).map_or(Ok(()), Err)?;
        changes
            .iter()
            .try_for_each(|(offset, bytes)| self.file.write(&bytes[..], *offset))?;
        self.for_syncing
            .sync_data()
            .map_err(|cause| lost(self.failed_sync.get_or_init(|| cause)))
    }
}
