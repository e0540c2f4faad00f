//! Finds out from a stream's commands which texture holds its picture.

use std::collections::HashMap;

use despina_wire::neptune::calls::device::CreateRenderTargetView;
use despina_wire::neptune::calls::device_child::SetPrivateData;
use despina_wire::neptune::calls::device_context::{
    ClearRenderTargetView, OMSetRenderTargets, OMSetRenderTargetsAndUnorderedAccessViews,
};
use despina_wire::neptune::calls::device3::CreateRenderTargetView1;
use despina_wire::neptune::calls::{
    d3d12_device, d3d12_graphics_command_list as list, d3d12_object,
};
use despina_wire::neptune::capture::PRESENTED_FRAME;
use despina_wire::neptune::d3d12::CpuDescriptor;
use despina_wire::neptune::{Call, Command, ObjectId, Reader};

/// Follows a stream's render targets and presents.
pub(super) struct PictureTracker {
    /// The texture that the user has named.
    chosen: Option<ObjectId>,
    /// The texture that our Wine libraries last showed in a window.
    last_presented: Option<ObjectId>,
    last_target: Option<ObjectId>,
    /// The resource of each render target view. A release need not be an id's last, so none is
    /// forgotten.
    view_resources: HashMap<ObjectId, ObjectId>,
    /// The same for Direct3D 12, whose views are descriptors.
    descriptor_resources: HashMap<CpuDescriptor, ObjectId>,
}

impl PictureTracker {
    pub(super) fn new(chosen: Option<ObjectId>) -> Self {
        Self {
            chosen,
            last_presented: None,
            last_target: None,
            view_resources: HashMap::new(),
            descriptor_resources: HashMap::new(),
        }
    }

    /// Returns the texture to save if the stream ended here.
    pub(super) fn picture(&self) -> Option<ObjectId> {
        self.chosen.or(self.last_presented).or(self.last_target)
    }

    fn observe_d3d12(&mut self, command: Command<'_>) {
        if let Some(call) = decode::<d3d12_device::CreateRenderTargetView>(command) {
            self.descriptor_resources
                .insert(call.descriptor, call.resource.erase());
        } else if let Some(descriptor) = target_descriptor(command)
            && let Some(&resource) = self.descriptor_resources.get(&descriptor)
        {
            self.last_target = Some(resource);
        } else if let Some(call) = decode::<d3d12_object::SetPrivateData>(command)
            && call.guid == Some(PRESENTED_FRAME)
        {
            self.last_presented = Some(command.header.object);
        }
    }

    pub(super) fn observe(&mut self, command: Command<'_>) {
        if command.header.kind.is_d3d12() {
            self.observe_d3d12(command);
        } else if let Some(call) = decode::<CreateRenderTargetView>(command) {
            self.view_resources
                .insert(call.view.erase(), call.resource.erase());
        } else if let Some(call) = decode::<CreateRenderTargetView1>(command) {
            self.view_resources
                .insert(call.view.erase(), call.resource.erase());
        } else if let Some(view) = target_view(command)
            && let Some(&resource) = self.view_resources.get(&view)
        {
            self.last_target = Some(resource);
        } else if let Some(call) = decode::<SetPrivateData>(command)
            && call.guid == Some(PRESENTED_FRAME)
        {
            self.last_presented = Some(command.header.object);
        }
    }
}

/// Returns the render target view that a command binds first, or clears.
fn target_view(command: Command<'_>) -> Option<ObjectId> {
    let view = if let Some(call) = decode::<OMSetRenderTargets>(command) {
        *call.render_target_views.first()?
    } else if let Some(call) = decode::<OMSetRenderTargetsAndUnorderedAccessViews>(command) {
        *call.render_target_views.first()?
    } else {
        decode::<ClearRenderTargetView>(command)?.render_target_view
    };
    Some(view.erase())
}

/// The same for Direct3D 12.
fn target_descriptor(command: Command<'_>) -> Option<CpuDescriptor> {
    match decode::<list::OMSetRenderTargets>(command) {
        Some(call) => call.targets.first().copied(),
        None => Some(decode::<list::ClearRenderTargetView>(command)?.view),
    }
}

/// Decodes a command, if it is this call.
fn decode<'a, C: Call<'a>>(command: Command<'a>) -> Option<C> {
    if command.header.kind != C::TYPE {
        return None;
    }
    C::decode(&mut Reader::new(command.body)).ok()
}
