//! A host of the test's own, in namespaces from which nothing leads out.

use std::process::Command;
use std::{env, fs, thread};

use despina_test_support::needs;

use crate::{has_tool, is_rerun, run_tool};

/// Each is also an address of the host, so that a test can listen there.
pub(super) const ROUTER_V4: &str = "192.0.2.1";
pub(super) const ROUTER_V6: &str = "2001:db8::1";

const UNSHARE: [&str; 4] = ["--user", "--map-root-user", "--net", "--mount"];

/// Starts the calling test again in new namespaces. Returns whether this is that run.
pub(super) fn enter() -> bool {
    if is_rerun() {
        set_up_network();
        return true;
    }
    if !has_tool("passt") || !has_tool("unshare") {
        return false;
    }
    let has_namespaces = Command::new("unshare")
        .args(UNSHARE)
        .arg("true")
        .status()
        .unwrap()
        .success();
    if !needs("user and network namespaces", has_namespaces) {
        return false;
    }
    let mut test = Command::new("unshare");
    test.args(UNSHARE)
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()]);
    // Debian keeps `ip` there.
    test.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
    let output = test.env("DESPINA_RERUN", "1").output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
    false
}

fn run(command: &str) {
    let (has_passed, output) = run_tool(&env::temp_dir(), &["sh", "-ec", command]);
    assert!(has_passed, "{command}: {output}");
}

fn set_up_network() {
    run(&format!(
        "ip link set lo up
         ip link add lan type veth peer name far
         ip link set lan addrgenmode none
         ip link set lan up
         ip link set far up
         ip address add 192.0.2.7/24 dev lan
         ip address add 2001:db8::7/64 dev lan nodad
         ip address add fe80::7/64 dev lan nodad
         ip route add default via {ROUTER_V4} dev lan
         ip route add default via {ROUTER_V6} dev lan
         ip address add {ROUTER_V4}/32 dev lo
         ip address add {ROUTER_V6}/128 dev lo nodad"
    ));
}

pub(super) fn set_name_server(address: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    // Nothing can be mounted on a file that has been deleted, so the last one goes first.
    run_tool(&env::temp_dir(), &["umount", "/etc/resolv.conf"]);
    fs::write(&file, format!("nameserver {address}\n")).unwrap();
    run(&format!(
        "mount --bind '{}' /etc/resolv.conf",
        file.path().display()
    ));
}
