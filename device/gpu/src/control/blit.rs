//! Capset 2, as far as Triton's kernel driver uses it: giving a blob a type, and copying
//! rectangles.

use despina_renderer::{Capset, CapsetId, Rect, ResourceId, guest_warn};
use despina_wire::virgl::{CopyRegion, SetType};
use zerocopy::IntoBytes;

use super::{Control, Error, Next, fixed};
use crate::paint::{Blit, Job, Layout};

/// Triton needs the capset to be there, and never reads it. To any other driver, its zeros say that
/// nothing can be drawn with it.
pub(super) fn capset() -> Capset {
    const SIZE_OF_VIRGL_CAPS_V1: usize = 308;
    Capset {
        id: CapsetId::VIRGL2,
        version: 2,
        data: vec![0; SIZE_OF_VIRGL_CAPS_V1],
    }
}

/// Triton sends one pair of resources at a time, with at most about 18,000 rectangles.
const MAX_PAIRS: usize = 64;
const MAX_COPIES: usize = 20_000;

/// The copies of one submission. Those in a row between the same two resources are one blit.
#[derive(Default)]
struct Plan {
    blits: Vec<Blit>,
    copies: usize,
    last_pair: Option<(ResourceId, ResourceId)>,
}

impl Control {
    /// A bad command is skipped, and makes the reply an error. The others still run.
    pub(super) fn blit(&mut self, mut stream: &[u32]) -> Next {
        let (mut plan, mut has_failed) = (Plan::default(), false);
        while let Some((first, rest)) = stream.split_first() {
            let [opcode, _, length @ ..] = first.to_le_bytes();
            let body;
            (body, stream) = rest.split_at(rest.len().min(u16::from_le_bytes(length).into()));
            let outcome = match opcode {
                SetType::OPCODE => fixed(body.as_bytes()).and_then(|set| self.set_type(&set)),
                CopyRegion::OPCODE => {
                    fixed(body.as_bytes()).and_then(|copy| self.plan_copy(&copy, &mut plan))
                }
                _ => Err(Error::Parameter(
                    "of virgl's commands, only set-type and copy-region are supported",
                )),
            };
            if let Err(error) = outcome {
                guest_warn!("virgl command {opcode} is skipped: {error}");
                has_failed = true;
            }
        }
        Next::Paint(Job::Blit {
            blits: plan.blits,
            has_failed,
        })
    }

    /// The first type stands. A texture has one from the start, and some drivers send only zeros
    /// for it.
    fn set_type(&mut self, set: &SetType) -> Result<(), Error> {
        let resource = self.resources.get(set.resource)?;
        let SetType {
            format,
            width,
            height,
            stride,
            offset,
            ..
        } = *set;
        let layout = resource.layout.unwrap_or(Layout {
            format,
            width,
            height,
            stride: stride.into(),
            offset: offset.into(),
        });
        resource.surface(Some(layout))?;
        resource.layout = Some(layout);
        Ok(())
    }

    fn plan_copy(&mut self, copy: &CopyRegion, plan: &mut Plan) -> Result<(), Error> {
        if copy.source_level != 0
            || copy.destination_level != 0
            || copy.source_z != 0
            || copy.destination_z != 0
        {
            return Err(Error::Parameter("images have one slice and one level"));
        }
        let pair = (copy.source, copy.destination);
        let is_new_pair = plan.last_pair != Some(pair);
        plan.copies += 1;
        if plan.copies > MAX_COPIES || is_new_pair && plan.blits.len() == MAX_PAIRS {
            return Err(Error::Limit("many copies in one request"));
        }
        if is_new_pair {
            let mut surface = |id| {
                self.resources
                    .get(id)
                    .and_then(|resource| resource.surface(resource.layout))
            };
            let (source, destination) = (surface(copy.source)?, surface(copy.destination)?);
            let is_onto_itself = copy.source == copy.destination;
            plan.blits.push(Blit {
                source,
                destination,
                destination_id: copy.destination,
                is_onto_itself,
                rects: Vec::new(),
            });
            plan.last_pair = Some(pair);
        }
        if let Some(blit) = plan.blits.last_mut() {
            blit.rects
                .extend(clip(copy, blit.source.whole(), blit.destination.whole()));
        }
        Ok(())
    }
}

/// The source and destination of the part of a copy that lies within both images.
fn clip(copy: &CopyRegion, source: Rect, destination: Rect) -> Option<(Rect, Rect)> {
    let along = |from: i32, to: i32, length: i32, from_limit: u32, to_limit: u32| {
        let (from, to) = (i64::from(from), i64::from(to));
        let start = 0.max(-from).max(-to);
        let end = i64::from(length)
            .min(i64::from(from_limit) - from)
            .min(i64::from(to_limit) - to);
        let [from, to, length] =
            [from + start, to + start, end - start].map(|number| u32::try_from(number).ok());
        Some((from?, to?, length.filter(|&length| length > 0)?))
    };
    let (from_x, to_x, width) = along(
        copy.source_x,
        copy.destination_x,
        copy.width,
        source.width,
        destination.width,
    )?;
    let (from_y, to_y, height) = along(
        copy.source_y,
        copy.destination_y,
        copy.height,
        source.height,
        destination.height,
    )?;
    Some((
        Rect {
            x: from_x,
            y: from_y,
            width,
            height,
        },
        Rect {
            x: to_x,
            y: to_y,
            width,
            height,
        },
    ))
}
