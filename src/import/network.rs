//! The network. Ours reaches whatever the host can, so it is on only for a guest that could do so
//! under QEMU.

use super::command_line::CommandLine;
use super::configuration::Configuration;
use super::option::{QemuOption, device_family};

/// Devices that are network cards even with no `netdev`.
const CARDS: [&str; 7] = [
    "virtio-net",
    "e1000",
    "e1000e",
    "igb",
    "rtl8139",
    "vmxnet3",
    "usb-net",
];

/// The properties of a card that make no difference here.
const CARD_TUNING: &[&str] = &[
    "bootindex",
    "romfile",
    "rx_queue_size",
    "tx_queue_size",
    "vectors",
    "mq",
];

/// Back ends that lead to wherever the host can reach.
const OPEN_BACKENDS: [&str; 3] = ["user", "passt", "vmnet-shared"];

/// Their properties that take nothing away from the guest. Any other might.
#[rustfmt::skip]
const NOT_RESTRICTIONS: &[&str] = &[
    "bootfile", "dhcpstart", "dns", "dnssearch", "domainname", "guestfwd", "host", "hostfwd",
    "hostname", "id", "ipv6-dns", "ipv6-host", "ipv6-net", "ipv6-prefix", "ipv6-prefixlen", "name",
    "net", "smb", "smbserver", "tftp", "tftp-server-name",
];

/// A network card of the guest's, however the command line has written it.
struct Card {
    model: Option<String>,
    mac: Option<String>,
    /// The back end, or what keeps the guest from reaching everything.
    link: Result<QemuOption, String>,
}

pub(super) fn import(line: &mut CommandLine, configuration: &mut Configuration) {
    let mut cards = take_cards(line, configuration);
    if cards.is_empty() {
        return configuration.set("network", "off");
    }

    let first_open = cards.iter().position(|card| card.link.is_ok());
    let card = cards.remove(first_open.unwrap_or(0));
    for other in cards {
        let name = other
            .mac
            .or(other.model)
            .unwrap_or_else(|| "another".to_owned());
        configuration.report.changed(format!(
            "there is only one network card, so {name} is left out"
        ));
    }
    if let Some(mac) = card.mac {
        configuration.set("mac", mac);
    }
    if let Some(model) = card.model.filter(|model| !model.starts_with("virtio")) {
        configuration.report.changed(format!(
            "{model} is virtio-net, for which Windows needs NetKVM"
        ));
    }
    match card.link {
        Ok(backend) => connect(backend, configuration),
        Err(restriction) => {
            configuration.set("network", "off");
            configuration.report.add_task(format!(
                "the network is off, as {restriction}. If the guest may reach whatever this host \
                 can, set network = \"auto\", and forward for its ports"
            ));
        }
    }
}

fn take_cards(line: &mut CommandLine, configuration: &mut Configuration) -> Vec<Card> {
    let has_defaults = !line.take_switch("nodefaults");
    let has_network_option = line
        .options
        .iter()
        .any(|option| ["net", "netdev", "nic"].contains(&&*option.name));

    let mut cards = Vec::new();
    for mut option in line.take_if(is_card) {
        cards.push(read_card(&mut option, line));
        // A `-nic` is also its own back end, whose leftovers are reported with that.
        if option.name != "nic" {
            option.properties.accept(CARD_TUNING);
            configuration.report.leftovers(option);
        }
    }
    line.take_all(&["net", "netdev", "nic"]);

    // With no word on networks, QEMU gives a guest a card of its own accord.
    if has_defaults && !has_network_option {
        let backend = QemuOption::new("nic", "", Default::default());
        cards.push(Card {
            model: None,
            mac: None,
            link: Ok(backend),
        });
    }
    cards
}

fn is_card(option: &QemuOption) -> bool {
    match option.name.as_str() {
        "device" => {
            option.properties.get("netdev").is_some()
                || CARDS.contains(&device_family(&option.subject))
        }
        "nic" => option.subject != "none",
        "net" => option.subject == "nic",
        _ => false,
    }
}

fn read_card(option: &mut QemuOption, line: &CommandLine) -> Card {
    let properties = &mut option.properties;
    let mac = properties.take("mac").or(properties.take("macaddr"));
    let mut model = properties.take("model");
    if model.is_none() && option.name == "device" {
        model = Some(option.subject.clone());
    }

    let netdev = properties.take("netdev");
    let is_on_first_hub = properties.get("vlan").is_none_or(|hub| hub == "0");
    let backend = match (option.name.as_str(), netdev) {
        ("nic", _) => Some(&*option),
        (_, Some(id)) => line.find("netdev", &id),
        // Every other `-net` is on one hub with this card.
        ("net", None) if is_on_first_hub => hub_backend(line),
        _ => None,
    };
    let link = match backend {
        Some(backend) => check_open(backend, line).map(|()| backend.clone()),
        None => Err(format!("{} is connected to nothing", option.label())),
    };
    Card { model, mac, link }
}

/// Returns the hub's back end. If a hub has several, one that restricts the guest counts.
fn hub_backend(line: &CommandLine) -> Option<&QemuOption> {
    let mut backends = line
        .options
        .iter()
        .filter(|option| option.name == "net" && option.subject != "none");
    backends
        .clone()
        .find(|backend| check_open(backend, line).is_err())
        .or(backends.next())
}

/// Fails, with the reason, if a back end might keep the guest from something that the host can
/// reach.
fn check_open(backend: &QemuOption, line: &CommandLine) -> Result<(), String> {
    let label = backend.label();
    // `-nic` with no type is `-nic user`.
    if !backend.subject.is_empty() && !OPEN_BACKENDS.contains(&backend.subject.as_str()) {
        return Err(format!(
            "{label} may lead to an isolated or filtered network"
        ));
    }

    let mut properties = backend.properties.clone();
    for key in NOT_RESTRICTIONS {
        properties.take_list(key);
    }
    properties.accept(&["restrict=off", "vlan=0"]);
    // Turning on one version of IP alone turns off the other.
    if properties.get("ipv4").is_some() && properties.get("ipv6").is_some() {
        properties.accept(&["ipv4=on", "ipv6=on"]);
    }
    if !properties.is_empty() {
        return Err(format!(
            "{label} has {properties}, which Despina cannot enforce"
        ));
    }

    let is_its_filter = |object: &&QemuOption| {
        let is_filter = object.name == "object" && object.subject != "filter-dump";
        is_filter
            && object
                .properties
                .get("netdev")
                .is_some_and(|id| backend.has_id(id))
    };
    match line.options.iter().find(is_its_filter) {
        Some(filter) => Err(format!("{label} goes through {}", filter.label())),
        None => Ok(()),
    }
}

/// Turns the network on, with the back end's forwarded ports.
fn connect(mut backend: QemuOption, configuration: &mut Configuration) {
    configuration.set("network", "auto");
    configuration
        .report
        .changed("the guest cannot reach the host's loopback. To let it, set host-loopback = true");
    for rule in backend.properties.take_list("hostfwd") {
        let Some(forward) = Forward::parse(&rule) else {
            configuration.report.add_task(format!(
                "set forward yourself, as hostfwd={rule} cannot be read"
            ));
            continue;
        };
        let Forward {
            protocol,
            mut address,
            host_port,
            guest_port,
        } = forward;
        if address.is_empty() {
            configuration.report.changed(
                "forwards with no address listen on loopback only. To undo that, write 0.0.0.0",
            );
            address = "127.0.0.1";
        }
        configuration.add(
            "forward",
            &format!("{protocol}:{address}:{host_port}:{guest_port}"),
        );
    }
    backend
        .properties
        .accept(&["restrict", "ipv4", "ipv6", "vlan"]);
    configuration.report.leftovers(backend);
}

/// A `hostfwd` rule.
struct Forward<'a> {
    protocol: &'a str,
    address: &'a str,
    host_port: &'a str,
    guest_port: &'a str,
}

impl<'a> Forward<'a> {
    /// Takes `[tcp|udp]:[ADDRESS]:PORT-[ADDRESS]:PORT`.
    fn parse(rule: &'a str) -> Option<Self> {
        let (host, guest) = rule.split_once('-')?;
        let (protocol, host) = host.split_once(':')?;
        let (address, host_port) = host.rsplit_once(':').unwrap_or(("", host));
        let protocol = if protocol.is_empty() { "tcp" } else { protocol };
        Some(Self {
            protocol,
            address,
            host_port,
            guest_port: guest.rsplit(':').next()?,
        })
    }
}
