//! Turns one of our functions into what `vkGetInstanceProcAddr` returns.

/// Checks that a function has one of Vulkan's types, and then forgets which.
macro_rules! erased {
    ($function:path as $type:ident) => {
        // SAFETY: whoever looks a function up turns it back into the type that goes with its name.
        Some(unsafe { std::mem::transmute::<vk::$type, unsafe extern "system" fn()>($function) })
    };
}
pub(crate) use erased;
