//! Makes system calls in every role, to see which of them its filter lets through.
//!
//! A filter answers `ENOSYS` before the kernel looks at a call. So each call here has arguments
//! with which it does nothing, such as a descriptor of -1, and any other result means "allowed".

#![expect(unsafe_code, reason = "makes raw system calls")]

use std::{io, process};

use libc::c_long;

use super::{renderer, renderer_with_programs};
use crate::{Files, Role, within};

const CPU: &str = "cpu";
const DEVICE: &str = "device";
const RENDERER: &str = "renderer";
const VENUS: &str = "renderer with programs";
const HOST: &str = "host";
const ALL: &[&str] = &[CPU, DEVICE, RENDERER, VENUS, HOST];
const NONE: &[&str] = &[];

/// Neither a descriptor nor a process.
const INVALID: c_long = -1;
const NULL: c_long = 0;
/// Above the kernel's `PID_MAX_LIMIT`, so no process has this id.
const NO_SUCH_PROCESS: c_long = 1 << 30;

const KVM_RUN: c_long = 0xae80;
const DRM_IOCTL_VERSION: c_long = 0xc040_6400;

/// Whether the call reaches the kernel from this thread. Missing arguments are zero.
fn is_allowed(call: c_long, arguments: &[c_long]) -> bool {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: every call in this file has no effect, and no pointer but null.
    let result = unsafe { libc::syscall(call, argument(0), argument(1), argument(2), argument(3)) };
    result != -1 || io::Error::last_os_error().raw_os_error() != Some(libc::ENOSYS)
}

/// Checks that exactly these roles can make the call.
#[track_caller]
fn assert_allowed_for(call: c_long, arguments: &[c_long], expected: &[&str]) {
    assert!(
        is_allowed(call, arguments),
        "the call fails even with no filter"
    );

    let files = Files::default();
    let roles = [
        (CPU, Role::Cpu),
        (DEVICE, Role::Device),
        (RENDERER, renderer(&files)),
        (VENUS, renderer_with_programs(&files)),
        (HOST, Role::Host),
    ];
    let mut allowed = Vec::new();
    for (name, role) in roles {
        if within(role, || is_allowed(call, arguments)).unwrap() {
            allowed.push(name);
        }
    }
    assert_eq!(allowed, expected);
}

#[test]
fn every_role_can_use_the_descriptors_that_it_has() {
    for call in [
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_fsync,
        libc::SYS_sendmsg,
    ] {
        assert_allowed_for(call, &[INVALID], ALL);
    }
    assert_allowed_for(libc::SYS_fcntl, &[INVALID, libc::F_GETFL.into()], ALL);
}

#[test]
fn the_machines_threads_cannot_open_or_remove_files() {
    for call in [libc::SYS_openat, libc::SYS_unlinkat] {
        assert_allowed_for(call, &[INVALID, NULL], &[RENDERER, VENUS, HOST]);
    }
}

#[test]
fn only_the_host_role_makes_connections() {
    for call in [libc::SYS_socket, libc::SYS_connect, libc::SYS_bind] {
        assert_allowed_for(call, &[INVALID], &[HOST]);
    }
    assert_allowed_for(libc::SYS_socketpair, &[INVALID], &[RENDERER, VENUS, HOST]);
    assert_allowed_for(
        libc::SYS_accept4,
        &[INVALID],
        &[DEVICE, RENDERER, VENUS, HOST],
    );
}

#[test]
fn the_machines_threads_reach_no_driver_but_kvm() {
    let fionbio = libc::FIONBIO.try_into().unwrap();
    assert_allowed_for(libc::SYS_ioctl, &[INVALID, KVM_RUN], ALL);
    assert_allowed_for(libc::SYS_ioctl, &[INVALID, fionbio], ALL);
    assert_allowed_for(
        libc::SYS_ioctl,
        &[INVALID, DRM_IOCTL_VERSION],
        &[RENDERER, VENUS, HOST],
    );
}

#[test]
fn no_role_can_type_into_a_terminal() {
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        let request = c_long::try_from(request).unwrap();
        assert_allowed_for(libc::SYS_ioctl, &[INVALID, request], NONE);
        // The kernel ignores the high half of a request, so the filter must too.
        assert_allowed_for(libc::SYS_ioctl, &[INVALID, request | (1 << 32)], NONE);
    }
}

#[test]
fn only_a_renderer_with_programs_starts_them_and_no_role_makes_a_namespace() {
    // The kernel rejects `CLONE_SIGHAND` without `CLONE_VM`, so nothing is started.
    let process = c_long::from(libc::CLONE_SIGHAND);
    let thread = process | c_long::from(libc::CLONE_THREAD);
    let namespace = process | c_long::from(libc::CLONE_NEWUSER);

    assert_allowed_for(libc::SYS_clone, &[thread], &[DEVICE, RENDERER, VENUS, HOST]);
    assert_allowed_for(libc::SYS_clone, &[process], &[VENUS]);
    assert_allowed_for(libc::SYS_execve, &[NULL], &[VENUS]);
    assert_allowed_for(libc::SYS_clone, &[namespace], NONE);
    assert_allowed_for(libc::SYS_unshare, &[0], NONE);
}

#[test]
fn only_roles_that_have_children_signal_other_processes() {
    // Signal zero is never delivered.
    let us = process::id().into();
    assert_allowed_for(libc::SYS_tgkill, &[us, NO_SUCH_PROCESS, 0], ALL);
    assert_allowed_for(
        libc::SYS_tgkill,
        &[NO_SUCH_PROCESS, NO_SUCH_PROCESS, 0],
        &[VENUS],
    );
    assert_allowed_for(libc::SYS_kill, &[NO_SUCH_PROCESS, 0], &[VENUS, HOST]);
    assert_allowed_for(libc::SYS_pidfd_send_signal, &[INVALID, 0], &[DEVICE, HOST]);
    assert_allowed_for(libc::SYS_fcntl, &[INVALID, libc::F_SETOWN.into()], &[HOST]);
}

#[test]
fn no_role_can_trace_or_limit_another_process() {
    assert_allowed_for(libc::SYS_ptrace, &[INVALID, NO_SUCH_PROCESS], NONE);
    assert_allowed_for(libc::SYS_prlimit64, &[NO_SUCH_PROCESS], NONE);
    assert_allowed_for(libc::SYS_prlimit64, &[0], &[RENDERER, VENUS, HOST]);
    assert_allowed_for(libc::SYS_prctl, &[libc::PR_GET_DUMPABLE.into()], NONE);
}
