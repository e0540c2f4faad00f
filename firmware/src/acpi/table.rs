//! One ACPI table, and the file that holds all of them end to end.

use std::mem::offset_of;

use zerocopy::{Immutable, IntoBytes};

use super::loader::Loader;
use crate::numbers::saturating_u32;

pub(super) const TABLES_FILE: &str = "etc/acpi/tables";
pub(super) const OEM_ID: [u8; 6] = *b"DESPIN";
pub(super) const HEADER_SIZE: usize = size_of::<Header>();

/// The start of every table (ACPI 6.5, section 5.2.6).
#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct Header {
    signature: [u8; 4],
    length: u32,
    revision: u8,
    checksum: u8,
    oem_id: [u8; 6],
    oem_table_id: [u8; 8],
    oem_revision: u32,
    creator_id: [u8; 4],
    creator_revision: u32,
}
const _: () = assert!(size_of::<Header>() == 36);

/// A field of a table that holds an offset in a file, which firmware turns into an address.
struct Pointer {
    /// The field's offset from the start of the table.
    field: usize,
    file: &'static str,
}

/// A table that is being put together. It gets its header when it is added to the [`TablesFile`].
pub(super) struct Table {
    signature: [u8; 4],
    revision: u8,
    body: Vec<u8>,
    pointers: Vec<Pointer>,
}

impl Table {
    pub(super) fn new(signature: &[u8; 4], revision: u8) -> Self {
        Self {
            signature: *signature,
            revision,
            body: Vec::new(),
            pointers: Vec::new(),
        }
    }

    pub(super) fn with_body<T>(signature: &[u8; 4], revision: u8, body: &T) -> Self
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let mut table = Self::new(signature, revision);
        table.append(body);
        table
    }

    /// Returns the length with the header, which is also the offset of what is appended next.
    pub(super) fn length(&self) -> usize {
        HEADER_SIZE + self.body.len()
    }

    pub(super) fn append<T: IntoBytes + Immutable + ?Sized>(&mut self, structure: &T) {
        self.body.extend(structure.as_bytes());
    }

    /// Has firmware add the address of `file` to the 64-bit field at this offset in the table.
    pub(super) fn mark_pointer(&mut self, field: usize, file: &'static str) {
        self.pointers.push(Pointer { field, file });
    }

    fn header(&self) -> Header {
        Header {
            signature: self.signature,
            length: saturating_u32(self.length()),
            revision: self.revision,
            checksum: 0,
            oem_id: OEM_ID,
            oem_table_id: *b"DESPINA ",
            oem_revision: 1,
            creator_id: *b"DSPN",
            creator_revision: 1,
        }
    }
}

/// Builds the contents of [`TABLES_FILE`], and tells the loader how to finish each table.
pub(super) struct TablesFile<'a> {
    bytes: Vec<u8>,
    loader: &'a mut Loader,
}

impl<'a> TablesFile<'a> {
    pub(super) fn new(loader: &'a mut Loader) -> Self {
        Self {
            bytes: Vec::new(),
            loader,
        }
    }

    /// Adds a structure that has neither a header nor a checksum. Returns its offset in the file.
    pub(super) fn add_bytes(&mut self, bytes: &[u8]) -> u64 {
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        start as u64
    }

    /// Adds a table, and returns its offset in the file.
    pub(super) fn add(&mut self, table: Table) -> u64 {
        let start = self.bytes.len();
        self.bytes.extend(table.header().as_bytes());
        self.bytes.extend(&table.body);

        for Pointer { field, file } in table.pointers {
            self.loader.add_pointer(TABLES_FILE, start + field, file);
        }
        let checksum = start + offset_of!(Header, checksum);
        self.loader
            .add_checksum(TABLES_FILE, checksum, start..self.bytes.len());
        start as u64
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
