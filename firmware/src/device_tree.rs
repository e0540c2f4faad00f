//! Describes the ARM64 machine to firmware, or to Linux where there is none.

use std::ops::Range;

use vm_fdt::{FdtWriter, FdtWriterResult as Result};

use crate::{Description, Layout, arm64, size};

// The handles by which nodes refer to each other.
const GIC: u32 = 1;
const ITS: u32 = 2;
const CLOCK: u32 = 3;

const LEVEL_HIGH: u32 = 4;

/// A shared interrupt, as the GIC's binding writes it.
fn shared_interrupt(line: u32) -> [u32; 3] {
    [0, line - 32, LEVEL_HIGH]
}

fn private_interrupt(line: u32) -> [u32; 3] {
    [1, line - 16, LEVEL_HIGH]
}

fn start_and_size(range: &Range<u64>) -> [u64; 2] {
    [range.start, size(range)]
}

fn node(
    tree: &mut FdtWriter,
    name: &str,
    contents: impl FnOnce(&mut FdtWriter) -> Result<()>,
) -> Result<()> {
    let node = tree.begin_node(name)?;
    contents(tree)?;
    tree.end_node(node)
}

fn cells(tree: &mut FdtWriter, address: u32, size: u32) -> Result<()> {
    tree.property_u32("#address-cells", address)?;
    tree.property_u32("#size-cells", size)
}

pub(crate) enum Reader<'a> {
    Firmware,
    Linux {
        cmdline: &'a str,
        initrd: Range<u64>,
    },
}

pub(crate) fn describe(machine: &Description, reader: Reader<'_>) -> Result<Vec<u8>> {
    let (layout, mut tree) = (&machine.layout, FdtWriter::new()?);
    node(&mut tree, "", |tree| {
        tree.property_string("compatible", "linux,dummy-virt")?;
        cells(tree, 2, 2)?;
        tree.property_u32("interrupt-parent", GIC)?;
        node(tree, "chosen", |tree| {
            tree.property_string("stdout-path", &format!("/pl011@{:x}", arm64::SERIAL.start))?;
            let Reader::Linux { cmdline, initrd } = &reader else {
                return Ok(());
            };
            tree.property_string("bootargs", cmdline)?;
            if !initrd.is_empty() {
                tree.property_u64("linux,initrd-start", initrd.start)?;
                tree.property_u64("linux,initrd-end", initrd.end)?;
            }
            Ok(())
        })?;
        node(tree, &format!("memory@{:x}", layout.ram.start), |tree| {
            tree.property_string("device_type", "memory")?;
            tree.property_array_u64("reg", &start_and_size(&layout.ram))
        })?;
        cpus(tree, machine)?;
        interrupt_controller(tree, machine.has_its)?;
        prime_cells(tree)?;
        if let Reader::Firmware = reader {
            firmware_devices(tree, machine.has_tpm)?;
        }
        pci(tree, layout, machine.has_its)
    })?;
    tree.finish()
}

fn cpus(tree: &mut FdtWriter, Description { processors, .. }: &Description) -> Result<()> {
    node(tree, "cpus", |tree| {
        cells(tree, 2, 0)?;
        processors.ids.iter().try_for_each(|&id| {
            node(tree, &format!("cpu@{id:x}"), |tree| {
                tree.property_string("device_type", "cpu")?;
                tree.property_string("compatible", "arm,armv8")?;
                tree.property_string("enable-method", "psci")?;
                tree.property_u64("reg", id)
            })
        })
    })?;
    node(tree, "psci", |tree| {
        tree.property_string("compatible", "arm,psci-0.2")?;
        tree.property_string("method", "hvc")
    })?;
    if processors.has_pmu {
        node(tree, "pmu", |tree| {
            tree.property_string("compatible", "arm,armv8-pmuv3")?;
            tree.property_array_u32("interrupts", &private_interrupt(arm64::PMU_LINE))
        })?;
    }
    node(tree, "timer", |tree| {
        tree.property_string("compatible", "arm,armv8-timer")?;
        tree.property_null("always-on")?;
        tree.property_array_u32(
            "interrupts",
            arm64::TIMER_LINES.map(private_interrupt).as_flattened(),
        )
    })
}

fn firmware_devices(tree: &mut FdtWriter, has_tpm: bool) -> Result<()> {
    node(tree, "flash@0", |tree| {
        tree.property_string("compatible", "cfi-flash")?;
        tree.property_u32("bank-width", 4)?;
        tree.property_array_u64(
            "reg",
            [&arm64::CODE_FLASH, &arm64::VARIABLE_FLASH]
                .map(start_and_size)
                .as_flattened(),
        )
    })?;
    node(tree, &format!("fw-cfg@{:x}", arm64::FW_CFG.start), |tree| {
        tree.property_string("compatible", "qemu,fw-cfg-mmio")?;
        tree.property_null("dma-coherent")?;
        tree.property_array_u64("reg", &start_and_size(&arm64::FW_CFG))
    })?;
    if has_tpm {
        node(tree, &format!("tpm@{:x}", arm64::TPM.start), |tree| {
            // Firmware knows no other name. It learns from a register that the interface is CRB.
            tree.property_string("compatible", "tcg,tpm-tis-mmio")?;
            tree.property_array_u64("reg", &start_and_size(&arm64::TPM))
        })?;
    }
    Ok(())
}

fn interrupt_controller(tree: &mut FdtWriter, has_its: bool) -> Result<()> {
    node(
        tree,
        &format!("intc@{:x}", arm64::GIC_DISTRIBUTOR.start),
        |tree| {
            tree.property_string("compatible", "arm,gic-v3")?;
            tree.property_phandle(GIC)?;
            tree.property_null("interrupt-controller")?;
            tree.property_u32("#interrupt-cells", 3)?;
            cells(tree, 2, 2)?;
            tree.property_null("ranges")?;
            let regions = [&arm64::GIC_DISTRIBUTOR, &arm64::GIC_REDISTRIBUTORS].map(start_and_size);
            tree.property_array_u64("reg", regions.as_flattened())?;
            if !has_its {
                return Ok(());
            }
            node(tree, &format!("its@{:x}", arm64::GIC_ITS.start), |tree| {
                tree.property_string("compatible", "arm,gic-v3-its")?;
                tree.property_phandle(ITS)?;
                tree.property_null("msi-controller")?;
                tree.property_u32("#msi-cells", 1)?;
                tree.property_array_u64("reg", &start_and_size(&arm64::GIC_ITS))
            })
        },
    )
}

/// The serial port and the clock.
fn prime_cells(tree: &mut FdtWriter) -> Result<()> {
    node(tree, "apb-pclk", |tree| {
        tree.property_string("compatible", "fixed-clock")?;
        tree.property_phandle(CLOCK)?;
        tree.property_u32("#clock-cells", 0)?;
        tree.property_u32("clock-frequency", 24_000_000)
    })?;
    let mut cell = |name: &str, registers: Range<u64>, line: u32, clocks: &[&str]| {
        node(tree, &format!("{name}@{:x}", registers.start), |tree| {
            tree.property_string_list(
                "compatible",
                vec![format!("arm,{name}"), "arm,primecell".to_owned()],
            )?;
            tree.property_array_u64("reg", &start_and_size(&registers))?;
            tree.property_array_u32("interrupts", &shared_interrupt(line))?;
            tree.property_array_u32("clocks", &vec![CLOCK; clocks.len()])?;
            tree.property_string_list(
                "clock-names",
                clocks.iter().map(|&clock| clock.to_owned()).collect(),
            )
        })
    };
    cell(
        "pl011",
        arm64::SERIAL,
        arm64::SERIAL_LINE,
        &["uartclk", "apb_pclk"],
    )?;
    cell("pl031", arm64::CLOCK, arm64::CLOCK_LINE, &["apb_pclk"])
}

fn pci(tree: &mut FdtWriter, layout: &Layout, has_its: bool) -> Result<()> {
    const PORTS: u32 = 0x0100_0000;
    const MEMORY_32: u32 = 0x0200_0000;
    const MEMORY_64: u32 = 0x0300_0000;
    let window = |space: u32, bus_address: u64, range: &Range<u64>| {
        [
            &space.to_be_bytes()[..],
            [bus_address, range.start, size(range)]
                .map(u64::to_be_bytes)
                .as_flattened(),
        ]
        .concat()
    };
    // The bus sees the CPU's own addresses: Triton tells BARs apart by comparing the two.
    let (low, high) = (&layout.pci_low_window, &layout.pci_high_window);
    let windows = [
        window(PORTS, 0, &arm64::PCI_IO_WINDOW),
        window(MEMORY_32, low.start, low),
        window(MEMORY_64, high.start, high),
    ];
    let route = |slot: u32, pin: u32| {
        [
            &[slot << 11, 0, 0, pin + 1, GIC, 0, 0][..],
            &shared_interrupt(arm64::FIRST_INTX_LINE + (slot + pin) % 4),
        ]
        .concat()
    };
    let routes: Vec<u32> = (0..4)
        .flat_map(|slot| (0..4).flat_map(move |pin| route(slot, pin)))
        .collect();
    node(
        tree,
        &format!("pcie@{:x}", layout.pci_low_window.start),
        |tree| {
            tree.property_string("compatible", "pci-host-ecam-generic")?;
            tree.property_string("device_type", "pci")?;
            cells(tree, 3, 2)?;
            tree.property_array_u64("reg", &start_and_size(&layout.pci_config))?;
            tree.property_array_u32("bus-range", &[0, layout.last_pci_bus().into()])?;
            tree.property("ranges", &windows.concat())?;
            tree.property_null("dma-coherent")?;
            tree.property_u32("#interrupt-cells", 1)?;
            tree.property_array_u32("interrupt-map-mask", &[3 << 11, 0, 0, 7])?;
            tree.property_array_u32("interrupt-map", &routes)?;
            if has_its {
                tree.property_array_u32("msi-map", &[0, ITS, 0, 1 << 16])
            } else {
                Ok(())
            }
        },
    )
}
