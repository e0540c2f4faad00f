//! What a guest with a US layout makes of a VNC client's keys, and what the client learns of the
//! guest's lights.

use crate::TestMachine;
use crate::usb_driver::{CONTROL, Device, Host, IN, ON_COMPLETION, SUCCESS, trb, trb_type};
use crate::vnc::{Client, QEMU_LIGHTS, VMWARE_LIGHTS, serve, with_framebuffer};

const NUM_LOCK: u8 = 1;
const CAPS_LOCK: u8 = 2;

/// X11's symbols, other than characters.
const SYMBOLS: [(&str, u32); 21] = [
    ("Space", 0x20),
    ("AltGr", 0xfe03),
    ("NextGroup", 0xfe08),
    ("BackTab", 0xfe20),
    ("Dead^", 0xfe52),
    ("Tab", 0xff09),
    ("Left", 0xff51),
    ("NumLock", 0xff7f),
    ("KpEnd", 0xff9c),
    ("KpComma", 0xffac),
    ("KpDot", 0xffae),
    ("Kp1", 0xffb1),
    ("F1", 0xffbe),
    ("Shift", 0xffe1),
    ("RightShift", 0xffe2),
    ("Ctrl", 0xffe3),
    ("CapsLock", 0xffe5),
    ("Meta", 0xffe7),
    ("Alt", 0xffe9),
    ("RightAlt", 0xffea),
    ("Delete", 0xffff),
];

/// Takes names that go down with `+`, up with `-`, and otherwise down and up.
fn send_keys(client: &mut Client, keys: &str) {
    for word in keys.split(' ') {
        let (name, states) = match word.split_at_checked(1) {
            Some(("+", name)) => (name, &[1][..]),
            Some(("-", name)) => (name, &[0][..]),
            _ => (word, &[1, 0][..]),
        };
        let listed = SYMBOLS
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, symbol)| *symbol);
        let symbol = listed.unwrap_or_else(|| name.parse::<char>().unwrap().into());
        for is_down in states {
            client.send(&[[4, *is_down, 0, 0], symbol.to_be_bytes()].concat());
        }
    }
}

fn send_scan_code(client: &mut Client, code: u8, symbol: u8) {
    for is_down in [1, 0] {
        client.send(&[255, 0, 0, is_down, 0, 0, 0, symbol, 0, 0, 0, code]);
    }
}

struct Guest<'a> {
    machine: &'a TestMachine,
    device: Device<'a>,
    locks: u8,
}

impl<'a> Guest<'a> {
    fn new(machine: &'a TestMachine) -> Self {
        Self {
            machine,
            device: Host::start(machine).attach(5).configure(&[[IN, 7, 0]]),
            locks: 0,
        }
    }

    fn set_locks(&mut self, locks: u8) {
        self.locks = locks;
        let set_report = u64::from_le_bytes([0x21, 9, 0, 2, 0, 0, 1, 0]);
        let stages = [
            trb(trb_type::SETUP_STAGE, set_report, 8, 1 << 6),
            trb(trb_type::DATA_STAGE, self.machine.place(&locks), 1, 0),
            trb(trb_type::STATUS_STAGE, 0, 0, ON_COMPLETION),
        ];
        self.device.submit(CONTROL, &stages);
        assert_eq!(self.device.host.event(1).code(), SUCCESS);
    }

    /// All that the client's keys have caused so far. F12 marks the end.
    fn reports(&self, client: &mut Client) -> Vec<Vec<u8>> {
        send_scan_code(client, 0x58, 0);
        let reports = std::iter::repeat_with(|| self.device.receive(8).unwrap());
        let reports = reports
            .take_while(|report| !report.contains(&0x45))
            .collect();
        assert_eq!(self.device.receive(8).unwrap(), [0; 8], "a key is stuck");
        reports
    }

    fn typed(&mut self, client: &mut Client, keys: &str) -> String {
        send_keys(client, keys);
        let mut strokes = Vec::new();
        let mut earlier = vec![0; 8];
        for report in self.reports(client) {
            for usage in report[2..]
                .iter()
                .filter(|usage| **usage != 0 && !earlier[2..].contains(usage))
            {
                match usage {
                    0x39 => self.locks ^= CAPS_LOCK,
                    0x53 => self.locks ^= NUM_LOCK,
                    _ => strokes.push(self.stroke(report[0], *usage)),
                }
            }
            earlier = report;
        }
        strokes.join(" ")
    }

    fn stroke(&self, modifiers: u8, usage: u8) -> String {
        let [control, shift, alt] = [0x11, 0x22, 0x44].map(|bits| modifiers & bits != 0);
        let gives_digits = self.locks & NUM_LOCK != 0 && !shift;
        let letter = char::from(b'a' + usage - 4);
        let sign = |both: &str| both[usize::from(shift)..][..1].to_owned();
        let named = |name: &str| format!("{}{name}", if shift { "shift-" } else { "" });
        let key = match usage {
            0x04..=0x1d if control || alt => named(&letter.to_string()),
            0x04..=0x1d if shift == (self.locks & CAPS_LOCK != 0) => letter.to_string(),
            0x04..=0x1d => letter.to_uppercase().to_string(),
            0x1e => sign("1!"),
            0x1f => sign("2@"),
            0x23 => sign("6^"),
            0x2c => named("space"),
            0x24 => sign("7&"),
            0x2f => sign("[{"),
            0x36 => sign(",<"),
            0x38 => sign("/?"),
            0x59 if gives_digits => "1".to_owned(),
            0x63 if gives_digits => ".".to_owned(),
            0x4d | 0x59 => named("end"),
            0x4c | 0x63 => named("delete"),
            0x2b => named("tab"),
            0x3a => named("f1"),
            0x50 => named("left"),
            _ => format!("{usage:#x}"),
        };
        format!(
            "{}{}{key}",
            if control { "ctrl-" } else { "" },
            if alt { "alt-" } else { "" }
        )
    }
}

#[test]
fn symbols_are_typed_as_they_are_whatever_either_side_holds_or_has_locked() {
    let cases = [
        ("a A 1 ! /", "a A 1 ! /"),
        ("+Shift / A a ! -Shift /", "/ A a ! /"),
        ("+Shift +RightShift 1 -Shift -RightShift", "1"),
        ("a CapsLock A a CapsLock a", "a A a a"),
        ("Kp1 KpDot KpEnd KpComma NumLock Kp1", "1 . end , 1"),
        ("+Shift Kp1 KpEnd -Shift", "1 shift-end"),
        (
            "Dead^ Space Space +Shift Space -Shift",
            "^ space shift-space",
        ),
        // AltGr, on X11 and on Windows.
        ("+AltGr @ [ -AltGr", "@ ["),
        ("+Ctrl +RightAlt @ [ -Ctrl -RightAlt", "@ ["),
        ("+Ctrl +Alt @ -Alt -Ctrl", "@"),
        // Released under another symbol.
        ("+Shift +/ -Shift -7 +7 +Shift -/ -Shift", "/ 7"),
        ("+AltGr +@ -AltGr -q +q +AltGr -@ -AltGr", "@ q"),
        (
            "+Shift +A -Shift -a +i +Shift -İ -Shift +Kp1 -KpEnd",
            "A i 1",
        ),
        ("+Alt +Shift -Meta -NextGroup a", "a"),
        // Repeated, and overlapping.
        ("+! +! +! -! +A +b -A -b +/ +? -/ -?", "! A b / ?"),
        ("+Shift +/ +7 -/ -7 -Shift", "/ 7"),
        // Shortcuts.
        (
            "+Shift Tab BackTab Left F1 -Shift BackTab",
            "shift-tab shift-tab shift-left shift-f1 shift-tab",
        ),
        (
            "+Ctrl t T +Shift T t 1 -Shift -Ctrl",
            "ctrl-t ctrl-t ctrl-shift-t ctrl-shift-t ctrl-!",
        ),
        (
            "+Ctrl +Alt Delete t 1 -Alt -Ctrl",
            "ctrl-alt-delete ctrl-alt-t ctrl-alt-1",
        ),
        (
            "+Ctrl +RightAlt Delete t -RightAlt -Ctrl",
            "ctrl-alt-delete ctrl-alt-t",
        ),
    ];
    let (machine, _) = with_framebuffer();
    let mut guest = Guest::new(&machine);
    let mut client = Client::start(serve(&machine, None), &[]);
    for locks in [0, NUM_LOCK, CAPS_LOCK, NUM_LOCK | CAPS_LOCK] {
        for (keys, expected) in cases {
            guest.set_locks(locks);
            assert_eq!(
                guest.typed(&mut client, keys),
                expected,
                "{keys}, with the lights at {locks}"
            );
        }
    }
}

#[test]
fn shift_stays_as_a_sign_needs_it_while_the_guest_repeats_that_and_scan_codes_are_passed_on() {
    let (machine, _) = with_framebuffer();
    let mut guest = Guest::new(&machine);
    guest.set_locks(CAPS_LOCK);
    let mut client = Client::start(serve(&machine, None), &[]);
    send_keys(&mut client, "+Shift / -Shift !");
    send_scan_code(&mut client, 0x1e, b'a');
    let reports: Vec<_> = guest
        .reports(&mut client)
        .iter()
        .map(|report| [report[0], report[2]])
        .collect();
    assert_eq!(
        reports[..6],
        [[2, 0], [0, 0], [0, 0x38], [0, 0], [2, 0], [0, 0]]
    );
    assert_eq!(
        reports[6..],
        [[2, 0], [2, 0x1e], [2, 0], [0, 0], [0, 4], [0, 0]]
    );
}

#[test]
fn a_client_that_leaves_lets_go() {
    let (machine, _) = with_framebuffer();
    let guest = Guest::new(&machine);
    send_keys(&mut Client::start(serve(&machine, None), &[]), "+!");
    let reports = [(); 4].map(|()| guest.device.receive(8).unwrap()[..3].to_vec());
    assert_eq!(reports, [[2, 0, 0], [2, 0, 0x1e], [2, 0, 0], [0; 3]]);
}

#[test]
fn locks_outlast_a_connection_but_not_a_reset_or_a_restart() {
    let (machine, _) = with_framebuffer();
    let address = serve(&machine, None);
    let mut guest = Guest::new(&machine);
    assert_eq!(
        guest.typed(&mut Client::start(address, &[]), "CapsLock a"),
        "a"
    );
    let mut client = Client::start(address, &[]);
    assert_eq!(guest.typed(&mut client, "a"), "a");

    guest.set_locks(CAPS_LOCK);
    let mut guest = Guest::new(&machine);
    assert_eq!(guest.typed(&mut client, "a"), "a");
    guest.set_locks(CAPS_LOCK);
    let machine = machine.restart();
    assert!(
        machine
            .hardware
            .usb
            .as_ref()
            .unwrap()
            .keyboard
            .lights()
            .is_empty()
    );
}

#[test]
fn a_client_that_asks_is_told_the_lights_at_first_and_when_they_change() {
    let (machine, _) = with_framebuffer();
    let mut guest = Guest::new(&machine);
    let address = serve(&machine, None);
    for (encoding, padding) in [(QEMU_LIGHTS, &[][..]), (VMWARE_LIGHTS, &[0; 3][..])] {
        let mut client = Client::start(address, &[encoding]);
        // Scroll Lock comes first in VNC, and last in USB.
        for (lights, state) in [(CAPS_LOCK, 4), (NUM_LOCK, 2), (4, 1)] {
            guest.set_locks(lights);
            assert_eq!(
                client.update()[0],
                ([0; 4], encoding, [padding, &[state]].concat())
            );
        }
    }
}
