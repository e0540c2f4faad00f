//! Copies rectangles between surfaces. Each copy behaves as if its source were read first.
//!
//! Either surface may be on the GPU, where each access is slow. So a blit reads each surface at
//! most once, as far as the bounds of all its rectangles.

use std::time::{Duration, Instant};

use despina_renderer::{Picture, Rect, ResourceId, Rows};

use super::screen::Screen;
use super::surface::Surface;
use crate::error::RequestError;
use crate::queues::ActiveQueues;

/// How long the blits of one request may take. Windows resets its GPU when a request takes two
/// seconds, and no honest request comes near this.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// The most pixels in a frame or in one read, which is a screen of 8K.
pub(crate) const MAX_PIXELS: u64 = 1 << 25;
/// More rectangles than this are written as one, with the pixels between them as they were read.
const MAX_SEPARATE_WRITES: usize = 32;

/// Two rectangles of one size, each within its surface.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) from: Rect,
    pub(crate) to: Rect,
}

/// Copies between one pair of resources, which may be one and the same.
pub(crate) struct Blit {
    pub(crate) source_id: ResourceId,
    pub(crate) source: Surface,
    pub(crate) destination_id: ResourceId,
    pub(crate) destination: Surface,
    pub(crate) regions: Vec<Region>,
}

/// Runs the blits of one request, and tells the screen what they change.
pub(super) fn run(
    blits: &[Blit],
    screen: &mut Screen,
    guest: &ActiveQueues,
) -> Result<(), RequestError> {
    let blitter = Blitter {
        guest,
        deadline: Instant::now() + TIME_LIMIT,
    };
    for blit in blits {
        if let Some(bounds) = blit.bounds() {
            screen.add_damage_to(blit.destination_id, bounds.to);
            blitter.blit(blit, bounds)?;
        }
    }
    Ok(())
}

impl Blit {
    /// The smallest rectangles that hold all sources and all destinations.
    fn bounds(&self) -> Option<Region> {
        self.regions
            .iter()
            .copied()
            .reduce(|bounds, region| Region {
                from: bounds.from.union(&region.from),
                to: bounds.to.union(&region.to),
            })
    }

    fn has_few_regions(&self) -> bool {
        self.regions.len() <= MAX_SEPARATE_WRITES
    }
}

/// A copy in host memory of one area of a surface. Its methods take the surface's coordinates.
struct Staging {
    area: Rect,
    picture: Picture,
}

impl Staging {
    fn rows(&self, rect: Rect) -> Rows<'_> {
        self.picture.rows().crop(rect.relative_to(&self.area))
    }

    fn paste(&mut self, rect: Rect, rows: Rows<'_>) {
        let corner = rect.relative_to(&self.area);
        self.picture.paste(corner.x, corner.y, rows);
    }
}

/// What all the blits of one request share.
struct Blitter<'a> {
    guest: &'a ActiveQueues,
    deadline: Instant,
}

impl Blitter<'_> {
    fn blit(&self, blit: &Blit, bounds: Region) -> Result<(), RequestError> {
        if blit.source_id == blit.destination_id {
            return self.blit_within(blit, bounds);
        }
        let source = self.read(&blit.source, bounds.from)?;

        if blit.has_few_regions() {
            for region in &blit.regions {
                self.check_deadline()?;
                self.write(&blit.destination, region.to, source.rows(region.from))?;
            }
            return Ok(());
        }

        let mut destination = self.read(&blit.destination, bounds.to)?;
        for region in &blit.regions {
            self.check_deadline()?;
            destination.paste(region.to, source.rows(region.from));
        }
        self.write(&blit.destination, bounds.to, destination.rows(bounds.to))
    }

    /// Runs a blit from a surface to itself, in which each copy sees what the earlier ones wrote.
    fn blit_within(&self, blit: &Blit, bounds: Region) -> Result<(), RequestError> {
        let surface = &blit.destination;
        let mut staging = self.read(surface, bounds.to.union(&bounds.from))?;
        for region in &blit.regions {
            self.check_deadline()?;
            // The two rectangles may overlap, so the pixels go by way of another copy.
            let rows = staging.rows(region.from);
            let pixels = rows.to_picture(rows.format);
            staging.paste(region.to, pixels.rows());
        }

        if !blit.has_few_regions() {
            return self.write(surface, bounds.to, staging.rows(bounds.to));
        }
        for region in &blit.regions {
            self.write(surface, region.to, staging.rows(region.to))?;
        }
        Ok(())
    }

    fn read(&self, surface: &Surface, area: Rect) -> Result<Staging, RequestError> {
        if u64::from(area.width) * u64::from(area.height) > MAX_PIXELS {
            return Err(RequestError::Limit("many pixels in one copy"));
        }
        self.check_deadline()?;
        let picture = surface.to_picture(self.guest, area)?;
        Ok(Staging { area, picture })
    }

    fn write(&self, surface: &Surface, rect: Rect, rows: Rows<'_>) -> Result<(), RequestError> {
        surface.write(self.guest, rect.x, rect.y, rows)
    }

    fn check_deadline(&self) -> Result<(), RequestError> {
        if Instant::now() >= self.deadline {
            return Err(RequestError::Limit("many copies in one request"));
        }
        Ok(())
    }
}
