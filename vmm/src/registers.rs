//! Devices' registers, which a guest may access at any width and alignment.

pub(crate) trait BusDevice: Send {
    /// The data starts as zeros.
    fn read(&mut self, offset: u64, data: &mut [u8]);

    fn write(&mut self, offset: u64, data: &[u8]);
}

/// Copies the part of a register block that an access covers.
pub(crate) fn read_registers(block: &[u8], offset: u64, data: &mut [u8]) {
    let start = offset.try_into().unwrap_or(usize::MAX);
    data.iter_mut()
        .zip(block.iter().skip(start))
        .for_each(|(to, from)| *to = *from);
}

pub(crate) fn write_registers(block: &mut [u8], offset: u64, data: &[u8]) {
    let start = offset.try_into().unwrap_or(usize::MAX);
    block
        .iter_mut()
        .skip(start)
        .zip(data)
        .for_each(|(to, from)| *to = *from);
}

/// Serves a read from 32-bit registers, reading each one that it touches once.
pub(crate) fn read_dwords(offset: u64, data: &mut [u8], mut read: impl FnMut(u64) -> u32) {
    let skipped = (offset % 4) as usize;
    let bytes = (offset & !3..)
        .step_by(4)
        .flat_map(|register| read(register).to_le_bytes());
    data.iter_mut()
        .zip(bytes.skip(skipped))
        .for_each(|(to, from)| *to = from);
}

/// The 32-bit registers that a write sets, the lowest first. One that is misaligned or too narrow
/// sets none.
pub(crate) fn written_dwords(offset: u64, data: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let dwords = if offset.is_multiple_of(4) {
        data.as_chunks().0
    } else {
        &[]
    };
    (offset..)
        .step_by(4)
        .zip(dwords.iter().map(|bytes| u32::from_le_bytes(*bytes)))
}

/// The low and the high half.
pub(crate) fn halves(value: u64) -> [u32; 2] {
    zerocopy::transmute!(value)
}

pub(crate) fn join_halves(halves: [u32; 2]) -> u64 {
    zerocopy::transmute!(halves)
}

/// A field of at most 16 bits.
pub(crate) fn bits(value: u32, first: u32, count: u32) -> u16 {
    (value >> first & ((1 << count) - 1) & 0xffff) as u16
}

/// A field of 8 bits.
pub(crate) fn byte(value: u32, index: usize) -> u8 {
    value.to_le_bytes()[index]
}

/// The flag if the condition holds, and otherwise no bits.
pub(crate) fn flag<T: Default>(is_set: bool, flag: T) -> T {
    if is_set { flag } else { T::default() }
}

/// Which of a row of 32-bit registers is at an offset.
pub(crate) fn dword_index(offset: u64) -> usize {
    (offset / 4).try_into().unwrap_or(usize::MAX)
}
