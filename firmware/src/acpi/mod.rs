//! ACPI tables, and the script by which firmware installs them.

mod aml;
mod arm64;
mod devices;
mod loader;
mod tables;
mod x86_64;

use self::loader::{Loader, Zone};
use crate::uefi::TABLE_LOADER;
use crate::{Architecture, Description, dword};

const RSDP: &str = "etc/acpi/rsdp";
const TABLES: &str = "etc/acpi/tables";
const TPM_LOG: &str = "etc/tpm/log";
const TPM_LOG_SIZE: usize = 0x1_0000;

const OEM_ID: [u8; 6] = *b"DESPIN";
const OEM_TABLE_ID: [u8; 8] = *b"DESPINA ";
const HEADER_SIZE: usize = 36;
const CHECKSUM_OFFSET: usize = 9;

/// A field of a table that is to hold the address of something in a file.
struct Pointer {
    /// From the start of the table. The field holds the offset in the file until then.
    field: usize,
    file: &'static str,
}

struct Table {
    signature: [u8; 4],
    revision: u8,
    body: Vec<u8>,
    pointers: Vec<Pointer>,
}

impl Table {
    fn new(signature: &[u8; 4], revision: u8, body: Vec<u8>) -> Self {
        Self {
            signature: *signature,
            revision,
            body,
            pointers: Vec::new(),
        }
    }

    fn pointing(mut self, field: usize, file: &'static str) -> Self {
        self.pointers.push(Pointer { field, file });
        self
    }
}

struct Builder {
    tables: Vec<u8>,
    loader: Loader,
}

impl Builder {
    /// Returns their offset in the file.
    fn add_bytes(&mut self, bytes: &[u8]) -> u64 {
        self.tables.extend(bytes);
        (self.tables.len() - bytes.len()) as u64
    }

    /// Returns the table's offset in the file.
    fn add(
        &mut self,
        Table {
            signature,
            revision,
            body,
            pointers,
        }: Table,
    ) -> u64 {
        let (start, length) = (self.tables.len(), HEADER_SIZE + body.len());
        let (checksum, oem_revision, creator, creator_revision) = (0_u8, 1_u32, *b"DSPN", 1_u32);
        self.tables.extend(fields![
            signature,
            dword(length),
            revision,
            checksum,
            OEM_ID,
            OEM_TABLE_ID
        ]);
        self.tables
            .extend(fields![oem_revision, creator, creator_revision, body[..]]);
        for Pointer { field, file } in pointers {
            self.loader.add_pointer(TABLES, start + field, file);
        }
        self.loader
            .add_checksum(TABLES, start + CHECKSUM_OFFSET, start..start + length);
        start as u64
    }
}

/// The files that fw_cfg serves.
pub(crate) fn files(machine: &Description) -> Vec<(&'static str, Vec<u8>)> {
    let mut builder = Builder {
        tables: Vec::new(),
        loader: Loader::default(),
    };
    builder.loader.allocate(RSDP, 16, Zone::Legacy);
    builder.loader.allocate(TABLES, 64, Zone::High);
    let mut files = Vec::new();
    if machine.has_tpm {
        builder.loader.allocate(TPM_LOG, 1, Zone::High);
        files.push((TPM_LOG, vec![0; TPM_LOG_SIZE]));
    }

    let listed = match machine.architecture {
        Architecture::Arm64 => arm64::describe(machine, &mut builder),
        Architecture::X86_64 => x86_64::describe(machine, &mut builder),
    };
    let listed: Vec<u64> = listed.into_iter().map(|table| builder.add(table)).collect();
    let xsdt = Table::new(b"XSDT", 1, fields![listed[..]]);
    let xsdt = builder.add((0..listed.len()).fold(xsdt, |xsdt, index| {
        xsdt.pointing(HEADER_SIZE + 8 * index, TABLES)
    }));

    // ACPI 6.5, section 5.2.5.3. It has a checksum for its first 20 bytes, and another for all.
    let (checksum, revision, no_rsdt, length) = (0_u8, 2_u8, 0_u32, 36_u32);
    let rsdp = fields![
        *b"RSD PTR ",
        checksum,
        OEM_ID,
        revision,
        no_rsdt,
        length,
        xsdt,
        checksum,
        [0_u8; 3]
    ];
    builder.loader.add_pointer(RSDP, 24, TABLES);
    builder.loader.add_checksum(RSDP, 8, 0..20);
    builder.loader.add_checksum(RSDP, 32, 0..rsdp.len());

    files.extend([
        (RSDP, rsdp),
        (TABLES, builder.tables),
        (TABLE_LOADER, builder.loader.finish()),
    ]);
    files
}
