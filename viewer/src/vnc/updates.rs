//! Sends a client what has changed since its last update, and only when it asks.

use std::io::{self, Write};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use despina_gpu::{CursorShape, Shown};
use despina_vmm::Watch;
use despina_vmm::usb::Locks;
use parking_lot::{Condvar, Mutex};

use super::encode::{PixelLayout, TILE, Zrle};
use crate::{Seat, mix, pixel_rows, visible_cursor};

const RAW: i32 = 0;
const ZRLE: i32 = 16;
const DESKTOP_SIZE: i32 = -223;
const CURSOR: i32 = -239;
const SCAN_CODES: i32 = -258;
const QEMU_LIGHTS: i32 = -261;
const EXTENDED_DESKTOP_SIZE: i32 = -308;
const VMWARE_LIGHTS: i32 = 0x574d_5668;

/// Any number is allowed, but libvncclient discards a screen whose id is zero.
const SCREEN_ID: u32 = 1;

/// No pixel of a frame has this value.
const UNKNOWN: u32 = u32::MAX;
/// How soon a wish is noticed while the screen is still.
const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub(super) struct WishList {
    pub(super) layout: PixelLayout,
    pub(super) encodings: Vec<i32>,
    pub(super) wants_update: bool,
    pub(super) wants_all: bool,
    pub(super) has_new_layout: bool,
    pub(super) has_new_encodings: bool,
    /// Each gets an answer.
    pub(super) size_requests: u8,
    pub(super) has_left: bool,
    picture_size: [u32; 2],
}

impl WishList {
    fn has(&self, encoding: i32) -> bool {
        self.encodings.contains(&encoding)
    }

    /// Of these, the one that the client lists first.
    fn favourite(&self, choices: [i32; 2]) -> Option<i32> {
        self.encodings
            .iter()
            .copied()
            .find(|encoding| choices.contains(encoding))
    }

    /// Whether there may be something to send, even if the screen is still.
    fn is_urgent(&self) -> bool {
        self.wants_all || self.has_new_encodings || self.size_requests > 0 || self.has_left
    }

    /// Returns it as it was, and crosses off what one update fulfils.
    fn take(&mut self) -> Self {
        let wishes = self.clone();
        self.wants_update = false;
        self.wants_all = false;
        self.has_new_layout = false;
        self.has_new_encodings = false;
        self.size_requests = 0;
        wishes
    }
}

/// What a client's two threads share.
#[derive(Default)]
pub(super) struct Wishes(Mutex<WishList>, Condvar);

impl Wishes {
    pub(super) fn change(&self, change: impl FnOnce(&mut WishList)) {
        change(&mut self.0.lock());
        self.1.notify_one();
    }

    pub(super) fn picture_size(&self) -> [u32; 2] {
        self.0.lock().picture_size
    }
}

#[derive(Default)]
struct Update {
    count: u16,
    bytes: Vec<u8>,
}

impl Update {
    /// Starts a rectangle, and returns where its data goes.
    fn add(&mut self, place_and_size: [usize; 4], encoding: i32) -> &mut Vec<u8> {
        self.count += 1;
        self.bytes
            .extend(words(place_and_size).chain(encoding.to_be_bytes()));
        &mut self.bytes
    }

    fn add_screen(&mut self, [reason, status]: [usize; 2], [width, height]: [usize; 2]) {
        const ONE_SCREEN: [u8; 4] = [1, 0, 0, 0];
        const NO_FLAGS: [u8; 4] = [0; 4];
        let data = self.add([reason, status, width, height], EXTENDED_DESKTOP_SIZE);
        data.extend(ONE_SCREEN);
        data.extend(SCREEN_ID.to_be_bytes());
        data.extend(words([0, 0, width, height]));
        data.extend(NO_FLAGS);
    }
}

fn words<const N: usize>(values: [usize; N]) -> impl Iterator<Item = u8> {
    values
        .into_iter()
        .flat_map(|value| u16::try_from(value).unwrap_or(u16::MAX).to_be_bytes())
}

fn size_of(shown: &Shown) -> Option<[usize; 2]> {
    shown.picture.as_ref().map(|picture| {
        [
            picture.rows().width as usize,
            picture.rows().height as usize,
        ]
    })
}

pub(super) struct Updates<'a, W> {
    client: W,
    wishes: &'a Wishes,
    seat: &'a Seat,
    watch: Watch,
    /// What the client has.
    size: [usize; 2],
    pixels: Vec<u32>,
    cursor: Option<Option<Arc<CursorShape>>>,
    knows_of_sizes: bool,
    knows_of_scan_codes: bool,
    lights: Option<Locks>,
    zrle: Zrle,
}

impl<'a, W: Write> Updates<'a, W> {
    /// Sends the screen's size and name.
    pub(super) fn begin(seat: &'a Seat, wishes: &'a Wishes, mut client: W) -> io::Result<Self> {
        let size = size_of(&seat.screen.shown()).unwrap_or([800, 600]);
        client.write_all(
            &words(size)
                .chain(PixelLayout::OURS)
                .chain(*b"\0\0\0\x07Despina")
                .collect::<Vec<_>>(),
        )?;
        wishes.change(|wishes| wishes.picture_size = size.map(|side| side.try_into().unwrap_or(0)));
        Ok(Self {
            client,
            wishes,
            seat,
            watch: seat.screen.watch(),
            size,
            pixels: Vec::new(),
            cursor: None,
            knows_of_sizes: false,
            knows_of_scan_codes: false,
            lights: None,
            zrle: Zrle::new(),
        })
    }

    pub(super) fn run(&mut self) -> io::Result<()> {
        loop {
            let mut shared = self.wishes.0.lock();
            self.wishes.1.wait_while(&mut shared, |wishes| {
                !wishes.wants_update && !wishes.has_left
            });
            let has_old_lights = self
                .lights
                .is_some_and(|lights| lights != self.seat.usb.keyboard.lights());
            let is_urgent = shared.is_urgent() || self.pixels.is_empty() || has_old_lights;
            drop(shared);
            let changed = self
                .watch
                .next(if is_urgent { Duration::ZERO } else { POLL });
            let Some(shown) = changed.or_else(|| is_urgent.then(|| self.seat.screen.shown()))
            else {
                continue;
            };

            let mut shared = self.wishes.0.lock();
            shared.picture_size = size_of(&shown)
                .unwrap_or(self.size)
                .map(|side| side.try_into().unwrap_or(0));
            let wishes = shared.take();
            drop(shared);
            if wishes.has_left {
                return Ok(());
            }
            // A new format empties the client's map (RFC 6143, section 7.5.1).
            if wishes.has_new_layout && wishes.layout.needs_map {
                self.client.write_all(&PixelLayout::colour_map())?;
            }
            match self.compose(shown, &wishes)? {
                Update { count: 0, .. } => self.wishes.change(|wishes| wishes.wants_update = true),
                Update { count, bytes } => self
                    .client
                    .write_all(&[&[0, 0], &count.to_be_bytes()[..], &bytes].concat())?,
            }
        }
    }

    fn compose(&mut self, shown: Shown, wishes: &WishList) -> io::Result<Update> {
        let mut update = Update::default();
        if wishes.wants_all {
            // This asks for the size too. If that was the last thing sent, it is the pixels' turn.
            self.knows_of_sizes &= self.pixels.is_empty();
            self.pixels.clear();
        }
        if wishes.wants_all || !wishes.has(CURSOR) {
            self.cursor = None;
        }
        if wishes.has(SCAN_CODES) && !std::mem::replace(&mut self.knows_of_scan_codes, true) {
            update.add([0; 4], SCAN_CODES);
        }
        self.tell_lights(wishes, &mut update);
        // An update that tells of a size has no pixels.
        if self.tell_size(size_of(&shown).unwrap_or(self.size), wishes, &mut update) {
            return Ok(update);
        }
        let shape = visible_cursor(&shown);
        let mut frame = self.frame(&shown);
        if wishes.has(CURSOR) {
            self.tell_cursor(shape, &wishes.layout, &mut update);
        } else if let Some((shape, position)) = shape.zip(shown.cursor_position) {
            self.draw_cursor(&shape, position, &mut frame);
        }
        // The guest would have to copy a picture that we still held.
        drop(shown);
        self.tell_changes(frame, wishes, &mut update)
            .map(|()| update)
    }

    fn tell_lights(&mut self, wishes: &WishList, update: &mut Update) {
        let Some(encoding) = wishes.favourite([QEMU_LIGHTS, VMWARE_LIGHTS]) else {
            self.lights = None;
            return;
        };
        let lights = self.seat.usb.keyboard.lights();
        if self.lights.replace(lights) == Some(lights) {
            return;
        }
        let [scroll, num, caps] =
            [Locks::SCROLL, Locks::NUM, Locks::CAPS].map(|lock| u8::from(lights.contains(lock)));
        let state = scroll | num << 1 | caps << 2;
        let data = update.add([0; 4], encoding);
        if encoding == QEMU_LIGHTS {
            data.push(state);
        } else {
            data.extend(u32::from(state).to_be_bytes());
        }
    }

    /// Returns whether there was anything to tell.
    fn tell_size(
        &mut self,
        size @ [width, height]: [usize; 2],
        wishes: &WishList,
        update: &mut Update,
    ) -> bool {
        // Why the size is told, and what became of a request.
        const OUR_OWN: [usize; 2] = [0, 0];
        const REQUEST_IS_FORWARDED: [usize; 2] = [1, 4];
        let count_before = update.count;
        if wishes.has(EXTENDED_DESKTOP_SIZE) {
            for _ in 0..wishes.size_requests {
                update.add_screen(REQUEST_IS_FORWARDED, self.size);
            }
            if !std::mem::replace(&mut self.knows_of_sizes, true) || size != self.size {
                update.add_screen(OUR_OWN, size);
            }
        } else if wishes.has(DESKTOP_SIZE) && size != self.size {
            update.add([0, 0, width, height], DESKTOP_SIZE);
        }
        if update.count == count_before {
            return false;
        }
        self.size = size;
        self.pixels.clear();
        true
    }

    /// A client that cannot change its size gets the picture's top left corner.
    fn frame(&self, shown: &Shown) -> Vec<u32> {
        let mut frame = vec![0; self.size[0] * self.size[1]];
        let rows = shown
            .picture
            .iter()
            .flat_map(|picture| pixel_rows(picture.rows()));
        for (line, row) in frame.chunks_mut(self.size[0]).zip(rows) {
            line.iter_mut()
                .zip(row)
                .for_each(|(to, from)| *to = from & 0xff_ffff);
        }
        frame
    }

    fn draw_cursor(&self, shape: &CursorShape, (left, top): (i32, i32), frame: &mut [u32]) {
        let inside = |place: i64, axis: usize| {
            usize::try_from(place)
                .ok()
                .filter(|place| *place < self.size[axis])
        };
        for (y, row) in (top.into()..).zip(pixel_rows(shape.picture.rows())) {
            for (x, pixel) in (left.into()..).zip(row) {
                if let Some((x, y)) = inside(x, 0).zip(inside(y, 1)) {
                    let under = &mut frame[y * self.size[0] + x];
                    *under = mix(*under, pixel, (pixel >> 24) + (pixel >> 31));
                }
            }
        }
    }

    /// The client draws it, so it moves without delay. An empty one hides it.
    fn tell_cursor(
        &mut self,
        shape: Option<Arc<CursorShape>>,
        layout: &PixelLayout,
        update: &mut Update,
    ) {
        let address = |shape: &Option<Arc<CursorShape>>| shape.as_ref().map(Arc::as_ptr);
        if self
            .cursor
            .replace(shape.clone())
            .is_some_and(|earlier| address(&earlier) == address(&shape))
        {
            return;
        }
        let Some(CursorShape {
            picture,
            hot_x,
            hot_y,
        }) = shape.as_deref()
        else {
            update.add([0; 4], CURSOR);
            return;
        };
        let rows = picture.rows();
        let place_and_size = [
            (*hot_x).min(rows.width - 1),
            (*hot_y).min(rows.height - 1),
            rows.width,
            rows.height,
        ];
        let data = update.add(place_and_size.map(|value| value as usize), CURSOR);
        layout.append(pixel_rows(rows).flatten(), data);
        for row in pixel_rows(rows) {
            let mask = |pixels: &[u32]| {
                (0..8)
                    .rev()
                    .zip(pixels)
                    .map(|(bit, pixel)| u8::from(pixel >> 31 == 1) << bit)
                    .sum::<u8>()
            };
            data.extend(row.collect::<Vec<_>>().chunks(8).map(mask));
        }
    }

    /// Each run of changed tiles is a rectangle.
    fn tell_changes(
        &mut self,
        frame: Vec<u32>,
        wishes: &WishList,
        update: &mut Update,
    ) -> io::Result<()> {
        let (width, mut earlier) = (self.size[0], take(&mut self.pixels));
        earlier.resize(frame.len(), UNKNOWN);
        for ((top, band), earlier) in (0..)
            .step_by(TILE)
            .zip(frame.chunks(width * TILE))
            .zip(earlier.chunks(width * TILE))
        {
            let differs = |left: &usize| {
                let columns = *left..width.min(left + TILE);
                band.chunks(width)
                    .zip(earlier.chunks(width))
                    .any(|(now, before)| now[columns.clone()] != before[columns.clone()])
            };
            let changed: Vec<usize> = (0..width).step_by(TILE).filter(differs).collect();
            for run in changed.chunk_by(|left, right| left + TILE == *right) {
                let columns = run[0]..width.min(run[0] + run.len() * TILE);
                let rows: Vec<_> = band
                    .chunks(width)
                    .map(|row| &row[columns.clone()])
                    .collect();
                let place_and_size = [columns.start, top, columns.len(), rows.len()];
                if wishes.favourite([RAW, ZRLE]) == Some(ZRLE) {
                    self.zrle
                        .append(&rows, &wishes.layout, update.add(place_and_size, ZRLE))?;
                } else {
                    wishes.layout.append(
                        rows.into_iter().flatten().copied(),
                        update.add(place_and_size, RAW),
                    );
                }
            }
        }
        self.pixels = frame;
        Ok(())
    }
}
