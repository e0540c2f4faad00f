//! Stands in for DXVK, with objects whose methods do nothing but count draws. It leaves only the
//! renderer's own cost.
//!
//! An object with no methods of its own answers for every interface. All live for ever.

#[path = "no_op/vulkan.rs"]
mod vulkan;

use std::ptr;

type Method = *const ();

#[repr(C)]
struct Object {
    methods: &'static [Method; 256],
    /// The first words of its IIDs, if only those have its methods in their slots.
    interfaces: &'static [u32],
    /// A resource's kind, and its description.
    dimension: u32,
    desc: [u32; 11],
    draws: u32,
    /// A fence's `VkSemaphore`.
    semaphore: u64,
}

const BUFFER: u32 = 1;
const TEXTURE_2D: u32 = 3;
const NO_INTERFACE: u32 = 0x8000_4002;

const UNKNOWN: u32 = 0;
const DEVICE_CHILD: u32 = 0x1841e5c8;
const RESOURCE: u32 = 0xdc8e63f3;
const OF_BUFFER: &[u32] = &[UNKNOWN, DEVICE_CHILD, RESOURCE, 0x48570b85];
const OF_TEXTURE_2D: &[u32] = &[UNKNOWN, DEVICE_CHILD, RESOURCE, 0x6f15aaf2];
const OF_CONTEXT: &[u32] = &[
    UNKNOWN,
    DEVICE_CHILD,
    0xc0bfa96c,
    0xbb2c6faa,
    0x420d5b32,
    0xb4e3c01d,
    0x917600da,
];
const OF_DEVICE: &[u32] = &[
    UNKNOWN, 0xdb6f6ddb, 0xa04bfb29, 0x9d06dffa, 0xa05c8c37, 0x8992ab71, 0x8ffde202,
];
const OF_FACTORY: &[u32] = &[UNKNOWN, 0xaec22fb8, 0x7b7166ec, 0x770aae78];

/// A table with these methods in these slots. The others return zero, which is success.
macro_rules! methods {
    ($($slot:literal => $method:expr),* $(,)?) => {
        &const {
            let mut methods = [nothing as Method; 256];
            methods[0] = query_interface as Method;
            $(methods[$slot] = $method as Method;)*
            methods
        }
    };
}

fn object(interfaces: &'static [u32], methods: &'static [Method; 256]) -> &'static mut Object {
    Box::leak(Box::new(Object {
        methods,
        interfaces,
        dimension: 0,
        desc: [0; 11],
        draws: 0,
        semaphore: 0,
    }))
}

extern "C" fn nothing() -> u32 {
    0
}

extern "C" fn query_interface(this: &mut Object, iid: &u32, found: &mut *mut Object) -> u32 {
    const INTEROP_DEVICE: u32 = 0xe2ef5fa5;
    const INTEROP_SURFACE: u32 = 0x5546cf8c;
    const SWAP_CHAIN_FACTORY: u32 = 0xe7d6c3ca;
    extern "C" fn has_no_image() -> u32 {
        NO_INTERFACE
    }
    *found = match *iid {
        INTEROP_DEVICE => object(&[], methods!()),
        INTEROP_SURFACE => object(&[], methods!(4 => has_no_image)),
        SWAP_CHAIN_FACTORY => object(&[], methods!(3 => create_third)),
        _ if this.interfaces.is_empty() || this.interfaces.contains(iid) => this,
        _ => return NO_INTERFACE,
    };
    0
}

/// Methods that return a plain object through their second, third and later parameters.
macro_rules! creators {
    ($($name:ident($($ignored:tt)*))*) => {$(
        extern "C" fn $name(_: *mut Object, $($ignored: usize,)* made: &mut *mut Object) -> u32 {
            *made = object(&[], methods!());
            0
        }
    )*};
}
creators! { create_second(_) create_third(_ _) create_fourth(_ _ _) create_fifth(_ _ _ _) }

extern "C" fn create_resource<const DIMENSION: u32, const WORDS: usize>(
    _: *mut Object,
    desc: &[u32; WORDS],
    _: usize,
    made: &mut *mut Object,
) -> u32 {
    extern "C" fn get_type(this: &Object, dimension: &mut u32) {
        *dimension = this.dimension;
    }
    extern "C" fn get_desc<const WORDS: usize>(this: &Object, desc: &mut [u32; WORDS]) {
        desc.copy_from_slice(&this.desc[..WORDS]);
    }
    let interfaces = if DIMENSION == BUFFER {
        OF_BUFFER
    } else {
        OF_TEXTURE_2D
    };
    let resource = object(interfaces, methods!(7 => get_type, 10 => get_desc::<WORDS>));
    resource.dimension = DIMENSION;
    resource.desc[..WORDS].copy_from_slice(desc);
    *made = resource;
    0
}

/// `GetContextFlags` reports the draws.
extern "C" fn get_immediate_context(_: *mut Object, context: &mut *mut Object) {
    extern "C" fn draw(this: &mut Object) {
        this.draws += 1;
    }
    extern "C" fn draws(this: &Object) -> u32 {
        this.draws
    }
    extern "C" fn signal(_: *mut Object, fence: &Object, value: u64) -> u32 {
        vulkan::signal(fence.semaphore, value);
        0
    }
    let methods = methods!(12 => draw, 20 => draw, 113 => draws, 147 => signal);
    *context = object(OF_CONTEXT, methods);
}

extern "C" fn create_fence(
    _: *mut Object,
    _: u64,
    _: u32,
    _: usize,
    made: &mut *mut Object,
) -> u32 {
    let fence = object(&[], methods!());
    fence.semaphore = vulkan::create_semaphore();
    *made = fence;
    0
}

extern "C" fn get_feature_level() -> u32 {
    0xb100
}

#[unsafe(no_mangle)]
extern "C" fn CreateDXGIFactory1(_: usize, factory: &mut *mut Object) -> u32 {
    *factory = object(OF_FACTORY, methods!(12 => create_second));
    0
}

#[unsafe(no_mangle)]
extern "C" fn D3D11CreateDevice(
    _: usize,
    _: u32,
    _: usize,
    _: u32,
    _: usize,
    _: u32,
    _: u32,
    device: &mut *mut Object,
) -> u32 {
    vulkan::open();
    *device = ptr::from_mut(object(
        OF_DEVICE,
        methods! {
            3 => create_resource::<BUFFER, 6>,
            5 => create_resource::<TEXTURE_2D, 11>,
            // Views, input layouts, shaders and states.
            7 => create_third, 9 => create_third, 10 => create_third,
            11 => create_fifth,
            12 => create_fourth, 15 => create_fourth,
            20 => create_second, 21 => create_second, 22 => create_second, 23 => create_second,
            37 => get_feature_level,
            68 => create_fence,
            40 => get_immediate_context,
        },
    ));
    0
}
