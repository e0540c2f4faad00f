//! What a client sends: its wishes, its keys and its pointer.

use std::io::{self, Read};

use despina_gpu::DisplaySize;
use despina_vmm::usb::{Buttons, Pointer};

use super::encode::PixelLayout;
use super::typist::Typist;
use super::updates::Wishes;
use super::{keysyms, read, refusal};
use crate::hands::Hands;
use crate::{Seat, tablet_position};

const SET_PIXEL_FORMAT: u8 = 0;
const SET_ENCODINGS: u8 = 2;
const REQUEST_UPDATE: u8 = 3;
const KEY: u8 = 4;
const POINTER: u8 = 5;
const CLIPBOARD: u8 = 6;
const SET_DESKTOP_SIZE: u8 = 251;
const QEMU: u8 = 255;

fn words<const N: usize>(client: &mut impl Read) -> io::Result<[u16; N]> {
    let mut words = [0; N];
    words
        .iter_mut()
        .try_for_each(|word| read(client).map(|bytes| *word = u16::from_be_bytes(bytes)))
        .map(|()| words)
}

fn dword(client: &mut impl Read) -> io::Result<u32> {
    read(client).map(u32::from_be_bytes)
}

fn skip(client: &mut impl Read, size: u32) -> io::Result<()> {
    io::copy(&mut client.take(size.into()), &mut io::sink()).map(drop)
}

struct Input {
    typist: Typist,
    buttons: u8,
}

/// It only returns with the reason why the client has gone.
pub(super) fn serve(mut client: impl Read, seat: &Seat, wishes: &Wishes) -> io::Result<()> {
    let client = &mut client;
    let mut input = Input {
        typist: Typist::new(Hands::new(&seat.usb)),
        buttons: 0,
    };
    loop {
        // In most messages, the second byte is padding.
        match read(client)? {
            [SET_PIXEL_FORMAT, _] => {
                skip(client, 2)?;
                let layout = PixelLayout::parse(read(client)?)
                    .ok_or_else(|| refusal("its pixel format makes no sense"))?;
                wishes.change(|wishes| {
                    wishes.layout = layout;
                    wishes.has_new_layout = true;
                });
            }
            [SET_ENCODINGS, _] => {
                let [count] = words(client)?;
                let encodings = (0..count)
                    .map(|_| dword(client).map(u32::cast_signed))
                    .collect::<io::Result<_>>()?;
                wishes.change(|wishes| {
                    wishes.encodings = encodings;
                    wishes.has_new_encodings = true;
                });
            }
            // It gets all that has changed, whichever part it asks for.
            [REQUEST_UPDATE, is_incremental] => {
                skip(client, 8)?;
                wishes.change(|wishes| {
                    wishes.wants_update = true;
                    wishes.wants_all |= is_incremental == 0;
                });
            }
            [KEY, is_down] => {
                skip(client, 2)?;
                input.typist.set_symbol(dword(client)?, is_down != 0);
            }
            [QEMU, 0] => {
                let ([is_down], symbol) = (words(client)?, dword(client)?);
                match keysyms::with_scan_code(dword(client)?) {
                    Some(key) => input.typist.set_key(key, is_down != 0),
                    None => input.typist.set_symbol(symbol, is_down != 0),
                }
            }
            [POINTER, buttons] => input.point(
                tablet_position(words(client)?.map(u32::from), wishes.picture_size()),
                buttons,
            ),
            [CLIPBOARD, _] => {
                skip(client, 2)?;
                dword(client).and_then(|size| skip(client, size))?;
            }
            [SET_DESKTOP_SIZE, _] => {
                let ([width, height], [screens, _]) = (words(client)?, read(client)?);
                skip(client, 16 * u32::from(screens))?;
                seat.gpu
                    .set_display_size(DisplaySize::nearest(width.into(), height.into()));
                wishes
                    .change(|wishes| wishes.size_requests = wishes.size_requests.saturating_add(1));
            }
            _ => return Err(refusal("it sends a message that we do not know")),
        }
    }
}

impl Input {
    /// A notch of the wheel is a press of the fourth or the fifth button.
    fn point(&mut self, position: [u16; 2], buttons: u8) {
        let pressed = buttons & !std::mem::replace(&mut self.buttons, buttons);
        let wheel = i8::from(pressed & 8 != 0) - i8::from(pressed & 16 != 0);
        let buttons = Buttons {
            left: buttons & 1 != 0,
            middle: buttons & 2 != 0,
            right: buttons & 4 != 0,
        };
        self.typist.hands.point(|pointer| {
            *pointer = Pointer {
                position,
                buttons,
                wheel,
            }
        });
    }
}
