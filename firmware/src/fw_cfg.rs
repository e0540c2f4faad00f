//! The named files of QEMU's firmware configuration device (its `docs/specs/fw_cfg.rst`). The
//! device itself is in the VMM.

/// The file that firmware reads before any ACPI table.
pub const TABLE_LOADER: &str = "etc/table-loader";

/// A file's name and its contents.
pub(crate) type File = (&'static str, Vec<u8>);

/// A file's name, padded with zeros.
pub(crate) type FileName = [u8; 56];

/// Pads a name to the form that fw_cfg's directory and the table loader hold it in.
pub fn file_name(name: &str) -> FileName {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}
