//! An image's header: which features it uses, and which other files it names.

use std::ffi::OsStr;
use std::io::{Error, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use zerocopy::FromBytes;

use super::spec::{
    BITMAPS, BitmapsExtension, COMPRESSION_TYPE, CORRUPT, DIRTY, ENTRY_SIZE, EXTENDED_L2,
    EXTERNAL_DATA_FILE, Extension, HeaderFields, SIGNATURE, VERSION_2_LENGTH,
    VERSION_2_REFCOUNT_ORDER,
};
use crate::disk::source::{Source, require_length};

const KNOWN_FEATURES: u64 = DIRTY | CORRUPT | EXTERNAL_DATA_FILE | COMPRESSION_TYPE | EXTENDED_L2;

// QEMU's limits.
pub(super) const MAX_L1_ENTRIES: u32 = 4 << 20;
const MAX_REFCOUNT_TABLE_SIZE: u64 = 8 << 20;
const MAX_SNAPSHOTS: u32 = 1 << 16;
const MAX_NAME_LENGTH: u32 = 1023;

/// The error for an image that breaks the format's rules.
pub(super) fn unsound(problem: &str) -> Error {
    Error::other(format!("it is not a sound qcow2 image: {problem}"))
}

/// An empty name stands for no file.
fn to_path(name: &[u8]) -> Option<PathBuf> {
    (!name.is_empty()).then(|| OsStr::from_bytes(name).into())
}

/// A header whose sizes are within limits, so that arithmetic on them cannot overflow.
pub(in crate::disk) struct Header {
    pub(super) fields: HeaderFields,
    pub(in crate::disk) backing_file: Option<PathBuf>,
    pub(in crate::disk) backing_format: Option<String>,
    pub(in crate::disk) data_file: Option<PathBuf>,
    pub(super) bitmap_directory_end: u64,
}

impl Header {
    /// Returns `None` if the file is not qcow2.
    pub(in crate::disk) fn read(file: &impl Source) -> Result<Option<Self>> {
        let mut fields: HeaderFields = file.read_obj(0)?;
        // Version 1 is another format.
        if fields.signature != *SIGNATURE || fields.version == 1 {
            return Ok(None);
        }
        require_length(file, size_of::<HeaderFields>() as u64, "its qcow2 header")?;

        // Version 2 lacks the last fields, so they are given the values that it implies.
        if fields.version == 2 {
            fields.incompatible_features.set(0);
            fields.autoclear_features.set(0);
            fields.refcount_order.set(VERSION_2_REFCOUNT_ORDER);
            fields.header_length.set(VERSION_2_LENGTH);
        }

        let mut header = Self {
            fields,
            backing_file: None,
            backing_format: None,
            data_file: None,
            bitmap_directory_end: 0,
        };
        header.check_limits()?;

        let mut first_cluster = vec![0; 1 << header.fields.cluster_bits.get()];
        file.read_padded(&mut first_cluster, 0)?;
        header
            .read_names_and_extensions(&first_cluster)
            .ok_or_else(|| unsound("its header does not fit in its first cluster"))?;
        Ok(Some(header))
    }

    fn check_limits(&self) -> Result<()> {
        let fields = &self.fields;
        if !(2..=3).contains(&fields.version.get()) {
            return Err(unsound(&format!("there is no version {}", fields.version)));
        }
        if !(9..=21).contains(&fields.cluster_bits.get()) || fields.refcount_order > 6 {
            return Err(unsound("its cluster size or refcount width is impossible"));
        }
        if fields.l1_entries > MAX_L1_ENTRIES
            || self.refcount_table_size() > MAX_REFCOUNT_TABLE_SIZE
            || fields.snapshots > MAX_SNAPSHOTS
            || self.size() > self.max_size()
        {
            return Err(unsound("its tables are too large"));
        }
        Ok(())
    }

    /// Returns `None` if anything reaches beyond the cluster.
    fn read_names_and_extensions(&mut self, first_cluster: &[u8]) -> Option<()> {
        // The extensions lie between the fields and the backing file's name.
        let mut before_name = first_cluster;
        if self.fields.backing_name != 0 {
            let offset = usize::try_from(self.fields.backing_name.get()).ok()?;
            let length = self.fields.backing_name_length.get();
            if length > MAX_NAME_LENGTH {
                return None;
            }

            let (before, rest) = first_cluster.split_at_checked(offset)?;
            self.backing_file = to_path(rest.get(..length as usize)?);
            before_name = before;
        }

        let header_length = self.fields.header_length.get() as usize;
        self.read_extensions(before_name.get(header_length..)?)
    }

    fn read_extensions(&mut self, mut bytes: &[u8]) -> Option<()> {
        while let Ok((extension, rest)) = Extension::read_from_prefix(bytes) {
            let data = rest.get(..extension.length.get() as usize)?;
            match extension.kind.get() {
                Extension::END => break,
                Extension::BACKING_FORMAT => {
                    self.backing_format = Some(String::from_utf8_lossy(data).into_owned());
                }
                Extension::DATA_FILE_NAME if self.has(EXTERNAL_DATA_FILE) => {
                    self.data_file = to_path(data);
                }
                Extension::BITMAPS if self.has_bitmaps() => {
                    let (bitmaps, _) = BitmapsExtension::read_from_prefix(data).ok()?;
                    let start = bitmaps.directory.get();
                    self.bitmap_directory_end = start.saturating_add(bitmaps.directory_size.get());
                }
                _ => {}
            }

            let padded_length = data.len().next_multiple_of(8);
            bytes = rest.get(padded_length..).unwrap_or_default();
        }
        Some(())
    }

    /// Refuses what neither imago nor QEMU would serve for us.
    pub(in crate::disk) fn check_features(&self) -> Result<()> {
        let problem = if self.fields.encryption != 0 {
            "it is encrypted, which is not supported. Decrypt it with qemu-img convert"
        } else if self.has(CORRUPT) {
            "it is marked as corrupt. Repair it with: qemu-img check -r all IMAGE"
        } else if self.has(!KNOWN_FEATURES) {
            "it uses a feature of qcow2 that is not supported. Convert it with: qemu-img convert -O qcow2 OLD NEW"
        } else if self.has(EXTERNAL_DATA_FILE) && self.data_file.is_none() {
            "it keeps its data in another file, which it does not name"
        } else {
            return Ok(());
        };
        Err(Error::other(problem))
    }

    /// What imago lacks to serve the image, if anything.
    pub(in crate::disk) fn feature_for_qemu(&self, is_writable: bool) -> Option<&'static str> {
        let backing_name = self.backing_file.as_ref();
        if self.has(COMPRESSION_TYPE) {
            Some("zstd compression")
        } else if self.has_extended_l2() {
            Some("extended L2 entries")
        } else if self.has(EXTERNAL_DATA_FILE) {
            Some("a separate data file")
        } else if self.is_dirty() {
            Some("lazy refcounts that are out of date")
        } else if self.has_bitmaps() && is_writable {
            // imago would switch them off, and the next incremental backup would have nothing to go
            // by.
            Some("bitmaps")
        } else if backing_name.is_some_and(|name| name.to_str().is_none()) {
            Some("a name that is not UTF-8")
        } else {
            None
        }
    }

    fn has(&self, incompatible_features: u64) -> bool {
        self.fields.incompatible_features.get() & incompatible_features != 0
    }

    fn has_bitmaps(&self) -> bool {
        self.fields.autoclear_features.get() & BITMAPS != 0
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.has(DIRTY)
    }

    fn has_extended_l2(&self) -> bool {
        self.has(EXTENDED_L2)
    }

    /// Version 2's snapshots do not record the disk's size, so that must never change.
    pub(in crate::disk) fn has_fixed_size(&self) -> bool {
        self.fields.version == 2 && self.fields.snapshots != 0
    }

    /// The size of the disk, rather than of the file.
    pub(in crate::disk) fn size(&self) -> u64 {
        self.fields.size.get()
    }

    /// The largest disk that tables of this shape can map.
    pub(in crate::disk) fn max_size(&self) -> u64 {
        u64::from(MAX_L1_ENTRIES) * self.l2_entries() * self.cluster_size()
    }

    pub(in crate::disk) fn cluster_size(&self) -> u64 {
        1 << self.fields.cluster_bits.get()
    }

    /// An extended entry has a second word, with a bitmap of its subclusters.
    pub(super) fn words_per_l2_entry(&self) -> usize {
        if self.has_extended_l2() { 2 } else { 1 }
    }

    /// How many entries an L2 table has.
    pub(super) fn l2_entries(&self) -> u64 {
        self.cluster_size() / (ENTRY_SIZE * self.words_per_l2_entry() as u64)
    }

    pub(super) fn refcount_table_size(&self) -> u64 {
        u64::from(self.fields.refcount_table_clusters.get()) * self.cluster_size()
    }
}
