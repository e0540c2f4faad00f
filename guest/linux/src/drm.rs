//! The few calls of Linux's DRM interface that the program needs.

#![expect(unsafe_code, reason = "makes ioctl calls")]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use despina_wire::gpu::{BlobFlags, BlobId, BlobMemory, CapsetId, ResourceId};
use vm_memory::{FileOffset, MmapRegion};
use zerocopy::{FromBytes, IntoBytes};

const GET_RESOURCES: u8 = 0xa0;
const GET_CRTC: u8 = 0xa1;
const SET_CRTC: u8 = 0xa2;
const ADD_FRAMEBUFFER: u8 = 0xb8;
const VIRTGPU_MAP: u8 = 0x41;
const VIRTGPU_EXECBUFFER: u8 = 0x42;
const VIRTGPU_GETPARAM: u8 = 0x43;
const VIRTGPU_GET_CAPS: u8 = 0x49;
const VIRTGPU_CREATE_BLOB: u8 = 0x4a;
const VIRTGPU_CONTEXT_INIT: u8 = 0x4b;

/// Every argument is written as 32-bit words, with 64-bit fields in two.
fn halves(value: u64) -> [u32; 2] {
    zerocopy::transmute!(value)
}

fn address<T: ?Sized>(value: *const T) -> [u32; 2] {
    halves(value.cast::<u8>().expose_provenance() as u64)
}

pub(crate) struct Blob {
    handle: u32,
    pub(crate) resource: ResourceId,
}

pub(crate) struct Card(File);

impl Card {
    pub(crate) fn open() -> Result<Self> {
        Ok(Self(
            File::options()
                .read(true)
                .write(true)
                .open("/dev/dri/card0")?,
        ))
    }

    /// Another descriptor for the same context.
    pub(crate) fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// # Safety
    /// The words are that call's argument, and each address among them is valid for it.
    unsafe fn call(&self, number: u8, parts: &[&[u32]]) -> Result<Vec<u32>> {
        let mut words = parts.concat();
        let request = 3 << 30
            | (size_of_val(&words[..]) as u64) << 16
            | u64::from(b'd') << 8
            | u64::from(number);
        // SAFETY: the request gives the argument's size, and the caller vouches for its contents.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request, words.as_mut_ptr()) };
        if result < 0 {
            Err(io::Error::last_os_error()).with_context(|| format!("DRM call {number:#x}"))
        } else {
            Ok(words)
        }
    }

    pub(crate) fn parameter(&self, parameter: u64) -> Result<u64> {
        let mut value = 0_u64;
        // SAFETY: the kernel writes at most 8 bytes there.
        unsafe {
            self.call(
                VIRTGPU_GETPARAM,
                &[&halves(parameter), &address(&raw mut value)],
            )
        }
        .map(|_| value)
    }

    pub(crate) fn capset<T: FromBytes + IntoBytes>(&self, id: CapsetId) -> Result<T> {
        let mut capset = T::new_zeroed();
        let size = size_of::<T>().try_into()?;
        // SAFETY: the kernel writes at most that many bytes there.
        unsafe {
            self.call(
                VIRTGPU_GET_CAPS,
                &[&[id.0, 0], &address(&raw mut capset), &[size, 0]],
            )
        }
        .map(|_| capset)
    }

    pub(crate) fn create_context(&self, capset: CapsetId, timelines: u32) -> Result<()> {
        let parameters: [u64; 4] = [1, capset.0.into(), 2, timelines.into()];
        // SAFETY: there are two pairs there.
        unsafe { self.call(VIRTGPU_CONTEXT_INIT, &[&[2, 0], &address(&parameters)]) }.map(drop)
    }

    pub(crate) fn create_blob(&self, id: BlobId, flags: BlobFlags, size: u64) -> Result<Blob> {
        // SAFETY: there are no commands, so there is no address.
        let reply = unsafe {
            self.call(
                VIRTGPU_CREATE_BLOB,
                &[
                    &[BlobMemory::HOST.0, flags.0, 0, 0],
                    &halves(size),
                    &[0; 4],
                    &halves(id.0),
                ],
            )
        }?;
        Ok(Blob {
            handle: reply[2],
            resource: ResourceId(reply[3]),
        })
    }

    pub(crate) fn map(&self, blob: &Blob, size: usize) -> Result<MmapRegion> {
        // SAFETY: there is no address.
        let reply = unsafe { self.call(VIRTGPU_MAP, &[&[0, 0, blob.handle, 0]]) }?;
        let offset = FileOffset::new(
            self.0.try_clone()?,
            zerocopy::transmute!([reply[0], reply[1]]),
        );
        Ok(MmapRegion::build(
            Some(offset),
            size,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED,
        )?)
    }

    /// Returns a fence for [`Self::is_signalled`].
    pub(crate) fn submit(&self, timeline: u32, commands: &[u8]) -> Result<i32> {
        const FENCE_OUT_AND_TIMELINE: u32 = 2 | 4;
        let size = commands.len().try_into()?;
        // SAFETY: the commands have that size.
        let reply = unsafe {
            self.call(
                VIRTGPU_EXECBUFFER,
                &[
                    &[FENCE_OUT_AND_TIMELINE, size],
                    &address(commands),
                    &[0, 0, 0, 0, timeline],
                    &[0; 7],
                ],
            )
        }?;
        Ok(reply[7].cast_signed())
    }

    pub(crate) fn is_signalled(fence: i32, timeout_ms: i32) -> bool {
        // SAFETY: there is one entry.
        unsafe {
            libc::poll(
                &mut libc::pollfd {
                    fd: fence,
                    events: libc::POLLIN,
                    revents: 0,
                },
                1,
                timeout_ms,
            ) == 1
        }
    }

    /// Returns the console's `drm_mode_crtc`, which has the mode's width and height too.
    pub(crate) fn current_mode(&self) -> Result<(Vec<u32>, u32, [u32; 2])> {
        let (mut crtc, mut connector) = (0_u32, 0_u32);
        let lists = [
            [0; 2],
            address(&raw mut crtc),
            address(&raw mut connector),
            [0; 2],
        ];
        // SAFETY: each list that is asked for has room for the one id that is.
        unsafe {
            self.call(
                GET_RESOURCES,
                &[lists.as_flattened(), &[0, 1, 1, 0], &[0; 4]],
            )
        }?;
        // SAFETY: there is no address.
        let state = unsafe { self.call(GET_CRTC, &[&[0, 0, 0, crtc], &[0; 22]]) }?;
        let size = [state[10] & 0xffff, state[12] >> 16];
        Ok((state, connector, size))
    }

    pub(crate) fn show(&self, blob: &Blob, pitch: u32) -> Result<()> {
        let (state, connector, size) = self.current_mode()?;
        let format = u32::from_le_bytes(*b"XR24");
        // SAFETY: the only address is that of one connector's id.
        unsafe {
            let added = self.call(
                ADD_FRAMEBUFFER,
                &[
                    &[0],
                    &size,
                    &[format, 0, blob.handle, 0, 0, 0, pitch],
                    &[0; 16],
                ],
            )?;
            self.call(
                SET_CRTC,
                &[&address(&connector), &[1, state[3], added[0]], &state[5..]],
            )
            .map(drop)
        }
    }
}
