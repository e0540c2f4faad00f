//! passt and swtpm, as processes.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use despina_test_support::processes::{children, has_ended, signal};
use despina_test_support::{eventually, let_other_threads_run, unused_address};
use despina_vmm::network::{Access, Forward, Protocol, start_passt};
use despina_vmm::tpm::Tpm;
use rustix::process::Signal;

use crate::has_tool;

#[test]
fn passt_has_its_ports_open_or_says_why_not_and_ends_with_its_socket() {
    if !has_tool("passt") {
        return;
    }
    let host = unused_address();
    let forward = Forward {
        protocol: Protocol::Tcp,
        host,
        guest_port: 22,
    };
    let refusal = start_passt(&Access::new(vec![forward, forward], false))
        .unwrap_err()
        .to_string();
    assert!(
        refusal.starts_with("passt did not start: ") && refusal.to_lowercase().contains("port"),
        "{refusal}"
    );

    let socket = start_passt(&Access::new(vec![forward], false)).unwrap();
    let passt = children("/proc/thread-self")[0];
    assert!(TcpListener::bind(forward.host).is_err() && TcpStream::connect(forward.host).is_ok());
    drop(socket);
    eventually("passt ends", || has_ended(passt));
}

/// The test runs itself again, as the owner that is to be killed.
#[test]
fn helpers_that_are_stopped_still_end_when_their_owner_is_killed() {
    const STATE: &str = "DESPINA_TPM_STATE";
    if !has_tool("passt") || !has_tool("swtpm") {
        return;
    } else if let Some(state) = env::var_os(STATE) {
        // They must outlast the thread that starts them.
        let start = move || {
            (
                start_passt(&Access::default()).unwrap(),
                Tpm::start(state.as_ref()).unwrap(),
            )
        };
        let (_helpers, ids) = thread::spawn(move || (start(), children("/proc/thread-self")))
            .join()
            .unwrap();
        eprintln!("{} {}", ids[0], ids[1]);
        return drop(io::stdin().read(&mut [0]));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--nocapture", "--exact", thread::current().name().unwrap()])
        .env(STATE, folder.path());
    let mut owner = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(owner.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let helpers: Vec<u32> = line.split(' ').map(|id| id.parse().unwrap()).collect();
    let_other_threads_run();
    // The kernel hangs up on stopped processes whose group is orphaned, unless a parent in the
    // session adopts them.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
    for &helper in &helpers {
        signal(helper, Signal::STOP);
        let status = || fs::read_to_string(format!("/proc/{helper}/status")).unwrap();
        eventually("it stops", || status().contains("State:\tT"));
    }
    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("they end", || {
        helpers.iter().all(|&helper| has_ended(helper))
    });
}
