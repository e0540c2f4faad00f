//! virgl's command stream, as far as Triton's kernel driver uses it: giving a blob a type, and
//! copying rectangles. With these two, Windows needs no virglrenderer.

use despina_renderer::{Rect, ResourceId, guest_warn};
use despina_wire::virgl::{CopyRegion, SetType};
use zerocopy::{FromBytes, IntoBytes};

use super::action::Action;
use super::parse;
use crate::copy_engine::{Blit, Job, Layout, Region, Surface};
use crate::error::RequestError;
use crate::state::DeviceState;

// Triton sends one pair of resources at a time, with at most about 18,000 rectangles.
const MAX_BLITS: usize = 64;
const MAX_COPIES: usize = 20_000;

/// The first word of each command.
#[derive(FromBytes)]
#[repr(C)]
struct CommandHeader {
    opcode: u8,
    _object_type: u8,
    body_words: u16,
}

/// The copies of one submission. Those in a row between the same two resources are one blit.
#[derive(Default)]
struct Batch {
    blits: Vec<Blit>,
    copy_count: usize,
}

/// Runs a submission to a blit context. A bad command is skipped, and makes the response an error.
/// The others still run.
pub(super) fn execute(state: &mut DeviceState, mut stream: &[u32]) -> Action {
    let mut batch = Batch::default();
    let mut has_skipped = false;

    while let Some((&first_word, rest)) = stream.split_first() {
        let header: CommandHeader = zerocopy::transmute!(first_word);
        let (body, rest) = rest.split_at(rest.len().min(header.body_words.into()));
        stream = rest;

        if let Err(error) = execute_one(state, &mut batch, header.opcode, body.as_bytes()) {
            guest_warn!("virgl command {} is skipped: {error}", header.opcode);
            has_skipped = true;
        }
    }
    Action::Copy(Job::Blit {
        blits: batch.blits,
        has_skipped,
    })
}

fn execute_one(
    state: &mut DeviceState,
    batch: &mut Batch,
    opcode: u8,
    body: &[u8],
) -> Result<(), RequestError> {
    match opcode {
        SetType::OPCODE => set_type(state, &parse::read(body)?),
        CopyRegion::OPCODE => add_copy(state, batch, &parse::read(body)?),
        _ => Err(RequestError::Parameter(
            "of virgl's commands, only set-type and copy-region are supported",
        )),
    }
}

/// Says how a blob is an image. The first type stands. A texture has one from the start, and some
/// drivers send only zeros for it.
fn set_type(state: &mut DeviceState, set: &SetType) -> Result<(), RequestError> {
    let resource = state.resources.get(set.resource)?;
    let layout = resource.layout.unwrap_or(Layout {
        format: set.format,
        width: set.width,
        height: set.height,
        stride: set.stride.into(),
        offset: set.offset.into(),
    });

    // Making a surface checks the layout against the blob.
    resource.surface(Some(layout))?;
    resource.layout = Some(layout);
    Ok(())
}

fn add_copy(
    state: &mut DeviceState,
    batch: &mut Batch,
    copy: &CopyRegion,
) -> Result<(), RequestError> {
    let names_level = copy.source_level != 0 || copy.destination_level != 0;
    let names_slice = copy.source_z != 0 || copy.destination_z != 0;
    if names_level || names_slice {
        return Err(RequestError::Parameter(
            "images have one slice and one level",
        ));
    }

    let continues_last_blit = batch.blits.last().is_some_and(|blit| {
        blit.source_id == copy.source && blit.destination_id == copy.destination
    });
    let has_room = continues_last_blit || batch.blits.len() < MAX_BLITS;
    batch.copy_count += 1;
    if batch.copy_count > MAX_COPIES || !has_room {
        return Err(RequestError::Limit("many copies in one request"));
    }

    if !continues_last_blit {
        batch.blits.push(Blit {
            source_id: copy.source,
            source: typed_surface(state, copy.source)?,
            destination_id: copy.destination,
            destination: typed_surface(state, copy.destination)?,
            regions: Vec::new(),
        });
    }
    if let Some(blit) = batch.blits.last_mut()
        && let Some(region) = clip(copy, blit.source.whole(), blit.destination.whole())
    {
        blit.regions.push(region);
    }
    Ok(())
}

fn typed_surface(state: &mut DeviceState, id: ResourceId) -> Result<Surface, RequestError> {
    let resource = state.resources.get(id)?;
    resource.surface(resource.layout)
}

/// The part of a copy that lies within both images, if any does.
fn clip(copy: &CopyRegion, source: Rect, destination: Rect) -> Option<Region> {
    let x = Span::clip(
        copy.source_x,
        copy.destination_x,
        copy.width,
        source.width,
        destination.width,
    )?;
    let y = Span::clip(
        copy.source_y,
        copy.destination_y,
        copy.height,
        source.height,
        destination.height,
    )?;

    let size = Rect::of_size(x.length, y.length);
    Some(Region {
        from: Rect {
            x: x.from,
            y: y.from,
            ..size
        },
        to: Rect {
            x: x.to,
            y: y.to,
            ..size
        },
    })
}

/// A copy, along one axis.
struct Span {
    from: u32,
    to: u32,
    length: u32,
}

impl Span {
    fn clip(from: i32, to: i32, length: i32, from_limit: u32, to_limit: u32) -> Option<Self> {
        let from = i64::from(from);
        let to = i64::from(to);

        // Both ends count from the copy's own start.
        let start = 0.max(-from).max(-to);
        let end = i64::from(length)
            .min(i64::from(from_limit) - from)
            .min(i64::from(to_limit) - to);
        if end <= start {
            return None;
        }

        Some(Self {
            from: u32::try_from(from + start).ok()?,
            to: u32::try_from(to + start).ok()?,
            length: u32::try_from(end - start).ok()?,
        })
    }
}
