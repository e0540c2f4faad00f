//! Limits which system calls a thread can make, with a seccomp filter for each role.
//!
//! A call that is not allowed fails with `ENOSYS`, as if the kernel lacked it. Libraries cope with
//! that, whereas killing the thread would turn each new driver's harmless probe into a crash.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::error::Error;
use std::mem::offset_of;
use std::num::TryFromIntError;
use std::process;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::role::Role;
use crate::syscalls;

/// seccompiler's filters begin with so many instructions, which end a call of another architecture.
const ARCHITECTURE_CHECK_LENGTH: usize = 3;

/// The bits of an `ioctl` request that name its subsystem (`_IOC_TYPE`).
const IOCTL_TYPE_MASK: u64 = 0xff00;
/// KVM's value for those bits (`KVMIO`).
const IOCTL_TYPE_KVM: u64 = 0xae00;

/// Some other commands of `fcntl` could send signals to another process.
const FCNTL_COMMANDS: [c_int; 8] = [
    libc::F_GETFD,
    libc::F_SETFD,
    libc::F_GETFL,
    libc::F_SETFL,
    libc::F_DUPFD,
    libc::F_DUPFD_CLOEXEC,
    libc::F_ADD_SEALS,
    libc::F_GET_SEALS,
];

/// A thread may name itself, and confine itself further.
const PRCTL_OPTIONS: [c_int; 3] = [
    libc::PR_SET_NAME,
    libc::PR_GET_NAME,
    libc::PR_SET_NO_NEW_PRIVS,
];

const NAMESPACE_FLAGS: c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

/// One argument of one system call.
#[derive(Clone, Copy)]
struct Argument {
    call: c_long,
    index: u8,
}

impl Argument {
    const CLONE_FLAGS: Self = Self::new(libc::SYS_clone, 0);
    const FCNTL_COMMAND: Self = Self::new(libc::SYS_fcntl, 1);
    const IOCTL_REQUEST: Self = Self::new(libc::SYS_ioctl, 1);
    const PRCTL_OPTION: Self = Self::new(libc::SYS_prctl, 0);
    const PRLIMIT_PROCESS: Self = Self::new(libc::SYS_prlimit64, 0);
    const TGKILL_PROCESS: Self = Self::new(libc::SYS_tgkill, 0);

    const fn new(call: c_long, index: u8) -> Self {
        Self { call, index }
    }

    /// Compares only the low 32 bits, as the kernel ignores the rest of each of these arguments.
    fn compare(self, operator: SeccompCmpOp, value: u64) -> Result<SeccompCondition, BackendError> {
        SeccompCondition::new(self.index, SeccompCmpArgLen::Dword, operator, value)
    }
}

/// Installs the role's filter on this thread, on top of any that it has.
pub(crate) fn enforce(role: Role<'_>) -> Result<(), Box<dyn Error>> {
    let allowed = AllowList::for_role(role)?;
    let (with_any_arguments, with_rules): (BTreeMap<_, _>, _) = allowed
        .rules
        .into_iter()
        .partition(|(_, rules)| rules.is_empty());

    let refusal = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(with_rules, refusal, SeccompAction::Allow, ARCH.try_into()?)?;
    let mut program = BpfProgram::try_from(filter)?;
    let calls = Vec::from_iter(with_any_arguments.into_keys());
    program.splice(
        ARCHITECTURE_CHECK_LENGTH..ARCHITECTURE_CHECK_LENGTH,
        allow_each(&calls)?,
    );
    seccompiler::apply_filter(&program)?;
    Ok(())
}

/// Instructions that allow any of these calls, and otherwise go on to whatever follows them.
///
/// seccompiler takes five instructions for such a call, where one will do. The kernel compiles a
/// filter for each thread that installs one, and a start waits for several.
fn allow_each(calls: &[c_long]) -> Result<BpfProgram, Box<dyn Error>> {
    let instruction = |code: u32, k: u32, jt: u8| {
        let code = code.try_into()?;
        Ok::<_, TryFromIntError>(sock_filter { code, jt, jf: 0, k })
    };
    let call_number = offset_of!(libc::seccomp_data, nr).try_into()?;

    let mut program = vec![instruction(BPF_LD | BPF_W | BPF_ABS, call_number, 0)?];
    for (index, &call) in calls.iter().enumerate() {
        let distance_to_allow = (calls.len() - index).try_into()?;
        program.push(instruction(
            BPF_JMP | BPF_JEQ | BPF_K,
            call.try_into()?,
            distance_to_allow,
        )?);
    }
    program.push(instruction(BPF_JMP | BPF_JA, 1, 0)?);
    program.push(instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0)?);
    Ok(program)
}

/// The calls that a filter lets through.
#[derive(Default)]
struct AllowList {
    /// A listed call is allowed if any of its rules holds, or if it has none.
    rules: BTreeMap<c_long, Vec<SeccompRule>>,
}

impl AllowList {
    fn for_role(role: Role<'_>) -> Result<Self, BackendError> {
        let mut list = Self::default();
        list.allow_basics()?;
        match role {
            Role::Cpu => list.allow_machine()?,
            Role::Device => {
                list.allow_machine()?;
                list.allow_threads()?;
                list.allow(syscalls::DEVICES);
                list.allow(syscalls::CHILD_CONTROL);
            }
            Role::Renderer {
                starts_programs, ..
            } => {
                list.allow_gpu_drivers()?;
                if starts_programs {
                    list.allow_programs()?;
                } else {
                    list.allow_threads()?;
                }
            }
            Role::Host => {
                list.allow_gpu_drivers()?;
                list.allow_threads()?;
                list.allow(syscalls::DESKTOP);
                list.allow(syscalls::LANDLOCK);
                list.allow(syscalls::CHILD_CONTROL);
            }
            Role::Launcher => {
                list.allow_gpu_drivers()?;
                list.allow_programs()?;
                list.allow(syscalls::CHILD_CONTROL);
                list.allow(syscalls::LAUNCHER);
                list.allow(syscalls::LANDLOCK);
            }
        }
        Ok(list)
    }

    fn allow_basics(&mut self) -> Result<(), BackendError> {
        self.allow(syscalls::BASIC);
        // `abort` signals its own thread, and we signal ours to stop them.
        self.allow_value(Argument::TGKILL_PROCESS, process::id().into())?;
        for command in FCNTL_COMMANDS {
            self.allow_value(Argument::FCNTL_COMMAND, bits(command))?;
        }
        for option in PRCTL_OPTIONS {
            self.allow_value(Argument::PRCTL_OPTION, bits(option))?;
        }
        Ok(())
    }

    /// Allows what any thread of the virtual machine may have to do.
    fn allow_machine(&mut self) -> Result<(), BackendError> {
        self.allow_masked(Argument::IOCTL_REQUEST, IOCTL_TYPE_MASK, IOCTL_TYPE_KVM)?;
        self.allow_value(Argument::IOCTL_REQUEST, libc::FIONBIO)
    }

    /// `clone3` stays forbidden, as it has its flags in memory, where a filter cannot see them. The
    /// C library falls back to `clone`.
    fn allow_threads(&mut self) -> Result<(), BackendError> {
        let thread = bits(libc::CLONE_THREAD);
        self.allow_masked(Argument::CLONE_FLAGS, thread, thread)
    }

    /// Allows processes as well as threads, but no new namespaces.
    fn allow_programs(&mut self) -> Result<(), BackendError> {
        self.allow(syscalls::PROGRAMS);
        self.allow_masked(Argument::CLONE_FLAGS, bits(NAMESPACE_FLAGS), 0)
    }

    fn allow_gpu_drivers(&mut self) -> Result<(), BackendError> {
        const THIS_PROCESS: u64 = 0;

        self.allow(syscalls::GPU_DRIVERS);
        self.allow(syscalls::GPU_DRIVERS_LEGACY);
        self.allow_value(Argument::PRLIMIT_PROCESS, THIS_PROCESS)?;

        // Each driver has requests of its own, so we forbid only those that type into a terminal.
        let request = Argument::IOCTL_REQUEST;
        let conditions = vec![
            request.compare(SeccompCmpOp::Ne, libc::TIOCSTI)?,
            request.compare(SeccompCmpOp::Ne, libc::TIOCLINUX)?,
        ];
        self.allow_if_all(request.call, conditions)
    }

    /// Allows calls with any arguments, in place of any rules that they had.
    fn allow(&mut self, calls: &[c_long]) {
        for &call in calls {
            self.rules.insert(call, Vec::new());
        }
    }

    /// Allows a call when its argument has this value.
    fn allow_value(&mut self, argument: Argument, value: u64) -> Result<(), BackendError> {
        let condition = argument.compare(SeccompCmpOp::Eq, value)?;
        self.allow_if_all(argument.call, vec![condition])
    }

    /// Allows a call when the bits of its argument under `mask` have this value.
    fn allow_masked(
        &mut self,
        argument: Argument,
        mask: u64,
        value: u64,
    ) -> Result<(), BackendError> {
        let condition = argument.compare(SeccompCmpOp::MaskedEq(mask), value)?;
        self.allow_if_all(argument.call, vec![condition])
    }

    fn allow_if_all(
        &mut self,
        call: c_long,
        conditions: Vec<SeccompCondition>,
    ) -> Result<(), BackendError> {
        let rule = SeccompRule::new(conditions)?;
        self.rules.entry(call).or_default().push(rule);
        Ok(())
    }
}

/// A C `int` as a filter sees it.
fn bits(value: c_int) -> u64 {
    value.cast_unsigned().into()
}
