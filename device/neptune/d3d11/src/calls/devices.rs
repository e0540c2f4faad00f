//! Creating factories and devices, and saying what a device can do.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_wire::neptune::calls::{d3d11, device, dxgi, dxgi_adapter};
use despina_wire::neptune::interfaces::{Device, DxgiAdapter};
use despina_wire::neptune::types::{Feature, FeatureLevel};
use despina_wire::neptune::{Guid, HResult, ObjectId, Present};

use super::Handle;
use super::arguments::{counted, known_interface, only_validated, output_array, prefill, present};
use crate::fault::Fault;
use crate::session::{Naming, Object, Session};

fn create_factory(
    session: &mut Session,
    iid: Option<&Guid>,
    id: ObjectId,
) -> Result<HResult, Fault> {
    let interface = known_interface(present(iid, "iid")?)?;
    let factory = Object::new(session.backend().factory()?, None).query(interface)?;
    session.objects.file(id, factory, Naming::AsOffered);
    Ok(HResult::OK)
}

macro_rules! factory_functions {
    ($($function:ident),*) => {$(
        impl Handle<'_> for dxgi::$function {
            fn handle(&self, session: &mut Session, _: ObjectId) -> Result<HResult, Fault> {
                create_factory(session, self.iid.as_ref(), self.factory.erase())
            }
        }
    )*};
}
factory_functions!(CreateDXGIFactory, CreateDXGIFactory1, CreateDXGIFactory2);

impl Handle<'_> for dxgi::DXGIDeclareAdapterRemovalSupport {
    fn handle(&self, _: &mut Session, _: ObjectId) -> Result<HResult, Fault> {
        Ok(HResult::OK)
    }
}

/// The guest's monitor belongs to the virtio device, and not to this adapter.
impl Handle<'_> for dxgi_adapter::EnumOutputs {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
        session.objects.target::<DxgiAdapter>(target)?;
        Err(HResult::NOT_FOUND.into())
    }
}

/// There is one adapter and one kind of driver, so the call's choice of either makes no difference.
impl<'a> Handle<'a> for d3d11::D3D11CreateDevice<'a> {
    fn handle(&self, session: &mut Session, _: ObjectId) -> Result<Self::Reply, Fault> {
        let device = session.add_device(
            counted(self.levels, self.feature_levels, true, "levels")?,
            self.flags,
        )?;
        let objects = [
            (
                self.device.erase(),
                Object::new(device.d3d11().to_owned(), Some(device.clone())),
            ),
            (
                self.immediate_context.erase(),
                Object::new(device.immediate_context().to_owned(), Some(device.clone())),
            ),
        ];
        for (id, object) in objects {
            session.objects.file(id, object, Naming::AsOffered);
        }
        let result = if self.immediate_context.is_null() {
            only_validated(HResult::OK, self.device)
        } else {
            HResult::OK
        };
        Ok(d3d11::D3D11CreateDeviceReply {
            result,
            feature_level: Present(device.feature_level()),
        })
    }
}

impl Handle<'_> for device::GetFeatureLevel {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<FeatureLevel, Fault> {
        session.objects.target::<Device>(target)?;
        Ok(session.objects.device_of(target)?.feature_level())
    }
}

impl Handle<'_> for device::GetDeviceRemovedReason {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        session.objects.target::<Device>(target)?;
        let has_failed = session
            .backend()
            .loss()
            .poll(session.objects.device_of(target)?.d3d11());
        session.notice_loss();
        Ok(if has_failed || session.objects.are_devices_removed() {
            HResult::DEVICE_REMOVED
        } else {
            HResult::OK
        })
    }
}

/// The guest passes these answers on to applications, so they must leave out what cannot cross the
/// transport.
impl<'a> Handle<'a> for device::CheckFeatureSupport<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
        let device = session.objects.target::<Device>(target)?;
        let size = self.feature_support_data_size;
        let mut data = output_array::<u8>(size, "feature_support_data")?;
        prefill(&mut data, &self.question.0);
        // SAFETY: the buffer has that size, and DXVK compares the size with the feature's before it
        // touches it.
        let result = unsafe { device.check_feature_support(self.feature, data.as_mut_ptr(), size) };
        let withheld_words: &[usize] = match self.feature {
            // TiledResourcesTier, which DXVK takes from the adapter and not from our device, and
            // MapOnDefaultBuffers.
            Feature::D3D11_OPTIONS1 => &[0, 3],
            // TiledResourcesTier again; MapOnDefaultTextures and StandardSwizzle, which need
            // WriteToSubresource.
            Feature::D3D11_OPTIONS2 => &[4, 5, 6],
            // SharedResourceTier, which promises keyed mutexes and shared fences.
            Feature::D3D11_OPTIONS5 => &[0],
            _ => &[],
        };
        for (_, word) in data
            .chunks_mut(4)
            .enumerate()
            .filter(|(index, _)| withheld_words.contains(index))
        {
            word.fill(0);
        }
        Ok(device::CheckFeatureSupportReply {
            result,
            feature_support_data: data.into(),
        })
    }
}
