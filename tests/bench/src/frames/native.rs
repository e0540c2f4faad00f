//! The baseline's application: an ordinary DXVK device, with a Vulkan device of its own, and no
//! Despina.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::io::Write;
use std::path::Path;
use std::{ptr, slice};

use anyhow::{Result, anyhow};
use despina_test_image::script::{CONTEXT, DEVICE, FRAMES_IN_FLIGHT, Script, TARGET};
use despina_test_support::stand_ins::SDL;
use despina_wire::neptune::types::{BindFlags, CpuAccess, Format, Texture2dDesc, Usage};
use despina_wire::neptune::{Command, Guid, HResult, Id, Interface, ObjectId};
use libloading::Library;

use super::direct::{Arguments, MAP, Mapped, NULL, Objects, PreparedCall, Raw};

// Methods, by slot.
const QUERY_INTERFACE: usize = 0;
const RELEASE: usize = 2;
const CREATE_SWAP_CHAIN: usize = 3;
const CREATE_TEXTURE_2D: usize = 5;
const SET_EVENT_ON_COMPLETION: usize = 9;
const PRESENT: usize = 14;
const COPY_RESOURCE: usize = 47;
const CREATE_FENCE: usize = 68;
const SIGNAL: usize = 147;

const SWAP_CHAIN_FACTORY: Guid = Guid::from_u128(0xe7d6c3ca_23a0_4e08_9f2f_ea5231df6633);

/// Ids that no script uses.
const FENCE: Id<()> = Id::new(ObjectId(u64::MAX));
const FACTORY: Id<()> = Id::new(ObjectId(u64::MAX - 1));
const SWAP_CHAIN: Id<()> = Id::new(ObjectId(u64::MAX - 2));
const STAGING: Id<()> = Id::new(ObjectId(u64::MAX - 3));

type CreateDevice =
    unsafe extern "C" fn(Raw, u32, Raw, u32, Raw, u32, u32, *mut Raw, Raw, *mut Raw) -> HResult;

/// A source of surfaces that has none: every method gives `VK_ERROR_NATIVE_WINDOW_IN_USE_KHR`. DXVK
/// recycles what a frame used only when that is presented, and a swap chain with no surface will
/// do.
static NO_SURFACES: &[extern "C" fn() -> i32; 4] = &[window_in_use; 4];

extern "C" fn window_in_use() -> i32 {
    -1_000_000_001
}

fn check(result: HResult) -> Result<()> {
    result
        .check()
        .map_err(|result| anyhow!("DXVK failed with {result:?}"))
}

/// Loads `d3d11` for good, after the libraries that it asks for by name.
fn load_dxvk(d3d11: &Path) -> Result<&'static Library> {
    let mut sdl = tempfile::NamedTempFile::new()?;
    sdl.write_all(SDL)?;
    let name = d3d11.file_name().unwrap_or_default().to_string_lossy();
    let dxgi = d3d11.with_file_name(name.replace("d3d11", "dxgi"));

    // SAFETY: each is our stand-in, or a library that the renderer has loaded as DXVK.
    let load = |path: &Path| anyhow::Ok(&*Box::leak(Box::new(unsafe { Library::new(path) }?)));
    load(sdl.path())?;
    load(&dxgi)?;
    load(d3d11)
}

pub(super) struct Native {
    objects: Objects,
    target: Texture2dDesc,
    /// In parts, after each of which DXVK ends a frame.
    calls: Vec<Vec<PreparedCall>>,
    frames: u64,
}

impl Native {
    pub(super) fn new(d3d11: &Path, script: Script<'_>, draws_on_cpu: bool) -> Result<Self> {
        const HARDWARE: u32 = 1;
        const SDK_VERSION: u32 = 7;
        let mut objects = Objects::default();
        let target = script.target_desc();
        let device = Id::<()>::new(DEVICE);
        let context = Id::<()>::new(CONTEXT);
        let one_pixel = [1, 1, Format::B8G8R8A8_UNORM.0, 0, 1, 0, 0, 1, 0, 0, 0, 0];
        // SAFETY: each call has the arguments of Direct3D's or DXVK's headers. The library is
        // loaded for good.
        unsafe {
            let create = *load_dxvk(d3d11)?.get::<CreateDevice>(b"D3D11CreateDevice")?;
            let places = [objects.place(device), objects.place(context)];
            check(create(
                NULL,
                HARDWARE,
                NULL,
                0,
                NULL,
                0,
                SDK_VERSION,
                places[0],
                NULL,
                places[1],
            ))?;
            let device = objects.get(device);
            check((&target, NULL, objects.place(TARGET)).pass_to(device, CREATE_TEXTURE_2D))?;
            check(
                (0_u64, 0_u32, &Interface::Fence.iid(), objects.place(FENCE))
                    .pass_to(device, CREATE_FENCE),
            )?;
            check((&SWAP_CHAIN_FACTORY, objects.place(FACTORY)).pass_to(device, QUERY_INTERFACE))?;
            let arguments = (&NO_SURFACES, &one_pixel, objects.place(SWAP_CHAIN));
            check(arguments.pass_to(objects.get(FACTORY), CREATE_SWAP_CHAIN))?;
        }
        Command::iter(script.set_up)
            .try_for_each(|command| objects.prepare(command, false).map(|call| call()))?;

        // Each of lavapipe's descriptor sets is a memory mapping, and a whole frame's are more than
        // a process can have.
        let part = if draws_on_cpu { 4096 } else { usize::MAX };
        let frame: Vec<_> = Command::iter(script.frame).collect();
        let prepare = |part: &[Command<'_>]| {
            part.iter()
                .map(|&call| objects.prepare(call, script.discards))
                .collect()
        };
        let calls = frame.chunks(part).map(prepare).collect::<Result<_>>()?;
        Ok(Self {
            objects,
            target,
            calls,
            frames: 0,
        })
    }

    /// As in the guest, frames are made while earlier ones are drawn.
    pub(super) fn draw(&mut self, frames: u32) -> Result<()> {
        let [context, fence, swap_chain] =
            [Id::new(CONTEXT), FENCE, SWAP_CHAIN].map(|id| self.objects.get(id));
        // SAFETY: the objects are live, and have these methods. With no event, the last one waits.
        unsafe {
            for _ in 0..frames {
                for part in &self.calls {
                    for call in part.iter() {
                        call();
                    }
                    // Having no surface, it ends the frame and then fails.
                    (0_u32, 0_u32, NULL).pass_to(swap_chain, PRESENT);
                    self.frames += 1;
                    check((fence, self.frames).pass_to(context, SIGNAL))?;
                    let due = self.frames.saturating_sub(FRAMES_IN_FLIGHT as u64);
                    check((due, NULL).pass_to(fence, SET_EVENT_ON_COMPLETION))?;
                }
            }
            check((self.frames, NULL).pass_to(fence, SET_EVENT_ON_COMPLETION))
        }
    }

    /// The target's pixels, tightly packed.
    pub(super) fn picture(&mut self) -> Result<Vec<u8>> {
        const READ: u32 = 1;
        let usage = Usage::STAGING;
        let bind_flags = BindFlags::empty();
        let cpu_access_flags = CpuAccess::READ;
        let desc = Texture2dDesc {
            usage,
            bind_flags,
            cpu_access_flags,
            ..self.target
        };
        let [device, context] = [DEVICE, CONTEXT].map(|id| self.objects.get(Id::<()>::new(id)));
        let mut mapped = Mapped {
            data: ptr::null_mut(),
            pitches: [0; 2],
        };
        // SAFETY: the textures have one size, and the mapping has that many rows at its pitch.
        unsafe {
            check((&desc, NULL, self.objects.place(STAGING)).pass_to(device, CREATE_TEXTURE_2D))?;
            (self.objects.get(STAGING), self.objects.get(TARGET)).pass_to(context, COPY_RESOURCE);
            check(
                (
                    self.objects.get(STAGING),
                    0_u32,
                    READ,
                    0_u32,
                    &raw mut mapped,
                )
                    .pass_to(context, MAP),
            )?;
            let row = |y| {
                slice::from_raw_parts(
                    mapped.data.add((y * mapped.pitches[0]) as usize),
                    4 * desc.width as usize,
                )
            };
            Ok((0..desc.height).flat_map(row).copied().collect())
        }
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        for object in self.objects.all().filter(|object| !object.is_null()) {
            // SAFETY: we hold one reference to each, and each keeps its device alive.
            unsafe { ().pass_to(object, RELEASE) };
        }
    }
}
