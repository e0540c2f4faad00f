//! The machine as a whole: its board, CPUs, memory, clock and identity, and a Linux kernel.

use despina_firmware::Architecture;

use super::command_line::CommandLine;
use super::configuration::Configuration;
use super::properties::is_on;

/// The enlightenments that an x86-64 guest has anyway.
#[rustfmt::skip]
const HYPER_V: &[&str] = &[
    "relaxed=on", "vapic=on", "time=on", "runtime=on", "vpindex=on", "synic=on", "stimer=on",
    "frequencies=on", "tlbflush=on", "ipi=on", "xmm-input=on", "spinlocks",
];

/// The properties of `-machine` that describe ours too.
#[rustfmt::skip]
const LIKE_OURS: &[&str] = &[
    "accel=kvm", "acpi=on", "dump-guest-core", "gic-version=3", "gic-version=host",
    "gic-version=max", "highmem=on", "hpet=off", "kernel-irqchip=on", "kernel_irqchip=on",
    "memory-backend", "secure=off", "usb", "virtualization=off", "vmport=off",
];

/// Returns the guest's kind of CPU.
pub(super) fn import(line: &mut CommandLine, configuration: &mut Configuration) -> Architecture {
    let architecture = board(line, configuration);
    board_properties(line, configuration);
    cpu_model(line, configuration);
    cpu_count(line, configuration);
    memory(line, configuration);
    clock(line, configuration);
    identity(line, configuration);
    kernel(line, configuration);
    architecture
}

fn board(line: &mut CommandLine, configuration: &mut Configuration) -> Architecture {
    let kind = line.machine.subject.as_str();
    let of_board = if kind.starts_with("virt") {
        Some(Architecture::Arm64)
    } else if kind.contains("q35") {
        Some(Architecture::X86_64)
    } else if kind.is_empty() {
        None
    } else {
        configuration
            .report
            .changed(format!("the machine is like q35 or virt, and not {kind}"));
        kind.starts_with("pc").then_some(Architecture::X86_64)
    };
    let architecture = line
        .program
        .architecture
        .or(of_board)
        .unwrap_or(Architecture::HOST);
    if architecture != Architecture::HOST {
        configuration
            .report
            .add_task("run it on another host, as this one does not have the guest's kind of CPU");
    }

    architecture
}

/// Takes the properties of `-machine` that have a meaning here.
fn board_properties(line: &mut CommandLine, configuration: &mut Configuration) {
    let properties = &mut line.machine.properties;
    let lacks_its = properties.take("its").is_some_and(|state| !is_on(&state));
    let has_other_msi = properties
        .take("msi")
        .is_some_and(|kind| !["its", "auto"].contains(&kind.as_str()));
    if lacks_its || has_other_msi {
        configuration.set("its", "off");
    }
    for key in ["confidential-guest-support", "memory-encryption"] {
        if properties.take(key).is_some() {
            configuration.report.refuse(
                key,
                "the guest's memory would not be encrypted. To accept that, take it out",
            );
        }
    }
    properties.accept(LIKE_OURS);
}

fn cpu_model(line: &mut CommandLine, configuration: &mut Configuration) {
    if let Some(mut cpu) = line.take_last("cpu") {
        if !["host", "max"].contains(&cpu.subject.as_str()) {
            configuration.report.not_honoured(cpu.label());
        }
        cpu.properties
            .accept(&["pmu=on", "migratable", "topoext=on", "+topoext"]);
        for feature in HYPER_V {
            cpu.properties
                .accept(&[&format!("hv-{feature}"), &format!("hv_{feature}")]);
        }
        configuration.report.leftovers(cpu);
    }
}

fn cpu_count(line: &mut CommandLine, configuration: &mut Configuration) {
    let Some(mut smp) = line.take_merged("smp") else {
        return;
    };
    let number = |key| {
        smp.properties
            .get(key)
            .and_then(|count| count.parse::<u32>().ok())
    };
    let levels = ["sockets", "dies", "clusters", "modules", "cores", "threads"];
    let product = levels
        .into_iter()
        .filter_map(number)
        .fold(1, u32::saturating_mul);
    let count = smp
        .subject
        .parse()
        .ok()
        .or(number("maxcpus"))
        .unwrap_or(product);
    configuration.set("cpus", count);
    smp.properties.accept(&[
        "sockets=1",
        "dies=1",
        "clusters=1",
        "modules=1",
        "threads=1",
        "cores",
        "maxcpus",
    ]);
    configuration.report.leftovers(smp);
}

fn memory(line: &mut CommandLine, configuration: &mut Configuration) {
    let Some(memory) = line.take_merged("m") else {
        return;
    };
    configuration.set("memory", memory.subject.as_str());
    configuration.report.leftovers(memory);
}

fn clock(line: &mut CommandLine, configuration: &mut Configuration) {
    let base = if line.take_switch("localtime") {
        "local"
    } else {
        "utc"
    };
    configuration.set("rtc", base);

    let Some(mut rtc) = line.take_merged("rtc") else {
        return;
    };
    if rtc.properties.get("base") == Some("localtime") {
        configuration.set("rtc", "local");
    }
    rtc.properties
        .accept(&["base=localtime", "base=utc", "clock=host"]);
    configuration.report.leftovers(rtc);
}

/// Takes the UUID and the tables that Windows's activation depends on.
fn identity(line: &mut CommandLine, configuration: &mut Configuration) {
    let mut lost = Vec::new();
    for mut option in line.take_all(&["uuid", "smbios", "acpitable"]) {
        if option.name == "uuid" {
            configuration.set("uuid", option.value);
            continue;
        }
        if option.properties.get("type") == Some("1")
            && let Some(uuid) = option.properties.take("uuid")
        {
            configuration.set("uuid", uuid);
        }
        if option.properties.keys().any(|key| key != "type") {
            lost.push(format!("-{} {}", option.name, option.properties));
        }
    }
    if !lost.is_empty() {
        let lost = lost.join(" and ");
        configuration.report.add_task(format!(
            "Windows may need activating again, as the guest does not get {lost}"
        ));
    }
}

fn kernel(line: &mut CommandLine, configuration: &mut Configuration) {
    let mut take = |name| {
        let option = line.take_last(name).map(|option| option.value);
        let property = line.machine.properties.take(name);
        option.or(property)
    };
    let Some(kernel) = take("kernel") else { return };
    configuration.set_path("kernel", &kernel);
    if let Some(initrd) = take("initrd") {
        configuration.set_path("initrd", &initrd);
    }
    if let Some(cmdline) = take("append") {
        configuration.set("cmdline", cmdline);
    }
}
