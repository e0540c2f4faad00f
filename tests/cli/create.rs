//! `despina create`, on ISOs that genisoimage and wimlib have made. The emulated hosts boot them.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use despina_test_support::has_tool;
use roxmltree::Document;
use tempfile::TempDir;

use crate::{Outcome, despina, run};

/// A folder with `windows.iso` and `tools.iso`.
struct Isos(TempDir);

impl Isos {
    fn for_cpu(cpu: &str) -> Option<Self> {
        for tool in ["genisoimage", "wimlib-imagex", "xorriso", "swtpm"] {
            if !has_tool(tool) {
                return None;
            }
        }
        let isos = Self(TempDir::new().unwrap());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/linux-guest/make-isos");
        isos.shell(&format!("'{script}' {cpu}"));
        Some(isos)
    }

    fn shell(&self, command: &str) -> String {
        let outcome = run(Command::new("sh")
            .args(["-ec", command])
            .current_dir(&self.0));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        outcome.stdout
    }

    fn despina(&self, arguments: &[&str]) -> Outcome {
        run(despina(arguments).current_dir(&self.0))
    }

    fn create(&self, folder: &str, more: &[&str]) -> Outcome {
        let usual = ["create", folder, "--iso=windows.iso", "--tools=tools.iso"];
        self.despina(&[&usual, more].concat())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Unpacks one of a guest's discs into a folder of that name, and lists its files.
    fn unpack(&self, folder: &str, disc: &str) -> String {
        self.shell(&format!(
            "rm -rf {disc}; xorriso -osirrox on -indev {folder}/install/{disc}.iso -extract / {disc}
             chmod -R u+w {disc}; cd {disc}; find . -type f | LC_ALL=C sort"
        ))
    }

    /// The text of each element of that name in a guest's answer file.
    fn answers(&self, folder: &str, name: &str) -> Vec<String> {
        self.unpack(folder, "answers");
        let text = self.read("answers/Autounattend.xml");
        let document = Document::parse(&text).unwrap();
        let found = document
            .descendants()
            .filter(|node| node.has_tag_name(name));
        found
            .map(|node| node.text().unwrap_or_default().to_owned())
            .collect()
    }
}

fn encoded(password: &str) -> String {
    let text = format!("{password}Password");
    BASE64_STANDARD.encode(Vec::from_iter(
        text.encode_utf16().flat_map(u16::to_le_bytes),
    ))
}

#[test]
fn a_folder_has_all_of_a_guest_with_an_identity_of_its_own_and_can_be_moved() {
    let Some(isos) = Isos::for_cpu(ARCH) else {
        return;
    };
    for folder in ["first", "second"] {
        let outcome = isos.create(folder, &[]);
        outcome.assert_passed();
        assert!(outcome.stdout.contains("Windows 11 Pro in en-US"));
    }
    assert_eq!(
        isos.shell("LC_ALL=C ls first | xargs"),
        "despina.toml disk.qcow2 disk.qcow2.tpm disk.qcow2.vars.fd install password.txt\n"
    );
    isos.shell("qemu-img check first/disk.qcow2; test -s first/disk.qcow2.tpm/tpm2-00.permall");
    for secret in ["first", "first/install", "first/password.txt"] {
        let mode = isos
            .0
            .path()
            .join(secret)
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0, "{secret}");
    }

    let [first, second] = ["first", "second"].map(|folder| {
        isos.read(&format!("{folder}/despina.toml"))
            .parse::<toml::Table>()
            .unwrap()
    });
    assert!(first["uuid"] != second["uuid"] && first["mac"] != second["mac"]);
    assert_ne!(
        isos.read("first/password.txt"),
        isos.read("second/password.txt")
    );
    let password = encoded(isos.read("first/password.txt").trim());
    assert_eq!(isos.answers("first", "Value"), ["2", &password, &password]);

    isos.shell("mv first moved");
    let printed = isos
        .despina(&["run", "moved", "--dry-run", "--renderer=none"])
        .stdout;
    for part in [
        "moved/disk.qcow2,size=64G",
        "moved/control.sock",
        "moved/disk.qcow2.tpm",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
    isos.despina(&["ctl", "moved", "status"])
        .assert_failed(&["no machine is listening", "moved/control.sock"]);
}

#[test]
fn setup_gets_our_answers_and_this_cpus_drivers_and_never_the_tools_answers() {
    let Some(isos) = Isos::for_cpu(ARCH) else {
        return;
    };
    isos.create("vm", &[]).assert_passed();
    let driver = "A long name for a driver.inf";
    assert_eq!(
        isos.unpack("vm", "answers"),
        format!(
            "./$WinPEDriver$/NetKVM/{driver}\n./$WinPEDriver$/vioserial/{driver}\n./Autounattend.xml\n"
        )
    );
    let drivers =
        ["NetKVM", "viogpu3d", "vioserial"].map(|name| format!("./drivers/{name}/{driver}\n"));
    assert_eq!(
        isos.unpack("vm", "tools"),
        format!(
            "./despina-tools.cmd\n{}./guest-tools.exe\n",
            drivers.concat()
        )
    );

    let cpu = if ARCH == "x86_64" { "amd64" } else { "ARM64" };
    let triton = isos.read(&format!("tools/drivers/viogpu3d/{driver}"));
    assert_eq!(triton, format!("Drivers/viogpu3d/w11/{cpu}\n"));
    let answers = isos.read("answers/Autounattend.xml");
    assert_eq!(
        answers
            .matches(&format!("=\"{}\"", cpu.to_lowercase()))
            .count(),
        6
    );
    assert!(!answers.contains("EnableLUA") && !answers.contains("Bypass"));
}

#[test]
fn the_users_choices_arrive_and_their_text_stays_text() {
    let Some(isos) = Isos::for_cpu(ARCH) else {
        return;
    };
    let user = "Zoë & 'co' {user}";
    let password = "</Value>&\"%日本 ";
    fs::write(
        isos.0.path().join("secret"),
        format!("\u{feff}{password}\r\nmore"),
    )
    .unwrap();
    let flags = [
        "--user",
        user,
        "--password-file=secret",
        "--edition=home",
        "--language=DE_de",
    ];
    isos.create("vm", &flags).assert_passed();
    assert_eq!(
        [isos.answers("vm", "Name"), isos.answers("vm", "Username")],
        [[user]; 2]
    );
    assert_eq!(
        isos.answers("vm", "Value"),
        ["1", &encoded(password), &encoded(password)]
    );
    assert_eq!(
        isos.answers("vm", "UILanguage"),
        ["en-US", "de-DE", "de-DE"]
    );
    assert!(!isos.0.path().join("vm/password.txt").exists());

    isos.create("trial", &["--edition=3"]).assert_passed();
    assert_eq!(isos.answers("trial", "Key"), ["/IMAGE/INDEX"]);
    isos.create("keyed", &["--product-key=abcde-12345-abcde-12345-abcde"])
        .assert_passed();
    assert_eq!(
        isos.answers("keyed", "Key")[1],
        "ABCDE-12345-ABCDE-12345-ABCDE"
    );
}

#[test]
fn what_would_not_install_is_refused_with_the_cause_and_leaves_nothing() {
    let Some(isos) = Isos::for_cpu(ARCH) else {
        return;
    };
    isos.shell(
        "head -c 2M windows.iso >short.iso; mkdir empty full; echo mine >full/file
         genisoimage -quiet -udf -o other.iso full; cp full/file full/utm-guest-tools.exe
         genisoimage -quiet -udf -o plain-tools.iso full; echo >blank",
    );
    for (flags, cause) in [
        (
            &["--edition=Server"][..],
            "It has: Windows 11 Home, Windows 11 Pro,",
        ),
        (&["--language=fr-FR"], "It has: en-US, de-DE"),
        (&["--user=a</Name>"], "cannot have"),
        (&["--user=Administrator"], "keeps the name"),
        (&["--password-file=blank"], "a password has from 1"),
        (&["--disk-size=20G"], "a disk of 64G"),
        (&["--secure-boot=off"], "firmware with Secure Boot"),
    ] {
        isos.create("vm", flags).assert_failed(&[cause]);
    }
    for (iso, tools, cause) in [
        ("missing.iso", "tools.iso", "No such file"),
        ("short.iso", "tools.iso", "cut short"),
        ("tools.iso", "tools.iso", "no ISO of Windows"),
        ("windows.iso", "other.iso", "no utm-guest-tools.exe"),
        (
            "windows.iso",
            "plain-tools.iso",
            "no network driver in Drivers",
        ),
    ] {
        isos.despina(&["create", "vm", "--iso", iso, "--tools", tools])
            .assert_failed(&[cause]);
    }
    isos.create("full", &[]).assert_failed(&["not empty"]);
    assert_eq!(isos.read("full/file"), "mine\n");

    // This fails only when most of the folder has been made.
    for folder in ["vm", "empty"] {
        let mut command = despina(["create", folder, "--iso=windows.iso"]);
        run(command.current_dir(&isos.0).env("PATH", "/nowhere")).assert_failed(&["swtpm"]);
    }
    isos.shell("test ! -e vm; rmdir empty");
}

#[test]
fn an_iso_for_another_cpu_is_named() {
    let other = if ARCH == "x86_64" {
        "aarch64"
    } else {
        "x86_64"
    };
    for (cpu, parts) in [
        (other, ["Arm64", "x64"]),
        ("i386", ["32-bit", "Download the ISO for"]),
    ] {
        let Some(isos) = Isos::for_cpu(cpu) else {
            return;
        };
        isos.create("vm", &[]).assert_failed(&parts);
    }
}
