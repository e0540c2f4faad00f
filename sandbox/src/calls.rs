//! seccomp: which system calls can be made. Any other fails as if the kernel lacked it, which libraries cope with.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::error::Error;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Memory, time, locks, signals, and files that are open already.
#[rustfmt::skip]
const BASIC: &[c_long] = &[
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_getrandom,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_clock_nanosleep, SYS_nanosleep,
    SYS_futex, SYS_sched_yield, SYS_sched_getaffinity, SYS_set_robust_list, SYS_rseq, SYS_restart_syscall,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_gettid,
    SYS_exit, SYS_exit_group,
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_lseek,
    SYS_fstat, SYS_close, SYS_ppoll, SYS_epoll_pwait, SYS_epoll_ctl,
    SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg, SYS_shutdown,
    #[cfg(target_arch = "x86_64")] SYS_poll,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
];

/// What GPU drivers and their shader caches need. Landlock decides which files they get.
#[rustfmt::skip]
const DRIVERS: &[c_long] = &[
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_statfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_flock,
    SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_dup, SYS_dup3, SYS_pipe2, SYS_pselect6,
    SYS_memfd_create, SYS_eventfd2, SYS_epoll_create1, SYS_socketpair, SYS_accept4, SYS_getsockopt, SYS_setsockopt,
    SYS_msync, SYS_mincore, SYS_mlock, SYS_munlock, SYS_membarrier, SYS_getcpu, SYS_kcmp,
    SYS_uname, SYS_sysinfo, SYS_getrusage, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_setaffinity,
    SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_getpriority, SYS_setpriority,
];

#[rustfmt::skip]
#[cfg(target_arch = "x86_64")]
const OLDER_NAMES: &[c_long] = &[
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_unlink, SYS_rename, SYS_dup2, SYS_time,
    SYS_arch_prctl,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_NAMES: &[c_long] = &[];

/// What virglrenderer's render server needs to start, and to look after its own children.
#[rustfmt::skip]
const PROGRAMS: &[c_long] = &[
    SYS_execve, SYS_set_tid_address, SYS_setpgid, SYS_wait4, SYS_waitid, SYS_kill, SYS_tgkill, SYS_signalfd4,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Runs GPU drivers. It makes no sockets but pairs.
    Renderer { starts_programs: bool },
}

/// A call is allowed if any of its rules holds, or if it has none.
#[derive(Default)]
struct Allowed(BTreeMap<c_long, Vec<SeccompRule>>);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

impl Allowed {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    /// If an argument's low 32 bits compare so with each of these values.
    fn only_if(&mut self, call: c_long, argument: u8, comparison: SeccompCmpOp, values: &[u64]) -> Outcome {
        let compare = |&value| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), value);
        self.0.entry(call).or_default().push(SeccompRule::new(values.iter().map(compare).collect::<Result<_, _>>()?)?);
        Ok(())
    }

    fn one_of(&mut self, call: c_long, argument: u8, values: &[c_int]) -> Outcome {
        values.iter().try_for_each(|value| self.only_if(call, argument, SeccompCmpOp::Eq, &[bits(*value)]))
    }
}

fn bits(value: c_int) -> u64 {
    value.cast_unsigned().into()
}

impl Role {
    fn allowed(self) -> Outcome<Allowed> {
        const NAMESPACES: c_int =
            CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
        let mut allowed = Allowed::default();
        allowed.always(BASIC);
        // For `abort`, and for stopping our own threads.
        allowed.only_if(SYS_tgkill, 0, SeccompCmpOp::Eq, &[std::process::id().into()])?;
        // The others could send signals to another process.
        let commands = [F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD, F_DUPFD_CLOEXEC, F_ADD_SEALS, F_GET_SEALS];
        allowed.one_of(SYS_fcntl, 1, &commands)?;
        allowed.one_of(SYS_prctl, 0, &[PR_SET_NAME, PR_GET_NAME])?;

        let Self::Renderer { starts_programs } = self;
        [DRIVERS, OLDER_NAMES].into_iter().for_each(|calls| allowed.always(calls));
        allowed.one_of(SYS_prlimit64, 0, &[0])?;
        // These would type into the user's terminal.
        allowed.only_if(SYS_ioctl, 1, SeccompCmpOp::Ne, &[TIOCSTI, TIOCLINUX])?;
        // `clone3` hides its flags in memory, and the C library does without it.
        if starts_programs {
            allowed.always(PROGRAMS);
            allowed.only_if(SYS_clone, 0, SeccompCmpOp::MaskedEq(bits(NAMESPACES)), &[0])?;
        } else {
            allowed.only_if(SYS_clone, 0, SeccompCmpOp::MaskedEq(bits(CLONE_THREAD)), &[bits(CLONE_THREAD)])?;
        }
        Ok(allowed)
    }

    pub(crate) fn enforce(self) -> bool {
        let compile = || -> Outcome<BpfProgram> {
            let refusal = SeccompAction::Errno(ENOSYS.cast_unsigned());
            Ok(SeccompFilter::new(self.allowed()?.0, refusal, SeccompAction::Allow, ARCH.try_into()?)?.try_into()?)
        };
        seccompiler::apply_filter(&compile().expect("our own rules are sound")).is_ok()
    }
}
