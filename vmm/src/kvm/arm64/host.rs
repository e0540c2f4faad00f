//! KVM on an ARM64 host.

#![expect(unsafe_code, reason = "reads the details of an exit from a union")]

use despina_firmware::arm64::{GIC_DISTRIBUTOR, GIC_ITS, GIC_REDISTRIBUTORS};
use despina_firmware::{Entry, Layout, Processors};
use kvm_bindings::{
    KVM_ARM_IRQ_TYPE_SHIFT, KVM_ARM_IRQ_TYPE_SPI, KVM_ARM_VCPU_PMU_V3, KVM_ARM_VCPU_POWER_OFF,
    KVM_ARM_VCPU_PSCI_0_2, KVM_CAP_ARM_NISV_TO_USER, KVM_DEV_ARM_VGIC_CTRL_INIT,
    KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_EXIT_ARM_NISV, KVM_MSI_VALID_DEVID,
    KVM_VGIC_ITS_ADDR_TYPE, KVM_VGIC_V3_ADDR_TYPE_DIST, KVM_VGIC_V3_ADDR_TYPE_REDIST,
    kvm_create_device, kvm_device_attr, kvm_device_type_KVM_DEV_TYPE_ARM_VGIC_ITS,
    kvm_device_type_KVM_DEV_TYPE_ARM_VGIC_V3, kvm_enable_cap, kvm_vcpu_init,
};
use kvm_ioctls::{Cap, DeviceFd, Kvm, VcpuFd, VmFd};

use super::emulation::{self, Fault, Register};
use super::pmu::{self, CoreKind};
use crate::arch::{GIB, address_bits};
use crate::exit::BootEnd;
use crate::kvm::setup::{self, CreatedVm, retry_on_eintr, write_page_table};
use crate::registers::flag;
use crate::{Board, Error, Hardware};

/// What `shortcomings` finds nothing wrong with.
pub(crate) const FEATURES: &str = "it has Armv8.1's atomics, and KVM offers a PMU";

pub(crate) fn shortcomings(kvm: &Kvm) -> Vec<&'static str> {
    let needs = [
        (
            std::arch::is_aarch64_feature_detected!("lse"),
            "this CPU lacks Armv8.1's atomics, which Windows 11 needs",
        ),
        (
            kvm.check_extension(Cap::ArmPmuV3),
            "this host's KVM offers no PMU, without which Windows's loader crashes. It needs CONFIG_HW_PERF_EVENTS",
        ),
    ];
    needs
        .into_iter()
        .filter_map(|(is_met, lack)| (!is_met).then_some(lack))
        .collect()
}

/// KVM gives a guest only the kind of interrupt controller that the host has, and says which by
/// making one.
pub(crate) fn check_stock_guests() -> Result<(), Error> {
    let kvm = setup::open()?;
    let size = u32::try_from(kvm.get_host_ipa_limit()).unwrap_or(0);
    let vm = retry_on_eintr(|| kvm.create_vm_with_ipa_size(size))
        .map_err(Error::kvm("create a guest"))?;
    create_gic(&vm).map(drop)
}

/// Handles an exit that only this architecture has.
pub(crate) fn handle_exit(vcpu: &mut VcpuFd, board: &Board) -> Result<(), BootEnd> {
    const WRITE_NOT_READ: u64 = 1 << 6;
    let reason = vcpu.get_kvm_run().exit_reason;
    if reason != KVM_EXIT_ARM_NISV {
        return Err(BootEnd::crash(format_args!(
            "KVM stopped it for reason {reason}"
        )));
    }
    // SAFETY: the reason says which member KVM has filled in.
    let exit = unsafe { vcpu.get_kvm_run().__bindgen_anon_1.arm_nisv };
    log::debug!("an access to {:#x} has no syndrome", exit.fault_ipa);
    let fault = Fault {
        address: exit.fault_ipa,
        is_write: exit.esr_iss & WRITE_NOT_READ != 0,
    };
    emulation::emulate(vcpu, board, fault).map_err(|error| {
        BootEnd::crash(format_args!(
            "KVM cannot finish an access to a device: {error}"
        ))
    })
}

/// KVM's name for an interrupt line.
pub(crate) fn kvm_line(line: u32) -> u32 {
    KVM_ARM_IRQ_TYPE_SPI << KVM_ARM_IRQ_TYPE_SHIFT | line
}

/// The flags that `KVM_SIGNAL_MSI` needs: the ITS tells devices apart by their requester id.
pub(crate) const MSI_FLAGS: u32 = KVM_MSI_VALID_DEVID;

/// The virtual counter, which the CPUs share.
pub(crate) struct GuestTime(u64);

impl GuestTime {
    pub(crate) fn read(_: &VmFd, vcpu: &VcpuFd) -> Result<Self, kvm_ioctls::Error> {
        Register::VIRTUAL_COUNTER.get(vcpu).map(Self)
    }

    pub(crate) fn restore(self, _: &VmFd, vcpus: &[VcpuFd]) -> Result<(), kvm_ioctls::Error> {
        vcpus
            .first()
            .map_or(Ok(()), |vcpu| Register::VIRTUAL_COUNTER.set(vcpu, self.0))
    }
}

/// Makes the guest with its interrupt controller and its CPUs.
pub(crate) fn create_vm(
    kvm: &Kvm,
    hardware: &Hardware,
    layout: &Layout,
) -> Result<CreatedVm, Error> {
    // Kernels that cannot say have a fixed 40 bits.
    let limit = u32::try_from(kvm.get_host_ipa_limit()).unwrap_or(0);
    let (needed, offered) = (address_bits(layout), if limit == 0 { 40 } else { limit });
    if needed > offered {
        return Err(Error::AddressSpace { needed, offered });
    }
    let size = limit.min(needed.max(40));
    let vm = retry_on_eintr(|| kvm.create_vm_with_ipa_size(size))
        .map_err(Error::kvm("create a guest"))?;
    let undecoded_accesses = kvm_enable_cap {
        cap: KVM_CAP_ARM_NISV_TO_USER,
        ..Default::default()
    };
    vm.enable_cap(&undecoded_accesses)
        .map_err(Error::kvm("hand us the accesses that it cannot decode"))?;

    let has_pmu = kvm.check_extension(Cap::ArmPmuV3);
    let create = |index| create_vcpu(&vm, index, has_pmu).map_err(Error::kvm("create a CPU"));
    let (fds, ids): (Vec<_>, _) = (0..hardware.cpus.get())
        .map(create)
        .collect::<Result<_, _>>()?;

    let addresses = [
        (KVM_VGIC_V3_ADDR_TYPE_DIST, GIC_DISTRIBUTOR.start),
        (KVM_VGIC_V3_ADDR_TYPE_REDIST, GIC_REDISTRIBUTORS.start),
    ];
    start_gic_part(&create_gic(&vm)?, &addresses).map_err(Error::kvm("start a GICv3"))?;
    if hardware.has_its {
        let its = create_device(&vm, kvm_device_type_KVM_DEV_TYPE_ARM_VGIC_ITS)
            .map_err(Error::kvm("create an ITS"))?;
        start_gic_part(&its, &[(KVM_VGIC_ITS_ADDR_TYPE, GIC_ITS.start)])
            .map_err(Error::kvm("start an ITS"))?;
    }
    let kind = has_pmu.then(CoreKind::choose).flatten();
    if has_pmu {
        pmu::start(&fds, kind.as_ref()).map_err(Error::kvm("start the performance counters"))?;
    }
    let model = Register::MIDR_EL1
        .get(&fds[0])
        .map_err(Error::kvm("identify the CPU"))?;
    Ok(CreatedVm {
        vm,
        vcpus: fds,
        processors: Processors {
            model,
            ids,
            has_pmu,
        },
        host_cores: kind.map(|kind| kind.cores),
    })
}

/// Returns its affinity too. All but the first wait until the guest starts them.
fn create_vcpu(vm: &VmFd, index: u8, has_pmu: bool) -> Result<(VcpuFd, u64), kvm_ioctls::Error> {
    const AFFINITY: u64 = 0xff_00ff_ffff;
    let (vcpu, mut kind) = (vm.create_vcpu(index.into())?, kvm_vcpu_init::default());
    vm.get_preferred_target(&mut kind)?;
    kind.features[0] |= 1 << KVM_ARM_VCPU_PSCI_0_2
        | flag(has_pmu, 1 << KVM_ARM_VCPU_PMU_V3)
        | flag(index != 0, 1 << KVM_ARM_VCPU_POWER_OFF);
    vcpu.vcpu_init(&kind)?;
    let affinity = Register::MPIDR_EL1.get(&vcpu)? & AFFINITY;
    Ok((vcpu, affinity))
}

/// The device lives as long as the guest does.
fn create_device(vm: &VmFd, kind: u32) -> Result<DeviceFd, kvm_ioctls::Error> {
    vm.create_device(&mut kvm_create_device {
        type_: kind,
        ..Default::default()
    })
}

fn create_gic(vm: &VmFd) -> Result<DeviceFd, Error> {
    match create_device(vm, kvm_device_type_KVM_DEV_TYPE_ARM_VGIC_V3) {
        Err(error) if error.errno() == libc::ENODEV => Err(Error::Unsupported(
            "this host's interrupt controller is not a GICv3, so its KVM cannot give a guest one. A Raspberry Pi 4 or \
             5 has a GICv2, and no setting changes that. Use a host with a GICv3 or later",
        )),
        outcome => outcome.map_err(Error::kvm("create a GICv3")),
    }
}

fn start_gic_part(device: &DeviceFd, addresses: &[(u32, u64)]) -> Result<(), kvm_ioctls::Error> {
    for (which, address) in addresses {
        let (attr, addr) = (
            u64::from(*which),
            std::ptr::from_ref(address).expose_provenance() as u64,
        );
        device.set_device_attr(&kvm_device_attr {
            group: KVM_DEV_ARM_VGIC_GRP_ADDR,
            attr,
            addr,
            flags: 0,
        })?;
    }
    let attr = KVM_DEV_ARM_VGIC_CTRL_INIT.into();
    device.set_device_attr(&kvm_device_attr {
        group: KVM_DEV_ARM_VGIC_GRP_CTRL,
        attr,
        ..Default::default()
    })
}

fn set_registers(vcpu: &VcpuFd, values: &[(Register, u64)]) -> Result<(), Error> {
    values
        .iter()
        .try_for_each(|&(register, value)| register.set(vcpu, value))
        .map_err(Error::kvm("set the CPU's registers"))
}

/// KVM's reset state is address zero at EL1, with interrupts masked.
pub(crate) fn set_entry(vcpu: &VcpuFd, board: &Board, entry: &Entry) -> Result<(), Error> {
    // Blocks of a gigabyte that have been accessed: never executed and with the first attribute, or
    // shareable and with the second.
    const DEVICE_BLOCK: u64 = 3 << 53 | 1 << 10 | 1;
    const MEMORY_BLOCK: u64 = 1 << 10 | 3 << 8 | 1 << 2 | 1;
    const DEVICE_THEN_WRITE_BACK: u64 = 0xff_00;
    // 39 bits through TTBR0 in 4 KiB granules, with cached tables; no TTBR1; physical addresses of
    // 40 bits.
    const TRANSLATION: u64 = 2 << 32 | 2 << 30 | 1 << 23 | 3 << 12 | 1 << 10 | 1 << 8 | 25;
    // The bits that must be one, and the MMU and both caches.
    const MMU_ON: u64 = 0x30d0_0800 | 1 << 12 | 1 << 2 | 1;
    const ALLOW_FLOATING_POINT: u64 = 3 << 20;

    let (start, argument, stack_top, page_tables) = match entry {
        Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
        } => (start, argument, stack_top, page_tables),
        Entry::Reset => return Ok(()),
        Entry::Linux { start, device_tree } => {
            return set_registers(
                vcpu,
                &[(Register::PC, *start), (Register::X0, *device_tree)],
            );
        }
    };
    let block = |index: u64| {
        (index * GIB)
            | if index * GIB < board.description.layout.ram.start {
                DEVICE_BLOCK
            } else {
                MEMORY_BLOCK
            }
    };
    write_page_table(
        &board.memory,
        page_tables.start,
        (0..board.description.layout.pci_high_window.end / GIB).map(block),
    )?;
    set_registers(
        vcpu,
        &[
            (Register::MAIR_EL1, DEVICE_THEN_WRITE_BACK),
            (Register::TCR_EL1, TRANSLATION),
            (Register::TTBR0_EL1, page_tables.start),
        ],
    )?;
    set_registers(
        vcpu,
        &[
            (Register::SCTLR_EL1, MMU_ON),
            (Register::CPACR_EL1, ALLOW_FLOATING_POINT),
        ],
    )?;
    set_registers(
        vcpu,
        &[
            (Register::PC, *start),
            (Register::X0, *argument),
            (Register::SP_EL1, *stack_top),
        ],
    )
}
