//! What `Present1` says has changed since the last frame.

use alloc::vec::Vec;

use despina_wire::neptune::types::Region;
use windows::Win32::Foundation::RECT;
use windows::Win32::Graphics::Dxgi::DXGI_PRESENT_PARAMETERS;

use crate::calls::{array, read};

/// A part of one buffer, and where its top left corner goes in another.
pub(super) struct Patch {
    pub(super) from: Region,
    pub(super) to: [u32; 2],
}

pub(super) struct Changes {
    /// Comes from the last frame.
    pub(super) scrolled: Option<Patch>,
    /// What the program has drawn.
    pub(super) dirty: Vec<Patch>,
}

impl Patch {
    /// The rectangle is where it goes, after moving by the offset. There is none if that is empty.
    fn new(to: RECT, [x, y]: [i32; 2], [width, height]: [u32; 2]) -> Option<Self> {
        // Returns the start and the end of the source, and the start of the destination, all within
        // the buffer.
        let clip = |start: i32, end: i32, offset: i32, side: u32| {
            let (offset, side) = (i64::from(offset), i64::from(side));
            let start = i64::from(start).max(0).max(offset);
            let end = i64::from(end).min(side).min(side + offset);
            let [from, until, to] =
                [start - offset, end - offset, start].map(|place| u32::try_from(place).ok());
            Some((from?, until?, to?)).filter(|_| start < end)
        };
        let (left, right, to_x) = clip(to.left, to.right, x, width)?;
        let (top, bottom, to_y) = clip(to.top, to.bottom, y, height)?;
        Some(Self {
            from: Region {
                left,
                top,
                front: 0,
                right,
                bottom,
                back: 1,
            },
            to: [to_x, to_y],
        })
    }
}

impl Changes {
    /// There are none if the whole frame is new.
    ///
    /// # Safety
    /// The pointers in the parameters are null or valid.
    pub(super) unsafe fn new(parameters: &DXGI_PRESENT_PARAMETERS, size: [u32; 2]) -> Option<Self> {
        // SAFETY: the caller promises it.
        let (dirty, scroll) = unsafe {
            let scroll = read(parameters.pScrollRect).zip(read(parameters.pScrollOffset));
            (
                array(parameters.pDirtyRects, parameters.DirtyRectsCount),
                scroll,
            )
        };
        (!dirty.is_empty()).then(|| Self {
            scrolled: scroll.and_then(|(to, offset)| Patch::new(to, [offset.x, offset.y], size)),
            dirty: dirty
                .iter()
                .filter_map(|&rectangle| Patch::new(rectangle, [0, 0], size))
                .collect(),
        })
    }
}
