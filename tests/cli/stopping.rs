//! Signals, stalled readers and a frozen machine: whatever could keep `despina run` or
//! `despina ctl` from ending.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::{fs, thread};

use despina_test_support::processes::{all_children, has_ended, signal};
use despina_test_support::{eventually, has_kvm, has_tool, let_other_threads_run};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Outcome, Server, despina, run};

/// A guest that idles, and ignores its power button.
struct Machine {
    process: Server,
    folder: TempDir,
}

impl Machine {
    fn start(flags: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Option<Self> {
        let folder = has_kvm().then(|| TempDir::new().unwrap())?;
        // Only a machine with firmware has a power button. None of this runs.
        fs::write(folder.path().join("code.fd"), [0; 3 * 4096]).unwrap();
        let always = "run --idle-guest --kernel=/dev/null --secure-boot=off --memory=512M --cpus=1 \
                      --audio=none --display=none --control=socket";
        let mut command = despina(always.split(' ').chain(flags.split(' ')));
        command.current_dir(&folder).stdout(Stdio::null());
        let machine = Self {
            process: Server(prepare(&mut command).spawn().unwrap()),
            folder,
        };
        // The first waits for the socket, and the second for the guest.
        machine
            .ctl(&["wait-serial", "--timeout=60", "--", ""])
            .assert_passed();
        machine.ctl(&["resume"]).assert_passed();
        Some(machine)
    }

    fn bare(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Option<Self> {
        Self::start(
            "--firmware=code.fd --renderer=none --network=off --tpm=off",
            prepare,
        )
    }

    fn ctl(&self, arguments: &[&str]) -> Outcome {
        run(despina(["ctl", "socket"])
            .args(arguments)
            .current_dir(&self.folder))
    }

    fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.ctl(&["status"]).stdout).unwrap()
    }

    fn await_exit(&mut self) -> Option<i32> {
        eventually("the run ends", || {
            self.process.0.try_wait().unwrap().is_some()
        });
        self.process.0.wait().unwrap().code()
    }
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    while writer.write(&[b'\n'; 4096]).is_ok() {}
    fcntl_setfl(&writer, OFlags::empty()).unwrap();
    (reader, writer)
}

#[test]
fn a_stalled_reader_of_the_serial_port_does_not_keep_the_run_from_ending() {
    let (_reader, writer) = full_pipe();
    // On x86-64, the test image only finds a serial port where there is no firmware.
    let flags = "--firmware=none --renderer=none --network=off";
    let Some(mut machine) = Machine::start(flags, |command| {
        command.stdout(writer).stderr(Stdio::null())
    }) else {
        return;
    };
    machine.ctl(&["reset"]).assert_passed();
    machine.ctl(&["wait-serial", "started"]).assert_passed();
    machine.ctl(&["shutdown", "--force"]).assert_passed();
    assert_eq!(machine.await_exit(), Some(1));
}

#[test]
fn a_stalled_reader_of_the_log_holds_up_neither_requests_nor_the_end() {
    let (_reader, writer) = full_pipe();
    let Some(mut machine) = Machine::bare(|command| command.stderr(writer)) else {
        return;
    };
    signal(machine.process.0.id(), Signal::TERM);
    eventually("the button is pressed", || {
        machine.status()["shutting-down"] == true
    });
    machine.ctl(&["pause"]).assert_passed();
    machine.ctl(&["shutdown", "--force"]).assert_passed();
    assert_eq!(machine.await_exit(), Some(1));
}

#[test]
fn at_a_logout_our_children_stay_and_a_guest_that_has_written_nothing_is_stopped() {
    if !has_tool("passt") || !has_tool("swtpm") {
        return;
    }
    // Nothing can be written to it, as to a terminal that has closed.
    let (_, closed) = io::pipe().unwrap();
    let flags = "--firmware=code.fd --renderer=process --network=on --tpm=on";
    let Some(mut machine) = Machine::start(flags, |command| command.stderr(closed)) else {
        return;
    };
    let id = machine.process.0.id();
    let children = all_children(id);
    assert_eq!(children.len(), 3);
    for &child in &children {
        for sent in [Signal::HUP, Signal::TERM, Signal::INT] {
            signal(child, sent);
        }
    }
    assert_eq!(machine.status()["state"], "running");
    assert!(!children.iter().any(|&child| has_ended(child)));

    signal(id, Signal::HUP);
    signal(id, Signal::TERM);
    assert_eq!(machine.await_exit(), Some(1));
    eventually("the children end", || {
        children.iter().all(|&child| has_ended(child))
    });
}

#[test]
fn a_shutdown_that_runs_out_of_patience_leaves_the_guest_running_and_says_how_to_force_it() {
    let Some(mut machine) = Machine::bare(|command| command.stderr(Stdio::piped())) else {
        return;
    };
    for _ in 0..2 {
        machine
            .ctl(&["shutdown", "--timeout", "0.3"])
            .assert_failed(&["still running"]);
        // A guest that has written nothing only has a few seconds, which start afresh after a
        // pause.
        machine.ctl(&["pause"]).assert_passed();
    }
    let mut log = BufReader::new(machine.process.0.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(log.any(|line| line.contains("Ctrl-C") && line.contains("shutdown --force")));
    machine.ctl(&["shutdown", "--force"]).assert_passed();
    assert!(log.last().unwrap().contains("did not power off"));
}

#[test]
fn clients_that_undo_each_others_requests_are_all_answered() {
    let Some(machine) = Machine::bare(|command| command) else {
        return;
    };
    thread::scope(|scope| {
        for (command, count) in [
            ("pause", 50),
            ("resume", 50),
            ("pause", 50),
            ("reset", 3),
            ("reset", 3),
        ] {
            let client = UnixStream::connect(machine.folder.path().join("socket")).unwrap();
            scope.spawn(move || {
                client
                    .set_read_timeout(Some(std::time::Duration::from_secs(60)))
                    .unwrap();
                let mut replies = BufReader::new(&client).lines();
                for _ in 0..count {
                    writeln!(&client, r#"{{"command": "{command}"}}"#).unwrap();
                    assert_eq!(replies.next().unwrap().unwrap(), r#"{"ok":true}"#);
                }
            });
        }
    });
    assert!(machine.status()["boots"].as_u64().unwrap() > 3);
}

#[test]
fn ctl_gives_up_on_a_machine_that_neither_answers_nor_accepts() {
    let folder = TempDir::new().unwrap();
    let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
    // Only the first client fits in the backlog. The others block as they connect.
    rustix::net::listen(&listener, 0).unwrap();
    thread::scope(|scope| {
        for command in ["wait-still", "wait-serial text", "shutdown"] {
            let mut ctl = despina(["ctl", "socket"]);
            ctl.args(command.split(' '))
                .arg("--timeout=0.1")
                .current_dir(&folder);
            scope.spawn(move || run(&mut ctl).assert_failed(&["has not answered"]));
        }
    });
}

#[test]
fn ctl_passes_on_any_path_from_its_own_folder_and_errors_show_it_on_one_line() {
    let Some(machine) = Machine::bare(|command| command) else {
        return;
    };
    let elsewhere = machine.folder.path().join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&elsewhere).unwrap();
    let insert = |name: &[u8]| {
        run(despina(["ctl", "../socket", "insert"])
            .arg(OsStr::from_bytes(name))
            .current_dir(&elsewhere))
    };
    let mut disc = vec![0; 64 << 10];
    disc[0x8000..][..7].copy_from_slice(b"\x01CD001\x01");
    fs::write(elsewhere.join(OsStr::from_bytes(b"\xff.iso")), disc).unwrap();
    insert(b"\xff.iso").assert_passed();
    assert_eq!(machine.status()["discs"][0], true);
    insert(b"a\x1b[2J\nerror: b").assert_failed(&[r"a\u{1b}[2J\nerror: b"]);
}

#[test]
fn another_commands_error_waits_for_a_slow_reader() {
    let (reader, writer) = full_pipe();
    let mut ctl = despina(["ctl", "/nowhere/socket", "status"])
        .stderr(writer)
        .spawn()
        .unwrap();
    let_other_threads_run();
    assert!(
        io::read_to_string(reader)
            .unwrap()
            .trim()
            .starts_with("error: no machine is listening")
    );
    assert_eq!(ctl.wait().unwrap().code(), Some(1));
}
