//! Copies rectangles between surfaces. Each behaves as if its source were read first.

use std::time::{Duration, Instant};

use despina_renderer::{Rect, ResourceId};

use super::Surface;
use crate::control::Error;
use crate::queues::Queues;

/// Windows resets its GPU when a request takes two seconds. No honest one comes near this.
const DEADLINE: Duration = Duration::from_secs(1);
/// A screen of 8K.
pub(crate) const MAX_PIXELS: u64 = 1 << 25;
/// More rectangles than this are written as one, with the pixels between them as they were read.
const MAX_SEPARATE_WRITES: usize = 32;

/// Copies between one pair of surfaces.
pub(crate) struct Blit {
    pub(crate) source: Surface,
    pub(crate) destination: Surface,
    pub(crate) destination_id: ResourceId,
    pub(crate) is_onto_itself: bool,
    /// From and to, of one size and within their surfaces.
    pub(crate) rects: Vec<(Rect, Rect)>,
}

/// Tells `changed` which part of which resource each blit wrote.
pub(super) fn run(
    blits: &[Blit],
    guest: &Queues,
    mut changed: impl FnMut(ResourceId, Rect),
) -> Result<(), Error> {
    let deadline = Instant::now() + DEADLINE;
    for blit in blits {
        let bounds = blit
            .rects
            .iter()
            .copied()
            .reduce(|all, next| (all.0.union(&next.0), all.1.union(&next.1)));
        if let Some((from, to)) = bounds {
            changed(blit.destination_id, to);
            blit.copy(guest, from, to, deadline)?;
        }
    }
    Ok(())
}

impl Blit {
    /// Either side may be on the GPU, so each is fetched at most once, as far as the bounds of its
    /// rectangles.
    fn copy(&self, guest: &Queues, from: Rect, to: Rect, deadline: Instant) -> Result<(), Error> {
        let is_in_time = || {
            if Instant::now() < deadline {
                Ok(())
            } else {
                Err(Error::Limit("many copies in one request"))
            }
        };
        let fetch =
            |surface: &Surface, area: Rect| match u64::from(area.width) * u64::from(area.height) {
                ..=MAX_PIXELS => is_in_time().and_then(|()| surface.to_picture(guest, area)),
                _ => Err(Error::Limit("many pixels in one copy")),
            };
        let are_few = self.rects.len() <= MAX_SEPARATE_WRITES;
        let source = (!self.is_onto_itself)
            .then(|| fetch(&self.source, from))
            .transpose()?;
        if let Some(source) = source.as_ref().filter(|_| are_few) {
            return self.rects.iter().try_for_each(|(part, place)| {
                is_in_time()?;
                self.destination.write(
                    guest,
                    place.x,
                    place.y,
                    source.rows().crop(part.relative_to(&from)),
                )
            });
        }

        let area = if self.is_onto_itself {
            to.union(&from)
        } else {
            to
        };
        let mut canvas = fetch(&self.destination, area)?;
        for (part, place) in &self.rects {
            is_in_time()?;
            let Rect { x, y, .. } = place.relative_to(&area);
            match &source {
                Some(source) => canvas.paste(x, y, source.rows().crop(part.relative_to(&from))),
                None => {
                    let rows = canvas.rows().crop(part.relative_to(&area));
                    canvas.paste(x, y, rows.to_picture(rows.format).rows());
                }
            }
        }
        let write = |place: &Rect| {
            self.destination.write(
                guest,
                place.x,
                place.y,
                canvas.rows().crop(place.relative_to(&area)),
            )
        };
        if are_few {
            self.rects.iter().try_for_each(|(_, place)| write(place))
        } else {
            write(&to)
        }
    }
}
