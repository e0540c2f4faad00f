//! A Direct3D device: creating objects, and moving data in and out of them.

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_wire::neptune::calls::{d3d11, device, device_child, device_context, texture2d};
use despina_wire::neptune::interfaces::{
    self, Buffer, Device5, DeviceContext, DeviceContext4, Resource, Texture2D, Unknown,
};
use despina_wire::neptune::transport::{Map, MapAccess, MapReply, QueryInterface, Unmap, Update};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, CpuAccess, FeatureLevel, Format, MiscFlags, Region, SampleDesc,
    Texture2dDesc, Usage,
};
use despina_wire::neptune::{
    Call, CommandType, HResult, Header, Id, InterfaceType, Is, ObjectId, Reader, encode_command,
};
use zerocopy::IntoBytes;

use super::encode::command;
use super::frame_fence::FrameFence;
use super::map_pool::MapPool;
use super::process::Process;
use super::ring::Ring;
use crate::error::check_hresult;
use crate::kernel::RequestId;
use crate::size::size_u32;
use crate::{Error, Memory, Result};

const MAP_POOL_SIZE: usize = 16 << 20;
const D3D_DRIVER_TYPE_HARDWARE: u32 = 1;
const D3D11_SDK_VERSION: u32 = 7;
/// Triton leaves room for rows that are padded to this, and fails if the host's pitch is larger.
const MAX_PITCH_ALIGNMENT: usize = 256;
const UPDATE_ALIGNMENT: usize = 8;
/// Padding is not zero, so that a host which took it for data would be noticed.
const UPDATE_PADDING: u8 = 0xcd;

/// Describes a texture of default usage, with one level, one layer and one sample.
pub fn texture_desc(
    width: u32,
    height: u32,
    format: Format,
    bind_flags: BindFlags,
) -> Texture2dDesc {
    let sample_desc = SampleDesc {
        count: 1,
        quality: 0,
    };
    Texture2dDesc {
        width,
        height,
        mip_levels: 1,
        array_size: 1,
        format,
        sample_desc,
        bind_flags,
        ..Default::default()
    }
}

/// A subresource that is mapped.
#[derive(Clone, Copy, Debug)]
pub struct Mapped {
    pub reply: MapReply,
    pub bytes: Memory,
    /// The command that ends the mapping.
    pub unmap: Unmap,
}

/// A Direct3D 11 device and its immediate context, with the ring that carries their calls.
pub struct Device {
    pub ring: Ring,
    pub id: Id<Device5>,
    pub context: Id<DeviceContext4>,
    map_pool: Option<MapPool>,
    frame_fence: Option<FrameFence>,
}

impl Device {
    /// Creates the process's ring, and a device on it.
    pub fn new(process: &Rc<Process>) -> Result<Self> {
        let mut ring = Ring::new(process, Ring::PRIMARY_SIZE)?;
        let device = process.new_id();
        let immediate_context = process.new_id();
        let levels = [
            FeatureLevel::LEVEL_11_1,
            FeatureLevel::LEVEL_11_0,
            FeatureLevel::LEVEL_10_1,
            FeatureLevel::LEVEL_10_0,
        ];
        let create = d3d11::D3D11CreateDevice {
            driver_type: D3D_DRIVER_TYPE_HARDWARE,
            levels: &levels,
            feature_levels: size_u32(levels.len()),
            sdk_version: D3D11_SDK_VERSION,
            device,
            immediate_context,
            ..Default::default()
        };
        let result = ring.ask(Id::<Unknown>::NULL, &create)?.result;
        check_hresult("D3D11CreateDevice", result)?;

        let mut created = Self::on(ring, Id::NULL, Id::NULL);
        created.id = created.query_interface(device)?;
        created.context = created.query_interface(immediate_context)?;
        Ok(created)
    }

    /// Uses a device that exists.
    pub fn on(ring: Ring, id: Id<Device5>, context: Id<DeviceContext4>) -> Self {
        Self {
            ring,
            id,
            context,
            map_pool: None,
            frame_fence: None,
        }
    }

    pub fn process(&self) -> &Rc<Process> {
        &self.ring.process
    }

    pub fn query_interface<I: InterfaceType, From>(&mut self, object: Id<From>) -> Result<Id<I>> {
        let id = self.process().new_id();
        let query = QueryInterface {
            iid: I::INTERFACE.iid(),
            new_id: id.erase(),
        };
        check_hresult("QueryInterface", self.ring.request(object.erase(), &query)?)?;
        Ok(id)
    }

    /// Makes a call on the device that returns an object. Like a real guest, this does not learn
    /// whether it worked.
    pub fn create<'a, C: Call<'a>, I>(&mut self, call: impl FnOnce(Id<I>) -> C) -> Result<Id<I>>
    where
        Device5: Is<C::Target>,
    {
        let id = self.process().new_id();
        self.ring.send(self.id, &call(id))?;
        Ok(id)
    }

    /// Makes a call on the immediate context.
    pub fn run<'a, C: Call<'a>>(&mut self, call: &C) -> Result<()>
    where
        DeviceContext4: Is<C::Target>,
    {
        self.ring.send(self.context, call)
    }

    pub fn release<I>(&mut self, object: Id<I>) -> Result<()> {
        self.ring.release(object.erase(), &[])
    }

    /// Creates a buffer. Initial data never goes with a creation, but follows it as an update.
    pub fn buffer(
        &mut self,
        bind_flags: BindFlags,
        usage: Usage,
        data: &[u8],
    ) -> Result<Id<Buffer>> {
        let cpu_access_flags = if usage == Usage::DYNAMIC {
            CpuAccess::WRITE
        } else {
            CpuAccess::empty()
        };
        let desc = BufferDesc {
            byte_width: size_u32(data.len()),
            usage,
            bind_flags,
            cpu_access_flags,
            ..Default::default()
        };
        let buffer = self.create(|buffer| device::CreateBuffer {
            desc: Some(desc),
            buffer,
            ..Default::default()
        })?;
        self.update(buffer, None, 0, data)?;
        Ok(buffer)
    }

    pub fn texture(&mut self, desc: &Texture2dDesc) -> Result<Id<Texture2D>> {
        self.create(|texture| device::CreateTexture2D {
            desc: Some(*desc),
            texture,
            ..Default::default()
        })
    }

    /// Writes to a resource's first subresource.
    pub fn update(
        &mut self,
        resource: Id<impl Is<Resource>>,
        region: Option<Region>,
        row_pitch: u32,
        data: &[u8],
    ) -> Result<()> {
        let update = Update {
            row_pitch,
            has_region: region.is_some().into(),
            region: region.unwrap_or_default(),
            ..Default::default()
        };
        self.send_update(resource.erase(), update, None, data)
    }

    /// Sends an update with its data. One that names a context has the longer form of later guests.
    pub fn send_update(
        &mut self,
        object: ObjectId,
        update: Update,
        context: Option<Id<DeviceContext>>,
        data: &[u8],
    ) -> Result<()> {
        let header = Header {
            kind: CommandType::UPDATE,
            object,
            ..Header::default()
        };
        let update = Update {
            byte_size: size_u32(data.len()),
            ..update
        };

        let mut bytes = Vec::new();
        encode_command(&mut bytes, header, |bytes| {
            bytes.extend_from_slice(update.as_bytes());
            if let Some(context) = context {
                bytes.extend_from_slice(context.erase().as_bytes());
            }
            bytes.extend_from_slice(data);
            bytes.resize(
                bytes.len().next_multiple_of(UPDATE_ALIGNMENT),
                UPDATE_PADDING,
            );
        });
        self.ring.write(&bytes)
    }

    /// Takes room in the map pool that the host is not reading. Returns its memory, and an `Unmap`
    /// that names it.
    pub fn slot(&mut self, size: usize) -> Result<(Memory, Unmap)> {
        let pool = match &mut self.map_pool {
            Some(pool) if pool.shmem.memory.size() >= size => pool,
            map_pool => {
                let larger = MapPool::new(self.ring.new_pool(size.max(MAP_POOL_SIZE))?);
                if let Some(outgrown) = map_pool.take() {
                    self.ring.drain()?;
                    self.ring.process.transport.close(outgrown.shmem.resource)?;
                }
                map_pool.insert(larger)
            }
        };

        let start = pool.take(size, &self.ring)?;
        let unmap = Unmap {
            context: self.context.erase(),
            blob: pool.shmem.resource,
            blob_offset: size_u32(start),
            byte_size: size as u64,
            ..Unmap::default()
        };
        Ok((pool.shmem.memory.part(start, size), unmap))
    }

    /// Replaces a dynamic resource's contents with a single command.
    pub fn write_discarding(&mut self, resource: Id<impl Is<Resource>>, data: &[u8]) -> Result<()> {
        let (slot, unmap) = self.slot(data.len())?;
        slot.write(0, data);
        let unmap = Unmap {
            resource: resource.erase(),
            access: MapAccess::WRITE | MapAccess::DISCARD,
            ..unmap
        };
        self.ring.post(ObjectId::NULL, &unmap)
    }

    /// Sends `map` with a slot of its `byte_size` filled in. A failure is in the reply.
    pub fn map(&mut self, map: Map) -> Result<Mapped> {
        let size = usize::try_from(map.byte_size).map_err(|_| Error::NoRoom("a map"))?;
        let (bytes, slot) = self.slot(size)?;
        let map = Map {
            context: slot.context,
            blob: slot.blob,
            blob_offset: slot.blob_offset,
            ..map
        };
        let window_size = size_of::<CommandType>() + size_of::<MapReply>();
        let reply = self
            .ring
            .exchange(&command(ObjectId::NULL, &map), window_size)?;

        let unmap = Unmap {
            resource: map.resource,
            subresource: map.subresource,
            ..slot
        };
        Ok(Mapped {
            reply: Reader::new(&reply).plain()?,
            bytes,
            unmap,
        })
    }

    /// Reads a staging resource's first `size` bytes.
    pub fn read_staging(
        &mut self,
        resource: Id<impl Is<Resource>>,
        size: usize,
    ) -> Result<(MapReply, Vec<u8>)> {
        let mapped = self.map(Map {
            resource: resource.erase(),
            access: MapAccess::READ,
            byte_size: size as u64,
            ..Map::default()
        })?;
        check_hresult("Map", mapped.reply.result)?;

        let bytes = mapped.bytes.to_vec();
        self.ring.post(ObjectId::NULL, &mapped.unmap)?;
        Ok((mapped.reply, bytes))
    }

    /// Reads a texture's first level, tightly packed.
    pub fn read_texture(&mut self, texture: Id<Texture2D>) -> Result<(Texture2dDesc, Vec<u8>)> {
        let desc = self.ring.ask(texture, &texture2d::GetDesc {})?.desc.0;
        let packing = match desc.format.packing() {
            Some(packing) if desc.sample_desc.count == 1 => packing,
            _ => return Err(Error::Call("Reading a texture", HResult::INVALID_ARG)),
        };

        let staging = self.texture(&Texture2dDesc {
            usage: Usage::STAGING,
            cpu_access_flags: CpuAccess::READ,
            misc_flags: MiscFlags::empty(),
            ..texture_desc(desc.width, desc.height, desc.format, BindFlags::empty())
        })?;
        self.run(&device_context::CopySubresourceRegion {
            dst_resource: staging.upcast(),
            src_resource: texture.upcast(),
            ..Default::default()
        })?;

        let too_large = |_| Error::NoRoom("a texture");
        let row_size = usize::try_from(packing.row_bytes(desc.width)).map_err(too_large)?;
        let rows = usize::try_from(packing.rows(desc.height)).map_err(too_large)?;
        let max_pitch = row_size.next_multiple_of(MAX_PITCH_ALIGNMENT);
        let (reply, padded) = self.read_staging(staging, max_pitch * rows)?;
        let pitch = reply.row_pitch as usize;
        if !(row_size..=max_pitch).contains(&pitch) {
            return Err(Error::Device("maps with a pitch that guests cannot take"));
        }
        self.release(staging)?;

        let mut packed = Vec::with_capacity(row_size * rows);
        for row in padded.chunks(pitch).take(rows) {
            packed.extend_from_slice(&row[..row_size]);
        }
        Ok((desc, packed))
    }

    /// Submits the frame. Returns a request that is answered when the GPU has finished it.
    pub fn submit_frame(&mut self) -> Result<RequestId> {
        let frame_fence = match &mut self.frame_fence {
            Some(frame_fence) => frame_fence,
            none => none.insert(FrameFence::new(&mut self.ring, self.id)?),
        };
        frame_fence.submit_frame(&mut self.ring, self.context)
    }

    /// Submits the frame and waits for it.
    pub fn finish_frame(&mut self) -> Result<()> {
        let request = self.submit_frame()?;
        self.process().adapter().wait(request)?.check()?;
        if !self
            .frame_fence
            .as_ref()
            .is_some_and(FrameFence::is_published)
        {
            return Err(Error::Device(
                "retired a frame's fence before its value was published",
            ));
        }
        Ok(())
    }

    /// Finds the device and the immediate context of an object that someone else made.
    pub fn owning(mut ring: Ring, object: Id<impl Is<interfaces::DeviceChild>>) -> Result<Self> {
        let device = ring.process.new_id();
        let immediate_context = ring.process.new_id();

        let reply = ring.ask(object, &device_child::GetDevice { device })?;
        let device: Id<Device5> = agreed_id(device.erase(), reply.device.0.id);

        let reply = ring.ask(device, &device::GetImmediateContext { immediate_context })?;
        let context = agreed_id(immediate_context.erase(), reply.immediate_context.0.id);

        Ok(Self::on(ring, device, context))
    }
}

/// In wire version 2 the host may pass over the id that was offered for an object, and report one
/// that the object already has.
pub(super) fn agreed_id<I>(offered: ObjectId, reported: ObjectId) -> Id<I> {
    if reported == ObjectId::NULL {
        Id::new(offered)
    } else {
        Id::new(reported)
    }
}
