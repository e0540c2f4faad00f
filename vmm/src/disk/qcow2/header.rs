//! An image's header: which features it uses, and which other files it names.

use std::ffi::OsStr;
use std::io::{Error, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::unsound;
use crate::disk::source::{Source, require_length};

pub(in crate::disk) const SIGNATURE: &[u8; 4] = b"QFI\xfb";

const VERSION_2_LENGTH: u32 = 72;
const VERSION_2_REFCOUNT_ORDER: u32 = 4;

// Incompatible features.
const DIRTY: u64 = 1 << 0;
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA_FILE: u64 = 1 << 2;
const COMPRESSION_TYPE: u64 = 1 << 3;
const EXTENDED_L2: u64 = 1 << 4;
const KNOWN_FEATURES: u64 = DIRTY | CORRUPT | EXTERNAL_DATA_FILE | COMPRESSION_TYPE | EXTENDED_L2;

// A feature that a writer must either keep up or switch off.
const BITMAPS: u64 = 1 << 0;

// Header extensions.
const END: u32 = 0;
const BACKING_FORMAT: u32 = 0xe279_2aca;
const DATA_FILE_NAME: u32 = 0x4441_5441;
const BITMAP_DIRECTORY: u32 = 0x2385_2875;

// QEMU's limits.
pub(super) const MAX_L1_ENTRIES: u32 = 4 << 20;
const MAX_REFCOUNT_TABLE_SIZE: u64 = 8 << 20;
const MAX_SNAPSHOTS: u32 = 1 << 16;
const MAX_NAME_LENGTH: u32 = 1023;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(in crate::disk) struct Fields {
    signature: [u8; 4],
    version: U32,
    backing_name: U64,
    backing_name_length: U32,
    pub(in crate::disk) cluster_bits: U32,
    size: U64,
    encryption: U32,
    pub(in crate::disk) l1_entries: U32,
    pub(in crate::disk) l1_table: U64,
    pub(in crate::disk) refcount_table: U64,
    pub(in crate::disk) refcount_table_clusters: U32,
    pub(super) snapshots: U32,
    pub(super) snapshot_table: U64,
    // Version 2 ends here.
    incompatible_features: U64,
    _compatible_features: U64,
    autoclear_features: U64,
    pub(super) refcount_order: U32,
    header_length: U32,
}

#[derive(FromBytes)]
#[repr(C)]
struct Extension {
    kind: U32,
    length: U32,
}

#[derive(FromBytes)]
#[repr(C)]
struct Bitmaps {
    _count: [u8; 8],
    directory_size: U64,
    directory: U64,
}

pub(in crate::disk) struct Header {
    pub(super) fields: Fields,
    pub(in crate::disk) backing_file: Option<PathBuf>,
    pub(in crate::disk) backing_format: Option<String>,
    pub(in crate::disk) data_file: Option<PathBuf>,
    pub(super) bitmap_directory_end: u64,
}

impl Header {
    /// `None` if the file is not qcow2.
    pub(in crate::disk) fn read(file: &impl Source) -> Result<Option<Self>> {
        let mut fields: Fields = file.get(0)?;
        // Version 1 is another format.
        if fields.signature != *SIGNATURE || fields.version == 1 {
            return Ok(None);
        }
        require_length(file, size_of::<Fields>() as u64, "its qcow2 header")?;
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
            .read_names(&first_cluster)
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

    fn read_names(&mut self, first_cluster: &[u8]) -> Option<()> {
        let to_path =
            |name: &[u8]| (!name.is_empty()).then(|| PathBuf::from(OsStr::from_bytes(name)));
        // The extensions lie between the fields and the backing file's name.
        let mut extensions = first_cluster;
        if self.fields.backing_name != 0 {
            let (before, name) =
                first_cluster.split_at_checked(self.fields.backing_name.get().try_into().ok()?)?;
            let length = Some(self.fields.backing_name_length.get())
                .filter(|&length| length <= MAX_NAME_LENGTH)?;
            self.backing_file = to_path(name.get(..length as usize)?);
            extensions = before;
        }
        extensions = extensions.get(self.fields.header_length.get() as usize..)?;
        while let Ok((extension, rest)) = Extension::read_from_prefix(extensions) {
            let data = rest.get(..extension.length.get() as usize)?;
            match extension.kind.get() {
                END => break,
                BACKING_FORMAT => {
                    self.backing_format = Some(String::from_utf8_lossy(data).into_owned())
                }
                DATA_FILE_NAME if self.has(EXTERNAL_DATA_FILE) => self.data_file = to_path(data),
                BITMAP_DIRECTORY if self.has_bitmaps() => {
                    let (bitmaps, _) = Bitmaps::read_from_prefix(data).ok()?;
                    self.bitmap_directory_end = bitmaps
                        .directory
                        .get()
                        .saturating_add(bitmaps.directory_size.get());
                }
                _ => {}
            }
            extensions = rest
                .get(data.len().next_multiple_of(8)..)
                .unwrap_or_default();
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

    /// What imago lacks to serve it, if anything.
    pub(in crate::disk) fn feature_for_qemu(&self, is_writable: bool) -> Option<&'static str> {
        let features = [
            (self.has(COMPRESSION_TYPE), "zstd compression"),
            (self.has_extended_l2(), "extended L2 entries"),
            (self.has(EXTERNAL_DATA_FILE), "a separate data file"),
            (self.is_dirty(), "lazy refcounts that are out of date"),
            // imago would switch them off, and the next incremental backup would have nothing to go
            // by.
            (self.has_bitmaps() && is_writable, "bitmaps"),
            (
                self.backing_file
                    .as_ref()
                    .is_some_and(|name| name.to_str().is_none()),
                "a name that is not UTF-8",
            ),
        ];
        features
            .into_iter()
            .find_map(|(is_used, name)| is_used.then_some(name))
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

    pub(super) fn has_extended_l2(&self) -> bool {
        self.has(EXTENDED_L2)
    }

    /// Version 2's snapshots do not record the disk's size, so that must never change.
    pub(in crate::disk) fn has_fixed_size(&self) -> bool {
        self.fields.version == 2 && self.fields.snapshots != 0
    }

    /// Of the disk.
    pub(in crate::disk) fn size(&self) -> u64 {
        self.fields.size.get()
    }

    pub(in crate::disk) fn max_size(&self) -> u64 {
        u64::from(MAX_L1_ENTRIES) * self.l2_entries() * self.cluster_size()
    }

    pub(in crate::disk) fn cluster_size(&self) -> u64 {
        1 << self.fields.cluster_bits.get()
    }

    pub(super) fn l2_entries(&self) -> u64 {
        self.cluster_size() / if self.has_extended_l2() { 16 } else { 8 }
    }

    pub(super) fn refcount_table_size(&self) -> u64 {
        u64::from(self.fields.refcount_table_clusters.get()) * self.cluster_size()
    }
}
