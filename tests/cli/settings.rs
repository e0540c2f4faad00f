//! What `despina run` and `despina ctl` do before a guest starts.

use std::fs;

use tempfile::TempDir;
use toml::Table;

use crate::{Outcome, despina, run};

const PLAIN: &str = r#"cpus = 3
memory = "4G"
disk = ["my disks/a,b.qcow2,size=64G"]
cdrom = ["~/setup.iso"]
forward = ["3390:3389"]
tpm = "off"
"#;

/// The file is in a folder of its own, which stands for home too.
pub(crate) fn dry_run(folder: &TempDir, text: &str, flags: &[&str]) -> Outcome {
    let file = folder.path().join("vm.toml");
    fs::write(&file, text).unwrap();
    run(despina(["run", "--dry-run", "--renderer=none"])
        .arg(file)
        .args(flags)
        .env("HOME", folder.path())
        .current_dir("/usr"))
}

#[test]
fn a_file_gives_the_same_machine_however_it_is_written() {
    let folder = TempDir::new().unwrap();
    let expected = dry_run(&folder, PLAIN, &[]);
    let (keys, home): (Table, _) = (expected.stdout.parse().unwrap(), folder.path().display());
    assert_eq!(
        keys["disk"][0].as_str().unwrap(),
        format!("{home}/my disks/a,b.qcow2,size=64G")
    );
    assert!(
        expected
            .stdout
            .contains(&format!("vars = \"{home}/my disks/a,b.qcow2.vars.fd\""))
    );
    assert_eq!(
        [&keys["cdrom"][0], &keys["forward"][0]].map(|value| value.as_str().unwrap()),
        [&format!("{home}/setup.iso"), "tcp:127.0.0.1:3390:3389"]
    );

    let as_table = PLAIN.replace("disk = ", "# ")
        + "[[disk]]\npath = 'my disks/a,b.qcow2'\nsize = '64 GiB'\nread_only = false\n";
    let mut variants = vec![
        format!("\u{feff}{PLAIN}"),
        PLAIN.replace('\n', "\r\n"),
        as_table,
        expected.stdout.clone(),
    ];
    let changes = [
        ("\"4G\"", "'4GiB'"),
        ("4G\"\nd", "4096m\"\nd"),
        ("\"4G\"", "4096"),
        ("\"off\"", "false"),
        ("off", "OFF"),
    ];
    let more = [
        ("3\n", "\"3\" # three\n"),
        ("[\"3390:3389\"]", "'TCP:localhost:3390:3389'"),
        ("memory", "Memory"),
        ("\"my", "\"./my"),
    ];
    variants.extend(
        changes
            .iter()
            .chain(&more)
            .map(|(from, to)| PLAIN.replace(from, to)),
    );
    for variant in variants {
        assert!(
            variant != PLAIN && dry_run(&folder, &variant, &[]).stdout == expected.stdout,
            "{variant}"
        );
    }
}

#[test]
fn a_flag_replaces_its_key_and_is_relative_to_where_it_is_given() {
    let outcome = dry_run(
        &TempDir::new().unwrap(),
        PLAIN,
        &[
            "--cdrom",
            "other.iso",
            "--memory=2g",
            "--full-screen",
            "--vnc",
        ],
    );
    let lines = [
        "cpus = 3",
        "memory = \"2G\"",
        "cdrom = [\"other.iso\"]",
        "full-screen = true",
        "vnc = \"127.0.0.1:5900\"",
    ];
    assert!(
        lines
            .iter()
            .all(|line| outcome.stdout.lines().any(|printed| printed == *line)),
        "{}",
        outcome.stdout
    );
}

#[test]
fn a_mistake_names_its_line_and_what_was_likely_meant() {
    let cases = [
        ("memroy = \"4G\"", "Did you mean \"memory\"?"),
        ("ram = \"4G\"", "Did you mean \"memory\"?"),
        ("memory = 4", "in MiB"),
        ("memory = 4G", "quote"),
        ("cpus =\u{a0}2", "plain space"),
        ("tpm = \"maybe\"", "one of auto, on, off"),
        ("cpus = [1, 2]", "one value"),
        ("full-screen = 3", "true or false"),
        ("disk = \"a.qcow2,sise=1G\"", "not sise"),
        ("[machine]", "no section"),
        ("RTC = \"utc\"", "twice"),
    ];
    for (line, remedy) in cases {
        dry_run(
            &TempDir::new().unwrap(),
            &format!("rtc = \"utc\"\r\n\r\n{line}\r\n"),
            &[],
        )
        .assert_failed(&["vm.toml, line 3", remedy]);
    }
}

#[test]
fn options_that_cannot_go_together_are_wrong_usage() {
    for flags in [
        "--vnc 0.0.0.0:5900 --vnc-public --vnc-no-password",
        "--vnc --vnc-no-password --vnc-password-file x",
        "--vnc [::]:5900 --vnc-password-file x",
        "--initrd x",
        "--network off --forward 1:2",
    ] {
        assert_eq!(
            run(despina(["run", "--dry-run"]).args(flags.split(' '))).status,
            Some(2),
            "{flags}"
        );
    }
    let allowed = run(&mut despina(
        "run --dry-run --vnc 0.0.0.0:5900 --vnc-public --vnc-password-file x".split(' '),
    ));
    assert_eq!(allowed.status, Some(0));
}

#[test]
fn an_image_that_is_missing_or_foreign_is_named() {
    let folder = TempDir::new().unwrap();
    let attempt = |flags: &[&str]| run(despina(["run"]).args(flags).current_dir(folder.path()));
    attempt(&["--disk", "new.qcow2"]).assert_failed(&["new.qcow2", "no such file", "size=64G"]);
    attempt(&["--disk", "new.qcow2,size=1G", "--cdrom", "lost.iso"])
        .assert_failed(&["lost.iso", "No such file"]);
    assert!(!folder.path().join("new.qcow2").exists());
    fs::write(folder.path().join("a.vhdx"), b"vhdxfile\xff").unwrap();
    attempt(&["--disk", "a.vhdx"]).assert_failed(&["VHDX", "qemu-img convert"]);
    attempt(&["a.vhdx"]).assert_failed(&["use --disk"]);
}

#[test]
fn ctl_says_when_no_machine_is_there() {
    let folder = TempDir::new().unwrap();
    for command in [&["status"][..], &["wait-serial", "x", "--timeout", "0.1"]] {
        run(despina(["ctl"])
            .arg(folder.path().join("socket"))
            .args(command))
        .assert_failed(&["no machine is listening"]);
    }
}

#[test]
fn words_never_become_the_names_of_files() {
    let folder = TempDir::new().unwrap();
    let value_of = |line: &str| {
        let keys: Table = dry_run(&folder, line, &[]).stdout.parse().unwrap();
        keys.get(line.split(' ').next().unwrap())
            .map(ToString::to_string)
    };
    let meanings = [
        ("audio = false", r#""none""#),
        ("audio = 'PipeWire'", r#""host""#),
        ("serial = 'mon:stdio'", r#""stdout""#),
        ("serial = 'null'", r#""none""#),
        ("firmware = 'uefi'", r#""auto""#),
        ("full-screen = 'YES'", "true"),
        ("cdrom = 'none'", "[]"),
    ];
    for (line, meaning) in meanings {
        assert_eq!(value_of(line).as_deref(), Some(meaning), "{line}");
    }
    for line in [
        "vnc = 'off'",
        "capture = false",
        "png = 'no'",
        "tpm-state = 'auto'",
        "vars = 'default'",
    ] {
        assert_eq!(value_of(line), None, "{line}");
    }
    assert_eq!(
        value_of("audio = './pipewire'"),
        Some(format!("{:?}", folder.path().join("pipewire")))
    );

    let refused = "capture = true, control = 4444, tpm-state = false, audio = 'jack', audio = 'hw:0', serial = 'pty', \
                   serial = 'tcp::4444', firmware = 'bios', png = 'stdout', disk = true";
    for line in refused.split(", ") {
        dry_run(&folder, line, &[]).assert_failed(&["line 1", "put ./ before it"]);
    }
    assert_eq!(
        dry_run(&folder, "cpus = 2", &["--serial=pty"]).status,
        Some(2)
    );
}
