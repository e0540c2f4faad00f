//! KVM on an x86-64 host.

#![expect(unsafe_code, reason = "reads the details of an exit from a union")]

use std::{fs, slice};

use despina_firmware::x86_64::{KVM_PAGES, TIMER_LINE};
use despina_firmware::{Layout, Processors};
use despina_renderer::guest_warn;
use kvm_bindings::{
    CpuId, KVM_EXIT_HYPERV, KVM_EXIT_HYPERV_HCALL, KVM_EXIT_IO, KVM_EXIT_IO_IN, KVM_EXIT_SHUTDOWN,
    KVM_IRQ_ROUTING_IRQCHIP, KVM_IRQCHIP_IOAPIC, KVM_IRQCHIP_PIC_MASTER, KVM_IRQCHIP_PIC_SLAVE,
    KVM_MAX_CPUID_ENTRIES, KVM_PIT_SPEAKER_DUMMY, KvmIrqRouting, Msrs, kvm_clock_data,
    kvm_irq_routing_entry, kvm_irq_routing_irqchip, kvm_msr_entry, kvm_pit_config, kvm_run,
};
use kvm_ioctls::{Cap, Kvm, VcpuFd, VmFd};

use super::cpuid::{self, HostCpu};
use super::hyperv::Enlightenments;
pub(crate) use super::program::set_entry;
use crate::arch::address_bits;
use crate::exit::BootEnd;
use crate::kvm::setup::{CreatedVm, retry_on_eintr};
use crate::{Board, Error, Hardware};

const TIME_STAMP_COUNTER: u32 = 0x10;

/// What `shortcomings` finds nothing wrong with.
pub(crate) const FEATURES: &str =
    "it has SSE4.2 and POPCNT, and KVM offers Hyper-V's enlightenments";

pub(crate) fn shortcomings(kvm: &Kvm) -> Vec<&'static str> {
    let has_instructions = is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("popcnt");
    let needs = [
        (
            has_instructions,
            "this CPU lacks SSE4.2 or POPCNT, which Windows 11 needs",
        ),
        (
            Enlightenments::of(kvm).is_some(),
            "this host's KVM lacks Hyper-V's enlightenments, without which Windows is slow. It needs CONFIG_KVM_HYPERV",
        ),
    ];
    needs
        .into_iter()
        .filter_map(|(is_met, lack)| (!is_met).then_some(lack))
        .collect()
}

/// Some clouds have a KVM that does without the CPU's help. It interprets a guest's kernel, and
/// only in part.
pub(crate) fn check_stock_guests() -> Result<(), Error> {
    let lacks_help = |cpus: String| {
        !cpus
            .split_whitespace()
            .any(|flag| flag == "vmx" || flag == "svm")
    };
    if fs::exists("/sys/module/kvm_pvm").unwrap_or(false)
        || fs::read_to_string("/proc/cpuinfo").is_ok_and(lacks_help)
    {
        return Err(Error::Unsupported(
            "this host's KVM is the software kind, with no VMX or SVM, and cannot run UEFI or a stock guest. Use a \
             host with hardware or nested virtualization. `despina smoke` does run here",
        ));
    }
    Ok(())
}

/// Handles an exit that only this architecture has.
pub(crate) fn handle_exit(vcpu: &mut VcpuFd, board: &Board) -> Result<(), BootEnd> {
    const UNKNOWN_HYPERCALL: u64 = 2;
    let run = vcpu.get_kvm_run();
    match run.exit_reason {
        KVM_EXIT_IO => access_port(run, board),
        KVM_EXIT_HYPERV => {
            // SAFETY: the reason says which member KVM has filled in.
            let exit = unsafe { &mut run.__bindgen_anon_1.hyperv };
            // These are for VMBus, which we do not offer. The others only say that SynIC's pages
            // have moved.
            if exit.type_ == KVM_EXIT_HYPERV_HCALL {
                exit.u.hcall.result = UNKNOWN_HYPERCALL;
            }
        }
        // A PC resets, and some systems restart in just this way.
        KVM_EXIT_SHUTDOWN if board.description.layout.sleep_control.is_none() => {
            guest_warn!("a CPU took a fault that it could not handle, which restarts the guest");
            return Err(BootEnd::Restart);
        }
        KVM_EXIT_SHUTDOWN => {
            return Err(BootEnd::crash(
                "its CPU took a fault that it could not handle",
            ));
        }
        reason => {
            return Err(BootEnd::crash(format_args!(
                "KVM stopped it for reason {reason}"
            )));
        }
    }
    Ok(())
}

/// A string instruction makes many accesses in one exit, which kvm-ioctls would run together.
fn access_port(run: &mut kvm_run, board: &Board) {
    // SAFETY: the caller has seen that KVM filled this member in.
    let access = unsafe { run.__bindgen_anon_1.io };
    let (width, offset) = (
        usize::from(access.size),
        access.data_offset.try_into().unwrap_or(0),
    );
    // SAFETY: KVM keeps that much data at that offset in the mapping that `run` starts, and leaves
    // it alone until the CPU runs again.
    let data = unsafe {
        slice::from_raw_parts_mut(
            (&raw mut *run).cast::<u8>().add(offset),
            width * access.count as usize,
        )
    };
    for data in data.chunks_exact_mut(width) {
        if u32::from(access.direction) == KVM_EXIT_IO_IN {
            board.read_port(access.port, data);
        } else {
            board.write_port(access.port, data);
        }
    }
}

/// KVM's name for an interrupt line.
pub(crate) fn kvm_line(line: u32) -> u32 {
    line
}

/// The flags that `KVM_SIGNAL_MSI` needs.
pub(crate) const MSI_FLAGS: u32 = 0;

/// Makes the guest with its interrupt controllers and its CPUs. All but the first wait until the
/// guest starts them.
pub(crate) fn create_vm(
    kvm: &Kvm,
    hardware: &Hardware,
    layout: &Layout,
) -> Result<CreatedVm, Error> {
    let supported = kvm
        .get_supported_cpuid(KVM_MAX_CPUID_ENTRIES)
        .map_err(Error::kvm("list the CPU's features"))?;
    let host_cpu = HostCpu {
        supported: supported.as_slice().to_vec(),
        brand_string: cpuid::host_brand_string(),
        has_tsc_deadline: kvm.check_extension(Cap::TscDeadlineTimer),
    };
    let needed = address_bits(layout);
    let offered = host_cpu.address_bits();
    if needed > offered {
        return Err(Error::AddressSpace { needed, offered });
    }
    let vm = retry_on_eintr(|| kvm.create_vm()).map_err(Error::kvm("create a guest"))?;
    vm.set_identity_map_address(KVM_PAGES.start)
        .map_err(Error::kvm("place its page table"))?;
    vm.set_tss_address((KVM_PAGES.start + 4096).try_into().unwrap_or(0))
        .map_err(Error::kvm("place its task state"))?;
    vm.create_irq_chip()
        .map_err(Error::kvm("create an interrupt controller"))?;
    let enlightenments = hardware.uefi.as_ref().and_then(|_| Enlightenments::of(kvm));
    if hardware.uefi.is_some() {
        create_timer(&vm).map_err(Error::kvm("create a timer"))?;
    }

    let count = u32::from(hardware.cpus.get());
    let create = |id| {
        let mut leaves = host_cpu.guest_leaves(id, count);
        if let Some(enlightenments) = &enlightenments {
            enlightenments.add_to(&mut leaves);
        }
        create_vcpu(&vm, id, &leaves, enlightenments.as_ref()).map_err(Error::kvm("create a CPU"))
    };
    let fds = (0..count).map(create).collect::<Result<_, _>>()?;
    let processors = Processors {
        model: host_cpu.model(),
        ids: (0..count.into()).collect(),
        has_pmu: false,
    };
    Ok(CreatedVm {
        vm,
        vcpus: fds,
        processors,
        host_cores: None,
    })
}

/// The PIT. KVM would wire each line to the IOAPIC's pin of that number, but on a PC this one goes
/// to another.
fn create_timer(vm: &VmFd) -> Result<(), kvm_ioctls::Error> {
    const PINS: u32 = 24;
    vm.create_pit2(kvm_pit_config {
        flags: KVM_PIT_SPEAKER_DUMMY,
        ..Default::default()
    })?;
    let route = |gsi, irqchip, pin| {
        let mut entry = kvm_irq_routing_entry {
            gsi,
            type_: KVM_IRQ_ROUTING_IRQCHIP,
            ..Default::default()
        };
        entry.u.irqchip = kvm_irq_routing_irqchip { irqchip, pin };
        entry
    };
    let mut routes = Vec::new();
    for line in (0..PINS).filter(|&line| line != TIMER_LINE) {
        routes.push(route(
            line,
            KVM_IRQCHIP_IOAPIC,
            if line == 0 { TIMER_LINE } else { line },
        ));
        let pic = [KVM_IRQCHIP_PIC_MASTER, KVM_IRQCHIP_PIC_SLAVE].get(line as usize / 8);
        routes.extend(pic.map(|&pic| route(line, pic, line % 8)));
    }
    vm.set_gsi_routing(
        &KvmIrqRouting::from_entries(&routes).expect("a few dozen are within the limit"),
    )
}

fn create_vcpu(
    vm: &VmFd,
    id: u32,
    leaves: &[cpuid::Leaf],
    enlightenments: Option<&Enlightenments>,
) -> Result<VcpuFd, kvm_ioctls::Error> {
    const MISC_ENABLE: u32 = 0x1a0;
    const FAST_STRINGS: u64 = 1;
    let vcpu = vm.create_vcpu(id.into())?;
    vcpu.set_cpuid2(
        &CpuId::from_entries(leaves).map_err(|_| kvm_ioctls::Error::new(libc::E2BIG))?,
    )?;
    enlightenments.map_or(Ok(()), |enlightenments| enlightenments.enable(&vcpu))?;
    // A real machine's firmware does this, and guests copy memory slowly without it.
    vcpu.set_msrs(&one_msr(
        MISC_ENABLE,
        read_msr(&vcpu, MISC_ENABLE)? | FAST_STRINGS,
    ))?;
    Ok(vcpu)
}

fn one_msr(index: u32, data: u64) -> Msrs {
    Msrs::from_entries(&[kvm_msr_entry {
        index,
        data,
        reserved: 0,
    }])
    .expect("one entry is within the limit")
}

fn read_msr(vcpu: &VcpuFd, index: u32) -> Result<u64, kvm_ioctls::Error> {
    let mut msrs = one_msr(index, 0);
    vcpu.get_msrs(&mut msrs).map(|_| msrs.as_slice()[0].data)
}

pub(crate) struct GuestTime {
    counter: u64,
    /// KVM's own, from which Hyper-V's is derived.
    clock: u64,
}

impl GuestTime {
    pub(crate) fn read(vm: &VmFd, vcpu: &VcpuFd) -> Result<Self, kvm_ioctls::Error> {
        Ok(Self {
            counter: read_msr(vcpu, TIME_STAMP_COUNTER)?,
            clock: vm.get_clock()?.clock,
        })
    }

    /// KVM keeps counters in step that are given the same value, as the reference TSC page needs.
    pub(crate) fn restore(self, vm: &VmFd, vcpus: &[VcpuFd]) -> Result<(), kvm_ioctls::Error> {
        vcpus.iter().try_for_each(|vcpu| {
            vcpu.set_msrs(&one_msr(TIME_STAMP_COUNTER, self.counter))
                .map(drop)
        })?;
        vm.set_clock(&kvm_clock_data {
            clock: self.clock,
            ..Default::default()
        })
    }
}
