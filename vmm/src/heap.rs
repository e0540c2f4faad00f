//! Keeps the C library's allocator from hoarding freed memory.

/// Limits the number of the allocator's arenas. Call this before threads start. `MALLOC_ARENA_MAX`
/// overrides it.
///
/// glibc keeps up to eight arenas for each core, and each holds on to as much as it ever needed.
/// Each guest process brings new threads, which go round them all, so on a large host a desktop
/// would grow for hours. Returning large blocks at once would cure that too, but then each copy of
/// a frame would fault its pages in afresh.
pub fn limit_arenas() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe wrapper exists")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        const ARENAS: libc::c_int = 4;
        // SAFETY: the call takes no pointer, and only affects arenas that are yet to be made.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, ARENAS) };
    }
}
