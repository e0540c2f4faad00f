//! How the guest is seen and heard: the GPU, the window, VNC, the serial port and sound.

use super::command_line::CommandLine;
use super::configuration::{Configuration, absolute};
use super::option::QemuOption;
use super::properties::is_on;
use crate::values::size::{self, Size};

const GPUS: [&str; 6] = [
    "virtio-gpu",
    "virtio-gpu-gl",
    "virtio-vga",
    "virtio-vga-gl",
    "virtio-ramfb",
    "virtio-ramfb-gl",
];

/// The properties of `-vnc` that keep nobody out. Any other might.
const VNC_TUNING: &[&str] = &[
    "audiodev",
    "id",
    "key-delay-ms",
    "lossy",
    "non-adaptive",
    "power-control",
    "share",
    "to",
    "websocket",
];

const FIRST_VNC_PORT: u32 = 5900;

pub(super) fn import(line: &mut CommandLine, configuration: &mut Configuration) {
    for device in line.take_devices(&GPUS) {
        gpu(device, configuration);
    }
    if line.take_switch("nographic") {
        configuration.set("display", "none");
        configuration.set("serial", "stdout");
    }
    if line.take_switch("full-screen") {
        configuration.set_unchecked("full-screen", true);
    }
    for option in line.take_all(&["display", "vnc"]) {
        display(option, configuration);
    }
    serial_port(line, configuration);
    sound(line, configuration);
}

fn gpu(mut device: QemuOption, configuration: &mut Configuration) {
    let properties = &mut device.properties;
    if let Some(size) = properties.take("hostmem") {
        let bytes = size.parse().map(Size).or_else(|_| size::bytes(&size));
        configuration.set("hostmem", bytes.map_or(size, |bytes| bytes.to_string()));
    }
    if let (Some(width), Some(height)) = (properties.get("xres"), properties.get("yres")) {
        configuration.set("resolution", format!("{width}x{height}"));
        properties.accept(&["xres", "yres"]);
    }
    if properties
        .take("neptune")
        .is_some_and(|state| !is_on(&state))
    {
        configuration.set("renderer", "none");
    }
    properties.accept(&["blob=on", "venus=off", "edid=on", "max_outputs=1"]);
    configuration.report.leftovers(device);
}

fn display(mut option: QemuOption, configuration: &mut Configuration) {
    if let Some(place) = option.properties.take("vnc") {
        return vnc(&place, option, configuration);
    }
    if option.name == "vnc" {
        return vnc(&option.subject.clone(), option, configuration);
    }

    match option.subject.as_str() {
        "none" | "egl-headless" => configuration.set("display", "none"),
        "default" | "gtk" | "sdl" | "cocoa" => configuration.set("display", "auto"),
        _ => return configuration.report.not_honoured(option.label()),
    }
    if option.properties.take_switch("full-screen") {
        configuration.set_unchecked("full-screen", true);
    }
    option.properties.accept(&["gl"]);
    configuration.report.leftovers(option);
}

fn vnc(place: &str, mut option: QemuOption, configuration: &mut Configuration) {
    if place == "none" {
        return;
    }
    let socket = place.strip_prefix("unix:");
    let mut restrictions = option.properties.clone();
    restrictions.accept(VNC_TUNING);
    restrictions.accept(&["password=off", "sasl=off", "reverse=off", "ipv4", "ipv6"]);
    // On TCP ours has a password anyway.
    if socket.is_none() {
        restrictions.accept(&["password", "password-secret"]);
    }
    if !restrictions.is_empty() {
        return configuration.report.changed(format!(
            "VNC on {place} is left out, as {restrictions} cannot be carried over. See vnc and \
             vnc-password-file"
        ));
    }

    match socket.map(absolute) {
        Some(Ok(path)) => configuration.set("vnc", format!("unix:{path}")),
        Some(Err(error)) => configuration.report.refuse("-vnc", format!("{error:#}")),
        None => vnc_on_tcp(place, configuration),
    }
    option
        .properties
        .accept(&["password", "password-secret", "audiodev"]);
    configuration.report.leftovers(option);
}

/// QEMU counts displays, and listens everywhere unless it is told.
fn vnc_on_tcp(place: &str, configuration: &mut Configuration) {
    let display = place
        .rsplit_once(':')
        .and_then(|(host, number)| Some((host, number.parse::<u16>().ok()?)));
    let Some((host, number)) = display else {
        return configuration.report.not_honoured(format!("-vnc {place}"));
    };
    let address = if host == "[::1]" { host } else { "127.0.0.1" };
    configuration.set(
        "vnc",
        format!("{address}:{}", FIRST_VNC_PORT + u32::from(number)),
    );
    if host != address && host != "localhost" {
        configuration.report.changed(format!(
            "VNC on {place} listens on loopback only. See vnc-public"
        ));
    }
    configuration
        .report
        .changed("VNC has a new password at each start, unless you set vnc-password-file");
}

fn serial_port(line: &mut CommandLine, configuration: &mut Configuration) {
    for (index, port) in line.take_all(&["serial"]).into_iter().enumerate() {
        match (index, port.value.as_str(), port.value.strip_prefix("file:")) {
            (0, "stdio" | "mon:stdio", _) => configuration.set("serial", "stdout"),
            (0, "none" | "null", _) => configuration.set("serial", "none"),
            (0, _, Some(path)) => configuration.set_path("serial", path),
            _ => configuration
                .report
                .not_honoured(format!("-serial {}", port.value)),
        }
    }
}

fn sound(line: &mut CommandLine, configuration: &mut Configuration) {
    let devices = line.take_devices(&[
        "intel-hda",
        "ich9-intel-hda",
        "hda-output",
        "hda-duplex",
        "hda-micro",
    ]);
    if devices
        .iter()
        .any(|device| ["hda-duplex", "hda-micro"].contains(&device.subject.as_str()))
    {
        configuration.report.not_honoured("the microphone");
    }

    let backends = line.take_all(&["audiodev", "audio"]);
    let has_card = !devices.is_empty()
        || backends
            .iter()
            .any(|backend| backend.properties.get("model").is_some());
    if !has_card {
        return configuration.set("audio", "none");
    }

    let wanted = devices
        .iter()
        .find_map(|device| device.properties.get("audiodev"));
    match backends
        .iter()
        .find(|backend| wanted.is_none_or(|id| backend.has_id(id)))
    {
        Some(backend) if backend.subject == "none" => configuration.set("audio", "/dev/null"),
        Some(backend) if backend.subject == "wav" => {
            configuration.set_path(
                "audio",
                backend.properties.get("path").unwrap_or("qemu.wav"),
            );
        }
        _ => configuration.set("audio", "auto"),
    }
}
