//! A whole hypervisor around Despina's GPU: one CPU, some RAM, virtio-mmio and a serial port.
//!
//!     cargo run --example hypervisor --package despina-example-hypervisor -- frame.png
//!
//! Its guest is Despina's test image, which draws a Direct3D frame, checks it, and powers off.

#![expect(unsafe_code, reason = "gives host memory to the guest")]

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod memory_map;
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

use self::memory_map::{GPU, HOSTMEM, HOSTMEM_SIZE, POWER_OFF, SERIAL};
use self::mmio::Transport;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let path = env::args_os().nth(1).ok_or("name the PNG file to write")?;

    let backend = Backend::load(&BackendOptions::default())?;
    let renderer = Neptune::new(backend, Options::default());
    let window = ReservedWindow::new(HOSTMEM_SIZE)?;
    let screen = LatestFrame::default();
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
            VcpuExit::MmioRead(address, data) if GPU.contains(&address) => {
                transport.read(address - GPU.start, data);
            }
            VcpuExit::MmioWrite(address, data) if GPU.contains(&address) => {
                transport.write(address - GPU.start, data)?;
            }
            VcpuExit::MmioWrite(SERIAL, data) => console.extend(data),
            VcpuExit::MmioWrite(POWER_OFF, _) | VcpuExit::SystemEvent(..) => break,
            other => return Err(format!("the guest stopped with {other:x?}").into()),
        }
    }
    for line in console.split(|&byte| byte == b'\n') {
        println!("{}", line.escape_ascii());
    }
    let picture = screen.shown().picture.ok_or("the guest showed nothing")?;
    save(&picture, File::create(path)?)
}

/// Where the guest starts, its argument, its stack, and room for page tables.
fn load_guest(ram: &GuestMemoryMmap) -> Result<[u64; 4]> {
    let layout = Layout {
        ram: cpu::RAM..cpu::RAM + RAM_SIZE,
        serial: SERIAL..SERIAL + 1,
        sleep_control: Some(POWER_OFF),
        ..Layout::default()
    };
    match test_image::load(ram, &layout, Job::CubesOnMmio(GPU.start))? {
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
    let rgba = picture.rows().to_picture(PixelFormat::R8G8B8A8);
    let rows = rgba.rows();
    let mut encoder = png::Encoder::new(file, rows.width, rows.height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(rows.bytes)?;
    Ok(())
}
