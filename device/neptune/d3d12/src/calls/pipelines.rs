//! Root signatures and pipelines, and the layouts of queries and of indirect commands.

use std::sync::Arc;

use despina_ring::CallError;
use despina_wire::neptune::calls::d3d12::{
    D3D12SerializeRootSignature, D3D12SerializeVersionedRootSignature,
    D3D12SerializeVersionedRootSignatureReply,
};
use despina_wire::neptune::calls::{d3d12_device, d3d12_device2};
use despina_wire::neptune::d3d12::{
    AnyRootSignatureDesc, RootSignatureVersion, VersionedRootSignatureDesc,
};
use despina_wire::neptune::{HResult, ObjectId};

use super::handler::{Handle, present};
use crate::device::Device;
use crate::executor::Executor;
use crate::library::Serialized;
use crate::objects::command_signature::CommandSignature;
use crate::objects::pipeline::{Pipeline, Settings};
use crate::objects::query_heap::QueryHeap;
use crate::objects::root_signature::RootSignature;

/// The sizes say how much room the guest has, and in the reply how much is needed.
impl<'a> Handle<'a> for D3D12SerializeVersionedRootSignature<'a> {
    fn handle(&self, executor: &mut Executor, _: ObjectId) -> Result<Self::Reply, CallError> {
        let library = executor.library.ok_or(HResult::UNSUPPORTED)?;
        let Serialized {
            mut result,
            mut blob,
            mut message,
        } = library.serialize(present(&self.desc, "desc")?);
        let [blob_size, message_size] = [&blob, &message].map(|bytes| bytes.len().try_into().ok());
        if blob_size > self.blob_size {
            result = HResult::INSUFFICIENT_BUFFER;
            blob.clear();
        }
        message.truncate(self.message_size.unwrap_or(0) as usize);
        Ok(Self::Reply {
            result,
            blob_size: self.blob_size.and(blob_size),
            blob: blob.into(),
            message_size: self.message_size.and(message_size),
            message: message.into(),
        })
    }
}

impl<'a> Handle<'a> for D3D12SerializeRootSignature<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        if self.version != RootSignatureVersion::V1_0 {
            return Err(HResult::INVALID_ARG.into());
        }
        let desc = AnyRootSignatureDesc::Version10(present(&self.desc, "desc")?.clone());
        let call = D3D12SerializeVersionedRootSignature {
            desc: Some(VersionedRootSignatureDesc {
                version: self.version,
                desc,
            }),
            blob_size: self.blob_size,
            message_size: self.message_size,
        };
        let D3D12SerializeVersionedRootSignatureReply {
            result,
            blob_size,
            blob,
            message_size,
            message,
        } = call.handle(executor, target)?;
        Ok(Self::Reply {
            result,
            blob_size,
            blob,
            message_size,
            message,
        })
    }
}

impl<'a> Handle<'a> for d3d12_device::CreateRootSignature<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let signature = create_root_signature(executor.live_device(target)?, &self.blob)?;
        executor.add(self.root_signature.erase(), signature, self.iid)
    }
}

fn create_root_signature(
    device: &Device,
    container: &[u8],
) -> Result<Arc<RootSignature>, CallError> {
    RootSignature::new(&device.library, container, &|bytes| device.reserve(bytes)).map(Arc::new)
}

fn create_pipeline(
    executor: &mut Executor,
    target: ObjectId,
    settings: &Settings<'_>,
) -> Result<Arc<Pipeline>, CallError> {
    if let Some(compiled) = executor.take_job_result() {
        return executor.check_not_removed().and(compiled);
    }
    let device = executor.live_device(target)?.clone();
    let named = settings.root_signature();
    let signature = if named.is_null() {
        let mut embedded = settings
            .shaders()
            .filter_map(|shader| create_root_signature(&device, shader).ok());
        embedded
            .next()
            .ok_or(CallError::Unmet("there is a root signature"))?
    } else {
        executor.objects.root_signature(named.erase())?.clone()
    };

    let charge = device.reserve(settings.memory_size())?;
    let prepared = settings.prepare(signature)?;
    executor.run_unlocked(move || prepared.compile(&device.library, charge).map(Arc::new))?
}

impl<'a> Handle<'a> for d3d12_device::CreateGraphicsPipelineState<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let settings = Settings::of_graphics(present(&self.desc, "desc")?.clone());
        let pipeline = create_pipeline(executor, target, &settings)?;
        executor.add(self.pipeline.erase(), pipeline, self.iid)
    }
}

impl<'a> Handle<'a> for d3d12_device::CreateComputePipelineState<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let settings = Settings::of_compute(*present(&self.desc, "desc")?);
        let pipeline = create_pipeline(executor, target, &settings)?;
        executor.add(self.pipeline.erase(), pipeline, self.iid)
    }
}

impl<'a> Handle<'a> for d3d12_device2::CreatePipelineState<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let settings = Settings::of_stream(present(&self.stream, "stream")?.clone());
        let pipeline = create_pipeline(executor, target, &settings)?;
        executor.add(self.pipeline.erase(), pipeline, self.iid)
    }
}

impl Handle<'_> for d3d12_device::CreateQueryHeap {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = executor.live_device(target)?;
        let heap = QueryHeap::new(&device.library, *present(&self.desc, "desc")?, &|bytes| {
            device.reserve(bytes)
        })?;
        executor.add(self.heap.erase(), Arc::new(heap), self.iid)
    }
}

/// The arguments are checked against whichever root signature is set when they are executed.
impl Handle<'_> for d3d12_device::CreateCommandSignature {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = executor.live_device(target)?;
        let signature = CommandSignature::new(&device.library, present(&self.desc, "desc")?)?;
        executor.add(self.signature.erase(), Arc::new(signature), self.iid)
    }
}
