//! The driver that Windows uses before Triton is installed. It fences nothing, and reuses ids at
//! once.

use alloc::rc::Rc;

use despina_wire::gpu::{
    CommandType, ContextId, Cursor, DetachBacking, PixelFormat, Rect, ResourceCreate2d,
    ResourceFlush, ResourceId, ResourceUnref, ScanoutId, SetScanout, TransferToHost2d,
};

use super::{Adapter, Backing, Delivery, Driver};
use crate::{Platform, Result};

const FRAME: ResourceId = ResourceId(1);
const CURSOR: ResourceId = ResourceId(2);
const FRAME_SEGMENT_SIZE: usize = 16 << 20;
const CURSOR_SIDE: u32 = 64;
const NO_CONTEXT: ContextId = ContextId(0);

pub struct DisplayOnly {
    pub adapter: Rc<Adapter>,
    /// All of it backs the framebuffer, whatever the mode.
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

    /// The old framebuffer goes while it is still on the screen.
    pub fn set_mode(&mut self, width: u32, height: u32) -> Result<()> {
        self.free_framebuffer()?;
        let rect = *self.mode.insert(Rect::of_size(width, height));
        self.adapter.post(
            NO_CONTEXT,
            &ResourceCreate2d {
                resource: FRAME,
                format: PixelFormat::B8G8R8X8,
                width,
                height,
            },
        )?;
        self.frame_segment.attach(&self.adapter, FRAME)?;
        self.adapter.post(
            NO_CONTEXT,
            &SetScanout {
                rect,
                scanout: ScanoutId(0),
                resource: FRAME,
            },
        )?;
        self.present(rect)
    }

    pub fn present(&self, rect: Rect) -> Result<()> {
        let offset = u64::from(rect.y * self.mode.unwrap_or_default().width + rect.x) * 4;
        self.adapter.post(
            NO_CONTEXT,
            &TransferToHost2d {
                rect,
                offset,
                resource: FRAME,
                padding: 0,
            },
        )?;
        self.adapter.post(
            NO_CONTEXT,
            &ResourceFlush {
                rect,
                resource: FRAME,
                padding: 0,
            },
        )
    }

    /// Takes 64 by 64 pixels, and does not wait for them to arrive before it shows them.
    pub fn set_cursor(&mut self, pixels: &[u8], hot_x: u32, hot_y: u32) -> Result<()> {
        let (adapter, rect) = (&self.adapter, Rect::of_size(CURSOR_SIDE, CURSOR_SIDE));
        if self.cursor.is_none() {
            let Rect { width, height, .. } = rect;
            adapter.post(
                NO_CONTEXT,
                &ResourceCreate2d {
                    resource: CURSOR,
                    format: PixelFormat::B8G8R8A8,
                    width,
                    height,
                },
            )?;
            self.cursor
                .insert(Backing::new(adapter, pixels.len())?)
                .attach(adapter, CURSOR)?;
        }
        self.cursor.iter().for_each(|backing| backing.write(pixels));
        adapter.post(
            NO_CONTEXT,
            &TransferToHost2d {
                rect,
                offset: 0,
                resource: CURSOR,
                padding: 0,
            },
        )?;
        let cursor = Cursor {
            resource: CURSOR,
            hot_x,
            hot_y,
            ..Cursor::default()
        };
        adapter
            .send_cursor(CommandType::UPDATE_CURSOR, &cursor)
            .map(|ticket| adapter.forget(ticket))
    }

    pub fn move_cursor(&self, position: Option<(i32, i32)>) -> Result<()> {
        let cursor = position.map_or(Cursor::default(), |(x, y)| Cursor {
            resource: CURSOR,
            x,
            y,
            ..Cursor::default()
        });
        self.adapter
            .send_cursor(CommandType::MOVE_CURSOR, &cursor)
            .map(|ticket| self.adapter.forget(ticket))
    }

    pub fn stop(&mut self) -> Result<()> {
        self.free_framebuffer()?;
        self.adapter.post(NO_CONTEXT, &SetScanout::default())
    }

    fn free_framebuffer(&mut self) -> Result<()> {
        if self.mode.take().is_some() {
            self.adapter.post(
                NO_CONTEXT,
                &DetachBacking {
                    resource: FRAME,
                    padding: 0,
                },
            )?;
            self.adapter.post(
                NO_CONTEXT,
                &ResourceUnref {
                    resource: FRAME,
                    padding: 0,
                },
            )?;
        }
        Ok(())
    }
}
