//! Page sizes, and sizes as the wire formats have them.

/// The size of a guest page, which is the same for Windows on every CPU.
pub(crate) const PAGE_SIZE: usize = 4096;

/// Narrows the size of a buffer or command that the driver itself made, and so is far below 4 GiB.
pub(crate) fn size_u32(size: usize) -> u32 {
    size.try_into().expect("a size fits 32 bits")
}
