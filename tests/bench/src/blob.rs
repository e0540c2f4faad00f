//! `blob`: placing a blob in the one slot of the hostmem window, or in a KVM slot of its own, and
//! taking it away.

#![expect(unsafe_code, reason = "gives memory to KVM, and reads the window")]

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use despina_gpu::{HostmemMapper, ReservedWindow, WindowRange};
use despina_renderer::SharedMemory;
use despina_vmm::HostmemSize;
use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::{Kvm, VcpuFd, VmFd};
use vm_memory::{FileOffset, MmapRegion};

use crate::figure::{Figure, microseconds_each};
use crate::settings::{Settings, require_kvm};

const SIZE: u64 = 1 << 20;
const WINDOW_ADDRESS: u64 = 8 << 30;
const MARK: u8 = 0x5a;

/// A guest that never runs.
struct Guest(
    VmFd,
    #[expect(dead_code, reason = "KVM does less for a guest with no CPU")] VcpuFd,
);

impl Guest {
    fn new() -> Result<Self> {
        let vm = Kvm::new()?.create_vm()?;
        let cpu = vm.create_vcpu(0)?;
        Ok(Self(vm, cpu))
    }

    fn set_slot(&self, memory: *mut u8, memory_size: u64) -> Result<()> {
        let guest_phys_addr = WINDOW_ADDRESS;
        let userspace_addr = memory.addr() as u64;
        let slot = kvm_userspace_memory_region {
            slot: 0,
            flags: 0,
            guest_phys_addr,
            memory_size,
            userspace_addr,
        };
        // SAFETY: the guest never runs, so it never touches the memory.
        Ok(unsafe { self.0.set_user_memory_region(slot) }?)
    }
}

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    require_kvm()?;
    let blob = Arc::new(SharedMemory::new(SIZE)?);
    blob.range(0, 1)
        .context("the blob is empty")?
        .write(0, &[MARK]);
    let file = FileOffset::new(File::from(blob.as_fd().try_clone_to_owned()?), 0);

    let ours = Guest::new()?;
    let theirs = Guest::new()?;
    let mut window = ReservedWindow::new(HostmemSize::default().bytes())?;
    ours.set_slot(window.host_address(), window.size())?;
    let range = WindowRange::new(SIZE, SIZE, window.size()).context("the blob does not fit")?;
    let place = window.host_address().wrapping_add(SIZE.try_into()?);
    // SAFETY: all of the window is always mapped.
    let first_byte = || unsafe { place.read_volatile() };

    let count = settings.count(1000, 10);
    let figure = Figure::of_rounds(settings.count(15, 1), "µs", || {
        window.map(range, blob.as_fd())?;
        let shown = first_byte();
        window.unmap(range)?;
        ensure!(
            [shown, first_byte()] == [MARK, 0],
            "the window does not follow the blob"
        );
        let ours = microseconds_each(count, || {
            Ok(window
                .map(range, blob.as_fd())
                .and_then(|()| window.unmap(range))?)
        });
        let baseline = microseconds_each(count, || {
            let mapping = MmapRegion::<()>::from_file(file.clone(), blob.size())?;
            theirs.set_slot(mapping.as_ptr(), SIZE)?;
            theirs.set_slot(mapping.as_ptr(), 0)
        });
        Ok([ours?, baseline?])
    })?;
    Ok(vec![figure])
}
