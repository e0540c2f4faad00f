//! What is on the screen, and what of it the display has yet to be given.

use despina_renderer::{Picture, PixelFormat, Rect, ResourceId, Rows, guest_warn};

use super::Surface;
use crate::control::Error;
use crate::queues::Queues;
use crate::{CursorShape, Display, Frame};

pub(crate) struct Scanout {
    pub(crate) resource: ResourceId,
    pub(crate) surface: Surface,
    /// The part of the surface that fills the screen.
    pub(crate) rect: Rect,
}

pub(super) struct Screen {
    display: Box<dyn Display>,
    scanout: Option<Scanout>,
    /// In the surface's coordinates.
    damage: Option<Rect>,
    /// The display has none of this scanout yet, so the next frame must be whole.
    is_new: bool,
}

impl Screen {
    pub(super) fn new(display: Box<dyn Display>) -> Self {
        Self {
            display,
            scanout: None,
            damage: None,
            is_new: true,
        }
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.damage.is_some()
    }

    /// Triton sends this for every frame, so it costs nothing: the picture is taken at the flush
    /// that follows.
    pub(super) fn show(&mut self, scanout: Option<Scanout>) {
        if scanout.is_none() {
            self.display.turn_off();
        }
        // A frame that was not taken in time gives way to this one.
        self.damage = self
            .damage
            .and(scanout.as_ref().map(|scanout| scanout.rect));
        (self.scanout, self.is_new) = (scanout, true);
    }

    pub(super) fn freeze(&mut self, guest: &Queues) {
        self.refresh(guest);
        self.abandon();
    }

    pub(super) fn abandon(&mut self) {
        (self.scanout, self.damage) = (None, None);
    }

    pub(super) fn release(&mut self) {
        self.abandon();
        self.display.release();
    }

    pub(super) fn damage(&mut self, rect: Rect) {
        let Some(scanout) = &self.scanout else { return };
        if let Some(visible) = if self.is_new {
            Some(scanout.rect)
        } else {
            rect.intersection(&scanout.rect)
        } {
            self.damage = Some(
                self.damage
                    .map_or(visible, |earlier| earlier.union(&visible)),
            );
        }
    }

    /// A copy into the scanout shows without a flush, as Triton's flush can come before the copy.
    pub(super) fn damage_resource(&mut self, resource: ResourceId, rect: Rect) {
        if self
            .scanout
            .as_ref()
            .is_some_and(|scanout| scanout.resource == resource)
        {
            self.damage(rect);
        }
    }

    /// A frame for which the GPU had no time stays due, as an idle desktop sends no other.
    pub(super) fn refresh(&mut self, guest: &Queues) {
        let Some((damage, scanout)) = self.damage.take().zip(self.scanout.as_ref()) else {
            return;
        };
        let Rect { width, height, .. } = scanout.rect;
        let (is_whole, place) = (damage == scanout.rect, damage.relative_to(&scanout.rect));
        let mut present = |rows: Rows<'_>| {
            self.display.present(Frame {
                width,
                height,
                damage: place,
                rows,
            })
        };
        let taken = match is_whole {
            true => scanout.surface.read_or_copy(guest, damage, &mut present),
            false => scanout
                .surface
                .read(guest, damage, &mut present)
                .map(|()| None),
        };
        let taken = taken.map(|copy| {
            copy.into_iter()
                .for_each(|copy| self.display.present_whole(copy))
        });
        self.is_new = taken.is_err();
        if let Err(error) = taken {
            guest_warn!("a frame cannot be taken: {error}");
            self.damage = matches!(error, Error::Renderer(despina_renderer::Error::Timeout))
                .then_some(scanout.rect);
        }
    }

    pub(super) fn cursor(
        &mut self,
        shape: Option<(Surface, u32, u32)>,
        position: Option<(i32, i32)>,
        guest: &Queues,
    ) -> Result<(), Error> {
        if let Some((surface, hot_x, hot_y)) = shape {
            let picture = with_alpha(&surface.to_picture(guest, surface.whole())?);
            self.display.set_cursor_shape(CursorShape {
                picture,
                hot_x,
                hot_y,
            });
        }
        self.display.move_cursor(position);
        Ok(())
    }
}

/// Linux labels its cursors as having no alpha, and then relies on it.
fn with_alpha(picture: &Picture) -> Picture {
    let rows = picture.rows();
    let format = if rows.format == PixelFormat::B8G8R8X8 {
        PixelFormat::B8G8R8A8
    } else {
        rows.format
    };
    Rows { format, ..rows }.to_picture(PixelFormat::B8G8R8A8)
}
