//! The display-only driver, which Windows uses before Triton is installed. It draws with the CPU
//! and sends only 2D commands. Unlike Triton it fences nothing, and reuses ids at once.

use alloc::rc::Rc;

use despina_wire::gpu::{
    CommandType, Cursor, DetachBacking, PixelFormat, Rect, ResourceCreate2d, ResourceFlush,
    ResourceId, ResourceUnref, ScanoutId, SetScanout, TransferToHost2d,
};

use super::adapter::{Adapter, Delivery, Driver, NO_CONTEXT};
use super::allocation::{BYTES_PER_PIXEL, Backing};
use crate::{Platform, Result};

const FRAME: ResourceId = ResourceId(1);
const CURSOR: ResourceId = ResourceId(2);
const FRAME_SEGMENT_SIZE: usize = 16 << 20;
const CURSOR_SIDE: u32 = 64;

/// A started display-only driver.
pub struct DisplayOnly {
    pub adapter: Rc<Adapter>,
    /// The whole segment backs the framebuffer, whatever the mode.
    pub frame_segment: Backing,
    mode: Option<Rect>,
    cursor: Option<Backing>,
}

impl DisplayOnly {
    pub fn boot(platform: Rc<dyn Platform>, delivery: Delivery) -> Result<Self> {
        let adapter = Adapter::boot(platform, Driver::DisplayOnly, delivery)?;
        Ok(Self {
            frame_segment: Backing::new(&adapter, FRAME_SEGMENT_SIZE)?,
            adapter,
            mode: None,
            cursor: None,
        })
    }

    /// Changes the resolution. The old framebuffer is freed while it is still on the screen.
    pub fn set_mode(&mut self, width: u32, height: u32) -> Result<()> {
        self.free_framebuffer()?;
        let rect = Rect::of_size(width, height);
        self.mode = Some(rect);

        let create = ResourceCreate2d {
            resource: FRAME,
            format: PixelFormat::B8G8R8X8,
            width,
            height,
        };
        self.adapter.post(NO_CONTEXT, &create)?;
        self.frame_segment.attach(&self.adapter, FRAME)?;

        let set_scanout = SetScanout {
            rect,
            scanout: ScanoutId(0),
            resource: FRAME,
        };
        self.adapter.post(NO_CONTEXT, &set_scanout)?;
        self.present(rect)
    }

    /// Copies a rectangle of the frame segment to the host, and shows it.
    pub fn present(&self, rect: Rect) -> Result<()> {
        let first_pixel = rect.y * self.mode.unwrap_or_default().width + rect.x;
        let transfer = TransferToHost2d {
            rect,
            offset: u64::from(first_pixel) * u64::from(BYTES_PER_PIXEL),
            resource: FRAME,
            padding: 0,
        };
        self.adapter.post(NO_CONTEXT, &transfer)?;

        let flush = ResourceFlush {
            rect,
            resource: FRAME,
            padding: 0,
        };
        self.adapter.post(NO_CONTEXT, &flush)
    }

    /// Takes 64 by 64 pixels, and does not wait for them to arrive before it shows them.
    pub fn set_cursor(&mut self, pixels: &[u8], hot_x: u32, hot_y: u32) -> Result<()> {
        let backing = match self.cursor {
            Some(backing) => backing,
            None => self.create_cursor(pixels.len())?,
        };
        backing.write(pixels);

        let transfer = TransferToHost2d {
            rect: Rect::of_size(CURSOR_SIDE, CURSOR_SIDE),
            offset: 0,
            resource: CURSOR,
            padding: 0,
        };
        self.adapter.post(NO_CONTEXT, &transfer)?;

        let cursor = Cursor {
            resource: CURSOR,
            hot_x,
            hot_y,
            ..Cursor::default()
        };
        self.post_cursor(CommandType::UPDATE_CURSOR, &cursor)
    }

    fn create_cursor(&mut self, size: usize) -> Result<Backing> {
        let create = ResourceCreate2d {
            resource: CURSOR,
            format: PixelFormat::B8G8R8A8,
            width: CURSOR_SIDE,
            height: CURSOR_SIDE,
        };
        self.adapter.post(NO_CONTEXT, &create)?;

        let backing = Backing::new(&self.adapter, size)?;
        self.cursor = Some(backing);
        backing.attach(&self.adapter, CURSOR)?;
        Ok(backing)
    }

    /// Moves the cursor, or with `None` hides it.
    pub fn move_cursor(&self, position: Option<(i32, i32)>) -> Result<()> {
        let cursor = match position {
            Some((x, y)) => Cursor {
                resource: CURSOR,
                x,
                y,
                ..Cursor::default()
            },
            None => Cursor::default(),
        };
        self.post_cursor(CommandType::MOVE_CURSOR, &cursor)
    }

    fn post_cursor(&self, kind: CommandType, cursor: &Cursor) -> Result<()> {
        let request = self.adapter.send_cursor(kind, cursor)?;
        self.adapter.forget(request);
        Ok(())
    }

    /// Frees the framebuffer and turns the scanout off.
    pub fn stop(&mut self) -> Result<()> {
        self.free_framebuffer()?;
        self.adapter.post(NO_CONTEXT, &SetScanout::default())
    }

    fn free_framebuffer(&mut self) -> Result<()> {
        if self.mode.take().is_none() {
            return Ok(());
        }
        let detach = DetachBacking {
            resource: FRAME,
            padding: 0,
        };
        self.adapter.post(NO_CONTEXT, &detach)?;

        let unref = ResourceUnref {
            resource: FRAME,
            padding: 0,
        };
        self.adapter.post(NO_CONTEXT, &unref)
    }
}
