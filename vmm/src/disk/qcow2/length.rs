//! Finds out whether an image is cut short: whether anything that it uses lies beyond the end of
//! its file.

use std::collections::HashSet;
use std::io::{Error, Result};

use zerocopy::IntoBytes;
use zerocopy::big_endian::U64;

use super::header::{Header, MAX_L1_ENTRIES, unsound};
use super::spec::{
    COMPRESSED, COPIED, ENTRY_SIZE, OFFSET_MASK, READS_AS_ZEROS, SUBCLUSTERS, Snapshot,
};
use crate::disk::source::{ImageFile, SECTOR_SIZE, Source, require_length};

/// Refuses an image whose file, or whose data file, is cut short.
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
    let l1_table = header.fields.l1_table.get();
    let l1_entries = header.fields.l1_entries.get();
    walk.require(l1_table, u64::from(l1_entries) * ENTRY_SIZE)?;
    walk.require(0, header.bitmap_directory_end)?;

    // The refcounts settle most images in a few reads, whatever their size. But they do not cover a
    // data file, and may count clusters that a kill has left unused.
    if !walk.counts_beyond_end()? && !header.is_dirty() && data_file.is_none() {
        return Ok(());
    }

    walk.visit_l1_table(l1_table, l1_entries)?;
    walk.visit_snapshots()?;
    let Some(data_file) = data_file else {
        return walk.require(0, walk.data_end);
    };
    require_length(data_file, walk.data_end, "the image's tables").map_err(|cause| {
        let name = header.data_file.clone().unwrap_or_default();
        Error::other(format!("its data file {name:?}: {cause}"))
    })
}

/// A walk over all of an image's tables, each of which must be within the file.
struct Walk<'a> {
    header: &'a Header,
    file: &'a ImageFile,
    /// Snapshots share most of their L2 tables, so each is visited only once.
    seen_l2_tables: HashSet<u64>,
    /// How far the guest's data reaches in the file that holds it.
    data_end: u64,
}

impl Walk<'_> {
    /// Fails unless the file holds these bytes.
    fn require(&self, offset: u64, size: u64) -> Result<()> {
        require_length(self.file, offset.saturating_add(size), "its qcow2 tables")
    }

    fn read_table(&self, offset: u64, size: u64) -> Result<Vec<U64>> {
        if !offset.is_multiple_of(self.header.cluster_size()) {
            return Err(unsound("a table does not start at a cluster"));
        }
        self.require(offset, size)?;

        let count = usize::try_from(size / ENTRY_SIZE).map_err(Error::other)?;
        let mut entries = vec![U64::ZERO; count];
        self.file.read_exact_at(entries.as_mut_bytes(), offset)?;
        Ok(entries)
    }

    /// Whether any cluster that the file does not hold in full may have a refcount.
    fn counts_beyond_end(&self) -> Result<bool> {
        let fields = &self.header.fields;
        let cluster_size = self.header.cluster_size();
        let table_size = self.header.refcount_table_size();
        let table = self.read_table(fields.refcount_table.get(), table_size)?;

        // The refcount blocks make up one array, and `first_byte` is the byte of it that counts the
        // first such cluster.
        let whole_clusters = self.file.length() / cluster_size;
        let refcount_bits = 1 << fields.refcount_order.get();
        let first_byte = whole_clusters.saturating_mul(refcount_bits) / 8;

        // The loop runs to the end, since every block must itself be within the file.
        let mut is_counted = false;
        for (index, entry) in (0_u64..).zip(table) {
            let block = entry.get() & OFFSET_MASK;
            if block == 0 {
                continue;
            }
            self.require(block, cluster_size)?;

            let skipped = first_byte.saturating_sub(index * cluster_size);
            if skipped < cluster_size && !is_counted {
                let size = usize::try_from(cluster_size - skipped).map_err(Error::other)?;
                let mut counts = vec![0; size];
                self.file.read_exact_at(&mut counts, block + skipped)?;
                is_counted = counts.iter().any(|&byte| byte != 0);
            }
        }
        Ok(is_counted)
    }

    fn visit_snapshots(&mut self) -> Result<()> {
        let mut offset = self.header.fields.snapshot_table.get();
        for _ in 0..self.header.fields.snapshots.get() {
            let snapshot: Snapshot = self.file.read_obj(offset)?;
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
        let table = self.read_table(offset, u64::from(entries) * ENTRY_SIZE)?;
        let bytes_per_entry = self.header.l2_entries() * self.header.cluster_size();
        for (index, entry) in (0_u64..).zip(table) {
            let l2_table = entry.get() & OFFSET_MASK;
            if l2_table != 0 && self.seen_l2_tables.insert(l2_table) {
                self.visit_l2_table(l2_table, index * bytes_per_entry)?;
            }
        }
        Ok(())
    }

    fn visit_l2_table(&mut self, offset: u64, first_guest_offset: u64) -> Result<()> {
        let cluster_size = self.header.cluster_size();
        let table = self.read_table(offset, cluster_size)?;
        let entries = table.chunks_exact(self.header.words_per_l2_entry());

        for (index, words) in (0_u64..).zip(entries) {
            let entry = words[0].get();
            let end = if entry & COMPRESSED != 0 {
                self.end_of_compressed(entry)
            } else {
                let subcluster_bitmap = words.get(1).map(|word| word.get());
                let guest_offset = first_guest_offset + index * cluster_size;
                self.end_of_plain(entry, subcluster_bitmap, guest_offset)
            };
            self.data_end = self.data_end.max(end);
        }
        Ok(())
    }

    /// The least length that holds a compressed cluster, whose entry only tells in which sector its
    /// data ends.
    fn end_of_compressed(&self, entry: u64) -> u64 {
        // Below its flags, the entry has a count of sectors and then an offset. Larger clusters
        // leave fewer bits for the offset.
        let offset_bits = 62 - (self.header.fields.cluster_bits.get() - 8);
        let offset = entry & ((1 << offset_bits) - 1);
        let further_sectors = (entry & !(COPIED | COMPRESSED)) >> offset_bits;

        let last_sector = offset / SECTOR_SIZE + further_sectors;
        offset.max(last_sector * SECTOR_SIZE) + 1
    }

    /// Where a cluster's data ends, or zero if it has none. A file may end within a cluster, at the
    /// end of the disk or of a subcluster.
    fn end_of_plain(&self, entry: u64, subcluster_bitmap: Option<u64>, guest_offset: u64) -> u64 {
        // Only a data file has a cluster at offset zero, and the flag tells that from no cluster.
        if entry & (OFFSET_MASK | COPIED) == 0 || entry & READS_AS_ZEROS != 0 {
            return 0;
        }

        let mut used = self.header.cluster_size();
        if let Some(bitmap) = subcluster_bitmap {
            // The bitmap's lower half has a bit for each subcluster with data.
            let Some(last) = (bitmap & u64::from(u32::MAX)).checked_ilog2() else {
                return 0;
            };
            used = used / SUBCLUSTERS * u64::from(last + 1);
        }

        let left_of_disk = self.header.size().saturating_sub(guest_offset);
        (entry & OFFSET_MASK) + used.min(left_of_disk.max(1))
    }
}
