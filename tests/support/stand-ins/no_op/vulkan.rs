//! As much of Vulkan as the renderer needs from its library: a device, and a submission for each
//! signal. With no renderer in the process, all of this does nothing.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

type Handle = usize;
type Lookup = extern "C" fn(Handle, *const c_char) -> *const ();

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

const RTLD_LAZY: i32 = 1;
const RTLD_NOLOAD: i32 = 4;
const API_VERSION_1_3: u32 = 0x40_3000;

// Values of `VkStructureType`.
const APPLICATION_INFO: u32 = 0;
const INSTANCE_CREATE_INFO: u32 = 1;
const DEVICE_QUEUE_CREATE_INFO: u32 = 2;
const DEVICE_CREATE_INFO: u32 = 3;
const SEMAPHORE_CREATE_INFO: u32 = 9;
const TIMELINE_SEMAPHORE_FEATURES: u32 = 1_000_207_000;
const SEMAPHORE_TYPE_CREATE_INFO: u32 = 1_000_207_002;
const SUBMIT_INFO_2: u32 = 1_000_314_004;
const SEMAPHORE_SUBMIT_INFO: u32 = 1_000_314_005;
const SYNCHRONIZATION_2_FEATURES: u32 = 1_000_314_007;

/// One of Vulkan's structs: its type, the next in its chain, and then its own fields in 64-bit
/// words. Two 32-bit fields that share a word are joined by [`pair`].
#[repr(C)]
struct Struct<const WORDS: usize>(u32, u64, [u64; WORDS]);

fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn address<T>(value: &T) -> u64 {
    ptr::from_ref(value).expose_provenance() as u64
}

/// Calls a function by its name. None here has more than four parameters, each of a word.
fn call(lookup: Lookup, owner: Handle, name: &CStr, [a, b, c, d]: [u64; 4]) {
    // SAFETY: each caller passes the arguments of the function that it names.
    let function: extern "C" fn(u64, u64, u64, u64) =
        unsafe { mem::transmute(lookup(owner, name.as_ptr())) };
    function(a, b, c, d);
}

/// Makes a call that stores a handle at the address that it is given.
fn receive(call: impl FnOnce(u64)) -> Handle {
    let mut handle = 0;
    call((&raw mut handle).expose_provenance() as u64);
    handle
}

struct Device {
    handle: Handle,
    queue: Handle,
    lookup: Lookup,
}

static DEVICE: OnceLock<Option<Device>> = OnceLock::new();

pub(crate) fn open() {
    DEVICE.get_or_init(|| renderers_lookup().map(create_device));
}

fn device() -> Option<&'static Device> {
    DEVICE.get()?.as_ref()
}

fn renderers_lookup() -> Option<Lookup> {
    // SAFETY: both names are C strings, and the function has that type.
    unsafe {
        let library = dlopen(c"libvulkan.so".as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        if library.is_null() {
            return None;
        }
        mem::transmute(dlsym(library, c"vkGetInstanceProcAddr".as_ptr()))
    }
}

fn create_device(lookup: Lookup) -> Device {
    let application = Struct(APPLICATION_INFO, 0, [0, 0, 0, pair(0, API_VERSION_1_3)]);
    let info = Struct(
        INSTANCE_CREATE_INFO,
        0,
        [0, address(&application), 0, 0, 0, 0],
    );
    let instance = receive(|output| {
        call(
            lookup,
            0,
            c"vkCreateInstance",
            [address(&info), 0, output, 0],
        )
    });

    let mut count = 1_u32;
    let count = (&raw mut count).expose_provenance() as u64;
    let adapter = receive(|output| {
        call(
            lookup,
            instance,
            c"vkEnumeratePhysicalDevices",
            [instance as u64, count, output, 0],
        );
    });

    let queue = Struct(DEVICE_QUEUE_CREATE_INFO, 0, [0, 1, address(&1.0_f32)]);
    let timelines = Struct(TIMELINE_SEMAPHORE_FEATURES, 0, [1]);
    let features = Struct(SYNCHRONIZATION_2_FEATURES, address(&timelines), [1]);
    let fields = [pair(0, 1), address(&queue), 0, 0, 0, 0, 0];
    let info = Struct(DEVICE_CREATE_INFO, address(&features), fields);
    let handle = receive(|output| {
        call(
            lookup,
            instance,
            c"vkCreateDevice",
            [adapter as u64, address(&info), 0, output],
        );
    });

    // SAFETY: the function has that type.
    let lookup: Lookup =
        unsafe { mem::transmute(lookup(instance, c"vkGetDeviceProcAddr".as_ptr())) };
    let queue = receive(|output| {
        call(
            lookup,
            handle,
            c"vkGetDeviceQueue",
            [handle as u64, 0, 0, output],
        )
    });
    Device {
        handle,
        queue,
        lookup,
    }
}

/// Makes a timeline semaphore.
pub(crate) fn create_semaphore() -> u64 {
    const TIMELINE: u64 = 1;
    let Some(&Device { handle, lookup, .. }) = device() else {
        return 0;
    };
    let kind = Struct(SEMAPHORE_TYPE_CREATE_INFO, 0, [TIMELINE, 0]);
    let info = Struct(SEMAPHORE_CREATE_INFO, address(&kind), [0]);
    receive(|output| {
        call(
            lookup,
            handle,
            c"vkCreateSemaphore",
            [handle as u64, address(&info), 0, output],
        )
    }) as u64
}

pub(crate) fn signal(semaphore: u64, value: u64) {
    const ALL_COMMANDS: u64 = 0x1_0000;
    let Some(device) = device() else {
        return;
    };
    let signal = Struct(
        SEMAPHORE_SUBMIT_INFO,
        0,
        [semaphore, value, ALL_COMMANDS, 0],
    );
    let batch = Struct(SUBMIT_INFO_2, 0, [0, 0, 0, 0, 1, address(&signal)]);
    let arguments = [device.queue as u64, 1, address(&batch), 0];
    call(device.lookup, device.handle, c"vkQueueSubmit2", arguments);
}
