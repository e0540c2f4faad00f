//! `CheckFeatureSupport`. The library answers, and what we do not serve is then taken out.

#![expect(unsafe_code, reason = "calls the library")]

use despina_ring::CallError;
use despina_wire::neptune::calls::d3d12_device::CheckFeatureSupport;
use despina_wire::neptune::d3d12::{D3d12Feature as Feature, RootSignatureVersion};
use despina_wire::neptune::types::Format;
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::IntoBytes;

use super::handler::Handle;
use crate::executor::Executor;
use crate::library::LibraryDevice;

/// More than any feature's struct has.
const MAX_WORDS: usize = 64;

/// From `D3D12_FORMAT_SUPPORT2`.
const SUPPORTS_TILES: u32 = 0x200;

/// A `D3D12_COMMAND_LIST_SUPPORT_FLAGS`: direct lists, bundles, compute lists and copy lists.
const EVERY_LIST_TYPE: u32 = 0xf;

impl<'a> Handle<'a> for CheckFeatureSupport<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = &executor.objects.device(target)?.library;
        let (words, rest) = self.data.as_chunks();
        if words.len() > MAX_WORDS || !rest.is_empty() {
            return Err(HResult::INVALID_ARG.into());
        }
        let mut words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
        let outcome = match self.feature {
            Feature::FEATURE_LEVELS => find_highest_level(device, &mut words),
            feature => ask(device, feature, &mut words),
        };
        Ok(Self::Reply {
            result: outcome.err().unwrap_or(HResult::OK),
            data: words.as_bytes().to_vec().into(),
        })
    }
}

/// The levels to choose from follow the struct, in place of its pointer's array.
fn find_highest_level(device: &LibraryDevice, words: &mut [u32]) -> Result<(), HResult> {
    let [count @ (1..), _, _, _, highest, _, levels @ ..] = words else {
        return Err(HResult::INVALID_ARG);
    };
    let levels = levels.get(..*count as usize).ok_or(HResult::INVALID_ARG)?;
    let ours = device.capabilities()?.level.0;
    *highest = levels
        .iter()
        .copied()
        .filter(|&level| level <= ours)
        .max()
        .unwrap_or(0);
    Ok(())
}

fn ask(device: &LibraryDevice, feature: Feature, words: &mut [u32]) -> Result<(), HResult> {
    let is_known = feature.0 <= Feature::CROSS_NODE.0
        || matches!(
            feature,
            Feature::D3D12_OPTIONS5
                | Feature::D3D12_OPTIONS6
                | Feature::D3D12_OPTIONS7
                | Feature::D3D12_OPTIONS8
                | Feature::D3D12_OPTIONS9
                | Feature::D3D12_OPTIONS10
                | Feature::D3D12_OPTIONS11
        );
    if !is_known {
        return Err(HResult::INVALID_ARG);
    }
    // SAFETY: of the known features, only `FEATURE_LEVELS` has a pointer, and it does not come here.
    unsafe { device.ask(feature, words) }?;

    match (feature, words) {
        (Feature::D3D12_OPTIONS, [_, _, _, tiles, .., swizzle, cross_node, row_major, _, _]) => {
            [*tiles, *swizzle, *cross_node, *row_major] = [0; _];
        }
        (Feature::ARCHITECTURE | Feature::ARCHITECTURE1, [_, _, uma, coherent_uma, ..]) => {
            [*uma, *coherent_uma] = [0; _];
        }
        (Feature::FORMAT_SUPPORT, [format, support1, support2]) => {
            *support2 &= !SUPPORTS_TILES;
            let format = Format(*format);
            let is_usable = format
                .packing()
                .is_some_and(|packing| !packing.has_chroma_plane);
            if format != Format::UNKNOWN && !is_usable {
                [*support1, *support2] = [0; _];
                return Err(HResult::FAIL);
            }
        }
        (Feature::ROOT_SIGNATURE, [version]) => {
            *version = RootSignatureVersion::V1_1.0.min(*version)
        }
        (Feature::D3D12_OPTIONS2, [_, sample_positions]) => *sample_positions = 0,
        (Feature::D3D12_OPTIONS3, [copy_timestamps, _, immediate_writes, view_instancing, _]) => {
            *copy_timestamps = 1;
            *immediate_writes = EVERY_LIST_TYPE;
            *view_instancing = 0;
        }
        (Feature::D3D12_OPTIONS9, [mesh_statistics, mesh_layers, ..]) => {
            [*mesh_statistics, *mesh_layers] = [0; _]
        }
        (Feature::PROTECTED_RESOURCE_SESSION_SUPPORT, [_, support]) => *support = 0,
        (
            Feature::SHADER_CACHE
            | Feature::EXISTING_HEAPS
            | Feature::D3D12_OPTIONS5
            | Feature::D3D12_OPTIONS6
            | Feature::D3D12_OPTIONS7
            | Feature::D3D12_OPTIONS10,
            words,
        ) => words.fill(0),
        _ => {}
    }
    Ok(())
}
