//! Steps of set-up that tests repeat. Each is a call or two, and panics if it cannot be sent.

use despina_driver::neptune::Device;
use despina_test_support::shaders;
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{
    Buffer, CommandList, DeviceContext, RenderTargetView, Resource,
};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, Format, PrimitiveTopology, RenderTargetViewDesc, RtvDimension,
    SampleDesc, Texture2dDesc, Usage,
};
use despina_wire::neptune::{Blob, Bool, Id};

/// The same description, with four samples.
pub(crate) fn multisampled(desc: Texture2dDesc) -> Texture2dDesc {
    let sample_desc = SampleDesc {
        count: 4,
        quality: 0,
    };
    Texture2dDesc {
        sample_desc,
        ..desc
    }
}

pub(crate) trait Shorthands {
    fn create_buffer(&mut self, desc: BufferDesc) -> Id<Buffer>;
    /// Makes a vertex buffer of 64 zeros.
    fn vertex_buffer(&mut self) -> Id<Buffer>;
    fn target_view(
        &mut self,
        resource: Id<Resource>,
        format: Format,
        view_dimension: RtvDimension,
        range: [u32; 3],
    ) -> Id<RenderTargetView>;
    fn clear_target(&mut self, view: Id<RenderTargetView>, color_rgba: [f32; 4]);
    fn resolve(&mut self, to: Id<Resource>, from: Id<Resource>, format: Format);
    fn set_topology(&mut self, topology: PrimitiveTopology);
    fn draw_one_vertex(&mut self);
    /// Binds a hull shader and a domain shader that make a grid from each point.
    fn use_tessellation(&mut self);
    fn use_compute_shader(&mut self, code: &[u8]);
    fn deferred_context(&mut self) -> Id<DeviceContext>;
    /// Ends the recording of `self.context`, which must be deferred.
    fn finish_list(&mut self, restore_state: Bool) -> Id<CommandList>;
    fn execute_list(&mut self, command_list: Id<CommandList>);
}

impl Shorthands for Device {
    fn create_buffer(&mut self, desc: BufferDesc) -> Id<Buffer> {
        let create = |buffer| device::CreateBuffer {
            desc: Some(desc),
            buffer,
            ..Default::default()
        };
        self.create(create).unwrap()
    }

    fn vertex_buffer(&mut self) -> Id<Buffer> {
        self.buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[0; 64])
            .unwrap()
    }

    fn target_view(
        &mut self,
        resource: Id<Resource>,
        format: Format,
        view_dimension: RtvDimension,
        range: [u32; 3],
    ) -> Id<RenderTargetView> {
        let desc = Some(RenderTargetViewDesc {
            format,
            view_dimension,
            range,
        });
        let create = |view| device::CreateRenderTargetView {
            resource,
            desc,
            view,
        };
        self.create(create).unwrap()
    }

    fn clear_target(&mut self, view: Id<RenderTargetView>, color_rgba: [f32; 4]) {
        let clear = context::ClearRenderTargetView {
            render_target_view: view,
            color_rgba,
        };
        self.run(&clear).unwrap();
    }

    fn resolve(&mut self, to: Id<Resource>, from: Id<Resource>, format: Format) {
        let resolve = context::ResolveSubresource {
            dst_resource: to,
            src_resource: from,
            format,
            ..Default::default()
        };
        self.run(&resolve).unwrap();
    }

    fn set_topology(&mut self, topology: PrimitiveTopology) {
        let set = context::IASetPrimitiveTopology { topology };
        self.run(&set).unwrap();
    }

    fn draw_one_vertex(&mut self) {
        let draw = context::Draw {
            vertex_count: 1,
            start_vertex_location: 0,
        };
        self.run(&draw).unwrap();
    }

    fn use_tessellation(&mut self) {
        let create = |hull_shader| device::CreateHullShader {
            shader_bytecode: Blob(shaders::GRID_HULL),
            bytecode_length: shaders::GRID_HULL.len() as u64,
            class_linkage: Id::NULL,
            hull_shader,
        };
        let set = context::HSSetShader {
            hull_shader: self.create(create).unwrap(),
            ..Default::default()
        };
        self.run(&set).unwrap();

        let create = |domain_shader| device::CreateDomainShader {
            shader_bytecode: Blob(shaders::GRID_DOMAIN),
            bytecode_length: shaders::GRID_DOMAIN.len() as u64,
            class_linkage: Id::NULL,
            domain_shader,
        };
        let set = context::DSSetShader {
            domain_shader: self.create(create).unwrap(),
            ..Default::default()
        };
        self.run(&set).unwrap();
        self.set_topology(PrimitiveTopology::PATCHLIST_1);
    }

    fn use_compute_shader(&mut self, code: &[u8]) {
        let create = |compute_shader| device::CreateComputeShader {
            shader_bytecode: Blob(code),
            bytecode_length: code.len() as u64,
            class_linkage: Id::NULL,
            compute_shader,
        };
        let set = context::CSSetShader {
            compute_shader: self.create(create).unwrap(),
            ..Default::default()
        };
        self.run(&set).unwrap();
    }

    fn deferred_context(&mut self) -> Id<DeviceContext> {
        let create = |deferred_context| device::CreateDeferredContext {
            context_flags: 0,
            deferred_context,
        };
        self.create(create).unwrap()
    }

    fn finish_list(&mut self, restore_state: Bool) -> Id<CommandList> {
        let command_list = self.process().new_id();
        let finish = context::FinishCommandList {
            restore_deferred_context_state: restore_state,
            command_list,
        };
        self.run(&finish).unwrap();
        command_list
    }

    fn execute_list(&mut self, command_list: Id<CommandList>) {
        let execute = context::ExecuteCommandList {
            command_list,
            restore_context_state: Bool::TRUE,
        };
        self.run(&execute).unwrap();
    }
}

/// Makes the calls on the immediate context, or else records them on a deferred one and then runs
/// its list.
pub(crate) fn on_context(device: &mut Device, is_deferred: bool, calls: impl FnOnce(&mut Device)) {
    if !is_deferred {
        return calls(device);
    }
    let deferred = device.deferred_context();
    let immediate = std::mem::replace(&mut device.context, Id::new(deferred.erase()));
    calls(device);
    let command_list = device.finish_list(Bool::FALSE);
    device.context = immediate;
    device.execute_list(command_list);
    device.release(command_list).unwrap();
    device.release(deferred).unwrap();
}
