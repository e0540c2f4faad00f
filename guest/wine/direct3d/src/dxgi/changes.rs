//! What `Present1` says has changed since the last frame.

use alloc::vec::Vec;

use despina_wire::neptune::types::Region;
use windows::Win32::Foundation::{POINT, RECT};
use windows::Win32::Graphics::Dxgi::DXGI_PRESENT_PARAMETERS;

use crate::arguments::{array, read};

/// A part of one buffer, and where its top left corner goes in another.
pub(super) struct Patch {
    pub(super) from: Region,
    pub(super) to: [u32; 2],
}

pub(super) struct Changes {
    /// The part that comes from the last frame.
    pub(super) scrolled: Option<Patch>,
    /// What the program has drawn.
    pub(super) dirty: Vec<Patch>,
}

/// A patch along one axis.
struct Span {
    source_start: u32,
    source_end: u32,
    destination: u32,
}

impl Span {
    /// Takes the start and the end of the destination, and clips them so that the source is within
    /// the buffer too. There is no span if nothing is left.
    fn clipped(start: i32, end: i32, offset: i32, side: u32) -> Option<Self> {
        let offset = i64::from(offset);
        let side = i64::from(side);
        let start = i64::from(start).max(0).max(offset);
        let end = i64::from(end).min(side).min(side + offset);
        if start >= end {
            return None;
        }
        Some(Self {
            source_start: u32::try_from(start - offset).ok()?,
            source_end: u32::try_from(end - offset).ok()?,
            destination: u32::try_from(start).ok()?,
        })
    }
}

impl Patch {
    /// The rectangle is where the patch goes, after moving by the offset. There is no patch if that
    /// is empty.
    fn new(to: RECT, offset: POINT, [width, height]: [u32; 2]) -> Option<Self> {
        let x = Span::clipped(to.left, to.right, offset.x, width)?;
        let y = Span::clipped(to.top, to.bottom, offset.y, height)?;
        Some(Self {
            from: Region {
                left: x.source_start,
                top: y.source_start,
                front: 0,
                right: x.source_end,
                bottom: y.source_end,
                back: 1,
            },
            to: [x.destination, y.destination],
        })
    }
}

impl Changes {
    /// There are no changes to list if the whole frame is new.
    ///
    /// # Safety
    /// The pointers in the parameters are null or valid.
    pub(super) unsafe fn new(parameters: &DXGI_PRESENT_PARAMETERS, size: [u32; 2]) -> Option<Self> {
        // SAFETY: the array is null, or has this many rectangles.
        let rectangles = unsafe { array(parameters.pDirtyRects, parameters.DirtyRectsCount) };
        if rectangles.is_empty() {
            return None;
        }
        let in_place = |&rectangle| Patch::new(rectangle, POINT::default(), size);
        let dirty = rectangles.iter().filter_map(in_place).collect();

        // SAFETY: both pointers are null or valid.
        let scroll = unsafe { read(parameters.pScrollRect).zip(read(parameters.pScrollOffset)) };
        let scrolled = scroll.and_then(|(to, offset)| Patch::new(to, offset, size));
        Some(Self { scrolled, dirty })
    }
}
