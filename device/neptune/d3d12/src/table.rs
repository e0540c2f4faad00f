//! A context's Direct3D 12 objects, by the guest's ids.

use std::collections::HashMap;
use std::sync::Arc;

use despina_renderer::Charge;
use despina_ring::{CallError, ComObject, Identity, ObjectTable, Options};
use despina_wire::neptune::{Guid, Interface, ObjectId};
use parking_lot::Mutex;

use crate::device::Device;
use crate::objects::command_list::{Allocator, CommandList};
use crate::objects::command_signature::CommandSignature;
use crate::objects::descriptors::DescriptorHeap;
use crate::objects::heap::Heap;
use crate::objects::pipeline::Pipeline;
use crate::objects::query_heap::QueryHeap;
use crate::objects::queue::{Fence, Queue};
use crate::objects::resource::Resource;
use crate::objects::root_signature::RootSignature;

/// Defines [`Kind`], and the method of [`Objects`] that looks up each kind.
macro_rules! kinds {
    ($($kind:ident($value:ty): $interface:ident, $look_up:ident;)*) => {
        pub(crate) enum Kind {
            $($kind(Arc<$value>),)*
        }

        impl Kind {
            /// The interface from which all of the object's others are inherited.
            pub(crate) fn highest_interface(&self) -> Interface {
                match self {
                    $(Self::$kind(_) => Interface::$interface,)*
                }
            }
        }

        $(impl From<Arc<$value>> for Kind {
            fn from(value: Arc<$value>) -> Self {
                Self::$kind(value)
            }
        })*

        impl Objects {
            $(#[inline]
            pub(crate) fn $look_up(&self, id: ObjectId) -> Result<&Arc<$value>, CallError> {
                match &self.get(id)?.kind {
                    Kind::$kind(value) => Ok(value),
                    _ => Err(CallError::WrongInterface(id, Interface::$interface)),
                }
            })*
        }
    };
}

kinds! {
    Device(Device): D3d12Device9, device;
    Queue(Queue): D3d12CommandQueue, queue;
    Fence(Fence): D3d12Fence1, fence;
    Allocator(Allocator): D3d12CommandAllocator, allocator;
    List(Mutex<CommandList>): D3d12GraphicsCommandList6, list;
    Pipeline(Pipeline): D3d12PipelineState, pipeline;
    RootSignature(RootSignature): D3d12RootSignature, root_signature;
    Heap(Heap): D3d12Heap1, heap;
    Resource(Resource): D3d12Resource2, resource;
    DescriptorHeap(DescriptorHeap): D3d12DescriptorHeap, descriptor_heap;
    QueryHeap(QueryHeap): D3d12QueryHeap, query_heap;
    CommandSignature(CommandSignature): D3d12CommandSignature, command_signature;
}

/// One COM object, which may have several ids.
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) private_data: Mutex<HashMap<Guid, (Vec<u8>, Charge)>>,
}

impl Object {
    pub(crate) fn new(kind: impl Into<Kind>) -> Arc<Self> {
        Arc::new(Self {
            kind: kind.into(),
            private_data: Mutex::default(),
        })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // A signal may yet be on its way.
        if let Kind::Fence(fence) = &self.kind {
            fence.progress.clear_feedback_slot();
        }
    }
}

/// What one id stands for.
pub(crate) struct View {
    pub(crate) object: Arc<Object>,
    pub(crate) interface: Interface,
}

impl ComObject for View {
    fn interface(&self) -> Interface {
        self.interface
    }

    fn identity(&self) -> Identity {
        Identity(Arc::as_ptr(&self.object).addr())
    }

    fn upgrade(&mut self, higher_tier: Self) {
        self.interface = higher_tier.interface;
    }
}

pub(crate) struct Objects {
    pub(crate) table: ObjectTable<View>,
}

impl Objects {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            table: ObjectTable::new(options),
        }
    }

    #[inline]
    pub(crate) fn get(&self, id: ObjectId) -> Result<&Arc<Object>, CallError> {
        let view = self.table.get(id).ok_or(CallError::UnknownObject(id))?;
        Ok(&view.object)
    }

    /// As [`Self::resource`], for an argument that may be null.
    pub(crate) fn resource_or_null(
        &self,
        id: ObjectId,
    ) -> Result<Option<&Arc<Resource>>, CallError> {
        (id != ObjectId::NULL)
            .then(|| self.resource(id))
            .transpose()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.table.objects().len() == 0
    }

    pub(crate) fn fences(&self) -> impl Iterator<Item = &Arc<Fence>> {
        self.table
            .objects()
            .filter_map(|view| match &view.object.kind {
                Kind::Fence(fence) => Some(fence),
                _ => None,
            })
    }
}
