//! Textures of any dimension, with their contents as plain bytes.

use despina_driver::neptune::{Device, texture_desc};
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::Resource;
use despina_wire::neptune::transport::{Map, MapAccess, Update};
use despina_wire::neptune::types::{
    BindFlags, CpuAccess, Format, Region, ResourceDimension, Texture1dDesc, Texture2dDesc,
    Texture3dDesc, Usage,
};
use despina_wire::neptune::{HResult, Id, ObjectId};

/// DXVK passes a depth of 24 bits through a float, which can change it a little. Reading rounds it
/// back to this.
const LOW_DEPTH_BITS: u8 = 0x80;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    pub(crate) dimension: ResourceDimension,
    pub(crate) size: [u32; 3],
    pub(crate) levels: u32,
    pub(crate) layers: u32,
    pub(crate) format: Format,
    pub(crate) usage: Usage,
    pub(crate) bind_flags: BindFlags,
}

impl Kind {
    /// One subresource of default usage, with as many dimensions as `sides` has numbers.
    pub(crate) fn new(format: Format, sides: &[u32]) -> Self {
        let dimensions = [
            ResourceDimension::TEXTURE1D,
            ResourceDimension::TEXTURE2D,
            ResourceDimension::TEXTURE3D,
        ];
        let size = std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1));
        let usage = Usage::DEFAULT;
        let bind_flags = BindFlags::SHADER_RESOURCE;
        Self {
            dimension: dimensions[sides.len() - 1],
            size,
            levels: 1,
            layers: 1,
            format,
            usage,
            bind_flags,
        }
    }

    pub(crate) fn staging(self) -> Self {
        Self {
            usage: Usage::STAGING,
            bind_flags: BindFlags::empty(),
            ..self
        }
    }

    fn has_24_bit_depth(self) -> bool {
        self.format.stencil_family() == Some(Format::R24G8_TYPELESS)
    }

    pub(crate) fn subresources(self) -> std::ops::Range<u32> {
        0..self.levels * self.layers
    }

    /// The bytes in a subresource's row, its rows and its slices.
    pub(crate) fn layout(self, subresource: u32) -> [u32; 3] {
        let [width, height, depth] = self
            .size
            .map(|side| (side >> (subresource % self.levels)).max(1));
        let packing = self.format.packing().unwrap();
        [
            packing.row_bytes(width).try_into().unwrap(),
            packing.rows(height).try_into().unwrap(),
            depth,
        ]
    }

    /// Valid contents for a subresource, which differ with `seed`.
    pub(crate) fn pattern(self, subresource: u32, seed: u32) -> Vec<u8> {
        let size: u32 = self.layout(subresource).iter().product();
        let mut bytes: Vec<u8> = (0..size)
            .map(|at| (at * 7 + subresource * 29 + seed * 101).to_le_bytes()[0])
            .collect();
        let is_depth = self.format.is_depth() || self.bind_flags.contains(BindFlags::DEPTH_STENCIL);
        let texel_size = self.format.packing().unwrap().block_bytes as usize;
        if self.has_24_bit_depth() {
            for texel in bytes.chunks_mut(4) {
                texel[0] = LOW_DEPTH_BITS;
            }
        } else if is_depth && texel_size >= 4 {
            for texel in bytes.chunks_mut(texel_size) {
                // The depth is then between 0 and 1, and the bits after the stencil are unused.
                texel[3] = 0x3e;
                texel[texel_size.min(5)..].fill(0);
            }
        }
        bytes
    }

    /// Most GPUs have textures of 96 bits only in two dimensions, with one level and one layer.
    /// Lavapipe has them all.
    pub(crate) fn is_beyond_the_gpu(self, device: &mut Device) -> bool {
        let has_96_bits = self
            .format
            .packing()
            .is_some_and(|packing| packing.block_bytes == 12);
        let is_plain =
            self.dimension == ResourceDimension::TEXTURE2D && self.levels == 1 && self.layers == 1;
        has_96_bits && !is_plain && self.create(device).is_none()
    }

    pub(crate) fn create(self, device: &mut Device) -> Option<Texture> {
        let Self {
            size: [width, height, depth],
            levels: mip_levels,
            layers: array_size,
            ..
        } = self;
        let Self {
            format,
            usage,
            bind_flags,
            ..
        } = self;
        let cpu_access_flags = match usage {
            Usage::STAGING => CpuAccess::READ | CpuAccess::WRITE,
            Usage::DYNAMIC => CpuAccess::WRITE,
            _ => CpuAccess::empty(),
        };
        let id: Id<Resource> = device.process().new_id();
        macro_rules! create {
            ($call:ident, $desc:ident { $($field:ident),* }, $rest:expr) => {{
                let desc = Some($desc { $($field,)* mip_levels, format, usage, bind_flags, cpu_access_flags, ..$rest });
                device.ring.ask(device.id, &device::$call { desc, texture: Id::new(id.erase()), ..Default::default() })
            }};
        }
        let result = match self.dimension {
            ResourceDimension::TEXTURE1D => {
                create!(
                    CreateTexture1D,
                    Texture1dDesc { width, array_size },
                    Default::default()
                )
            }
            ResourceDimension::TEXTURE2D => {
                create!(
                    CreateTexture2D,
                    Texture2dDesc { array_size },
                    texture_desc(width, height, format, bind_flags)
                )
            }
            _ => create!(
                CreateTexture3D,
                Texture3dDesc {
                    width,
                    height,
                    depth
                },
                Default::default()
            ),
        };
        (result.unwrap() == HResult::OK).then_some(Texture { id, kind: self })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Texture {
    pub(crate) id: Id<Resource>,
    pub(crate) kind: Kind,
}

impl Texture {
    /// Updates a box on the device's current context, with a row pitch and a depth pitch.
    pub(crate) fn update(
        self,
        device: &mut Device,
        index: u32,
        region: Option<Region>,
        pitches: [u32; 2],
        data: &[u8],
    ) {
        let update = Update {
            subresource: index,
            has_region: region.is_some().into(),
            region: region.unwrap_or_default(),
            row_pitch: pitches[0],
            depth_pitch: pitches[1],
            ..Update::default()
        };
        device
            .send_update(self.id.erase(), update, Some(device.context.upcast()), data)
            .unwrap();
    }

    pub(crate) fn write(self, device: &mut Device, index: u32, data: &[u8]) {
        let [row_bytes, rows, _] = self.kind.layout(index);
        self.update(device, index, None, [row_bytes, row_bytes * rows], data);
    }

    pub(crate) fn copy_from(self, device: &mut Device, source: Self) {
        device
            .run(&context::CopyResource {
                dst_resource: self.id,
                src_resource: source.id,
            })
            .unwrap();
    }

    /// Copies a box of the first subresource.
    pub(crate) fn copy_box(
        self,
        device: &mut Device,
        [dst_x, dst_y, dst_z]: [u32; 3],
        source: Self,
        region: Region,
    ) {
        let dst_resource = self.id;
        let src_resource = source.id;
        let src_box = Some(region);
        let copy = context::CopySubresourceRegion {
            dst_resource,
            dst_x,
            dst_y,
            dst_z,
            src_resource,
            src_box,
            ..Default::default()
        };
        device.run(&copy).unwrap();
    }

    pub(crate) fn read(self, device: &mut Device, subresource: u32) -> Vec<u8> {
        if self.kind.usage != Usage::STAGING {
            let staging = self.kind.staging().create(device).unwrap();
            staging.copy_from(device, self);
            let bytes = staging.read(device, subresource);
            device.release(staging.id).unwrap();
            return bytes;
        }
        let byte_size = self.kind.layout(subresource).iter().product::<u32>().into();
        let map = Map {
            resource: self.id.erase(),
            subresource,
            access: MapAccess::READ,
            byte_size,
            ..Map::default()
        };
        let mapped = device.map(map).unwrap();
        assert_eq!(mapped.reply.result, HResult::OK);
        device.ring.post(ObjectId::NULL, &mapped.unmap).unwrap();
        let mut bytes = mapped.bytes.to_vec();
        if self.kind.has_24_bit_depth() {
            for texel in bytes
                .chunks_mut(4)
                .filter(|texel| texel[0].abs_diff(LOW_DEPTH_BITS) <= 4)
            {
                texel[0] = LOW_DEPTH_BITS;
            }
        }
        bytes
    }
}

pub(crate) fn region([left, top, front]: [u32; 3], [right, bottom, back]: [u32; 3]) -> Region {
    Region {
        left,
        top,
        front,
        right,
        bottom,
        back,
    }
}
