//! How other processes find a shared texture: by a small named section that describes it.
//!
//! A shared handle of the old kind is the number in the section's name. An NT handle is another
//! section, which holds that number, so that it can be named, duplicated and closed like any
//! handle.

use alloc::format;
use alloc::vec::Vec;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use despina_wire::neptune::transport::OpenResource;
use despina_wire::neptune::{HResult, Handle};
use windows::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, GetLastError, HANDLE, INVALID_HANDLE_VALUE,
};
use windows::Win32::Graphics::Dxgi::DXGI_ERROR_NAME_ALREADY_EXISTS;
use windows::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_ALL_ACCESS, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile,
    OpenFileMappingW, PAGE_READWRITE, UnmapViewOfFile,
};
use windows::Win32::System::Threading::{OpenProcess, PROCESS_DUP_HANDLE};
use windows_core::PCWSTR;

use super::keyed_mutex::KeyedMutex;
use crate::system::{OwnedHandle, this_process, this_process_id};

/// Programs tell the two kinds of handle apart by these bits, as Windows sets them.
const GLOBAL_HANDLE_BITS: u32 = 0x4000_0002;
/// A handle's number lies between those bits: above the lowest two, and below the highest two.
const NUMBER_SHIFT: u32 = 2;
const NUMBER_MASK: u32 = u32::MAX >> 2;
/// Processes start their numbers far apart, so that one's stale handle seldom names another's
/// texture.
const PROCESS_SHIFT: u32 = 14;
const NAME_IS_TAKEN: HResult = HResult(DXGI_ERROR_NAME_ALREADY_EXISTS.0.cast_unsigned());

/// The contents of the section that describes a shared texture.
#[repr(C)]
pub(crate) struct Record {
    /// The process that made the texture, or zero once that has released it.
    owner: AtomicU32,
    /// That process's handle for the virtio-gpu resource.
    image: u64,
    /// What the host needs to open the texture, but for the two ids.
    pub(crate) description: OpenResource,
    pub(crate) mutex: KeyedMutex,
}

/// A `T` in memory that other processes can map. Any bytes must be a valid `T`.
pub(crate) struct Section<T> {
    handle: OwnedHandle,
    view: NonNull<T>,
}

// SAFETY: the view belongs to the process, and only its atomic parts change.
unsafe impl<T> Send for Section<T> {}
// SAFETY: only atomic parts of the view change.
unsafe impl<T> Sync for Section<T> {}

impl<T> Section<T> {
    /// # Safety
    /// The name is null or has a terminator.
    unsafe fn create(name: PCWSTR, value: T) -> Result<Self, HResult> {
        let size = size_of::<T>()
            .try_into()
            .map_err(|_| HResult::OUT_OF_MEMORY)?;
        // SAFETY: the name is null or has a terminator, and nobody has been told of the new view
        // yet.
        unsafe {
            let created =
                CreateFileMappingW(INVALID_HANDLE_VALUE, None, PAGE_READWRITE, 0, size, name);
            let is_taken = GetLastError() == ERROR_ALREADY_EXISTS;
            let handle = OwnedHandle(created.map_err(|_| HResult::INVALID_ARG)?);
            if is_taken {
                return Err(NAME_IS_TAKEN);
            }
            let section = Self::map(handle)?;
            section.view.write(value);
            Ok(section)
        }
    }

    /// # Safety
    /// The name is null or has a terminator.
    unsafe fn open(name: PCWSTR) -> Result<Self, HResult> {
        // SAFETY: the name is null or has a terminator.
        let handle = unsafe { OpenFileMappingW(FILE_MAP_ALL_ACCESS.0, false, name) };
        Self::map(OwnedHandle(handle.map_err(|_| HResult::INVALID_ARG)?))
    }

    fn map(handle: OwnedHandle) -> Result<Self, HResult> {
        // SAFETY: Windows checks the handle, and that the section has this size.
        let view = unsafe { MapViewOfFile(handle.0, FILE_MAP_ALL_ACCESS, 0, 0, size_of::<T>()) };
        Ok(Self {
            handle,
            view: NonNull::new(view.Value.cast()).ok_or(HResult::INVALID_ARG)?,
        })
    }
}

impl<T> Deref for Section<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the view lasts as long as this does, and any bytes are a `T`.
        unsafe { self.view.as_ref() }
    }
}

impl<T> Drop for Section<T> {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and nothing borrows it any more.
        let _ = unsafe {
            UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS {
                Value: self.view.as_ptr().cast(),
            })
        };
    }
}

fn name_of(handle: Handle) -> Vec<u16> {
    format!("Global\\Despina-texture-{:x}\0", handle.0)
        .encode_utf16()
        .collect()
}

impl Record {
    /// Makes the section under a name that is free. Returns the texture's global handle too.
    pub(crate) fn publish(
        image: &OwnedHandle,
        description: OpenResource,
    ) -> Result<(Handle, Section<Self>), HResult> {
        static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);
        let process = this_process_id();
        loop {
            let count = LAST_NUMBER.fetch_add(1, Ordering::Relaxed);
            let number = (process << PROCESS_SHIFT).wrapping_add(count);
            let bits = (number << NUMBER_SHIFT) & NUMBER_MASK | GLOBAL_HANDLE_BITS;
            let handle = Handle(bits.into());
            let record = Self {
                owner: process.into(),
                image: image.0.0 as u64,
                description,
                mutex: KeyedMutex::default(),
            };
            // SAFETY: the name has a terminator.
            match unsafe { Section::create(PCWSTR(name_of(handle).as_ptr()), record) } {
                Err(NAME_IS_TAKEN) => {}
                created => return Ok((handle, created?)),
            }
        }
    }

    pub(crate) fn find(handle: Handle) -> Result<Section<Self>, HResult> {
        // SAFETY: the name has a terminator.
        unsafe { Section::open(PCWSTR(name_of(handle).as_ptr())) }
    }

    /// This process's own handle for the resource.
    pub(crate) fn image(&self) -> Result<OwnedHandle, HResult> {
        let owner = self.owner.load(Ordering::Acquire);
        // SAFETY: Windows checks the number.
        let owner = unsafe { OpenProcess(PROCESS_DUP_HANDLE, false, owner) };
        let owner = OwnedHandle(owner.map_err(|_| HResult::INVALID_ARG)?);
        OwnedHandle::duplicate(owner.0, HANDLE(self.image as _)).map_err(|_| HResult::INVALID_ARG)
    }

    /// Stops others from opening the texture. This comes before the owner closes its handle, whose
    /// number may then be given to something else.
    pub(crate) fn withdraw(&self) {
        self.owner.store(0, Ordering::Release);
    }
}

/// Makes an NT handle, for the program to close, that leads to a global one.
///
/// # Safety
/// The name is null or has a terminator.
pub(crate) unsafe fn create_nt_handle(global: Handle, name: PCWSTR) -> Result<HANDLE, HResult> {
    // SAFETY: the name is null or has a terminator.
    let section = unsafe { Section::create(name, global) }?;
    OwnedHandle::duplicate(this_process(), section.handle.0)
        .map(OwnedHandle::give_away)
        .map_err(|_| HResult::FAIL)
}

pub(crate) fn resolve_nt_handle(handle: HANDLE) -> Result<Handle, HResult> {
    let own = OwnedHandle::duplicate(this_process(), handle).map_err(|_| HResult::INVALID_ARG)?;
    Section::map(own).map(|section| *section)
}

/// # Safety
/// The name is null or has a terminator.
pub(crate) unsafe fn resolve_name(name: PCWSTR) -> Result<Handle, HResult> {
    // SAFETY: the name is null or has a terminator.
    unsafe { Section::open(name) }.map(|section| *section)
}
