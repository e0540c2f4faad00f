//! QEMU's firmware configuration device (its `docs/specs/fw_cfg.rst`), through which firmware
//! learns of the machine.

use std::collections::BTreeMap;

use despina_firmware::uefi::{Items, TABLE_LOADER, file_name};
use despina_renderer::guest_warn;
use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::ramfb::{BootFramebuffer, Mode};
use crate::Screen;
use crate::registers::{BusDevice, bits, read_registers, write_registers};

const DATA: u64 = 0;
const SELECTOR: u64 = 8;
const DMA_ADDRESS: u64 = 16;
const DMA_END: u64 = 24;

const SIGNATURE_KEY: u16 = 0;
const FEATURES_KEY: u16 = 1;
const DIRECTORY_KEY: u16 = 0x19;
/// The first file, and the only one that the guest can write.
const RAMFB_KEY: u16 = 0x20;
const REGISTERS_AND_DMA: u32 = 0b11;

const DMA_ERROR: u32 = 1;
const DMA_READ: u32 = 1 << 1;
const DMA_SKIP: u32 = 1 << 2;
const DMA_SELECT: u32 = 1 << 3;
const DMA_WRITE: u32 = 1 << 4;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct DmaRequest {
    control: U32,
    length: U32,
    address: U64,
}

pub(crate) struct FwCfg {
    small: BTreeMap<u16, Vec<u8>>,
    items: Items,
    loader_key: u16,
    /// Makes the items anew when firmware first turns to the ACPI tables.
    revise: Option<Box<dyn FnOnce() -> Items + Send>>,
    key: u16,
    position: usize,
    dma_address: [u8; 8],
    memory: GuestMemoryMmap,
    screen: Screen,
}

impl FwCfg {
    pub(crate) fn new(items: Items, memory: GuestMemoryMmap, screen: Screen) -> Self {
        let (small, unset, loader_key, revise, position, dma_address) = Default::default();
        let key = SIGNATURE_KEY;
        let mut device = Self {
            small,
            items: unset,
            loader_key,
            revise,
            key,
            position,
            dma_address,
            memory,
            screen,
        };
        device.offer(items);
        device
    }

    /// For tables that depend on what firmware has done by the time that it reads them.
    pub(crate) fn revising(mut self, revise: impl FnOnce() -> Items + Send + 'static) -> Self {
        self.revise = Some(Box::new(revise));
        self
    }

    fn offer(&mut self, mut items: Items) {
        self.small = BTreeMap::from(items.fixed());
        let mut files = std::mem::take(&mut items.files);
        files.insert(0, ("etc/ramfb", vec![0; size_of::<Mode>()]));
        let big_endian = |number: usize| u32::try_from(number).unwrap_or(0).to_be_bytes();
        let mut directory = big_endian(files.len()).to_vec();
        for (key, (name, contents)) in (RAMFB_KEY..).zip(files) {
            directory.extend(
                [
                    &big_endian(contents.len())[..],
                    &key.to_be_bytes(),
                    &[0; 2],
                    &file_name(name),
                ]
                .concat(),
            );
            self.small.insert(key, contents);
            if name == TABLE_LOADER {
                self.loader_key = key;
            }
        }
        let features = REGISTERS_AND_DMA.to_le_bytes();
        self.small.extend([
            (SIGNATURE_KEY, b"QEMU".into()),
            (FEATURES_KEY, features.into()),
            (DIRECTORY_KEY, directory),
        ]);
        self.items = items;
    }

    fn select(&mut self, key: u16) {
        if let Some(revise) = self.revise.take_if(|_| key == self.loader_key) {
            self.offer(revise());
        }
        (self.key, self.position) = (key, 0);
    }

    /// Moves on by `length`, and returns as much of that as the item has.
    fn take(&mut self, length: usize) -> &[u8] {
        let start = self.position;
        self.position = start.saturating_add(length);
        let item = self
            .items
            .large(self.key)
            .or(self.small.get(&self.key).map(Vec::as_slice))
            .unwrap_or_default();
        &item[start.min(item.len())..self.position.min(item.len())]
    }

    /// Firmware spins until this is done.
    fn run_dma(&mut self) {
        let address = GuestAddress(u64::from_be_bytes(std::mem::take(&mut self.dma_address)));
        let mut request = DmaRequest::new_zeroed();
        let outcome = self
            .memory
            .read_slice(request.as_mut_bytes(), address)
            .ok()
            .and_then(|()| self.transfer(&request));
        let status = if outcome.is_some() { 0 } else { DMA_ERROR };
        if self
            .memory
            .write_slice(&status.to_be_bytes(), address)
            .is_err()
            || outcome.is_none()
        {
            guest_warn!(
                "fw_cfg: the transfer described at {:#x} cannot be done",
                address.0
            );
        }
    }

    fn transfer(&mut self, request: &DmaRequest) -> Option<()> {
        let (control, length) = (request.control.get(), request.length.get() as usize);
        if control & DMA_SELECT != 0 {
            self.select(bits(control, 16, 16));
        }
        if control & (DMA_READ | DMA_WRITE) == 0 || length == 0 {
            self.take(if control & DMA_SKIP == 0 { 0 } else { length });
            return Some(());
        }
        let memory = self.memory.clone();
        let buffer = memory
            .get_slice(GuestAddress(request.address.get()), length)
            .ok()?;
        if control & DMA_READ != 0 {
            let bytes = self.take(length);
            buffer.copy_from(bytes);
            for offset in (bytes.len()..length).step_by(4096) {
                buffer.offset(offset).ok()?.copy_from(&[0_u8; 4096]);
            }
            return Some(());
        }
        let file = self
            .small
            .get_mut(&RAMFB_KEY)
            .filter(|_| self.key == RAMFB_KEY)?;
        buffer.copy_to(file.get_mut(self.position..)?.get_mut(..length)?);
        self.position += length;
        let mode = Mode::read_from_bytes(file).ok()?;
        match BootFramebuffer::new(mode, &memory) {
            Some(framebuffer) => self.screen.set_boot_framebuffer(Some(framebuffer)),
            None => guest_warn!("the boot framebuffer cannot be {mode:x?}"),
        }
        Some(())
    }
}

impl BusDevice for FwCfg {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        match offset {
            DATA => read_registers(self.take(data.len()), 0, data),
            DMA_ADDRESS.. => read_registers(b"QEMU CFG", offset - DMA_ADDRESS, data),
            _ => {}
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        match (offset, data) {
            (SELECTOR, &[high, low]) => self.select(u16::from_be_bytes([high, low])),
            (DMA_ADDRESS.., _) => {
                write_registers(&mut self.dma_address, offset - DMA_ADDRESS, data);
                if offset + data.len() as u64 == DMA_END {
                    self.run_dma();
                }
            }
            _ => {}
        }
    }
}

impl Drop for FwCfg {
    fn drop(&mut self) {
        self.screen.set_boot_framebuffer(None);
    }
}

/// The same device on x86's ports, where the selector is little-endian.
pub(crate) struct FwCfgPorts(pub(crate) FwCfg);

impl FwCfgPorts {
    const SELECTOR: u64 = 0;
    const DATA: u64 = 1;
    const DMA_ADDRESS: u64 = 4;
}

impl BusDevice for FwCfgPorts {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        match offset {
            Self::DATA => self.0.read(DATA, data),
            Self::DMA_ADDRESS.. => self.0.read(offset - Self::DMA_ADDRESS + DMA_ADDRESS, data),
            _ => {}
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        match (offset, data) {
            (Self::SELECTOR, &[low, high]) => self.0.select(u16::from_le_bytes([low, high])),
            (Self::DMA_ADDRESS.., _) => {
                self.0.write(offset - Self::DMA_ADDRESS + DMA_ADDRESS, data)
            }
            _ => {}
        }
    }
}
