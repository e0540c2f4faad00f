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

use super::qcow2::{HeaderFields, OFFSET_MASK};

/// A table fills a cluster at least. Anything shorter is a pointer to one.
const SMALLEST_CLUSTER: usize = 512;

/// A write that has yet to reach the file.
#[derive(Debug)]
struct Change {
    offset: u64,
    bytes: Vec<u8>,
}

/// The changes that are held back, and which of the tables are already part of the image.
#[derive(Debug, Default)]
struct Tables {
    /// Whole tables, by their offsets.
    held: BTreeMap<u64, Vec<u8>>,
    /// Pointers keep the order of their making, as one may count the cluster to which the next
    /// leads.
    held_pointers: Vec<Change>,
    /// The offsets of the refcount blocks to which the file already leads.
    refcount_blocks: BTreeSet<u64>,
    /// The same, for L2 tables.
    l2_tables: BTreeSet<u64>,
}

/// The held tables, sorted by the step of a commit in which each is written.
#[derive(Default)]
struct CommitPlan {
    /// Refcount blocks in which no count is below its old value or its new one.
    raised_counts: Vec<Change>,
    /// L2 tables that are already part of the image.
    mappings: Vec<Change>,
    /// Tables to which nothing leads yet.
    new_tables: Vec<Change>,
    /// Refcount blocks with their final values, where those differ from the raised ones.
    lowered_counts: Vec<Change>,
}

/// An image's file, with a write-back cache for its tables.
#[derive(Debug)]
pub(super) struct Writeback {
    /// imago keeps track of the file's length, so every write goes through this handle.
    pub(super) file: File,
    /// Another handle to the same file, since imago would keep readers out while it waits for the
    /// disk.
    for_syncing: fs::File,
    /// Linux reports a failure once, and forgets the data. The next attempt would seem to succeed.
    failed_sync: OnceLock<io::Error>,
    tables: RwLock<Tables>,
}

/// Wraps a file for imago.
pub(super) fn imago_file(file: fs::File, is_writable: bool) -> io::Result<File> {
    File::from_open_file(file, StorageOpenOptions::new().write(is_writable))
}

impl Writeback {
    pub(super) fn new(file: fs::File, is_writable: bool) -> io::Result<Self> {
        let for_syncing = file.try_clone()?;
        Ok(Self {
            file: imago_file(file, is_writable)?,
            for_syncing,
            failed_sync: OnceLock::new(),
            tables: RwLock::default(),
        })
    }

    /// Finds the tables of a qcow2 image, once imago has checked its header.
    pub(super) fn find_tables(&self) -> io::Result<()> {
        let mut header = HeaderFields::new_zeroed();
        self.file.read(header.as_mut_bytes(), 0)?;

        let refcount_table_size =
            (header.refcount_table_clusters.get() as usize) << header.cluster_bits.get();
        let refcount_entries = refcount_table_size / size_of::<U64>();
        let refcount_blocks = self.read_pointers(header.refcount_table.get(), refcount_entries)?;
        let l1_entries = header.l1_entries.get() as usize;
        let l2_tables = self.read_pointers(header.l1_table.get(), l1_entries)?;

        let mut tables = self.tables.write();
        tables.refcount_blocks = refcount_blocks;
        tables.l2_tables = l2_tables;
        Ok(())
    }

    /// Returns the offsets to which a table in the file leads.
    fn read_pointers(&self, table: u64, entry_count: usize) -> io::Result<BTreeSet<u64>> {
        let mut entries = vec![U64::ZERO; entry_count];
        self.file.read(entries.as_mut_bytes(), table)?;

        let offsets = entries.iter().map(|entry| entry.get() & OFFSET_MASK);
        Ok(offsets.filter(|&offset| offset != 0).collect())
    }

    /// Reads from the file, past anything that is held.
    fn read_stored(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read(bytes.as_mut_slice(), offset)?;
        Ok(bytes)
    }

    /// Takes a write to the tables, and holds it until the next commit.
    pub(super) fn hold(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        let mut tables = self.tables.write();
        if bytes.len() < SMALLEST_CLUSTER {
            tables.held_pointers.push(Change { offset, bytes });
            return Ok(());
        }

        let is_in_file =
            tables.refcount_blocks.contains(&offset) || tables.l2_tables.contains(&offset);
        let claimed_size = tables.held.get(&offset).map_or(0, Vec::len);
        if !is_in_file && claimed_size < bytes.len() {
            // Space is claimed now, by writing back what is there. A full disk then fails the write
            // that needs the table, and not every flush.
            let stored = self.read_stored(offset, bytes.len())?;
            self.file.write(stored.as_slice(), offset)?;
        }
        tables.held.insert(offset, bytes);
        Ok(())
    }

    /// Returns the table at that offset, if one is held that is newer than the file's.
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
    pub(super) fn is_commit_due(&self) -> bool {
        let tables = self.tables.read();
        let is_refcount_block = |offset| tables.refcount_blocks.contains(offset);
        !tables.held_pointers.is_empty() || !tables.held.keys().all(is_refcount_block)
    }

    /// Puts all that has been written on the host's disk. imago must have handed over all its
    /// changes, and make no others meanwhile. After a failure to write, a commit can be tried
    /// again.
    pub(super) fn commit(&self) -> io::Result<()> {
        let tables = self.tables.read();
        let plan = self.plan_commit(&tables)?;

        // The first step runs even if it is empty, since its sync also covers the guest's data.
        self.write_step(&plan.raised_counts)?;
        // The mappings come before the new tables, which may take clusters that the mappings give
        // up.
        let mut later_steps = vec![plan.mappings.as_slice(), plan.new_tables.as_slice()];
        later_steps.extend(tables.held_pointers.chunks(1));
        later_steps.push(&plan.lowered_counts);
        for step in later_steps {
            if !step.is_empty() {
                self.write_step(step)?;
            }
        }

        let has_new_tables = !tables.held_pointers.is_empty();
        drop(tables);
        if has_new_tables {
            self.find_tables()?;
        }

        let mut tables = self.tables.write();
        tables.held.clear();
        tables.held_pointers.clear();
        Ok(())
    }

    fn plan_commit(&self, tables: &Tables) -> io::Result<CommitPlan> {
        let mut plan = CommitPlan::default();
        for (&offset, table) in &tables.held {
            let change = |bytes| Change { offset, bytes };

            if tables.refcount_blocks.contains(&offset) {
                // Whatever the width of the counts, the OR of two is no less than either.
                let mut raised = self.read_stored(offset, table.len())?;
                for (old, new) in raised.iter_mut().zip(table) {
                    *old |= new;
                }
                if raised != *table {
                    plan.lowered_counts.push(change(table.clone()));
                }
                plan.raised_counts.push(change(raised));
            } else if tables.l2_tables.contains(&offset) {
                plan.mappings.push(change(table.clone()));
            } else {
                plan.new_tables.push(change(table.clone()));
            }
        }
        Ok(plan)
    }

    /// Writes changes that may reach the disk in any order, and waits until they have.
    fn write_step(&self, changes: &[Change]) -> io::Result<()> {
        if let Some(cause) = self.failed_sync.get() {
            return Err(lost_writes(cause));
        }

        for change in changes {
            self.file.write(change.bytes.as_slice(), change.offset)?;
        }
        if let Err(cause) = self.for_syncing.sync_data() {
            let first_cause = self.failed_sync.get_or_init(|| cause);
            return Err(lost_writes(first_cause));
        }
        Ok(())
    }
}

fn lost_writes(cause: &io::Error) -> io::Error {
    io::Error::other(format!(
        "the host may have lost writes to it, so every flush fails until Despina is started again: \
         {cause}"
    ))
}
