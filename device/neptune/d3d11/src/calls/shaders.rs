//! Creating shaders. `despina-dxbc` checks the guest's bytecode, and DXVK gets what that returns.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_dxbc::{Stage, prepare_shader};
use despina_ring::Naming;
use despina_wire::neptune::calls::device;
use despina_wire::neptune::interfaces::Device;
use despina_wire::neptune::{HResult, Interface, ObjectId};

use super::arguments::{counted, object_or_null};
use super::handler::Handle;
use super::returned::{Returned, only_validated};
use crate::error::CallError;
use crate::executor::Executor;

/// Each line names a call, DXVK's method for it, the parameter that has the new id, the new
/// object's interface, and the stage.
macro_rules! shader_creations {
    ($($call:ident => $method:ident, $id:ident, $interface:ident, $stage:ident;)*) => {$(
        impl<'a> Handle<'a> for device::$call<'a> {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<HResult, CallError> {
                let device = executor.objects.target::<Device>(target)?;
                let linkage = object_or_null(device.optional_argument(self.class_linkage)?);
                let length = self.bytecode_length;
                let code = counted(&self.shader_bytecode, length, false, "shader_bytecode")?;
                let code = prepare_shader(code, Stage::$stage, executor.backend.processor())?;

                let mut shader = Returned::one();
                // SAFETY: the code has the length given, and the linkage is null or the device's.
                let result = unsafe {
                    device.$method(code.as_ptr(), code.len() as u64, linkage, shader.storage())
                };
                let interface = Interface::$interface;
                // SAFETY: the method has stored null, or a new reference to that interface.
                unsafe { shader.adopt(executor, target, self.$id, interface, Naming::AsOffered) };
                Ok(only_validated(result, self.$id))
            }
        }
    )*};
}

shader_creations! {
    CreateVertexShader => create_vertex_shader, vertex_shader, VertexShader, Vertex;
    CreateHullShader => create_hull_shader, hull_shader, HullShader, Hull;
    CreateDomainShader => create_domain_shader, domain_shader, DomainShader, Domain;
    CreateGeometryShader => create_geometry_shader, geometry_shader, GeometryShader, Geometry;
    CreatePixelShader => create_pixel_shader, pixel_shader, PixelShader, Pixel;
    CreateComputeShader => create_compute_shader, compute_shader, ComputeShader, Compute;
}
