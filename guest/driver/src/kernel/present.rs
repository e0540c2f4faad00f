//! The two ways in which WDDM presents: a flip puts an allocation on the screen, and a blit copies
//! one allocation to another. Blits are all that Triton uses virgl for.

use alloc::vec::Vec;

use despina_wire::gpu::{
    Rect, ResourceFlush, ResourceId, ScanoutId, SetScanout, SetScanoutBlob, Submit,
    TransferFromHost3d, TransferToHost3d,
};
use despina_wire::virgl::{CopyRegion, SetType};
use zerocopy::IntoBytes;

use super::adapter::{Adapter, NO_CONTEXT};
use super::allocation::{Allocation, Surface};
use super::guest_device::GuestDevice;
use super::requests::RequestId;
use crate::Result;
use crate::size::size_u32;

/// Triton drives no other scanout.
const SCANOUT: ScanoutId = ScanoutId(0);

impl Adapter {
    /// Sets the scanout and flushes it. Windows waits for neither request. Returns the flush.
    pub fn flip(&self, source: &Allocation) -> Result<RequestId> {
        let rect = match source {
            Allocation::Primary(surface) | Allocation::Paged(surface) => {
                self.scan_out_surface(surface)?
            }
            Allocation::Texture(texture) => self.scan_out_texture(texture)?,
        };
        let flush = ResourceFlush {
            rect,
            resource: source.resource(),
            padding: 0,
        };
        self.send(NO_CONTEXT, &flush, &[])
    }

    fn scan_out_surface(&self, surface: &Surface) -> Result<Rect> {
        let rect = Rect::of_size(surface.width, surface.height);
        let set_scanout = SetScanout {
            rect,
            scanout: SCANOUT,
            resource: surface.resource,
        };
        self.post(NO_CONTEXT, &set_scanout)?;
        Ok(rect)
    }

    fn scan_out_texture(&self, texture: &SetType) -> Result<Rect> {
        let rect = Rect::of_size(texture.width, texture.height);
        let set_scanout = SetScanoutBlob {
            rect,
            scanout: SCANOUT,
            resource: texture.resource,
            width: texture.width,
            height: texture.height,
            format: texture.format,
            padding: 0,
            strides: [texture.stride, 0, 0, 0],
            offsets: [texture.offset, 0, 0, 0],
        };
        self.post(NO_CONTEXT, &set_scanout)?;
        Ok(rect)
    }
}

impl GuestDevice {
    /// Copies each dirty rectangle to the same place in the destination.
    pub fn blit(
        &self,
        source: &Allocation,
        destination: &Allocation,
        dirty: &[Rect],
    ) -> Result<()> {
        let Some(bounds) = dirty.iter().copied().reduce(|all, rect| all.union(&rect)) else {
            return Ok(());
        };
        if !self.has_shadow.get() {
            self.create_shadow("virgl-gdi-blt")?;
        }

        let mut first_uses = alloc::vec![source, destination];
        first_uses.retain(|allocation| !self.is_attached_to(self.shadow, allocation.resource()));
        for allocation in &first_uses {
            self.attach_to(self.shadow, allocation.resource())?;
        }

        if let Allocation::Paged(surface) = source {
            let transfer = surface.transfer(bounds);
            self.adapter
                .call(self.shadow, &TransferToHost3d { transfer })?;
        }
        // A blob has no type, so virgl is told once how to see it as an image.
        for allocation in first_uses {
            if let Allocation::Texture(set_type) = allocation {
                self.submit_virgl(&[SetType::FIRST_WORD.as_bytes(), set_type.as_bytes()].concat())?;
            }
        }

        self.submit_virgl(&copy_commands(
            source.resource(),
            destination.resource(),
            dirty,
        ))?;

        if let Allocation::Paged(surface) = destination {
            let transfer = surface.transfer(bounds);
            self.adapter
                .call(self.shadow, &TransferFromHost3d { transfer })?;
        }
        Ok(())
    }

    /// Submits virgl commands to the shadow context, and waits for them.
    pub fn submit_virgl(&self, commands: &[u8]) -> Result<()> {
        let submit = Submit {
            size: size_u32(commands.len()),
            padding: 0,
        };
        let request = self.adapter.send(self.shadow, &submit, commands)?;
        self.adapter.wait(request)?.check()?;
        Ok(())
    }
}

/// Encodes one virgl copy for each rectangle.
fn copy_commands(source: ResourceId, destination: ResourceId, rects: &[Rect]) -> Vec<u8> {
    let mut commands = Vec::new();
    for rect in rects {
        let copy = CopyRegion {
            source,
            source_x: rect.x.cast_signed(),
            source_y: rect.y.cast_signed(),
            destination,
            destination_x: rect.x.cast_signed(),
            destination_y: rect.y.cast_signed(),
            width: rect.width.cast_signed(),
            height: rect.height.cast_signed(),
            depth: 1,
            ..Default::default()
        };
        commands.extend_from_slice(CopyRegion::FIRST_WORD.as_bytes());
        commands.extend_from_slice(copy.as_bytes());
    }
    commands
}
