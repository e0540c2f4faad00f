//! How a device with one configuration and one interface describes itself (USB 3.2, section 9.6).

const DEVICE: u8 = 1;
const CONFIGURATION: u8 = 2;
const STRING: u8 = 3;
const INTERFACE: u8 = 4;
const ENDPOINT: u8 = 5;
const DEVICE_QUALIFIER: u8 = 6;
const OTHER_SPEED_CONFIGURATION: u8 = 7;
const BINARY_OBJECT_STORE: u8 = 15;
const CAPABILITY: u8 = 16;
const ENDPOINT_COMPANION: u8 = 48;

const SELF_POWERED: u8 = 0xc0;
const US_ENGLISH: u16 = 0x0409;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Speed {
    High,
    Super,
}

pub(super) enum Endpoint {
    Bulk {
        address: u8,
    },
    /// It is polled every `2^(interval - 1)` microframes.
    Interrupt {
        address: u8,
        interval: u8,
    },
}

impl Endpoint {
    pub(super) fn address(&self) -> u8 {
        let (Self::Bulk { address } | Self::Interrupt { address, .. }) = self;
        *address
    }
}

pub(super) struct Profile {
    pub(super) speed: Speed,
    pub(super) vendor: u16,
    pub(super) product: u16,
    pub(super) name: &'static str,
    /// The interface's class, subclass and protocol.
    pub(super) class: [u8; 3],
    pub(super) class_descriptor: Vec<u8>,
    pub(super) endpoints: Vec<Endpoint>,
}

pub(super) fn descriptor(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let fields = fields.concat();
    [
        &[u8::try_from(2 + fields.len()).unwrap_or(u8::MAX), kind],
        &*fields,
    ]
    .concat()
}

/// A descriptor whose first field is its length together with that of its children.
fn parent(kind: u8, fields: &[u8], children: &[u8]) -> Vec<u8> {
    let total = u16::try_from(4 + fields.len() + children.len()).unwrap_or(u16::MAX);
    [&descriptor(kind, &[&total.to_le_bytes(), fields]), children].concat()
}

fn string(text: &str) -> Vec<u8> {
    descriptor(
        STRING,
        &[&text
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()],
    )
}

impl Profile {
    pub(super) fn describe(&self, kind: u8, index: u8, port: u8) -> Option<Vec<u8>> {
        // The version of USB, no class of the device's own, and the control endpoint's packet size.
        let basics = match self.speed {
            Speed::High => [0, 2, 0, 0, 0, 64],
            Speed::Super => [0, 3, 0, 0, 0, 9],
        };
        Some(match (kind, index, self.speed) {
            (DEVICE, ..) => {
                let (release, strings, configurations) = ([0, 0], [1, 2, 3], [1]);
                let ids = [self.vendor, self.product].map(u16::to_le_bytes).concat();
                descriptor(kind, &[&basics, &ids, &release, &strings, &configurations])
            }
            (CONFIGURATION, 0, _) | (OTHER_SPEED_CONFIGURATION, 0, Speed::High) => {
                parent(kind, &[1, 1, 0, SELF_POWERED, 0], &self.interface())
            }
            (DEVICE_QUALIFIER, _, Speed::High) => descriptor(kind, &[&basics, &[1, 0]]),
            (BINARY_OBJECT_STORE, _, Speed::Super) => {
                let usb_2 = descriptor(CAPABILITY, &[&[2, 2, 0, 0, 0]]);
                let super_speed = descriptor(CAPABILITY, &[&[3, 0, 0x0e, 0, 1, 10, 0x20, 0]]);
                parent(kind, &[2], &[usb_2, super_speed].concat())
            }
            (STRING, 0, _) => descriptor(kind, &[&US_ENGLISH.to_le_bytes()]),
            (STRING, 1, _) => string("Despina"),
            (STRING, 2, _) => string(self.name),
            // Windows fails devices that share one. Storage must have at least twelve hexadecimal
            // digits.
            (STRING, 3, _) => string(&format!("DE5B1AA000{port:02X}")),
            _ => return None,
        })
    }

    fn interface(&self) -> Vec<u8> {
        let count = self.endpoints.len().to_le_bytes()[0];
        let mut bytes = descriptor(INTERFACE, &[&[0, 0, count], &self.class, &[0]]);
        bytes.extend(&self.class_descriptor);
        for endpoint in &self.endpoints {
            bytes.extend(match *endpoint {
                Endpoint::Bulk { address } => {
                    descriptor(ENDPOINT, &[&[address, 2], &1024_u16.to_le_bytes(), &[0]])
                }
                Endpoint::Interrupt { address, interval } => {
                    descriptor(ENDPOINT, &[&[address, 3, 8, 0, interval]])
                }
            });
            if self.speed == Speed::Super {
                let longest_burst = 15;
                bytes.extend(descriptor(ENDPOINT_COMPANION, &[&[longest_burst, 0, 0, 0]]));
            }
        }
        bytes
    }
}
