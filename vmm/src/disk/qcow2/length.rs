//! Finds out whether an image is cut short: whether anything that it uses lies beyond the end of
//! its file.

use std::collections::HashSet;
use std::io::{Error, Result};

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::header::MAX_L1_ENTRIES;
use super::{Header, OFFSET_MASK, unsound};
use crate::disk::source::{ImageFile, SECTOR_SIZE, Source, require_length};

const WITNESS: &str = "its qcow2 tables";
const ENTRY_SIZE: u64 = 8;

// Flags of an L2 entry.
const READS_AS_ZEROS: u64 = 1 << 0;
const COMPRESSED: u64 = 1 << 62;
const COPIED: u64 = 1 << 63;

const SUBCLUSTERS: u64 = 32;

/// Extra data, an id and a name follow it.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Snapshot {
    l1_table: U64,
    l1_entries: U32,
    id_length: U16,
    name_length: U16,
    _times_and_state_size: [u8; 20],
    extra_length: U32,
}

pub(in crate::disk) fn require_whole(
    header: &Header,
    file: &ImageFile,
    data_file: Option<&ImageFile>,
) -> Result<()> {
    let mut walk = Walk {
        header,
        file,
        seen_l2_tables: HashSet::new(),
        data_end: 0,
    };
    let fields = &header.fields;
    walk.require(
        fields.l1_table.get(),
        u64::from(fields.l1_entries.get()) * ENTRY_SIZE,
    )?;
    walk.require(0, header.bitmap_directory_end)?;
    // The refcounts settle most images in a few reads, whatever their size. But they do not cover a
    // data file, and may count clusters that a kill has left unused.
    if !walk.counts_beyond_end()? && !header.is_dirty() && data_file.is_none() {
        return Ok(());
    }
    walk.visit_l1_table(fields.l1_table.get(), fields.l1_entries.get())?;
    walk.visit_snapshots()?;
    match data_file {
        None => require_length(file, walk.data_end, WITNESS),
        Some(data_file) => {
            require_length(data_file, walk.data_end, "the image's tables").map_err(|cause| {
                Error::other(format!(
                    "its data file {:?}: {cause}",
                    header.data_file.clone().unwrap_or_default()
                ))
            })
        }
    }
}

struct Walk<'a> {
    header: &'a Header,
    file: &'a ImageFile,
    /// Snapshots share most of them.
    seen_l2_tables: HashSet<u64>,
    /// How far the guest's data reaches in the file that holds it.
    data_end: u64,
}

impl Walk<'_> {
    fn require(&self, offset: u64, size: u64) -> Result<()> {
        require_length(self.file, offset.saturating_add(size), WITNESS)
    }

    fn read_table(&self, offset: u64, size: u64) -> Result<Vec<U64>> {
        if !offset.is_multiple_of(self.header.cluster_size()) {
            return Err(unsound("a table does not start at a cluster"));
        }
        self.require(offset, size)?;
        let mut entries =
            vec![U64::ZERO; usize::try_from(size / ENTRY_SIZE).map_err(Error::other)?];
        self.file.read_exact_at(entries.as_mut_bytes(), offset)?;
        Ok(entries)
    }

    /// Whether any cluster that the file does not hold in full may have a refcount.
    fn counts_beyond_end(&self) -> Result<bool> {
        let cluster_size = self.header.cluster_size();
        let whole_clusters = self.file.length() / cluster_size;
        // The refcount blocks make up one array, and this is the byte of it that counts the first
        // such cluster.
        let first_byte =
            whole_clusters.saturating_mul(1 << self.header.fields.refcount_order.get()) / 8;
        let table = self.read_table(
            self.header.fields.refcount_table.get(),
            self.header.refcount_table_size(),
        )?;
        let mut is_counted = false;
        for (index, entry) in (0_u64..).zip(table) {
            let block = entry.get() & OFFSET_MASK;
            if block == 0 {
                continue;
            }
            self.require(block, cluster_size)?;
            let skipped = first_byte.saturating_sub(index * cluster_size);
            if skipped < cluster_size && !is_counted {
                let mut counts =
                    vec![0; usize::try_from(cluster_size - skipped).map_err(Error::other)?];
                self.file.read_exact_at(&mut counts, block + skipped)?;
                is_counted = counts.iter().any(|&byte| byte != 0);
            }
        }
        Ok(is_counted)
    }

    fn visit_snapshots(&mut self) -> Result<()> {
        let mut offset = self.header.fields.snapshot_table.get();
        for _ in 0..self.header.fields.snapshots.get() {
            let snapshot: Snapshot = self.file.get(offset)?;
            let names = u64::from(snapshot.id_length.get()) + u64::from(snapshot.name_length.get());
            let size =
                size_of::<Snapshot>() as u64 + u64::from(snapshot.extra_length.get()) + names;
            self.require(offset, size)?;
            if snapshot.l1_entries > MAX_L1_ENTRIES {
                return Err(unsound("a snapshot's tables are too large"));
            }
            self.visit_l1_table(snapshot.l1_table.get(), snapshot.l1_entries.get())?;
            offset += size.next_multiple_of(8);
        }
        Ok(())
    }

    fn visit_l1_table(&mut self, offset: u64, entries: u32) -> Result<()> {
        let span = self.header.l2_entries() * self.header.cluster_size();
        for (index, entry) in
            (0_u64..).zip(self.read_table(offset, u64::from(entries) * ENTRY_SIZE)?)
        {
            let l2_table = entry.get() & OFFSET_MASK;
            if l2_table != 0 && self.seen_l2_tables.insert(l2_table) {
                self.visit_l2_table(l2_table, index * span)?;
            }
        }
        Ok(())
    }

    fn visit_l2_table(&mut self, offset: u64, first_guest_offset: u64) -> Result<()> {
        let cluster_size = self.header.cluster_size();
        let table = self.read_table(offset, cluster_size)?;
        let words_an_entry = if self.header.has_extended_l2() { 2 } else { 1 };
        for (index, words) in (0_u64..).zip(table.chunks_exact(words_an_entry)) {
            let entry = words[0].get();
            let end = if entry & COMPRESSED != 0 {
                self.end_of_compressed(entry)
            } else {
                self.end_of_plain(
                    entry,
                    words.get(1).map(|word| word.get()),
                    first_guest_offset + index * cluster_size,
                )
            };
            self.data_end = self.data_end.max(end);
        }
        Ok(())
    }

    /// The entry only tells in which sector the data ends.
    fn end_of_compressed(&self, entry: u64) -> u64 {
        let offset_bits = 62 - (self.header.fields.cluster_bits.get() - 8);
        let offset = entry & ((1 << offset_bits) - 1);
        let further_sectors = (entry & !(COPIED | COMPRESSED)) >> offset_bits;
        offset.max((offset / SECTOR_SIZE + further_sectors) * SECTOR_SIZE) + 1
    }

    /// Zero if it has no data. A file may end within a cluster, at the end of the disk or of a
    /// subcluster.
    fn end_of_plain(&self, entry: u64, subcluster_bitmap: Option<u64>, guest_offset: u64) -> u64 {
        // Only a data file has a cluster at offset zero, and the flag tells that from no cluster.
        if entry & (OFFSET_MASK | COPIED) == 0 || entry & READS_AS_ZEROS != 0 {
            return 0;
        }
        let mut used = self.header.cluster_size();
        if let Some(bitmap) = subcluster_bitmap {
            // Its lower half has a bit for each subcluster with data.
            let Some(last) = (bitmap & u64::from(u32::MAX)).checked_ilog2() else {
                return 0;
            };
            used = used / SUBCLUSTERS * u64::from(last + 1);
        }
        let left_of_disk = self.header.size().saturating_sub(guest_offset);
        (entry & OFFSET_MASK) + used.min(left_of_disk.max(1))
    }
}
