//! Loads the test image, which is built with this crate and embedded in it.

use despina_test_image::script::Script;
use despina_test_image::{BootInfo, Fault, Faults, PciLayout, Sabotage, Scene, Task};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::IntoBytes;

use crate::{Architecture, Entry, Error, Layout, arm64, elf, x86_64};

const IMAGE: &[u8] = include_bytes!(env!("TEST_IMAGE"));

/// The memory of a guest that runs the test image.
pub const RAM_SIZE: u64 = 256 << 20;

const PAGE_SIZE: u64 = 4096;

// From its start, RAM holds the page tables, the boot information, KVM's clock, the stack, the
// image, any script, and the heap.
const BOOT_INFO_OFFSET: u64 = 0xf_0000;
const KVM_CLOCK_OFFSET: u64 = BOOT_INFO_OFFSET + PAGE_SIZE;
const STACK_TOP_OFFSET: u64 = 0x20_0000;

/// What the image is to do.
#[derive(Clone, Copy)]
pub enum Job<'a> {
    Scene(Scene, Sabotage),
    Recovery(Faults),
    /// The same, on a machine with a disk, a network card and a TPM, all of which it uses.
    Busy(Faults),
    Script(Script<'a>),
    /// Draw the cubes, with the GPU on virtio-mmio at this address.
    CubesOnMmio(u64),
    Nothing,
}

/// Copies the image into fresh guest memory, and tells it its job and where its devices are.
pub fn load(memory: &GuestMemoryMmap, layout: &Layout, job: Job<'_>) -> Result<Entry, Error> {
    let image = elf::load(IMAGE, memory)?;

    let script = match job {
        Job::Script(script) => script.to_words(),
        _ => Vec::new(),
    };
    let script_start = image.end.next_multiple_of(PAGE_SIZE);
    let script_end = script_start + script.as_bytes().len() as u64;
    memory.write_slice(script.as_bytes(), GuestAddress(script_start))?;

    let mut info = BootInfo {
        task: Task::Scene,
        scene: Scene::Cubes,
        sabotage: Sabotage::None,
        faults: Faults {
            first: Fault::Crash,
            kills: 0,
        },
        script: [script_start, script_end],
        heap: [script_end.next_multiple_of(PAGE_SIZE), layout.ram.end],
        pci: PciLayout::new(
            layout.pci_config.start,
            &layout.pci_low_window,
            &layout.pci_high_window,
        ),
        mmio_gpu: 0,
        serial: layout.serial.start,
        tpm: match Architecture::HOST {
            Architecture::Arm64 => arm64::TPM.start,
            Architecture::X86_64 => x86_64::TPM.start,
        },
        kvm_clock: layout.ram.start + KVM_CLOCK_OFFSET,
        sleep_control: layout.sleep_control.unwrap_or(0),
    };
    match job {
        Job::Scene(scene, sabotage) => {
            info.scene = scene;
            info.sabotage = sabotage;
        }
        Job::Recovery(faults) => {
            info.task = Task::Recovery;
            info.faults = faults;
        }
        Job::Busy(faults) => {
            info.task = Task::Busy;
            info.faults = faults;
        }
        Job::Script(_) => info.task = Task::Script,
        Job::CubesOnMmio(base) => info.mmio_gpu = base,
        Job::Nothing => info.task = Task::Nothing,
    }
    let info_address = layout.ram.start + BOOT_INFO_OFFSET;
    memory.write_slice(info.as_bytes(), GuestAddress(info_address))?;

    Ok(Entry::Program {
        start: image.entry,
        argument: info_address,
        stack_top: layout.ram.start + STACK_TOP_OFFSET,
        page_tables: layout.ram.start..info_address,
        kvm_clock: (info.task == Task::Busy).then_some(info.kvm_clock),
    })
}
