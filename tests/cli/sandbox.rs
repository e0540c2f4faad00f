//! The sandbox, seen from inside the renderer and from outside the process.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use despina_test_support::has_kvm;
use despina_test_support::stand_ins::sandbox_probe_dxvk;

use crate::{Server, despina, run};

#[test]
fn code_in_the_renderer_gets_no_file_outside_the_machines_own() {
    if !has_kvm() {
        return;
    }
    let folder = sandbox_probe_dxvk().unwrap();
    let folder = folder.path();
    fs::write(folder.join("secret"), "text").unwrap();
    let commands = [
        "smoke",
        "smoke --renderer process",
        "vtest --socket socket",
        "vhost-user --socket socket",
    ];
    for command in commands {
        let findings = |flags: &[&str]| {
            let mut despina =
                despina(
                    command
                        .split(' ')
                        .chain(["--dxvk", ".", "--capture", "captures"]),
                );
            run(despina.current_dir(folder).args(flags))
                .stderr
                .lines()
                .next()
                .unwrap()
                .to_owned()
        };
        assert_eq!(
            findings(&[]),
            "reads 0 writes 0 captures 1 sockets 0 runs 0",
            "{command}"
        );
        assert_eq!(
            findings(&["--sandbox", "off"]),
            "reads 1 writes 1 captures 1 sockets 1 runs 1",
            "{command}"
        );
    }
}

#[test]
fn every_thread_of_a_running_machine_is_filtered_and_the_status_says_so() {
    if !has_kvm() {
        return;
    }
    for renderer in ["none", "embedded", "process"] {
        let folder = tempfile::tempdir().unwrap();
        let flags = "run --firmware none --kernel /dev/null --idle-guest --memory 512M --cpus 1 --display none \
                     --disk disk,size=1M --vnc unix:vnc --control control --audio sound.wav --renderer";
        let mut command = despina(flags.split_whitespace().chain([renderer]));
        let mut machine = Server(
            command
                .current_dir(&folder)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut output = BufReader::new(machine.0.stdout.take().unwrap());
        assert_ne!(output.read_line(&mut String::new()).unwrap(), 0);

        let status = run(despina(["ctl", "control", "status"]).current_dir(&folder)).stdout;
        let status: serde_json::Value = serde_json::from_str(&status).unwrap();
        assert_eq!(
            status["sandbox"],
            serde_json::json!({"landlock": true, "seccomp": true})
        );
        assert_eq!(status["recoveries"], 0);
        let threads = fs::read_dir(format!("/proc/{}/task", machine.0.id())).unwrap();
        // One that has just ended has no status.
        let threads = threads
            .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("status")).ok());
        let threads: Vec<_> = threads.collect();
        assert!(threads.iter().any(|thread| thread.contains("vcpu-0")));
        for thread in threads.iter() {
            assert!(thread.contains("Seccomp:\t2"), "{thread}");
        }
    }
}
