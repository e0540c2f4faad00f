//! How firmware reads fw_cfg, and sets up the boot framebuffer through it.

use std::collections::BTreeMap;
use std::ffi::CStr;

use despina_firmware::Architecture;
use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::TestMachine;

/// The numbers of QEMU's specification of the device.
pub(crate) mod fw_cfg {
    // The registers on the ARM64 board.
    pub(crate) const DATA: u64 = 0x0902_0000;
    pub(crate) const SELECTOR: u64 = DATA + 8;
    pub(crate) const DMA_ADDRESS: u64 = DATA + 16;
    /// The ports for the halves of that address on the x86-64 board.
    pub(crate) const DMA_PORTS: [u16; 2] = [0x514, 0x518];

    // The keys of items.
    pub(crate) const SIGNATURE: u16 = 0x00;
    pub(crate) const FEATURES: u16 = 0x01;
    pub(crate) const FILE_DIRECTORY: u16 = 0x19;

    // The control bits of a DMA request.
    pub(crate) const READ: u32 = 1 << 1;
    pub(crate) const SKIP: u32 = 1 << 2;
    pub(crate) const SELECT: u32 = 1 << 3;
    pub(crate) const WRITE: u32 = 1 << 4;
}

/// The DRM code of the boot framebuffer's format.
pub(crate) const XRGB8888: u32 = u32::from_le_bytes(*b"XR24");

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct DmaRequest {
    control: U32,
    length: U32,
    address: U64,
}

#[derive(FromBytes)]
#[repr(C)]
struct DirectoryEntry {
    size: U32,
    key: U16,
    _reserved: U16,
    name: [u8; 56],
}

/// The contents of the file `etc/ramfb`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct FramebufferMode {
    address: U64,
    format: U32,
    flags: U32,
    width: U32,
    height: U32,
    stride: U32,
}

impl TestMachine {
    /// Selects an item and does an operation on it. Returns whether that worked.
    pub(crate) fn dma(&self, key: u16, operation: u32, address: u64, length: u32) -> bool {
        let control = u32::from(key) << 16 | fw_cfg::SELECT | operation;
        let request = self.place(&DmaRequest {
            control: control.into(),
            length: length.into(),
            address: address.into(),
        });

        let pointer = request.to_be_bytes();
        match self.hardware.architecture {
            Architecture::Arm64 => self.put(fw_cfg::DMA_ADDRESS, &pointer),
            Architecture::X86_64 => {
                for (port, half) in fw_cfg::DMA_PORTS.into_iter().zip(pointer.chunks(4)) {
                    self.out(port, half);
                }
            }
        }
        // The device clears the control word when it succeeds.
        self.get::<u32>(request) == 0
    }

    /// Each file's key and contents, by its name.
    pub(crate) fn files(&self) -> BTreeMap<String, (u16, Vec<u8>)> {
        let directory = self.allocate(4096);
        assert!(self.dma(fw_cfg::FILE_DIRECTORY, fw_cfg::READ, directory, 4096));
        let count = u32::from_be_bytes(self.get(directory));

        let mut files = BTreeMap::new();
        let entries = (directory + 4..).step_by(size_of::<DirectoryEntry>());
        for address in entries.take(count as usize) {
            let entry: DirectoryEntry = self.get(address);
            let key = entry.key.get();
            let size = entry.size.get();
            let buffer = self.allocate(size.into());
            assert!(self.dma(key, fw_cfg::READ, buffer, size));
            files.insert(name(&entry.name), (key, self.bytes(buffer, size as usize)));
        }
        files
    }

    pub(crate) fn set_framebuffer(&self, address: u64, [width, height]: [u32; 2]) {
        let mode = self.place(&FramebufferMode {
            address: address.into(),
            format: XRGB8888.into(),
            flags: U32::ZERO,
            width: width.into(),
            height: height.into(),
            stride: (4 * width).into(),
        });
        let (key, _) = self.files()["etc/ramfb"];
        let size = u32::try_from(size_of::<FramebufferMode>()).unwrap();
        assert!(self.dma(key, fw_cfg::WRITE, mode, size));
    }
}

/// A file's name, from a field that is padded with zeros.
pub(crate) fn name(bytes: &[u8]) -> String {
    let name = CStr::from_bytes_until_nul(bytes).unwrap();
    name.to_str().unwrap().to_owned()
}
