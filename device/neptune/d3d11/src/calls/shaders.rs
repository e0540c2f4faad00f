//! Creating shaders. `despina-dxbc` checks the guest's bytecode, and DXVK gets what that returns.
//!
//! Both can take many milliseconds, so they run as a job.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_com::{Com, Raw, Ref};
use despina_dxbc::{Stage, prepare_shader};
use despina_ring::{CallError, Naming};
use despina_wire::neptune::calls::device;
use despina_wire::neptune::interfaces::{self, ClassLinkage, Device, Device5};
use despina_wire::neptune::{HResult, Id, InterfaceType, ObjectId};

use super::arguments::{bad_shader, counted, object_or_null};
use super::handler::Handle;
use super::returned::only_validated;
use crate::executor::Executor;
use crate::objects::Object;

/// One of DXVK's methods that create a shader: it takes the code and its length, a class linkage,
/// and the place for the shader.
type CreateShader = unsafe fn(Ref<'_, Device5>, *const u8, u64, Raw, *mut Raw) -> HResult;

/// What a call to create a shader asks for.
struct ShaderCreation<'a, I> {
    stage: Stage,
    code: &'a [u8],
    linkage: Id<ClassLinkage>,
    id: Id<I>,
}

/// # Safety
/// `create` makes a shader of that stage, whose interface is `I`.
unsafe fn create_shader<I: InterfaceType + 'static>(
    executor: &mut Executor,
    target: ObjectId,
    creation: ShaderCreation<'_, I>,
    create: CreateShader,
) -> Result<HResult, CallError> {
    let linkage = executor
        .objects
        .target::<Device>(target)?
        .optional_argument(creation.linkage)?
        .map(Ref::to_owned);
    let device = executor.objects.device_of(target)?;
    let processor = executor.backend.processor();
    let stage = creation.stage;
    let code = creation.code.to_vec();

    let shader = executor.run_unlocked(move || -> Result<Object, CallError> {
        // A local is released before the device that the closure has.
        let linkage = linkage;
        let code = prepare_shader(&code, stage, processor).map_err(bad_shader)?;
        let raw_linkage = object_or_null(linkage.as_ref().map(Com::get));
        // SAFETY: the code has the length given, the linkage is null or the device's, and the
        // method stores a new reference to an `I`.
        let shader = unsafe {
            Com::<I>::receive(|output| {
                create(
                    device.d3d11(),
                    code.as_ptr(),
                    code.len() as u64,
                    raw_linkage,
                    output,
                )
            })
        }?;
        Ok(Object::new(shader, Some(device.clone())))
    })??;

    let objects = &mut executor.objects;
    objects.insert(creation.id.erase(), shader, Naming::AsOffered);
    Ok(only_validated(HResult::OK, creation.id))
}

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
                let length = self.bytecode_length;
                let creation = ShaderCreation::<interfaces::$interface> {
                    stage: Stage::$stage,
                    code: counted(&self.shader_bytecode, length, false, "shader_bytecode")?,
                    linkage: self.class_linkage,
                    id: self.$id,
                };
                // SAFETY: the method is the one for that stage and interface, and gets the
                // arguments that it is given.
                unsafe {
                    create_shader(executor, target, creation, |device, code, length, linkage, output| {
                        device.$method(code, length, linkage, output)
                    })
                }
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
