//! A whole hypervisor around Despina's GPU: one CPU, some RAM, virtio-mmio and a serial port.
//!
//!     cargo run --example hypervisor --package despina-example-hypervisor -- frame.png
//!
//! Its guest is Despina's test image, which draws a Direct3D frame, checks it, and powers off.

#![expect(unsafe_code, reason = "gives host memory to the guest")]

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod mmio;

use std::env;
use std::fs::File;
use std::sync::Arc;

use despina_firmware::test_image::{self, Job, RAM_SIZE};
use despina_firmware::{Entry, Layout};
use despina_gpu::{Gpu, LatestFrame, Picture, PixelFormat, ReservedWindow};
use despina_neptune::{Backend, BackendOptions, Neptune, Options};
use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::{Kvm, VcpuExit};
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};

use self::mmio::Transport;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SERIAL: u64 = 0x3000_0000;
const POWER_OFF: u64 = 0x3000_1000;
const GPU: u64 = 0x3000_2000;
const GPU_END: u64 = GPU + 0x1000;
const HOSTMEM: u64 = 2 << 30;
const HOSTMEM_SIZE: u64 = 1 << 30;

fn main() -> Result<()> {
    let path = env::args_os().nth(1).ok_or("name the PNG file to write")?;

    // The renderer comes first, as loading it sets environment variables.
    let renderer = Neptune::new(
        Backend::load(&BackendOptions::default())?,
        Options::default(),
    );
    let (window, screen) = (ReservedWindow::new(HOSTMEM_SIZE)?, LatestFrame::default());
    let ram = GuestMemoryMmap::from_ranges(&[(GuestAddress(cpu::RAM), RAM_SIZE.try_into()?)])?;
    let gpu = Gpu::new(
        vec![Box::new(renderer)],
        Box::new(window.clone()),
        Box::new(screen.clone()),
    )?;

    // To KVM, the hostmem window is just one more slot.
    let kvm = Kvm::new()?;
    let vm = Arc::new(kvm.create_vm()?);
    let slots = [
        (
            cpu::RAM,
            RAM_SIZE,
            ram.get_host_address(GuestAddress(cpu::RAM))?,
        ),
        (HOSTMEM, HOSTMEM_SIZE, window.host_address()),
    ];
    for (slot, (guest_phys_addr, memory_size, host)) in (0..).zip(slots) {
        let userspace_addr = host.expose_provenance() as u64;
        let region = kvm_userspace_memory_region {
            slot,
            guest_phys_addr,
            memory_size,
            userspace_addr,
            flags: 0,
        };
        // SAFETY: both stay mapped for as long as the guest runs, and no Rust reference points into
        // them.
        unsafe { vm.set_user_memory_region(region) }?;
    }
    let mut vcpu = cpu::start(&kvm, &vm, &ram, load_guest(&ram)?)?;
    let mut transport = Transport::new(gpu, ram, vm);

    let mut console = Vec::new();
    loop {
        match vcpu.run()? {
            VcpuExit::MmioRead(address @ GPU..GPU_END, data) => transport.read(address - GPU, data),
            VcpuExit::MmioWrite(address @ GPU..GPU_END, data) => {
                transport.write(address - GPU, data)?
            }
            VcpuExit::MmioWrite(SERIAL, data) => console.extend(data),
            VcpuExit::MmioWrite(POWER_OFF, _) | VcpuExit::SystemEvent(..) => break,
            other => return Err(format!("the guest stopped with {other:x?}").into()),
        }
    }
    console
        .split(|&byte| byte == b'\n')
        .for_each(|line| println!("{}", line.escape_ascii()));
    save(
        &*screen.shown().picture.ok_or("the guest showed nothing")?,
        File::create(path)?,
    )
}

/// Where the guest starts, its argument, its stack, and room for page tables.
fn load_guest(ram: &GuestMemoryMmap) -> Result<[u64; 4]> {
    let (serial, sleep_control) = (SERIAL..SERIAL + 1, Some(POWER_OFF));
    let layout = Layout {
        ram: cpu::RAM..cpu::RAM + RAM_SIZE,
        serial,
        sleep_control,
        ..Layout::default()
    };
    match test_image::load(ram, &layout, Job::CubesOnMmio(GPU))? {
        Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
        } => Ok([start, argument, stack_top, page_tables.start]),
        _ => Err("the guest is not a plain program".into()),
    }
}

fn save(picture: &Picture, file: File) -> Result<()> {
    let mut encoder = png::Encoder::new(file, picture.rows().width, picture.rows().height);
    encoder.set_color(png::ColorType::Rgba);
    Ok(encoder.write_header()?.write_image_data(
        picture
            .rows()
            .to_picture(PixelFormat::R8G8B8A8)
            .rows()
            .bytes,
    )?)
}
