//! seccomp: which system calls can be made. Any other fails as if the kernel lacked it, which
//! libraries cope with.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::error::Error;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::Role;

/// Memory, time, locks, signals, and files and sockets that are open already. A thread may also
/// confine itself further.
#[rustfmt::skip]
const BASIC: &[c_long] = &[
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_getrandom,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_clock_nanosleep, SYS_nanosleep,
    SYS_futex, SYS_sched_yield, SYS_sched_getaffinity, SYS_set_robust_list, SYS_rseq, SYS_restart_syscall,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_gettid, SYS_uname,
    SYS_exit, SYS_exit_group, SYS_seccomp,
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_lseek,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_close,
    SYS_ppoll, SYS_epoll_pwait, SYS_epoll_ctl, SYS_epoll_create1, SYS_eventfd2,
    SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg, SYS_shutdown, SYS_getsockopt, SYS_setsockopt,
    #[cfg(target_arch = "x86_64")] SYS_poll,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
];

/// Whichever thread first misses the renderer's process ends it.
const OUR_CHILDREN: &[c_long] = &[SYS_pidfd_send_signal, SYS_wait4, SYS_waitid];

/// What GPU drivers and their shader caches need. Landlock decides which files they get.
#[rustfmt::skip]
const DRIVERS: &[c_long] = &[
    SYS_openat, SYS_fstatfs, SYS_statfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_flock,
    SYS_dup, SYS_dup3, SYS_pipe2, SYS_pselect6, SYS_memfd_create, SYS_socketpair, SYS_accept4,
    SYS_mincore, SYS_mlock, SYS_munlock, SYS_membarrier, SYS_getcpu, SYS_kcmp,
    SYS_sysinfo, SYS_getrusage, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_setaffinity,
    SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_getpriority, SYS_setpriority,
];

#[rustfmt::skip]
#[cfg(target_arch = "x86_64")]
const OLDER_NAMES: &[c_long] = &[
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_dup2,
    SYS_time, SYS_arch_prctl, SYS_pipe, SYS_select,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_NAMES: &[c_long] = &[];

/// What virglrenderer's render server needs to start, and to look after its own children.
#[rustfmt::skip]
const PROGRAMS: &[c_long] = &[
    SYS_execve, SYS_set_tid_address, SYS_setpgid, SYS_wait4, SYS_waitid, SYS_kill, SYS_tgkill, SYS_signalfd4,
];

/// What the libraries of X11, Wayland, ALSA and its sound servers need besides, and what stops our
/// helpers.
#[rustfmt::skip]
const DESKTOP: &[c_long] = &[
    SYS_socket, SYS_connect, SYS_bind, SYS_listen, SYS_getsockname, SYS_getpeername, SYS_sendmmsg, SYS_recvmmsg,
    SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_signalfd4, SYS_epoll_pwait2,
    SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch, SYS_sched_setparam, SYS_sched_setattr,
    SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_umask, SYS_fchmod, SYS_fchown, SYS_fcntl, SYS_kill,
    SYS_setxattr,
    SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
];

/// A call is allowed if any of its rules holds, or if it has none.
#[derive(Default)]
struct Allowed(BTreeMap<c_long, Vec<SeccompRule>>);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

impl Allowed {
    fn always(&mut self, lists: &[&[c_long]]) {
        self.0
            .extend(lists.concat().into_iter().map(|call| (call, Vec::new())));
    }

    /// If an argument's low 32 bits compare so with each of these values.
    fn only_if(
        &mut self,
        call: c_long,
        argument: u8,
        comparison: SeccompCmpOp,
        values: &[u64],
    ) -> Outcome {
        let compare = |&value| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), value)
        };
        self.0.entry(call).or_default().push(SeccompRule::new(
            values.iter().map(compare).collect::<Result<_, _>>()?,
        )?);
        Ok(())
    }

    fn one_of(&mut self, call: c_long, argument: u8, values: &[c_int]) -> Outcome {
        values
            .iter()
            .try_for_each(|value| self.only_if(call, argument, SeccompCmpOp::Eq, &[bits(*value)]))
    }

    fn basics(&mut self) -> Outcome {
        self.always(&[BASIC]);
        // For `abort`, and for stopping our own threads.
        self.only_if(
            SYS_tgkill,
            0,
            SeccompCmpOp::Eq,
            &[std::process::id().into()],
        )?;
        // The others could send signals to another process.
        let commands = [
            F_GETFD,
            F_SETFD,
            F_GETFL,
            F_SETFL,
            F_DUPFD,
            F_DUPFD_CLOEXEC,
            F_ADD_SEALS,
            F_GET_SEALS,
        ];
        self.one_of(SYS_fcntl, 1, &commands)?;
        self.one_of(
            SYS_prctl,
            0,
            &[PR_SET_NAME, PR_GET_NAME, PR_SET_NO_NEW_PRIVS],
        )
    }

    /// `clone3` hides its flags in memory, and the C library does without it.
    fn threads(&mut self) -> Outcome {
        self.only_if(
            SYS_clone,
            0,
            SeccompCmpOp::MaskedEq(bits(CLONE_THREAD)),
            &[bits(CLONE_THREAD)],
        )
    }

    fn programs(&mut self) -> Outcome {
        const NAMESPACES: c_int = CLONE_NEWUSER
            | CLONE_NEWNS
            | CLONE_NEWPID
            | CLONE_NEWNET
            | CLONE_NEWIPC
            | CLONE_NEWUTS
            | CLONE_NEWCGROUP;
        self.always(&[PROGRAMS]);
        self.only_if(SYS_clone, 0, SeccompCmpOp::MaskedEq(bits(NAMESPACES)), &[0])
    }

    fn machine(&mut self) -> Outcome {
        const KVM_REQUESTS: u64 = 0xae00;
        self.always(&[OUR_CHILDREN]);
        self.only_if(
            SYS_ioctl,
            1,
            SeccompCmpOp::MaskedEq(0xff00),
            &[KVM_REQUESTS],
        )?;
        self.only_if(SYS_ioctl, 1, SeccompCmpOp::Eq, &[FIONBIO])
    }

    fn drivers(&mut self) -> Outcome {
        self.always(&[DRIVERS, OLDER_NAMES]);
        self.one_of(SYS_prlimit64, 0, &[0])?;
        // These would type into the user's terminal.
        self.only_if(SYS_ioctl, 1, SeccompCmpOp::Ne, &[TIOCSTI, TIOCLINUX])
    }

    fn of(role: Role<'_>) -> Outcome<Self> {
        let mut allowed = Self::default();
        allowed.basics()?;
        match role {
            Role::Cpu => allowed.machine()?,
            Role::Device => {
                allowed.machine()?;
                allowed.threads()?;
                allowed.always(&[&[SYS_accept4, SYS_memfd_create, SYS_fstatfs]]);
            }
            Role::Renderer {
                starts_programs, ..
            } => {
                allowed.drivers()?;
                if starts_programs {
                    allowed.programs()
                } else {
                    allowed.threads()
                }?;
            }
            Role::Host => {
                allowed.drivers()?;
                allowed.threads()?;
                allowed.always(&[DESKTOP, OUR_CHILDREN]);
            }
        }
        Ok(allowed)
    }
}

fn bits(value: c_int) -> u64 {
    value.cast_unsigned().into()
}

pub(crate) fn enforce(role: Role<'_>) -> Outcome<()> {
    let refusal = SeccompAction::Errno(ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(
        Allowed::of(role)?.0,
        refusal,
        SeccompAction::Allow,
        ARCH.try_into()?,
    )?;
    let program: BpfProgram = filter.try_into()?;
    Ok(seccompiler::apply_filter(&program)?)
}
