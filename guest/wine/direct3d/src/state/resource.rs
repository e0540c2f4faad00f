//! What the guest keeps for a buffer or a texture.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicBool, AtomicU32};

use despina_wire::neptune::HResult;
use once_cell::race::OnceBox;

use super::gdi_surface::GdiSurface;
use super::layout::Layout;
use super::mapping::Mappings;
use super::sharing::SharingState;
use crate::com::Object;
use crate::system::sync::Mutex;

#[derive(Default)]
pub(crate) struct ResourceState {
    layout: OnceBox<Option<Layout>>,
    /// The immediate context's mappings of the resource.
    pub(crate) mappings: Mutex<Mappings>,
    /// Whether anything but those mappings has written to the resource.
    pub(crate) has_other_writers: AtomicBool,
    pub(crate) sharing: SharingState,
    /// The `DXGI_USAGE` that only a swap chain's buffers have.
    pub(crate) swap_chain_usage: AtomicU32,
    pub(crate) gdi_surface: Mutex<Option<GdiSurface>>,
}

fn state_of(resource: &Object) -> Result<&ResourceState, HResult> {
    resource.state().ok_or(HResult::INVALID_ARG)
}

/// A resource's state and its layout, which the host is asked for the first time.
pub(crate) fn state_and_layout(resource: &Object) -> Result<(&ResourceState, Layout), HResult> {
    let state = state_of(resource)?;
    let layout = state.layout.get_or_init(|| Box::new(Layout::of(resource)));
    Ok((state, layout.ok_or(HResult::INVALID_ARG)?))
}

pub(crate) fn sharing_of(texture: &Object) -> Result<&SharingState, HResult> {
    Ok(&state_of(texture)?.sharing)
}
