//! The VNC server, while the screen and the cursor change.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use despina_fuzz::{Rng, awkward_u32, mutate_bytes, mutate_list};
use despina_gpu::{CursorShape, Display, Picture, PixelFormat};
use despina_viewer::{GuestConsole, vnc};
use despina_vmm::{MachineHandle, Screen};

use crate::TestMachine;

const GREETINGS: [&[u8]; 3] = [
    b"RFB 003.003\n\x01",
    b"RFB 003.007\n\x01\x01",
    b"RFB 003.008\n\x01\x01",
];
const ASK_FOR_ALL: &[u8] = &[3, 0, 0, 0, 0, 0, 0, 9, 0, 9];

/// ZRLE; the cursor's shape; and sizes, keys and lights by their extensions.
const ENCODINGS: [&[i32]; 4] = [&[0], &[16, -223], &[-239, 0], &[16, -239, -258, -261, -308]];

const PIXEL_FORMATS: [&[u8]; 3] = [
    &[
        0, 0, 0, 0, 32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 0, 8, 16, 0, 0, 0,
    ],
    &[
        0, 0, 0, 0, 16, 16, 1, 1, 0, 31, 0, 63, 0, 31, 11, 5, 0, 0, 0, 0,
    ],
    &[0, 0, 0, 0, 8, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
];

/// Keys by symbol and by scan code, the pointer, the clipboard, a new size, and a request for
/// changes.
const OTHER_MESSAGES: [&[u8]; 7] = [
    &[4, 1, 0, 0, 0, 0, 0, b'!'],
    &[4, 1, 0, 0, 0, 0, 0xff, 0xe5],
    &[255, 0, 0, 1, 0, 0, 0, b'a', 0, 0, 0, 0x1e],
    &[5, 9, 0, 20, 0, 30],
    b"\x06\0\0\0\0\0\0\x04text",
    &[
        251, 0, 5, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 3, 0, 0, 0, 0, 0,
    ],
    &[3, 1, 0, 0, 0, 0, 0, 9, 0, 9],
];

fn conversation(rng: &mut Rng) -> Vec<Vec<u8>> {
    let mut messages = vec![rng.choice(GREETINGS).unwrap().to_vec()];
    for _ in 0..2 {
        let encodings = rng.choice(ENCODINGS).unwrap();
        let start = [2, 0, 0, encodings.len().try_into().unwrap()];
        messages.push(
            start
                .into_iter()
                .chain(encodings.iter().flat_map(|encoding| encoding.to_be_bytes()))
                .collect(),
        );
        messages.push(rng.choice(PIXEL_FORMATS).unwrap().to_vec());
        messages.extend(
            rng.choose_multiple(OTHER_MESSAGES, 3)
                .into_iter()
                .chain([ASK_FOR_ALL])
                .map(<[u8]>::to_vec),
        );
    }
    for _ in 0..rng.u8(1..3) {
        let at = rng.usize(..messages.len());
        mutate_bytes(rng, &mut messages[at]);
    }
    if rng.u8(..4) == 0 {
        mutate_list(rng, &mut messages);
    }
    messages
}

fn picture(rng: &mut Rng, format: PixelFormat) -> Picture {
    let mut picture = Picture::black(format, rng.u32(1..70), rng.u32(1..70));
    for row in picture.rows_mut().take(rng.usize(..70)) {
        rng.fill(row);
    }
    picture
}

fn change_screen(rng: &mut Rng, screen: &mut Screen) {
    let [x, y] = [(); 2].map(|()| {
        if rng.bool() {
            rng.i32(-64..70)
        } else {
            awkward_u32(rng).cast_signed()
        }
    });
    match rng.u8(..8) {
        0 => screen.turn_off(),
        1 => screen.move_cursor(None),
        2 | 3 => screen.move_cursor(Some((x, y))),
        4 => {
            let [hot_x, hot_y] = [x, y].map(i32::cast_unsigned);
            screen.set_cursor_shape(CursorShape {
                picture: picture(rng, PixelFormat::B8G8R8A8),
                hot_x,
                hot_y,
            });
        }
        _ => screen.present_whole(picture(rng, PixelFormat::B8G8R8X8)),
    }
}

/// The server may hang up at any point.
fn converse(rng: &mut Rng, mut client: &UnixStream, screen: &mut Screen) {
    for message in conversation(rng) {
        change_screen(rng, screen);
        if client.write_all(&message).is_ok() && message == ASK_FOR_ALL {
            // Once a client has gone, nothing more is drawn for it.
            thread::sleep(Duration::from_millis(1));
        }
    }
    client.shutdown(Shutdown::Write).unwrap();
}

#[test]
fn fuzz_vnc() {
    let machine = TestMachine::bare(|_, _| {});
    let (clients, waiting) = mpsc::channel();
    let accept = move || {
        waiting.recv().or_else(|_| {
            loop {
                thread::park();
            }
        })
    };
    vnc::serve(
        accept,
        GuestConsole::new(&machine.hardware, &MachineHandle::new().unwrap()),
        None,
    )
    .unwrap();
    let connect = || {
        UnixStream::pair()
            .map(|(ours, theirs)| clients.send(theirs).map(|()| ours).unwrap())
            .unwrap()
    };
    despina_fuzz::fuzz(200, |rng| {
        let mut screen = machine.hardware.screen.clone();
        screen.present_whole(picture(rng, PixelFormat::B8G8R8X8));
        let client = connect();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut io::sink()));
            converse(rng, &client, &mut screen);
        });

        let mut pixel = Picture::black(PixelFormat::B8G8R8X8, 1, 1);
        for row in pixel.rows_mut() {
            row.copy_from_slice(b"bgr\0");
        }
        screen.release();
        screen.present_whole(pixel);
        // The version, the security, the screen's description, and an update of one rectangle.
        let mut next = connect();
        let mut received = [0; 12 + 4 + 31 + 16 + 4];
        next.write_all(&[GREETINGS[0], ASK_FOR_ALL].concat())
            .unwrap();
        next.read_exact(&mut received).unwrap();
        assert!(received.ends_with(b"bgr\0"), "{received:?}");
    });
}
