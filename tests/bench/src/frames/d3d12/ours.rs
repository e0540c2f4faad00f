//! The calls as Triton sends them, to the renderer in its child process.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use despina_driver::kernel::Adapter;
use despina_driver::neptune::{DescriptorHeap, Device12, Process};
use despina_test_image::pipeline12::create_pipeline;
use despina_test_image::script::FRAMES_IN_FLIGHT;
use despina_wire::neptune::calls::d3d12_device::{
    CreateRenderTargetView, CreateShaderResourceView,
};
use despina_wire::neptune::d3d12::{
    CpuDescriptor, DescriptorHeapType, GpuAddress, GraphicsPipelineStateDesc, HeapFlags,
    ResourceDesc, RootSignatureDesc,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12Resource, D3d12RootSignature};
use despina_wire::neptune::{Command, Id, ObjectId};
use zerocopy::IntoBytes;

use super::side::Side;

pub(super) struct Ours(Device12);

impl Ours {
    pub(super) fn new(adapter: &Rc<Adapter>) -> Result<Self> {
        Ok(Self(Device12::new(&Process::start(adapter)?)?))
    }
}

impl Side for Ours {
    /// Each call is written to the ring by itself.
    type Frame = Vec<Vec<u8>>;

    fn list(&self) -> ObjectId {
        self.0.list.erase()
    }

    fn root_signature(&mut self, desc: RootSignatureDesc<'_>) -> Result<Id<D3d12RootSignature>> {
        Ok(self.0.root_signature(desc)?)
    }

    fn pipeline(&mut self, desc: GraphicsPipelineStateDesc<'_>) -> Result<Id<D3d12PipelineState>> {
        Ok(create_pipeline(&mut self.0, desc)?)
    }

    fn descriptor_heap(&mut self, kind: DescriptorHeapType, count: u32) -> Result<DescriptorHeap> {
        Ok(self.0.descriptor_heap(kind, count)?)
    }

    fn texture(
        &mut self,
        desc: ResourceDesc,
        descriptor: CpuDescriptor,
    ) -> Result<Id<D3d12Resource>> {
        let resource = self.0.resource(desc, HeapFlags::empty())?;
        self.0.call(&CreateRenderTargetView {
            resource,
            desc: None,
            descriptor,
        })?;
        Ok(resource)
    }

    fn shader_view(
        &mut self,
        resource: Id<D3d12Resource>,
        descriptor: CpuDescriptor,
    ) -> Result<()> {
        Ok(self.0.call(&CreateShaderResourceView {
            resource,
            desc: None,
            descriptor,
        })?)
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<GpuAddress> {
        Ok(self.0.upload(bytes)?.address)
    }

    fn prepare(&mut self, commands: &[u32]) -> Result<Self::Frame> {
        Ok(Command::iter(commands)
            .map(|call| [call.header.as_bytes(), call.body.as_bytes()].concat())
            .collect())
    }

    fn play(&mut self, frame: &Self::Frame, count: u32) -> Result<()> {
        let adapter = self.0.base.process().adapter().clone();
        let mut in_flight = VecDeque::new();
        for _ in 0..count {
            for call in frame {
                self.0.base.ring.write(call)?;
            }
            in_flight.push_back(self.0.submit()?);
            if in_flight.len() > FRAMES_IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                adapter.wait(oldest)?.check()?;
            }
        }
        for request in in_flight {
            adapter.wait(request)?.check()?;
        }
        Ok(())
    }

    fn read(&mut self, texture: Id<D3d12Resource>, _: ResourceDesc) -> Result<Vec<u8>> {
        Ok(self.0.read_texture(texture)?.1)
    }
}
