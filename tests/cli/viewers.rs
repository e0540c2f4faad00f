//! VNC's password, and a guest whose desktop fails.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};

use des::Des;
use des::cipher::{BlockEncrypt, KeyInit};
use despina_test_support::unused_address;
use tempfile::TempDir;

use crate::{Server, despina, run};

fn back_end(folder: &TempDir, flags: &[&str]) -> (Command, SocketAddr) {
    let address = unused_address();
    let mut command =
        despina("vhost-user --socket=gpu --display=none --renderer=none --hostmem=1G".split(' '));
    command
        .arg(format!("--vnc={address}"))
        .args(flags)
        .current_dir(folder);
    (command, address)
}

/// Returns whether the server accepts the password, or nothing if it asks for none.
fn log_in(address: SocketAddr, password: &str) -> Option<bool> {
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(b"RFB 003.003\n").unwrap();
    let mut version_and_security = [0; 16];
    client.read_exact(&mut version_and_security).unwrap();
    if version_and_security.ends_with(&[1]) {
        return None;
    }
    let key: [u8; 8] =
        std::array::from_fn(|index| password.as_bytes().get(index).unwrap_or(&0).reverse_bits());
    for _ in 0..2 {
        let mut block = [0; 8];
        client.read_exact(&mut block).unwrap();
        Des::new(&key.into()).encrypt_block((&mut block).into());
        client.write_all(&block).unwrap();
    }
    let mut result = [0; 4];
    client.read_exact(&mut result).unwrap();
    Some(result == [0; 4])
}

#[test]
fn a_vnc_port_gets_a_new_password_that_is_printed_even_with_the_log_off() {
    let passwords = [(); 2].map(|()| {
        let folder = TempDir::new().unwrap();
        let (mut command, address) = back_end(&folder, &[]);
        let mut server = Server::logging_to(command.env("RUST_LOG", "off"), Stdio::piped());
        assert_eq!(log_in(address, "guess"), Some(false));
        let line = BufReader::new(server.0.stderr.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let password = line
            .strip_prefix(&format!("VNC is on {address}, with the password "))
            .unwrap();
        assert_eq!((password.len(), log_in(address, password)), (8, Some(true)));
        password.to_owned()
    });
    assert_ne!(passwords[0], passwords[1]);
}

#[test]
fn the_user_can_choose_the_password_or_do_without() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("password"), b"\xff\xfep\0w\0\r\0\n\0").unwrap();
    for (flag, outcome) in [
        ("--vnc-password-file=password", Some(true)),
        ("--vnc-no-password", None),
    ] {
        let (mut command, address) = back_end(&folder, &[flag]);
        let _server = Server::start(&mut command);
        assert_eq!(log_in(address, "pw"), outcome);
    }
    fs::write(folder.path().join("password"), "much too long").unwrap();
    run(&mut back_end(&folder, &["--vnc-password-file=password"]).0)
        .assert_failed(&["password", "13 bytes long"]);
}

#[cfg(feature = "window")]
mod window {
    use despina_test_support::processes::{children, has_ended, signal};
    use despina_test_support::{eventually, has_kvm, needs};
    use rustix::process::Signal;

    use super::*;

    struct Desktop {
        server: Server,
        display: String,
        folder: TempDir,
    }

    impl Desktop {
        fn start() -> Option<Self> {
            let is_installed = |tool| needs(tool, Command::new(tool).arg("-help").output().is_ok());
            if !has_kvm() || !is_installed("Xvfb") || !is_installed("xdotool") {
                return None;
            }
            let mut command = Command::new("Xvfb");
            command.args("-displayfd 1 -nolisten tcp -noreset -screen 0 640x480x24".split(' '));
            let mut server = Server(
                command
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            let number = BufReader::new(server.0.stdout.take().unwrap())
                .lines()
                .next()
                .unwrap()
                .unwrap();
            Some(Self {
                server,
                display: format!(":{number}"),
                folder: TempDir::new().unwrap(),
            })
        }

        fn machine(&self, flags: &str) -> Command {
            let fixed = "run --idle-guest --kernel=/dev/null --firmware=none --memory=512M --cpus=1 --renderer=none \
                         --audio=none --network=off --serial=none --control=socket";
            let mut command = despina(fixed.split(' ').chain(flags.split(' ')));
            command
                .env("DISPLAY", &self.display)
                .env_remove("WAYLAND_DISPLAY")
                .current_dir(&self.folder);
            command
        }

        /// Returns once the window is open, with the id of its process too.
        fn show_machine(&self) -> (Server, u32) {
            let machine = Server(
                self.machine("--display=auto")
                    .stderr(Stdio::piped())
                    .spawn()
                    .unwrap(),
            );
            self.ctl(&["wait-serial", "the test image has started"]);
            self.ctl(&["pause"]);
            let mut search = Command::new("xdotool");
            search
                .args(["search", "--onlyvisible", "--name", "Despina"])
                .env("DISPLAY", &self.display);
            eventually("the window opens", || {
                search.output().unwrap().status.success()
            });
            let window = children(format!("/proc/{0}/task/{0}", machine.0.id()))[0];
            let status = fs::read_to_string(format!("/proc/{window}/status")).unwrap();
            assert!(status.contains("Seccomp:\t2"), "{status}");
            (machine, window)
        }

        fn ctl(&self, arguments: &[&str]) -> String {
            let outcome = run(despina(["ctl", "socket"])
                .args(arguments)
                .current_dir(&self.folder));
            outcome.assert_passed();
            outcome.stdout
        }
    }

    #[test]
    fn a_killed_x_server_takes_only_the_window_and_one_line_says_so() {
        let Some(desktop) = Desktop::start() else {
            return;
        };
        let (mut machine, window) = desktop.show_machine();
        signal(desktop.server.0.id(), Signal::KILL);
        let log = BufReader::new(machine.0.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        // A busy host may be slow to open the window.
        let mut log = log.filter(|line| !line.contains("The window opens when it does"));
        let line = log.next().unwrap();
        assert!(
            line.contains("the window is lost")
                && line.contains(&format!("kill {}", machine.0.id())),
            "{line}"
        );
        eventually("the window's process ends", || has_ended(window));
        // The power button would have ended the pause.
        assert!(desktop.ctl(&["status"]).contains("paused"));
        desktop.ctl(&["shutdown", "--force"]);
        assert!(log.all(|line| !line.contains("window")));
    }

    #[test]
    fn a_frozen_x_server_holds_up_neither_the_start_nor_the_end() {
        let Some(desktop) = Desktop::start() else {
            return;
        };
        signal(desktop.server.0.id(), Signal::STOP);
        let log = run(&mut desktop.machine("--display=window --timeout=1")).stderr;
        assert!(
            log.contains("the desktop does not answer") && log.contains("time ran out"),
            "{log}"
        );
    }

    #[test]
    fn a_frozen_window_ends_with_a_killed_machine() {
        let Some(desktop) = Desktop::start() else {
            return;
        };
        let (machine, window) = desktop.show_machine();
        signal(window, Signal::STOP);
        drop(machine);
        eventually("the window's process ends", || has_ended(window));
    }

    #[test]
    fn a_window_that_cannot_open_is_an_error_only_if_it_was_asked_for() {
        let Some(desktop) = Desktop::start() else {
            return;
        };
        let attempt = |flags| {
            let mut machine = desktop.machine(flags);
            run(machine.env(
                "WAYLAND_DISPLAY",
                desktop.folder.path().join("no compositor"),
            ))
        };
        attempt("--display=window --timeout=1")
            .assert_failed(&["cannot open a window", "does not answer"]);
        let log = attempt("--display=auto --timeout=1").stderr;
        assert!(
            log.starts_with("warn: there is no window") && log.contains("time ran out"),
            "{log}"
        );
    }
}
