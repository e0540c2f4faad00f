//! `despina run` with a guest that does nothing: the control socket's limits, and a passt that
//! dies.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;

use despina_test_support::processes::{children, signal};
use despina_test_support::{eventually, has_kvm, has_tool};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Outcome, Server, despina, run};

const EJECT: &[u8] = b"{\"command\": \"eject\"}\n";

struct Machine {
    process: Server,
    socket: PathBuf,
    _folder: TempDir,
}

impl Machine {
    fn start() -> Option<Self> {
        Self::with("--network=off")
    }

    fn with(network: &str) -> Option<Self> {
        let _folder = has_kvm().then(|| TempDir::new().unwrap())?;
        let socket = _folder.path().join("socket");
        let options = "run --idle-guest --kernel=/dev/null --firmware=none --memory=512M --cpus=1 --renderer=none \
                       --audio=none --display=none --control";
        let process = despina(options.split(' '))
            .arg(&socket)
            .arg(network)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        let machine = Self {
            process: Server(process.unwrap()),
            socket,
            _folder,
        };
        machine
            .ctl(&["wait-serial", "the test image has started"])
            .assert_passed();
        // So that the guest's loop leaves the tests their cores.
        machine.ctl(&["pause"]).assert_passed();
        Some(machine)
    }

    fn ctl(&self, arguments: &[&str]) -> Outcome {
        run(despina(["ctl"]).arg(&self.socket).args(arguments))
    }

    fn connect(&self) -> UnixStream {
        UnixStream::connect(&self.socket).unwrap()
    }
}

fn ask(mut client: &UnixStream, request: &[u8]) -> String {
    client.write_all(request).unwrap();
    BufReader::new(client).lines().next().unwrap().unwrap()
}

#[test]
fn clients_that_have_asked_nothing_give_way_and_a_sixty_fifth_is_told_why_it_is_refused() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let mut silent: Vec<_> = (0..64).map(|_| machine.connect()).collect();
    silent[63].write_all(&EJECT[..5]).unwrap();
    let mut clients: Vec<_> = (0..64)
        .map(|_| machine.connect())
        .inspect(|client| assert_eq!(ask(client, EJECT), r#"{"ok":true}"#))
        .collect();
    assert!(
        silent
            .iter_mut()
            .all(|client| !client.read(&mut [0]).is_ok_and(|size| size > 0))
    );
    machine
        .ctl(&["eject"])
        .assert_failed(&["64 control clients"]);
    assert_eq!(ask(&clients[0], EJECT), r#"{"ok":true}"#);
    clients.pop();
    eventually("a place is free", || {
        machine.ctl(&["eject"]).status == Some(0)
    });
}

#[test]
fn a_request_of_a_megabyte_is_refused_and_ends_its_connection() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let mut client = machine.connect();
    assert!(ask(&client, &vec![b'x'; 1 << 20]).contains("shorter than 1 MiB"));
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    let mut client = machine.connect();
    assert!(ask(&client, &vec![b' '; 1 << 20]).contains("shorter than 1 MiB"));
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_client_that_reads_no_reply_holds_up_neither_the_others_nor_the_end() {
    let Some(mut machine) = Machine::start() else {
        return;
    };
    let mut stalled = machine.connect();
    // The error repeats the text, and is more than the socket holds.
    stalled
        .write_all(format!("{{\"command\": \"{}\"}}\n", "x".repeat(900_000)).as_bytes())
        .unwrap();
    eventually("the reply begins", || {
        rustix::io::ioctl_fionread(&stalled) != Ok(0)
    });
    machine.ctl(&["eject"]).assert_passed();
    machine.ctl(&["shutdown", "--force"]).assert_passed();
    assert_eq!(machine.process.0.wait().unwrap().code(), Some(1));
}

#[test]
fn when_passt_dies_the_user_is_told_and_the_machine_runs_on() {
    let has_passt = has_tool("passt");
    let Some(mut machine) = has_passt.then(|| Machine::with("--network=on")).flatten() else {
        return;
    };
    let id = machine.process.0.id();
    signal(children(format!("/proc/{id}/task/{id}"))[0], Signal::KILL);
    let mut log = BufReader::new(machine.process.0.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(log.any(|line| line.starts_with("error: passt is gone")));
    machine.ctl(&["reset"]).assert_passed();
    machine
        .ctl(&["wait-serial", "the test image has started"])
        .assert_passed();
}
