//! A Direct3D 11 swap chain's textures.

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
use crate::calls::resources::create_texture;
use crate::calls::surfaces::staging_desc;
use crate::calls::usage::{bind_flags_for, note_swap_chain_usage};
use crate::com::Object;

pub(super) const MAX_BUFFERS: u32 = 16;
const ONE_SAMPLE: SampleDesc = SampleDesc {
    count: 1,
    quality: 0,
};

pub(super) struct Buffers {
    pub(super) layout: PixelLayout,
    desc: Texture2dDesc,
    /// The buffers that the program can get. It draws in the first. A swap chain that discards its
    /// frames needs no more.
    visible: Vec<Arc<Object>>,
    /// This texture holds the first buffer's contents while the others move up.
    spare: Option<Arc<Object>>,
    /// Whether a frame has reached the last of the visible buffers.
    has_rotated: bool,
    /// Buffers with several samples are resolved into this texture.
    resolved: Option<Arc<Object>>,
    /// There is a staging texture for each frame that can be on its way to the window. They are
    /// made as they are needed.
    staging: Vec<Arc<Object>>,
}

fn buffer_desc(chain: &DXGI_SWAP_CHAIN_DESC1) -> Texture2dDesc {
    let mut misc_flags = MiscFlags::empty();
    let is_for_gdi = chain.Flags & DXGI_SWAP_CHAIN_FLAG_GDI_COMPATIBLE.0.cast_unsigned() != 0;
    misc_flags.set(MiscFlags::GDI_COMPATIBLE, is_for_gdi);
    Texture2dDesc {
        width: chain.Width,
        height: chain.Height,
        mip_levels: 1,
        array_size: 1,
        format: Format(chain.Format.0.cast_unsigned()),
        sample_desc: SampleDesc {
            count: chain.SampleDesc.Count,
            quality: chain.SampleDesc.Quality,
        },
        bind_flags: bind_flags_for(chain.BufferUsage),
        misc_flags,
        ..Texture2dDesc::default()
    }
}

impl Buffers {
    pub(super) fn new(device: &Object, chain: &DXGI_SWAP_CHAIN_DESC1) -> Result<Self, HResult> {
        let desc = buffer_desc(chain);
        let layout = PixelLayout::of(desc.format).ok_or(HResult::INVALID_CALL)?;
        if chain.BufferCount > MAX_BUFFERS {
            return Err(HResult::INVALID_CALL);
        }

        let mut count = 1;
        let mut usage = DXGI_USAGE_BACK_BUFFER;
        match chain.SwapEffect {
            DXGI_SWAP_EFFECT_SEQUENTIAL | DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL => {
                count = chain.BufferCount.max(1)
            }
            _ => usage |= DXGI_USAGE_DISCARD_ON_PRESENT,
        }
        let mut visible = Vec::new();
        for _ in 0..count {
            let buffer = create_texture(device, &desc)?;
            note_swap_chain_usage(&buffer, usage);
            visible.push(buffer);
        }

        let mut spare = None;
        if count > 1 {
            spare = Some(create_texture(device, &desc)?);
        }
        let single_sampled = Texture2dDesc {
            sample_desc: ONE_SAMPLE,
            ..desc
        };
        let mut resolved = None;
        if desc.sample_desc.count > 1 {
            resolved = Some(create_texture(device, &single_sampled)?);
        }

        Ok(Self {
            layout,
            desc: single_sampled,
            visible,
            spare,
            has_rotated: false,
            resolved,
            staging: Vec::new(),
        })
    }

    /// Finds a staging texture that no frame is using, or makes one.
    fn free_staging(&mut self, device: &Object) -> Result<Arc<Object>, HResult> {
        for staging in &self.staging {
            if Arc::strong_count(staging) == 1 {
                return Ok(staging.clone());
            }
        }
        let staging = create_texture(device, &staging_desc(&self.desc))?;
        self.staging.push(staging.clone());
        Ok(staging)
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
        let staging = self.free_staging(device)?;
        let mut frame = &self.visible[0];
        if let Some(resolved) = &self.resolved {
            context.send(&ResolveSubresource {
                dst_resource: resolved.id(),
                src_resource: frame.id(),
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
