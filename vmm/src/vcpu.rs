//! The threads that run virtual CPUs.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use despina_firmware::Processors;
use despina_sandbox::Role;
use kvm_bindings::{KVM_SYSTEM_EVENT_RESET, KVM_SYSTEM_EVENT_SHUTDOWN};
use kvm_ioctls::{VcpuExit, VcpuFd};
use rustix::thread::{CpuSet, sched_setaffinity};
use vmm_sys_util::signal::{Killable, SIGRTMIN, register_signal_handler};

use crate::arch::host;
use crate::events::{BootEnd, Exit};
use crate::kvm::Guest;
use crate::{Board, Error, doing};

/// A guest's CPUs, before they run.
pub(crate) struct Cpus {
    pub(crate) fds: Vec<VcpuFd>,
    pub(crate) processors: Processors,
    /// The host's cores that can run them, unless all can.
    pub(crate) host_cores: Option<CpuSet>,
}

/// Dropping it stops the guest, and waits for the threads.
pub(crate) struct Vcpus {
    /// A CPU is here or in its thread.
    paused: Vec<VcpuFd>,
    threads: Vec<JoinHandle<VcpuFd>>,
    must_pause: Arc<AtomicBool>,
    /// The guest's time and ours when it was paused. It would take a leap in time for a CPU that
    /// hangs.
    pause: Option<(host::Time, Instant)>,
    host_cores: Option<CpuSet>,
    board: Arc<Board>,
    guest: Arc<Guest>,
}

impl Vcpus {
    /// They start paused.
    pub(crate) fn new(
        fds: Vec<VcpuFd>,
        host_cores: Option<CpuSet>,
        board: Arc<Board>,
        guest: Arc<Guest>,
    ) -> io::Result<Self> {
        // The signal's only job is to make KVM_RUN return.
        extern "C" fn ignore(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}
        register_signal_handler(SIGRTMIN(), ignore)?;
        Ok(Self {
            paused: fds,
            threads: Vec::new(),
            must_pause: Arc::default(),
            pause: None,
            host_cores,
            board,
            guest,
        })
    }

    pub(crate) fn resume(&mut self) -> Result<(), Error> {
        if let Some((time, since)) = self.pause.take() {
            time.restore(&self.guest.vm, &self.paused)
                .map_err(doing("set the guest's time"))?;
            self.board.uptime.leave_out(since.elapsed());
        }
        self.must_pause.store(false, Ordering::Relaxed);
        for (index, mut fd) in self.paused.drain(..).enumerate() {
            let (board, stopper, must_pause) = (
                self.board.clone(),
                self.guest.stopper.clone(),
                self.must_pause.clone(),
            );
            let host_cores = self.host_cores;
            let run = move || {
                if let Some(Err(error)) = host_cores.map(|cores| sched_setaffinity(None, &cores)) {
                    stopper.stop(Exit::Crashed(format!(
                        "its CPUs cannot be kept on one kind of core: {error}"
                    )));
                }
                if let Err(error) = despina_sandbox::confine(Role::Cpu) {
                    stopper.stop(BootEnd::crash(error));
                }
                while stopper.end().is_none() && !must_pause.load(Ordering::Relaxed) {
                    if board.room.is_lacking() {
                        // A pause is on its way. Until then, the guest must not take its write to
                        // flash for done.
                        thread::sleep(Duration::from_millis(1));
                    } else if let Err(end) = step(&mut fd, &board) {
                        stopper.stop(end);
                    }
                }
                fd
            };
            self.threads.push(
                thread::Builder::new()
                    .name(format!("vcpu-{index}"))
                    .spawn(run)?,
            );
        }
        Ok(())
    }

    pub(crate) fn pause(&mut self) -> Result<(), Error> {
        self.end_threads();
        if let (None, Some(first)) = (&self.pause, self.paused.first()) {
            let time =
                host::Time::read(&self.guest.vm, first).map_err(doing("read the guest's time"))?;
            self.pause = Some((time, Instant::now()));
        }
        Ok(())
    }

    fn end_threads(&mut self) {
        self.must_pause.store(true, Ordering::Relaxed);
        // A signal that lands just before a thread enters the guest is lost, so we keep sending
        // them.
        let kick =
            |thread: &&JoinHandle<VcpuFd>| !thread.is_finished() && thread.kill(SIGRTMIN()).is_ok();
        while self.threads.iter().filter(kick).count() != 0 {
            thread::sleep(Duration::from_micros(200));
        }
        for thread in self.threads.drain(..) {
            match thread.join() {
                Ok(fd) => self.paused.push(fd),
                Err(_) => self
                    .guest
                    .stopper
                    .stop(Exit::Crashed("a CPU's thread panicked".to_owned())),
            }
        }
    }
}

/// Runs the guest until it needs us. Fails if it cannot go on.
fn step(fd: &mut VcpuFd, board: &Board) -> Result<(), BootEnd> {
    let crash = |cause: String| Err(BootEnd::crash(cause));
    match fd.run() {
        Ok(VcpuExit::MmioRead(address, data)) => board.read(address, data),
        Ok(VcpuExit::MmioWrite(address, data)) => board.write(address, data),
        Ok(VcpuExit::Intr) => {}
        Ok(VcpuExit::SystemEvent(KVM_SYSTEM_EVENT_SHUTDOWN, _)) => {
            return Err(Exit::PoweredOff.into());
        }
        Ok(VcpuExit::SystemEvent(KVM_SYSTEM_EVENT_RESET, _)) => return Err(BootEnd::Restart),
        Ok(
            VcpuExit::IoIn(..)
            | VcpuExit::IoOut(..)
            | VcpuExit::Hyperv
            | VcpuExit::Shutdown
            | VcpuExit::Unsupported(_),
        ) => return host::handle_exit(fd, board),
        Ok(other) => return crash(format!("KVM stopped it with {other:x?}")),
        Err(error) if [libc::EINTR, libc::EAGAIN].contains(&error.errno()) => {}
        Err(error) if error.errno() == libc::EFAULT => {
            let release = rustix::system::uname()
                .release()
                .to_string_lossy()
                .into_owned();
            return crash(format!(
                "it touched memory that KVM in Linux {release} cannot map"
            ));
        }
        Err(error) => return crash(format!("KVM cannot run it: {error}")),
    }
    Ok(())
}

impl Drop for Vcpus {
    fn drop(&mut self) {
        self.end_threads();
    }
}
