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

use super::map_pool::MapPool;
use super::presenting::Presenter;
use super::{Process, Ring, command};
use crate::{Error, Memory, Result, size_u32};

const MAP_POOL_SIZE: usize = 16 << 20;
const HARDWARE_DRIVER: u32 = 1;
const SDK_VERSION: u32 = 7;

/// One level, one layer, one sample, default usage.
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
    /// What closes it.
    pub unmap: Unmap,
}

pub struct Device {
    pub ring: Ring,
    pub id: Id<Device5>,
    pub context: Id<DeviceContext4>,
    maps: Option<MapPool>,
    pub(super) presenter: Option<Presenter>,
}

impl Device {
    /// Creates the process's ring, and a device on it.
    pub fn new(process: &Rc<Process>) -> Result<Self> {
        let mut ring = Ring::new(process, Ring::PRIMARY_SIZE)?;
        let (device, immediate_context) = (process.new_id(), process.new_id());
        let levels = [
            FeatureLevel::LEVEL_11_1,
            FeatureLevel::LEVEL_11_0,
            FeatureLevel::LEVEL_10_1,
            FeatureLevel::LEVEL_10_0,
        ];
        let create = d3d11::D3D11CreateDevice {
            driver_type: HARDWARE_DRIVER,
            levels: &levels,
            feature_levels: size_u32(levels.len()),
            sdk_version: SDK_VERSION,
            device,
            immediate_context,
            ..Default::default()
        };
        let result = ring.ask(Id::<Unknown>::NULL, &create)?.result;
        result
            .check()
            .map_err(|result| Error::Call("D3D11CreateDevice", result))?;
        let mut created = Self::on(ring, Id::NULL, Id::NULL);
        (created.id, created.context) = (
            created.query_interface(device)?,
            created.query_interface(immediate_context)?,
        );
        Ok(created)
    }

    /// Uses a device that exists.
    pub fn on(ring: Ring, id: Id<Device5>, context: Id<DeviceContext4>) -> Self {
        Self {
            ring,
            id,
            context,
            maps: None,
            presenter: None,
        }
    }

    pub fn process(&self) -> &Rc<Process> {
        &self.ring.process
    }

    pub fn query_interface<I: InterfaceType, From>(&mut self, object: Id<From>) -> Result<Id<I>> {
        let id = self.process().new_id();
        let result = self.ring.request(
            object.erase(),
            &QueryInterface {
                iid: I::INTERFACE.iid(),
                new_id: id.erase(),
            },
        )?;
        result
            .check()
            .map(|()| id)
            .map_err(|result| Error::Call("QueryInterface", result))
    }

    /// Makes a call on the device that returns an object. Like a real guest, this does not learn
    /// whether it worked.
    pub fn create<'a, C: Call<'a>, I>(&mut self, call: impl FnOnce(Id<I>) -> C) -> Result<Id<I>>
    where
        Device5: Is<C::Target>,
    {
        let id = self.process().new_id();
        self.ring.send(self.id, &call(id)).map(|()| id)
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

    /// Initial data never goes with a creation, but follows it.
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
        self.update(buffer, None, 0, data).map(|()| buffer)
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

    /// With a context, this takes the longer form of later guests.
    pub fn send_update(
        &mut self,
        object: ObjectId,
        update: Update,
        context: Option<Id<DeviceContext>>,
        data: &[u8],
    ) -> Result<()> {
        let mut bytes = Vec::new();
        encode_command(
            &mut bytes,
            Header {
                kind: CommandType::UPDATE,
                object,
                ..Header::default()
            },
            |bytes| {
                bytes.extend_from_slice(
                    Update {
                        byte_size: size_u32(data.len()),
                        ..update
                    }
                    .as_bytes(),
                );
                context
                    .iter()
                    .for_each(|context| bytes.extend_from_slice(context.erase().as_bytes()));
                bytes.extend_from_slice(data);
                bytes.resize(bytes.len().next_multiple_of(8), 0xcd);
            },
        );
        self.ring.write(&bytes)
    }

    /// Room in the map pool that the host is not reading. Returns it as a part of an `Unmap`, too.
    pub fn slot(&mut self, size: usize) -> Result<(Memory, Unmap)> {
        let pool = match &mut self.maps {
            Some(pool) if pool.shmem.memory.size() >= size => pool,
            maps => {
                let larger = MapPool::new(self.ring.new_pool(size.max(MAP_POOL_SIZE))?);
                if let Some(outgrown) = maps.take() {
                    self.ring.drain()?;
                    self.ring.process.transport.close(outgrown.shmem.resource)?;
                }
                maps.insert(larger)
            }
        };
        let start = pool.take(size, &self.ring)?;
        let (context, blob, blob_offset) =
            (self.context.erase(), pool.shmem.resource, size_u32(start));
        Ok((
            pool.shmem.memory.part(start, size),
            Unmap {
                context,
                blob,
                blob_offset,
                byte_size: size as u64,
                ..Unmap::default()
            },
        ))
    }

    /// Replaces a dynamic resource's contents with a single command.
    pub fn write_discarding(&mut self, resource: Id<impl Is<Resource>>, data: &[u8]) -> Result<()> {
        let (slot, unmap) = self.slot(data.len())?;
        slot.write(0, data);
        let access = MapAccess::WRITE | MapAccess::DISCARD;
        self.ring.post(
            ObjectId::NULL,
            &Unmap {
                resource: resource.erase(),
                access,
                ..unmap
            },
        )
    }

    /// Sends `map` with a slot of its `byte_size` filled in. A failure is in the reply.
    pub fn map(&mut self, map: Map) -> Result<Mapped> {
        let (bytes, slot) =
            self.slot(usize::try_from(map.byte_size).map_err(|_| Error::NoRoom("a map"))?)?;
        let map = Map {
            context: slot.context,
            blob: slot.blob,
            blob_offset: slot.blob_offset,
            ..map
        };
        let reply = self
            .ring
            .exchange(&command(ObjectId::NULL, &map), 4 + size_of::<MapReply>())?;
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
        mapped
            .reply
            .result
            .check()
            .map_err(|result| Error::Call("Map", result))?;
        let bytes = mapped.bytes.to_vec();
        self.ring
            .post(ObjectId::NULL, &mapped.unmap)
            .map(|()| (mapped.reply, bytes))
    }

    /// Reads a texture's first level, tightly packed.
    pub fn read_texture(&mut self, texture: Id<Texture2D>) -> Result<(Texture2dDesc, Vec<u8>)> {
        let desc = self.ring.ask(texture, &texture2d::GetDesc {})?.desc.0;
        let packing = desc
            .format
            .packing()
            .filter(|_| desc.sample_desc.count == 1);
        let packing = packing.ok_or(Error::Call("Reading a texture", HResult::INVALID_ARG))?;
        let level = texture_desc(desc.width, desc.height, desc.format, BindFlags::empty());
        let staging = self.texture(&Texture2dDesc {
            usage: Usage::STAGING,
            cpu_access_flags: CpuAccess::READ,
            misc_flags: MiscFlags::empty(),
            ..level
        })?;
        let (dst_resource, src_resource) = (staging.upcast(), texture.upcast());
        self.run(&device_context::CopySubresourceRegion {
            dst_resource,
            src_resource,
            ..Default::default()
        })?;

        let sizes = [packing.row_bytes(desc.width), packing.rows(desc.height)].map(usize::try_from);
        let [Ok(row_size), Ok(rows)] = sizes else {
            return Err(Error::NoRoom("a texture"));
        };
        // Triton leaves room for a pitch of up to this, and fails if the host's is larger.
        let (reply, bytes) = self.read_staging(staging, row_size.next_multiple_of(256) * rows)?;
        if !(row_size..=row_size.next_multiple_of(256)).contains(&(reply.row_pitch as usize)) {
            return Err(Error::Device("maps with a pitch that guests cannot take"));
        }
        self.release(staging)?;
        Ok((
            desc,
            bytes
                .chunks(reply.row_pitch as usize)
                .take(rows)
                .flat_map(|row| &row[..row_size])
                .copied()
                .collect(),
        ))
    }

    /// The device and the immediate context that an object belongs to, for an object that someone
    /// else made.
    pub fn owning(mut ring: Ring, object: Id<impl Is<interfaces::DeviceChild>>) -> Result<Self> {
        let (device, immediate_context) = (ring.process.new_id(), ring.process.new_id());
        // In wire version 2 the host may answer with an id that the object already has.
        let chosen = |offered: ObjectId, reported: ObjectId| {
            if reported == ObjectId::NULL {
                offered
            } else {
                reported
            }
        };
        let reported = ring
            .ask(object, &device_child::GetDevice { device })?
            .device
            .0
            .id;
        let device = Id::<Device5>::new(chosen(device.erase(), reported));
        let reported = ring
            .ask(device, &device::GetImmediateContext { immediate_context })?
            .immediate_context
            .0
            .id;
        Ok(Self::on(
            ring,
            device,
            Id::new(chosen(immediate_context.erase(), reported)),
        ))
    }
}
