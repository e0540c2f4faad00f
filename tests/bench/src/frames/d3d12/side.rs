//! What the scene needs of a Direct3D 12 device that has one queue and one open list.

use anyhow::Result;
use despina_driver::neptune::DescriptorHeap;
use despina_wire::neptune::d3d12::{
    CpuDescriptor, DescriptorHeapType, GpuAddress, GraphicsPipelineStateDesc, ResourceDesc,
    RootSignatureDesc,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12Resource, D3d12RootSignature};
use despina_wire::neptune::{Id, ObjectId};

pub(super) trait Side {
    /// A frame's calls, in whatever form is quickest to make again.
    type Frame;

    /// The id to which a frame's commands go.
    fn list(&self) -> ObjectId;
    fn root_signature(&mut self, desc: RootSignatureDesc<'_>) -> Result<Id<D3d12RootSignature>>;
    fn pipeline(&mut self, desc: GraphicsPipelineStateDesc<'_>) -> Result<Id<D3d12PipelineState>>;
    fn descriptor_heap(&mut self, kind: DescriptorHeapType, count: u32) -> Result<DescriptorHeap>;
    /// Makes a render target in the common state, with a view for that purpose.
    fn texture(&mut self, desc: ResourceDesc, view: CpuDescriptor) -> Result<Id<D3d12Resource>>;
    fn shader_view(&mut self, texture: Id<D3d12Resource>, view: CpuDescriptor) -> Result<()>;
    /// Makes a buffer in memory that the CPU writes.
    fn upload(&mut self, bytes: &[u8]) -> Result<GpuAddress>;

    fn prepare(&mut self, commands: &[u32]) -> Result<Self::Frame>;
    /// Records and executes a frame so many times, and waits for the last.
    fn play(&mut self, frame: &Self::Frame, count: u32) -> Result<()>;
    /// Reads a texture in the common state, tightly packed.
    fn read(&mut self, texture: Id<D3d12Resource>, desc: ResourceDesc) -> Result<Vec<u8>>;
}
