//! Loads the test image, which is built with this crate and embedded in it.

use despina_test_image::script::Script;
use despina_test_image::{BootInfo, PciLayout, Sabotage, Scene, Task};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::IntoBytes;

use crate::{Entry, Error, Layout, elf};

const IMAGE: &[u8] = include_bytes!(env!("TEST_IMAGE"));

pub const RAM_SIZE: u64 = 256 << 20;

// From the start of RAM: page tables, the boot information, the stack, the image, any script, and
// the heap.
const BOOT_INFO: u64 = 0xf_0000;
const STACK_TOP: u64 = 0x20_0000;

/// What the image is to do.
#[derive(Clone, Copy)]
pub enum Job<'a> {
    Scene(Scene, Sabotage),
    Script(Script<'a>),
    /// The cubes, with the GPU on virtio-mmio at this address.
    CubesOnMmio(u64),
    Nothing,
}

pub fn load(memory: &GuestMemoryMmap, layout: &Layout, job: Job<'_>) -> Result<Entry, Error> {
    let (image, ram) = (elf::load(IMAGE, memory)?, layout.ram.start);
    let (task, scene, sabotage, script) = match job {
        Job::Scene(scene, sabotage) => (Task::Scene, scene, sabotage, Vec::new()),
        Job::Script(script) => (
            Task::Script,
            Scene::Cubes,
            Sabotage::None,
            script.to_words(),
        ),
        Job::CubesOnMmio(_) => (Task::Scene, Scene::Cubes, Sabotage::None, Vec::new()),
        Job::Nothing => (Task::Nothing, Scene::Cubes, Sabotage::None, Vec::new()),
    };
    let script_start = image.end.next_multiple_of(4096);
    let script_end = script_start + script.as_bytes().len() as u64;
    memory.write_slice(script.as_bytes(), GuestAddress(script_start))?;
    let info = BootInfo {
        task,
        scene,
        sabotage,
        script: [script_start, script_end],
        heap: [script_end.next_multiple_of(4096), layout.ram.end],
        pci: PciLayout::new(
            layout.pci_config.start,
            &layout.pci_low_window,
            &layout.pci_high_window,
        ),
        mmio_gpu: if let Job::CubesOnMmio(base) = job {
            base
        } else {
            0
        },
        serial: layout.serial.start,
        sleep_control: layout.sleep_control.unwrap_or(0),
    };
    memory.write_slice(info.as_bytes(), GuestAddress(ram + BOOT_INFO))?;
    Ok(Entry::Program {
        start: image.entry,
        argument: ram + BOOT_INFO,
        stack_top: ram + STACK_TOP,
        page_tables: ram..ram + BOOT_INFO,
    })
}
