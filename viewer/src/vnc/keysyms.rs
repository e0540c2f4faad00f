//! What a client's keysyms and scan codes mean, for a guest with a US layout. A keysym is X11's
//! number for what a key types, and a usage is USB's number for the key itself.

use despina_vmm::usb::Key;

use crate::keys::{self, Keystroke};

/// The kind of a keysym, which decides how it is typed.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// The same key on every layout, such as an arrow, the space bar or Control.
    Key(Key),
    Letter {
        key: Key,
        is_capital: bool,
    },
    /// A digit or a sign, whose place and need for Shift differ between layouts.
    Sign {
        key: Key,
        needs_shift: bool,
    },
    /// Tab with Shift.
    BackTab,
    /// What a key of the keypad gives with Num Lock.
    KeypadDigit(Key),
    /// What such a key gives without Num Lock, and the key outside the keypad that does the same.
    KeypadMotion {
        key: Key,
        equivalent: Option<Key>,
    },
    /// A modifier that only chooses among the client's keysyms.
    AltGr,
    /// What X11 makes of Shift, Control or Alt when two of them switch its layout.
    LayoutSwitch,
}

const ISO_LEVEL3_SHIFT: u32 = 0xfe03;
const ISO_NEXT_GROUP: u32 = 0xfe08;
const ISO_LAST_GROUP_LOCK: u32 = 0xfe0f;
const ISO_LEVEL5_SHIFT: u32 = 0xfe11;
const ISO_LEFT_TAB: u32 = 0xfe20;
const DEAD_GRAVE: u32 = 0xfe50;
const DEAD_ACUTE: u32 = 0xfe51;
const DEAD_CIRCUMFLEX: u32 = 0xfe52;
const DEAD_TILDE: u32 = 0xfe53;
const DEAD_DIAERESIS: u32 = 0xfe57;
const MODE_SWITCH: u32 = 0xff7e;
const KP_HOME: u32 = 0xff95;
const KP_DELETE: u32 = 0xff9f;
const KP_SEPARATOR: u32 = 0xffac;
const KP_DECIMAL: u32 = 0xffae;
const KP_0: u32 = 0xffb0;
const KP_9: u32 = 0xffb9;
const KP_EQUAL: u32 = 0xffbd;
/// Any character's keysym is its code point added to this.
const UNICODE: u32 = 0x100_0000;

/// Runs of X11's keysyms: the first, and the usages of it and those after it. Zero stands for none.
const KEYSYM_RUNS: [(u32, &[u8]); 16] = [
    // Backspace, Tab, Linefeed and Enter.
    (0xff08, &[0x2a, 0x2b, 0x28, 0, 0, 0x28]),
    // Pause, Scroll Lock, SysRq and Escape.
    (0xff13, &[0x48, 0x47, 0x46, 0, 0, 0, 0, 0, 0x29]),
    // Home, the arrows, the page keys and End.
    (0xff50, &[0x4a, 0x50, 0x52, 0x4f, 0x51, 0x4b, 0x4e, 0x4d]),
    // Print, Insert, Menu and Break.
    (0xff61, &[0x46, 0, 0x49, 0, 0, 0, 0x65, 0, 0, 0, 0x48]),
    // The keypad: Num Lock and Space, Tab, Enter, its keys without Num Lock, its signs and its
    // digits.
    (0xff7f, &[0x53, 0x2c]),
    (0xff89, &[0x2b]),
    (0xff8d, &[0x58]),
    (
        KP_HOME,
        &[
            0x5f, 0x5c, 0x60, 0x5e, 0x5a, 0x61, 0x5b, 0x59, 0x5d, 0x62, 0x63,
        ],
    ),
    (0xffaa, &[0x55, 0x57, 0, 0x56, 0x63, 0x54]),
    (
        KP_0,
        &[0x62, 0x59, 0x5a, 0x5b, 0x5c, 0x5d, 0x5e, 0x5f, 0x60, 0x61],
    ),
    // F1 to F12, and F13 to F24.
    (
        0xffbe,
        &[
            0x3a, 0x3b, 0x3c, 0x3d, 0x3e, 0x3f, 0x40, 0x41, 0x42, 0x43, 0x44, 0x45,
        ],
    ),
    (
        0xffca,
        &[
            0x68, 0x69, 0x6a, 0x6b, 0x6c, 0x6d, 0x6e, 0x6f, 0x70, 0x71, 0x72, 0x73,
        ],
    ),
    // Shift, Control and Caps Lock.
    (0xffe1, &[0xe1, 0xe5, 0xe0, 0xe4, 0x39]),
    // Meta, Alt, Super and Hyper.
    (0xffe7, &[0xe2, 0xe6, 0xe2, 0xe6, 0xe3, 0xe7, 0xe3, 0xe7]),
    // Delete.
    (0xffff, &[0x4c]),
    // Volume down, mute and volume up.
    (0x1008_ff11, &[0x81, 0x7f, 0x80]),
];

/// The usages outside the keypad for the keysyms from `KP_HOME` to `KP_DELETE`.
const KEYPAD_EQUIVALENTS: [u8; 11] = [
    0x4a, 0x50, 0x52, 0x4f, 0x51, 0x4b, 0x4e, 0x4d, 0, 0x49, 0x4c,
];

/// The scan codes that are not also Linux's codes, with their usages. The top bit stands for the
/// prefix 0xe0.
const SCAN_CODES: [(u8, u8); 29] = [
    (0x54, 0x46),
    (0x59, 0x67),
    (0x70, 0x88),
    (0x71, 0x91),
    (0x72, 0x90),
    (0x73, 0x87),
    (0x79, 0x8a),
    (0x7b, 0x8b),
    (0x7d, 0x89),
    (0x7e, 0x85),
    (0x9c, 0x58),
    (0x9d, 0xe4),
    (0xb5, 0x54),
    (0xb7, 0x46),
    (0xb8, 0xe6),
    (0xc6, 0x48),
    (0xc7, 0x4a),
    (0xc8, 0x52),
    (0xc9, 0x4b),
    (0xcb, 0x50),
    (0xcd, 0x4f),
    (0xcf, 0x4d),
    (0xd0, 0x51),
    (0xd1, 0x4e),
    (0xd2, 0x49),
    (0xd3, 0x4c),
    (0xdb, 0xe3),
    (0xdc, 0xe7),
    (0xdd, 0x65),
];

impl Meaning {
    pub(super) fn of(keysym: u32) -> Option<Self> {
        match keysym {
            ISO_LEVEL3_SHIFT | ISO_LEVEL5_SHIFT | MODE_SWITCH => Some(Self::AltGr),
            ISO_NEXT_GROUP..=ISO_LAST_GROUP_LOCK => Some(Self::LayoutSwitch),
            ISO_LEFT_TAB => Some(Self::BackTab),
            KP_HOME..=KP_DELETE => {
                let equivalent = key_at(&KEYPAD_EQUIVALENTS, keysym - KP_HOME);
                Some(Self::KeypadMotion {
                    key: listed_key(keysym)?,
                    equivalent,
                })
            }
            KP_0..=KP_9 | KP_DECIMAL => listed_key(keysym).map(Self::KeypadDigit),
            KP_SEPARATOR => Self::of_character(','),
            KP_EQUAL => Self::of_character('='),
            _ => match listed_key(keysym) {
                Some(key) => Some(Self::Key(key)),
                None => Self::of_character(char::from_u32(keysym & !UNICODE)?),
            },
        }
    }

    fn of_character(character: char) -> Option<Self> {
        let Keystroke { key, needs_shift } = keys::keystroke(character)?;
        Some(match character {
            'a'..='z' | 'A'..='Z' => Self::Letter {
                key,
                is_capital: needs_shift,
            },
            ' ' | '\t' | '\n' => Self::Key(key),
            _ => Self::Sign { key, needs_shift },
        })
    }

    /// Returns the key that has this meaning on a US keyboard.
    pub(super) fn us_key(self) -> Option<Key> {
        match self {
            Self::Key(key) | Self::KeypadDigit(key) => Some(key),
            Self::Letter { key, .. } | Self::Sign { key, .. } | Self::KeypadMotion { key, .. } => {
                Some(key)
            }
            Self::BackTab => Some(keys::TAB),
            Self::AltGr | Self::LayoutSwitch => None,
        }
    }
}

/// The keysym that a dead key and then this keysym type together, if a US keyboard has it.
pub(super) fn composed(dead_key: u32, keysym: u32) -> Option<u32> {
    let sign = match dead_key {
        DEAD_GRAVE => '`',
        DEAD_ACUTE => '\'',
        DEAD_CIRCUMFLEX => '^',
        DEAD_TILDE => '~',
        DEAD_DIAERESIS => '"',
        _ => return None,
    };
    (keysym == u32::from(' ')).then_some(sign.into())
}

fn key_at(usages: &[u8], index: u32) -> Option<Key> {
    match *usages.get(index as usize)? {
        0 => None,
        usage => Some(Key(usage)),
    }
}

fn listed_key(keysym: u32) -> Option<Key> {
    KEYSYM_RUNS
        .iter()
        .find_map(|(first, usages)| key_at(usages, keysym.checked_sub(*first)?))
}

/// Returns the key that has this scan code on a PC.
pub(super) fn from_scan_code(code: u32) -> Option<Key> {
    const LAST_CODE_SHARED_WITH_LINUX: u32 = 88;

    for (known, usage) in SCAN_CODES {
        if code == u32::from(known) {
            return Some(Key(usage));
        }
    }
    if code > LAST_CODE_SHARED_WITH_LINUX {
        return None;
    }
    keys::from_linux_code(code)
}
