//! The steps of setting up a draw that every scene takes.

use despina_driver::Result;
use despina_driver::neptune::Device;
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{
    Buffer, DepthStencilView, PixelShader, RenderTargetView, ShaderResourceView, Texture2D,
    VertexShader,
};
use despina_wire::neptune::types::{BindFlags, Usage, Viewport};
use despina_wire::neptune::{Blob, Id};

/// Shorthands for Direct3D calls that the scenes and the tests share.
pub trait Pipeline {
    fn vertex_shader(&mut self, code: &[u8]) -> Result<Id<VertexShader>>;
    fn pixel_shader(&mut self, code: &[u8]) -> Result<Id<PixelShader>>;
    /// Makes a dynamic constant buffer, and binds it to the first slot of both shaders.
    fn bound_constants(&mut self, size: usize) -> Result<Id<Buffer>>;
    fn shader_view(&mut self, texture: Id<Texture2D>) -> Result<Id<ShaderResourceView>>;
    /// Binds a view to the pixel shader's first slot.
    fn bind_picture(&mut self, view: Id<ShaderResourceView>) -> Result<()>;
    /// Draws into all of a texture from now on. As Triton does, this makes a view for each frame.
    fn target(
        &mut self,
        texture: Id<Texture2D>,
        size: [u32; 2],
        depth: Id<DepthStencilView>,
    ) -> Result<Id<RenderTargetView>>;
}

impl Pipeline for Device {
    fn vertex_shader(&mut self, code: &[u8]) -> Result<Id<VertexShader>> {
        self.create(|vertex_shader| device::CreateVertexShader {
            shader_bytecode: Blob(code),
            bytecode_length: code.len() as u64,
            class_linkage: Id::NULL,
            vertex_shader,
        })
    }

    fn pixel_shader(&mut self, code: &[u8]) -> Result<Id<PixelShader>> {
        self.create(|pixel_shader| device::CreatePixelShader {
            shader_bytecode: Blob(code),
            bytecode_length: code.len() as u64,
            class_linkage: Id::NULL,
            pixel_shader,
        })
    }

    fn bound_constants(&mut self, size: usize) -> Result<Id<Buffer>> {
        let buffer = self.buffer(
            BindFlags::CONSTANT_BUFFER,
            Usage::DYNAMIC,
            &alloc::vec![0; size],
        )?;
        self.run(&context::VSSetConstantBuffers {
            start_slot: 0,
            num_buffers: 1,
            constant_buffers: &[buffer],
        })?;
        self.run(&context::PSSetConstantBuffers {
            start_slot: 0,
            num_buffers: 1,
            constant_buffers: &[buffer],
        })?;
        Ok(buffer)
    }

    fn shader_view(&mut self, texture: Id<Texture2D>) -> Result<Id<ShaderResourceView>> {
        self.create(|view| device::CreateShaderResourceView {
            resource: texture.upcast(),
            desc: None,
            view,
        })
    }

    fn bind_picture(&mut self, view: Id<ShaderResourceView>) -> Result<()> {
        self.run(&context::PSSetShaderResources {
            start_slot: 0,
            num_views: 1,
            shader_resource_views: &[view],
        })
    }

    fn target(
        &mut self,
        texture: Id<Texture2D>,
        size: [u32; 2],
        depth: Id<DepthStencilView>,
    ) -> Result<Id<RenderTargetView>> {
        let view = self.create(|view| device::CreateRenderTargetView {
            resource: texture.upcast(),
            desc: None,
            view,
        })?;
        self.run(&context::OMSetRenderTargets {
            num_views: 1,
            render_target_views: &[view],
            depth_stencil_view: depth,
        })?;
        let viewport = Viewport {
            width: size[0] as f32,
            height: size[1] as f32,
            max_depth: 1.0,
            ..Viewport::default()
        };
        self.run(&context::RSSetViewports {
            num_viewports: 1,
            viewports: &[viewport],
        })?;
        Ok(view)
    }
}
