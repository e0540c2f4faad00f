//! A Vulkan layer that gives the one device a fixed amount of memory, and makes it fail when a file
//! appears. Like a real driver, it takes time to free memory, and crashes if that is still going on
//! when the process exits.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fs, mem, process, thread};

type Handle = usize;
type Function = *const ();
type Lookup = unsafe extern "C" fn(Handle, *const c_char) -> Function;

const TIMEOUT: i32 = 2;
const OUT_OF_DEVICE_MEMORY: i32 = -2;
const DEVICE_LOST: i32 = -4;

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`. The first two fields are those of any
/// struct.
#[repr(C)]
struct CreateInfo {
    kind: u32,
    next: *mut CreateInfo,
    function: u32,
    link: *const Link,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Link {
    next: *const Link,
    of_instance: Lookup,
    /// Only in a device's.
    of_device: Option<Lookup>,
}

#[repr(C)]
struct AllocateInfo {
    header: [usize; 2],
    size: u64,
}

static OF_INSTANCE: OnceLock<Lookup> = OnceLock::new();
static DEVICE: OnceLock<(Handle, Lookup)> = OnceLock::new();
static ALLOCATIONS: Mutex<BTreeMap<Handle, u64>> = Mutex::new(BTreeMap::new());
static IS_EXITING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> i32;
}

extern "C" fn exit() {
    // Threads that are stuck on a lost device are not waited for.
    IS_EXITING.store(!*is_lost(), Ordering::Relaxed);
    thread::sleep(Duration::from_millis(50));
    if env::var_os("FAULTY_GPU_SLOW_EXIT").is_some() {
        thread::sleep(Duration::from_secs(60));
        process::abort();
    }
}

/// Calls a function of the next layer, all of whose parameters are at most as wide as a pointer.
macro_rules! pass_on {
    ($function:expr, $($argument:expr),*) => {
        // SAFETY: these are the arguments that Vulkan's caller gave for that function, or our live
        // device.
        unsafe {
            let function = mem::transmute::<Function, extern "C" fn(usize, usize, usize, usize) -> i32>($function);
            let arguments = [$($argument as usize,)* 0, 0, 0];
            function(arguments[0], arguments[1], arguments[2], arguments[3])
        }
    };
}

fn next(name: &CStr) -> Function {
    let (device, lookup) = DEVICE.get().unwrap();
    // SAFETY: the device is never destroyed.
    unsafe { lookup(*device, name.as_ptr()) }
}

/// # Safety
/// The chain is one that the loader has passed to this layer.
unsafe fn take_link(mut info: *mut CreateInfo, kind: u32) -> Link {
    // SAFETY: such a chain has a struct of this kind with a link.
    unsafe {
        while (*info).kind != kind || (*info).function != 0 {
            info = (*info).next;
        }
        let link = *(*info).link;
        (*info).link = link.next;
        link
    }
}

unsafe extern "C" fn create_instance(
    info: *mut CreateInfo,
    allocator: usize,
    made: *mut Handle,
) -> i32 {
    // SAFETY: the loader is the caller.
    let lookup = unsafe { take_link(info, 47) }.of_instance;
    OF_INSTANCE.get_or_init(|| lookup);
    pass_on!(
        lookup(0, c"vkCreateInstance".as_ptr()),
        info,
        allocator,
        made
    )
}

unsafe extern "C" fn create_device(
    adapter: Handle,
    info: *mut CreateInfo,
    allocator: usize,
    made: *mut Handle,
) -> i32 {
    // SAFETY: the loader is the caller.
    let link = unsafe { take_link(info, 48) };
    let result = pass_on!(
        (link.of_instance)(0, c"vkCreateDevice".as_ptr()),
        adapter,
        info,
        allocator,
        made
    );
    // SAFETY: the call has stored the device.
    DEVICE.get_or_init(|| (unsafe { *made }, link.of_device.unwrap()));
    atexit(exit);
    result
}

/// A lost device touches no more memory, so the real one first finishes its work.
fn is_lost() -> MutexGuard<'static, bool> {
    static IS_LOST: Mutex<bool> = Mutex::new(false);
    let mut is_lost = IS_LOST.lock().unwrap();
    if !*is_lost && fs::exists(env::var_os("FAULTY_GPU_LOSS").unwrap()).unwrap() {
        pass_on!(next(c"vkDeviceWaitIdle"), DEVICE.get().unwrap().0);
        *is_lost = true;
    }
    is_lost
}

extern "C" fn submit(queue: Handle, count: u32, batches: usize, fence: Handle) -> i32 {
    let is_lost = is_lost();
    if *is_lost {
        return DEVICE_LOST;
    }
    if fs::exists(env::var_os("FAULTY_GPU_REFUSAL").unwrap()).unwrap() {
        return OUT_OF_DEVICE_MEMORY;
    }
    pass_on!(next(c"vkQueueSubmit2"), queue, count, batches, fence)
}

extern "C" fn wait(device: Handle, info: usize, timeout: u64) -> i32 {
    let start = Instant::now();
    while fs::exists(env::var_os("FAULTY_GPU_STALL").unwrap()).unwrap() {
        if start.elapsed() >= Duration::from_nanos(timeout) {
            return TIMEOUT;
        }
        thread::sleep(Duration::from_millis(1));
    }
    let result = pass_on!(next(c"vkWaitSemaphores"), device, info, timeout);
    if *is_lost() { DEVICE_LOST } else { result }
}

unsafe extern "C" fn allocate(
    device: Handle,
    info: &AllocateInfo,
    allocator: usize,
    made: *mut Handle,
) -> i32 {
    let mut allocations = ALLOCATIONS.lock().unwrap();
    if allocations.values().sum::<u64>() + info.size
        > env::var("FAULTY_GPU_MEMORY").unwrap().parse().unwrap()
    {
        return OUT_OF_DEVICE_MEMORY;
    }
    let result = pass_on!(
        next(c"vkAllocateMemory"),
        device,
        &raw const *info,
        allocator,
        made
    );
    // SAFETY: the call has stored the memory.
    allocations.extend((result == 0).then(|| (unsafe { *made }, info.size)));
    result
}

extern "C" fn free(device: Handle, memory: Handle, allocator: usize) {
    thread::sleep(Duration::from_millis(1));
    if IS_EXITING.load(Ordering::Relaxed) {
        process::abort();
    }
    ALLOCATIONS.lock().unwrap().remove(&memory);
    pass_on!(next(c"vkFreeMemory"), device, memory, allocator);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn function_of_device(_: Handle, name: *const c_char) -> Function {
    // SAFETY: Vulkan's names are C strings.
    let name = unsafe { CStr::from_ptr(name) };
    match name.to_bytes() {
        b"vkGetDeviceProcAddr" => function_of_device as Function,
        b"vkQueueSubmit2" => submit as Function,
        b"vkWaitSemaphores" => wait as Function,
        b"vkAllocateMemory" => allocate as Function,
        b"vkFreeMemory" => free as Function,
        _ => next(name),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn function_of_instance(instance: Handle, name: *const c_char) -> Function {
    // SAFETY: Vulkan's names are C strings, and the next layer takes the same arguments.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetInstanceProcAddr" => function_of_instance as Function,
            b"vkGetDeviceProcAddr" => function_of_device as Function,
            b"vkCreateInstance" => create_instance as Function,
            b"vkCreateDevice" => create_device as Function,
            _ => OF_INSTANCE
                .get()
                .map_or(std::ptr::null(), |lookup| lookup(instance, name)),
        }
    }
}
