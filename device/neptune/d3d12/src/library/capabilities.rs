//! What one of the library's devices can do.

#![expect(unsafe_code, reason = "calls the library")]

use std::fmt;

use despina_wire::neptune::d3d12::D3d12Feature;
use despina_wire::neptune::types::{FeatureLevel, Format};
use despina_wire::neptune::{Bool, HResult};
use zerocopy::{FromBytes, transmute};

use super::device::LibraryDevice;
use super::load::{Vkd3d, Vkd3dError};

/// A `D3D_SHADER_MODEL` has a hexadecimal digit for each of its two numbers.
const SHADER_MODEL_5_1: u32 = 0x51;
const SHADER_MODEL_6_0: u32 = 0x60;
const SHADER_MODEL_6_6: u32 = 0x66;

/// `D3D12_FEATURE_DATA_D3D12_OPTIONS`.
#[derive(FromBytes)]
#[repr(C)]
struct Options {
    _doubles: Bool,
    _logic_operations: Bool,
    _min_precision: u32,
    _tiled_resources_tier: u32,
    binding_tier: u32,
    _stencil_reference: Bool,
    typed_uav_loads: Bool,
    rasterizer_ordered_views: Bool,
    conservative_rasterization_tier: u32,
    _rest: [u32; 6],
}

/// `D3D12_FEATURE_DATA_FEATURE_LEVELS`.
#[repr(C)]
struct Levels {
    count: u32,
    requested: *const FeatureLevel,
    highest: FeatureLevel,
}

/// What a library can do on this GPU. Its text is for people.
pub struct Capabilities {
    pub(crate) level: FeatureLevel,
    shader_model: u32,
    options: Options,
}

impl Capabilities {
    /// Makes a device, as a guest would, and asks that.
    pub fn of(library: &'static Vkd3d) -> Result<Self, Vkd3dError> {
        let device = LibraryDevice::new(library, None).map_err(Vkd3dError::Failed)?;
        let capabilities = device.capabilities().map_err(Vkd3dError::Failed);
        // The process may end next, which the library's threads must not meet.
        let timeline = device.timeline.clone();
        drop(device);
        timeline.wait(std::time::Duration::from_secs(5));
        capabilities
    }

    /// With DXIL, Triton claims level 12_1 whatever the host has. So that is allowed only where it
    /// would claim as much anyway.
    pub fn allow_dxil_in_triton(&self) -> bool {
        self.shader_model >= SHADER_MODEL_6_0 && self.level_in_triton() == FeatureLevel::LEVEL_12_1
    }

    /// Triton makes up tiled resources, so it can claim more than we do.
    fn level_in_triton(&self) -> FeatureLevel {
        let options = &self.options;
        if options.binding_tier < 2 || options.typed_uav_loads == Bool::FALSE {
            FeatureLevel::LEVEL_11_1
        } else if options.conservative_rasterization_tier == 0
            || options.rasterizer_ordered_views == Bool::FALSE
        {
            FeatureLevel::LEVEL_12_0
        } else {
            FeatureLevel::LEVEL_12_1
        }
    }
}

impl fmt::Display for Capabilities {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = |FeatureLevel(level)| format!("{}_{}", level >> 12, (level >> 8) & 0xf);
        let model = |model: u32| format!("{}.{}", model >> 4, model & 0xf);
        let model_in_triton = if self.allow_dxil_in_triton() {
            self.shader_model
        } else {
            SHADER_MODEL_5_1
        };
        write!(
            formatter,
            "feature level {} and shader model {}, which Triton reports as {} and {}",
            level(self.level),
            model(self.shader_model),
            level(self.level_in_triton()),
            model(model_in_triton),
        )
    }
}

impl LibraryDevice {
    pub(crate) fn capabilities(&self) -> Result<Capabilities, HResult> {
        let requested = [
            FeatureLevel::LEVEL_11_0,
            FeatureLevel::LEVEL_11_1,
            FeatureLevel::LEVEL_12_0,
            FeatureLevel::LEVEL_12_1,
        ];
        // The last two have tiled resources, which we lack. So does Wine's vkd3d, which reports
        // those levels only if the user has told it to.
        let is_wines = self.library.borrower().is_some();
        let mut levels = Levels {
            count: if is_wines { 4 } else { 2 },
            requested: requested.as_ptr(),
            highest: requested[0],
        };
        let mut shader_model = [SHADER_MODEL_6_6];
        let mut options = [0_u32; size_of::<Options>() / size_of::<u32>()];
        let size = size_of::<Levels>().try_into().unwrap_or(0);
        // SAFETY: the list has that many levels, and the other structs have no pointers.
        unsafe {
            let data = (&raw mut levels).cast();
            self.get()
                .check_feature_support(D3d12Feature::FEATURE_LEVELS, data, size)
                .check()?;
            self.ask(D3d12Feature::SHADER_MODEL, &mut shader_model)?;
            self.ask(D3d12Feature::D3D12_OPTIONS, &mut options)?;
        }
        Ok(Capabilities {
            level: levels.highest,
            shader_model: shader_model[0],
            options: transmute!(options),
        })
    }

    /// A format's `D3D12_FORMAT_SUPPORT1`.
    pub(crate) fn format_support(&self, format: Format) -> u32 {
        let mut data = [format.0, 0, 0];
        // SAFETY: the struct has no pointers.
        let answer = unsafe { self.ask(D3d12Feature::FORMAT_SUPPORT, &mut data) };
        let [_, support, _] = data;
        answer.map_or(0, |()| support)
    }

    pub(crate) fn has_sample_count(&self, format: Format, count: u32) -> bool {
        let mut data = [format.0, count, 0, 0];
        // SAFETY: the struct has no pointers.
        let answer = unsafe { self.ask(D3d12Feature::MULTISAMPLE_QUALITY_LEVELS, &mut data) };
        let [.., quality_levels] = data;
        answer.is_ok() && quality_levels > 0
    }
}
