//! KVM on an x86-64 host.

use despina_firmware::{Entry, Layout, Processors};
use kvm_bindings::{KVM_MAX_CPUID_ENTRIES, Msrs, kvm_msr_entry, kvm_regs, kvm_segment};
use kvm_ioctls::{Kvm, VcpuFd, VmFd};

use crate::arch::{GIB, address_bits, write_table};
use crate::events::{Exit, Stopper};
use crate::kvm::despite_signals;
use crate::registers::BusDevice;
use crate::vcpu::Cpus;
use crate::{Board, Error, Hardware, doing};

const PAGE: u64 = 4096;
const LARGE_PAGE: u64 = 2 << 20;
/// Three pages that Intel's KVM needs for itself.
const TSS_ADDRESS: usize = 0xfffb_d000;

pub(crate) fn shortcomings(_: &Kvm) -> Vec<&'static str> {
    vec!["Windows guests need an ARM64 host"]
}

/// Handles an exit that only this architecture has.
pub(crate) fn handle_exit(reason: u32, _: &mut VcpuFd, _: &Board) -> Result<(), String> {
    Err(format!("KVM stopped it for reason {reason}"))
}

/// KVM's name for an interrupt line.
pub(crate) fn kvm_line(line: u32) -> u32 {
    line
}

/// The flags that `KVM_SIGNAL_MSI` needs.
pub(crate) const MSI_FLAGS: u32 = 0;

/// Hardware-reduced ACPI's sleep control register (ACPI 6.5, section 4.8.3.7).
struct SleepControl(Stopper);

impl BusDevice for SleepControl {
    fn read(&mut self, _: u64, _: &mut [u8]) {}

    fn write(&mut self, _: u64, data: &[u8]) {
        const ENTER_S5: u8 = 1 << 5 | 5 << 2;
        if data.first() == Some(&ENTER_S5) {
            self.0.stop(Exit::PoweredOff);
        }
    }
}

pub(crate) fn add_power_control(board: &mut Board, stopper: &Stopper) {
    if let Some(address) = board.description.layout.sleep_control {
        board.add(address..address + 1, SleepControl(stopper.clone()));
    }
}

/// Makes the guest with its interrupt controller and its CPU.
pub(crate) fn create_vm(kvm: &Kvm, hardware: &Hardware, layout: &Layout) -> Result<(VmFd, Cpus), Error> {
    if hardware.cpus.get() != 1 {
        return Err(Error::Unsupported("guests with several CPUs need an ARM64 host"));
    }
    const ADDRESS_SIZES: u32 = 0x8000_0008;
    let cpuid = kvm.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES).map_err(doing("list the CPU's features"))?;
    let offered =
        cpuid.as_slice().iter().find(|leaf| leaf.function == ADDRESS_SIZES).map_or(36, |leaf| leaf.eax & 0xff);
    if address_bits(layout) > offered {
        return Err(Error::AddressSpace { needed: address_bits(layout), offered });
    }
    let vm = despite_signals(|| kvm.create_vm()).map_err(doing("create a guest"))?;
    vm.set_tss_address(TSS_ADDRESS).map_err(doing("place its task state"))?;
    vm.create_irq_chip().map_err(doing("create an interrupt controller"))?;
    let vcpu = vm.create_vcpu(0).map_err(doing("create a CPU"))?;
    vcpu.set_cpuid2(&cpuid).map_err(doing("set the CPU's features"))?;
    Ok((
        vm,
        Cpus { fds: vec![vcpu], processors: Processors { ids: vec![0], ..Processors::default() }, host_cores: None },
    ))
}

/// Starts a program in 64-bit mode at privilege level 3, where software KVM runs it at full speed.
pub(crate) fn enter(vcpu: &VcpuFd, board: &Board, entry: &Entry) -> Result<(), Error> {
    const PRESENT_WRITABLE_USER: u64 = 0b111;
    const IS_LARGE: u64 = 1 << 7;
    let Entry::Program { start, argument, stack_top, page_tables } = entry else {
        return Err(Error::Unsupported("only the test image runs on an x86-64 host"));
    };
    let (root, gigabytes) = (page_tables.start + PAGE, board.description.layout.pci_high_window.end / GIB);
    let (pointers, directories) = (root + PAGE, root + 2 * PAGE);
    write_table(&board.memory, root, [pointers | PRESENT_WRITABLE_USER].into_iter())?;
    write_table(
        &board.memory,
        pointers,
        (0..gigabytes).map(|index| (directories + index * PAGE) | PRESENT_WRITABLE_USER),
    )?;
    let pages = (0..gigabytes * GIB / LARGE_PAGE).map(|index| (index * LARGE_PAGE) | IS_LARGE | PRESENT_WRITABLE_USER);
    write_table(&board.memory, directories, pages)?;

    let mut special = vcpu.get_sregs().map_err(doing("read the CPU's registers"))?;
    let flat = kvm_segment { limit: u32::MAX, present: 1, dpl: 3, s: 1, g: 1, ..Default::default() };
    special.cs = kvm_segment { selector: 0x33, type_: 0xb, l: 1, ..flat };
    special.ss = kvm_segment { selector: 0x2b, type_: 0x3, db: 1, ..flat };
    (special.ds, special.es) = (special.ss, special.ss);
    // Paging, write protection and a native FPU; PAE and SSE; long mode.
    (special.cr0, special.cr3, special.cr4, special.efer) = (0x8001_0033, root, 0x620, 0x500);
    // With no handlers, any exception shuts the guest down.
    special.idt.limit = 0;
    vcpu.set_sregs(&special).map_err(doing("put the CPU in 64-bit mode"))?;
    // A C function expects a return address on an aligned stack.
    let registers = kvm_regs { rip: *start, rdi: *argument, rsp: stack_top - 8, rflags: 2, ..Default::default() };
    vcpu.set_regs(&registers).map_err(doing("set the CPU's registers"))
}

fn time_stamp_counter(data: u64) -> Msrs {
    Msrs::from_entries(&[kvm_msr_entry { index: 0x10, data, reserved: 0 }]).expect("one entry is within the limit")
}

pub(crate) fn time(vcpu: &VcpuFd) -> Result<u64, kvm_ioctls::Error> {
    let mut counter = time_stamp_counter(0);
    vcpu.get_msrs(&mut counter).map(|_| counter.as_slice()[0].data)
}

pub(crate) fn set_time(vcpus: &[VcpuFd], time: u64) -> Result<(), kvm_ioctls::Error> {
    vcpus.iter().try_for_each(|vcpu| vcpu.set_msrs(&time_stamp_counter(time)).map(drop))
}
