//! A swap chain's textures.

use alloc::sync::Arc;
use alloc::vec::Vec;

use despina_wire::neptune::HResult;
use despina_wire::neptune::calls::device_context::{
    CopyResource, CopySubresourceRegion, ResolveSubresource,
};
use despina_wire::neptune::types::{Format, MiscFlags, SampleDesc, Texture2dDesc};
use windows::Win32::Graphics::Dxgi::{
    DXGI_SWAP_CHAIN_DESC1, DXGI_SWAP_CHAIN_FLAG_GDI_COMPATIBLE, DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL,
    DXGI_SWAP_EFFECT_SEQUENTIAL, DXGI_USAGE_BACK_BUFFER, DXGI_USAGE_DISCARD_ON_PRESENT,
};

use super::changes::{Changes, Patch};
use super::paint::PixelLayout;
use crate::calls::{bind_flags_for, create_texture, note_swap_chain_usage, staging_desc};
use crate::com::Object;

const MAX_BUFFERS: u32 = 16;
const ONE_SAMPLE: SampleDesc = SampleDesc {
    count: 1,
    quality: 0,
};

pub(super) struct Buffers {
    pub(super) layout: PixelLayout,
    desc: Texture2dDesc,
    /// Those that the program can get. It draws in the first. A swap chain that discards its frames
    /// needs no more.
    visible: Vec<Arc<Object>>,
    /// Holds the first while the others move up.
    spare: Option<Arc<Object>>,
    /// Whether a frame has reached the last of them.
    has_rotated: bool,
    /// For buffers with several samples.
    resolved: Option<Arc<Object>>,
    /// One for each frame that can be on its way to the window. They are made as they are needed.
    staging: Vec<Arc<Object>>,
}

impl Buffers {
    pub(super) fn new(device: &Object, chain: &DXGI_SWAP_CHAIN_DESC1) -> Result<Self, HResult> {
        let format = Format(chain.Format.0.cast_unsigned());
        let layout = PixelLayout::of(format)
            .filter(|_| chain.BufferCount <= MAX_BUFFERS)
            .ok_or(HResult::INVALID_CALL)?;
        let mut desc = Texture2dDesc {
            width: chain.Width,
            height: chain.Height,
            mip_levels: 1,
            array_size: 1,
            format,
            sample_desc: SampleDesc {
                count: chain.SampleDesc.Count,
                quality: chain.SampleDesc.Quality,
            },
            bind_flags: bind_flags_for(chain.BufferUsage),
            ..Texture2dDesc::default()
        };
        let is_for_gdi = chain.Flags & DXGI_SWAP_CHAIN_FLAG_GDI_COMPATIBLE.0.cast_unsigned() != 0;
        desc.misc_flags.set(MiscFlags::GDI_COMPATIBLE, is_for_gdi);

        let keeps_frames = [
            DXGI_SWAP_EFFECT_SEQUENTIAL,
            DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL,
        ]
        .contains(&chain.SwapEffect);
        let count = if keeps_frames {
            chain.BufferCount.max(1)
        } else {
            1
        };
        let visible: Vec<_> = (0..count)
            .map(|_| create_texture(device, &desc))
            .collect::<Result<_, _>>()?;
        let usage = if keeps_frames {
            DXGI_USAGE_BACK_BUFFER
        } else {
            DXGI_USAGE_BACK_BUFFER | DXGI_USAGE_DISCARD_ON_PRESENT
        };
        for buffer in &visible {
            note_swap_chain_usage(buffer, usage);
        }
        let spare = (count > 1)
            .then(|| create_texture(device, &desc))
            .transpose()?;
        let single = Texture2dDesc {
            sample_desc: ONE_SAMPLE,
            ..desc
        };
        let resolved = (desc.sample_desc.count > 1)
            .then(|| create_texture(device, &single))
            .transpose()?;
        Ok(Self {
            layout,
            desc: single,
            visible,
            spare,
            has_rotated: false,
            resolved,
            staging: Vec::new(),
        })
    }

    pub(super) fn get(&self, index: u32) -> Option<&Object> {
        self.visible.get(index as usize).map(Arc::as_ref)
    }

    /// Fills in, from the last frame, what the program has not drawn. A lone buffer has that
    /// already.
    pub(super) fn complete_frame(&self, context: &Object, changes: &Changes) {
        let (Some(spare), [frame, .., last]) = (&self.spare, &self.visible[..]) else {
            return;
        };
        if !self.has_rotated || self.resolved.is_some() {
            return;
        }
        copy(context, spare, last);
        if let Some(scrolled) = &changes.scrolled {
            copy_patch(context, spare, last, scrolled);
        }
        for dirty in &changes.dirty {
            copy_patch(context, spare, frame, dirty);
        }
        copy(context, frame, spare);
    }

    /// Copies the frame to a staging texture, which is in use until the caller drops it.
    pub(super) fn copy_frame(
        &mut self,
        device: &Object,
        context: &Object,
    ) -> Result<Arc<Object>, HResult> {
        let staging = match self
            .staging
            .iter()
            .find(|staging| Arc::strong_count(staging) == 1)
        {
            Some(free) => free.clone(),
            None => {
                let new = create_texture(device, &staging_desc(&self.desc))?;
                self.staging.push(new.clone());
                new
            }
        };
        let mut frame = &self.visible[0];
        if let Some(resolved) = &self.resolved {
            let (dst_resource, src_resource) = (resolved.id(), frame.id());
            context.send(&ResolveSubresource {
                dst_resource,
                src_resource,
                format: self.desc.format,
                ..Default::default()
            });
            frame = resolved;
        }
        copy(context, &staging, frame);
        Ok(staging)
    }

    /// Gives each buffer the contents of the next, and the last those of the first. The program's
    /// views must go on naming the same places, so the contents move rather than the textures.
    pub(super) fn rotate(&mut self, context: &Object) {
        let Some(spare) = &self.spare else { return };
        let mut vacant = spare;
        for buffer in self.visible.iter().chain([spare]) {
            copy(context, vacant, buffer);
            vacant = buffer;
        }
        self.has_rotated = true;
    }
}

fn copy_patch(context: &Object, to: &Object, from: &Object, patch: &Patch) {
    context.send(&CopySubresourceRegion {
        dst_resource: to.id(),
        dst_x: patch.to[0],
        dst_y: patch.to[1],
        src_resource: from.id(),
        src_box: Some(patch.from),
        ..Default::default()
    });
}

fn copy(context: &Object, to: &Object, from: &Object) {
    context.send(&CopyResource {
        dst_resource: to.id(),
        src_resource: from.id(),
    });
}
