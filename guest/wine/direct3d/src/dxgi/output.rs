//! `IDXGIOutput`: one of Wine's monitors.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::time::Duration;

use despina_wire::neptune::types::Format;
use windows::Win32::Foundation::{LPARAM, RECT};
use windows::Win32::Graphics::Dxgi::Common::*;
use windows::Win32::Graphics::Dxgi::*;
use windows::Win32::Graphics::Gdi::{EnumDisplayMonitors, HDC, HMONITOR};
use windows::Win32::UI::WindowsAndMessaging::MONITORINFOF_PRIMARY;
use windows_core::{BOOL, GUID, IUnknown, Interface, Ref, Result, implement};

use super::object::dxgi_object;
use super::paint::PixelLayout;
use super::result::to_windows;
use super::{gamma, modes};
use crate::arguments::{read, write};
use crate::calls::objects::hand_out_as;
use crate::com::{Object, PrivateData, PublicRef};
use crate::system::time::{now, sleep};

/// Lists the monitors. The primary one comes first.
pub(super) fn monitors() -> Vec<HMONITOR> {
    unsafe extern "system" fn note(monitor: HMONITOR, _: HDC, _: *mut RECT, list: LPARAM) -> BOOL {
        // SAFETY: the parameter is the address of the list below, which outlives the enumeration.
        unsafe { &mut *(list.0 as *mut Vec<HMONITOR>) }.push(monitor);
        true.into()
    }
    let mut list = Vec::new();
    // SAFETY: the list outlives the call.
    let _ =
        unsafe { EnumDisplayMonitors(None, None, Some(note), LPARAM((&raw mut list) as isize)) };
    list.sort_by_key(|&monitor| {
        modes::info(monitor).monitorInfo.dwFlags & MONITORINFOF_PRIMARY == 0
    });
    list
}

#[implement(IDXGIOutput6)]
pub(super) struct Output {
    /// The output's adapter.
    parent: PublicRef,
    monitor: HMONITOR,
    private_data: PrivateData,
}

impl Output {
    pub(super) fn create(adapter: Arc<Object>, monitor: HMONITOR) -> IDXGIOutput {
        IDXGIOutput6::from(Self {
            parent: PublicRef::new(adapter),
            monitor,
            private_data: PrivateData::default(),
        })
        .into()
    }

    /// Lists the modes for a format. With no array, this only says how many there are.
    ///
    /// # Safety
    /// The pointers are null or valid, the array for as many modes as `count` says.
    unsafe fn list_modes<T>(
        &self,
        format: DXGI_FORMAT,
        count: *mut u32,
        output: *mut T,
        convert: fn(DXGI_MODE_DESC) -> T,
    ) -> Result<()> {
        let can_be_shown = PixelLayout::of(Format(format.0.cast_unsigned())).is_some();
        let modes = if can_be_shown {
            modes::all(self.monitor)
        } else {
            Vec::new()
        };
        // SAFETY: the count is null or valid, and the array has room for as many modes as it says.
        unsafe {
            let capacity = read(count).ok_or(DXGI_ERROR_INVALID_CALL)? as usize;
            if !output.is_null() {
                for (index, mode) in modes.iter().take(capacity).enumerate() {
                    write(output.add(index), convert(mode.describe(format)));
                }
                if capacity < modes.len() {
                    return Err(DXGI_ERROR_MORE_DATA.into());
                }
            }
            write(count, modes.len().try_into().unwrap_or(0));
        }
        Ok(())
    }

    fn closest_mode(
        &self,
        wanted: Option<DXGI_MODE_DESC>,
        has_device: bool,
    ) -> Result<DXGI_MODE_DESC> {
        let wanted = wanted.ok_or(DXGI_ERROR_INVALID_CALL)?;
        if (wanted.Width == 0) != (wanted.Height == 0) {
            return Err(DXGI_ERROR_INVALID_CALL.into());
        }
        let format = match wanted.Format {
            DXGI_FORMAT_UNKNOWN if has_device => DXGI_FORMAT_R8G8B8A8_UNORM,
            DXGI_FORMAT_UNKNOWN => return Err(DXGI_ERROR_INVALID_CALL.into()),
            format => format,
        };
        let mode = modes::closest(self.monitor, &wanted).ok_or(DXGI_ERROR_NOT_FOUND)?;
        Ok(mode.describe(format))
    }
}

fn to_version_1(mode: DXGI_MODE_DESC) -> DXGI_MODE_DESC1 {
    let DXGI_MODE_DESC {
        Width,
        Height,
        RefreshRate,
        ScanlineOrdering,
        Scaling,
        ..
    } = mode;
    DXGI_MODE_DESC1 {
        Width,
        Height,
        RefreshRate,
        Format: mode.Format,
        ScanlineOrdering,
        Scaling,
        Stereo: false.into(),
    }
}

/// Refuses a method that needs a monitor to itself, or its picture. A swap chain here is always a
/// window among others.
fn not_owned<T>() -> Result<T> {
    Err(DXGI_ERROR_UNSUPPORTED.into())
}

dxgi_object!(Output_Impl);

impl IDXGIOutput_Impl for Output_Impl {
    fn GetDesc(&self) -> Result<DXGI_OUTPUT_DESC> {
        let info = modes::info(self.monitor);
        Ok(DXGI_OUTPUT_DESC {
            DeviceName: info.szDevice,
            DesktopCoordinates: info.monitorInfo.rcMonitor,
            AttachedToDesktop: true.into(),
            Rotation: DXGI_MODE_ROTATION_IDENTITY,
            Monitor: self.monitor,
        })
    }

    fn GetDisplayModeList(
        &self,
        format: DXGI_FORMAT,
        _: DXGI_ENUM_MODES,
        count: *mut u32,
        output: *mut DXGI_MODE_DESC,
    ) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { self.list_modes(format, count, output, |mode| mode) }
    }

    fn FindClosestMatchingMode(
        &self,
        wanted: *const DXGI_MODE_DESC,
        output: *mut DXGI_MODE_DESC,
        device: Ref<'_, IUnknown>,
    ) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe {
            let mode = self.closest_mode(read(wanted), !device.is_null())?;
            write(output, mode);
        }
        Ok(())
    }

    /// GDI tells of no vertical blank, so this keeps to the monitor's rate by the clock.
    fn WaitForVBlank(&self) -> Result<()> {
        let period = modes::refresh_period(self.monitor);
        let since_blank = Duration::from_nanos_u128(now().as_nanos() % period.as_nanos());
        sleep(period - since_blank);
        Ok(())
    }

    fn TakeOwnership(&self, _: Ref<'_, IUnknown>, _: BOOL) -> Result<()> {
        not_owned()
    }

    fn ReleaseOwnership(&self) {}

    fn GetGammaControlCapabilities(
        &self,
        output: *mut DXGI_GAMMA_CONTROL_CAPABILITIES,
    ) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { write(output, gamma::capabilities()) };
        Ok(())
    }

    fn SetGammaControl(&self, control: *const DXGI_GAMMA_CONTROL) -> Result<()> {
        // SAFETY: DXGI's contract.
        let control = unsafe { read(control) }.ok_or(DXGI_ERROR_INVALID_CALL)?;
        gamma::set(self.monitor, &control);
        Ok(())
    }

    fn GetGammaControl(&self, output: *mut DXGI_GAMMA_CONTROL) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { write(output, gamma::get(self.monitor)) };
        Ok(())
    }

    fn SetDisplaySurface(&self, _: Ref<'_, IDXGISurface>) -> Result<()> {
        not_owned()
    }

    fn GetDisplaySurfaceData(&self, _: Ref<'_, IDXGISurface>) -> Result<()> {
        not_owned()
    }

    fn GetFrameStatistics(&self, _: *mut DXGI_FRAME_STATISTICS) -> Result<()> {
        not_owned()
    }
}

impl IDXGIOutput1_Impl for Output_Impl {
    fn GetDisplayModeList1(
        &self,
        format: DXGI_FORMAT,
        _: DXGI_ENUM_MODES,
        count: *mut u32,
        output: *mut DXGI_MODE_DESC1,
    ) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { self.list_modes(format, count, output, to_version_1) }
    }

    fn FindClosestMatchingMode1(
        &self,
        wanted: *const DXGI_MODE_DESC1,
        output: *mut DXGI_MODE_DESC1,
        device: Ref<'_, IUnknown>,
    ) -> Result<()> {
        // SAFETY: DXGI's contract, and the newer struct starts with the older one.
        unsafe {
            let mode = self.closest_mode(read(wanted.cast()), !device.is_null())?;
            write(output, to_version_1(mode));
        }
        Ok(())
    }

    fn GetDisplaySurfaceData1(&self, _: Ref<'_, IDXGIResource>) -> Result<()> {
        not_owned()
    }

    fn DuplicateOutput(&self, _: Ref<'_, IUnknown>) -> Result<IDXGIOutputDuplication> {
        not_owned()
    }
}

impl IDXGIOutput2_Impl for Output_Impl {
    fn SupportsOverlays(&self) -> BOOL {
        false.into()
    }
}

impl IDXGIOutput3_Impl for Output_Impl {
    fn CheckOverlaySupport(&self, _: DXGI_FORMAT, _: Ref<'_, IUnknown>) -> Result<u32> {
        Ok(0)
    }
}

impl IDXGIOutput4_Impl for Output_Impl {
    fn CheckOverlayColorSpaceSupport(
        &self,
        _: DXGI_FORMAT,
        _: DXGI_COLOR_SPACE_TYPE,
        _: Ref<'_, IUnknown>,
    ) -> Result<u32> {
        Ok(0)
    }
}

impl IDXGIOutput5_Impl for Output_Impl {
    fn DuplicateOutput1(
        &self,
        _: Ref<'_, IUnknown>,
        _: u32,
        _: u32,
        _: *const DXGI_FORMAT,
    ) -> Result<IDXGIOutputDuplication> {
        not_owned()
    }
}

impl IDXGIOutput6_Impl for Output_Impl {
    /// GDI's colours are sRGB's.
    fn GetDesc1(&self) -> Result<DXGI_OUTPUT_DESC1> {
        const NITS: f32 = 80.0;
        let DXGI_OUTPUT_DESC {
            DeviceName,
            DesktopCoordinates,
            AttachedToDesktop,
            Rotation,
            Monitor,
        } = self.GetDesc()?;
        Ok(DXGI_OUTPUT_DESC1 {
            DeviceName,
            DesktopCoordinates,
            AttachedToDesktop,
            Rotation,
            Monitor,
            BitsPerColor: 8,
            ColorSpace: DXGI_COLOR_SPACE_RGB_FULL_G22_NONE_P709,
            RedPrimary: [0.64, 0.33],
            GreenPrimary: [0.30, 0.60],
            BluePrimary: [0.15, 0.06],
            WhitePoint: [0.3127, 0.3290],
            MinLuminance: 0.0,
            MaxLuminance: NITS,
            MaxFullFrameLuminance: NITS,
        })
    }

    fn CheckHardwareCompositionSupport(&self) -> Result<u32> {
        Ok(0)
    }
}
