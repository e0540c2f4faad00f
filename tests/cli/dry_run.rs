//! What `despina run --dry-run` prints, and what it says would go wrong.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use toml::Table;

use crate::idle_guest::Folder;
use crate::{despina, run};

#[test]
fn a_saved_file_goes_with_its_folder_and_its_state_with_its_disk() {
    let Some(folder) = Folder::new() else { return };
    fs::create_dir(folder.path("vm,os=11")).unwrap();
    let saved = File::create(folder.path("vm,os=11/vm.toml")).unwrap();
    let flags = "--dry-run --disk=vm,os=11/a.qcow2,size=1G --serial=vm,os=11/none --tpm=on";
    run(folder.command(flags).stdout(saved)).assert_passed();
    assert_eq!(folder.files(), ["code.fd", "vm,os=11", "vm,os=11/vm.toml"]);

    folder.write("copy/vm.toml", folder.read("vm,os=11/vm.toml"));
    folder.boot("copy/vm.toml");
    folder.boot("copy/vm.toml --disk=other.qcow2,size=1G");
    for name in [
        "copy/a.qcow2",
        "copy/a.qcow2.tpm",
        "copy/none",
        "other.qcow2.tpm",
        "other.qcow2.vars.fd",
    ] {
        assert!(folder.path(name).exists(), "{name}");
    }
    assert!(!folder.path("vm,os=11/a.qcow2").exists());

    folder.write(
        "named.toml",
        "disk = 'b.img,size=4M'\nvars = 'b.img.vars.fd'\ntpm-state = 'b.img.tpm'\n",
    );
    folder.boot("named.toml --disk=c.img,size=4M");
    assert!(folder.path("c.img.tpm").exists() && !folder.path("b.img.tpm").exists());
}

#[test]
fn it_prints_and_names_all_that_would_stop_the_run() {
    let flags = "run --dry-run --disk=lost.qcow2 --cdrom=lost.iso --gpu=nothing-like-it --memory=16T --display=window \
                 --png=nowhere/last.png --vnc --vnc-password-file=lost.txt --firmware=lost.fd";
    let folder = tempfile::tempdir().unwrap();
    let mut command = despina(flags.split_whitespace());
    let outcome = run(command
        .current_dir(&folder)
        .env_remove("DISPLAY")
        .env_remove("WAYLAND_DISPLAY"));
    assert_eq!(outcome.status, Some(0));
    assert_eq!(
        outcome.stdout.parse::<Table>().unwrap()["disk"][0].as_str(),
        Some("lost.qcow2")
    );
    for part in [
        "lost.qcow2",
        "lost.iso",
        "nothing-like-it",
        "16T",
        "desktop",
        "last.png",
        "lost.txt",
        "lost.fd",
    ] {
        assert!(outcome.stderr.contains(part), "{part}: {}", outcome.stderr);
    }
}

#[test]
fn any_name_is_only_a_name_in_a_table_and_in_what_is_printed() {
    let Some(folder) = Folder::new() else { return };
    for name in [
        "a,read-only",
        "win,v=2.qcow2",
        "base.qcow2,snapshot",
        "path=x",
        "two\nlines",
        "false",
    ] {
        folder.write(
            "vm.toml",
            format!("[[Disk]]\nPath = {name:?}\nSize = '4M'\n"),
        );
        let saved = File::create(folder.path("saved.toml")).unwrap();
        run(folder.command("vm.toml --tpm=off --dry-run").stdout(saved)).assert_passed();
        folder.boot("saved.toml");
        assert!(folder.path(name).exists(), "{name}");
    }
    let saved = File::create(folder.path("saved.toml")).unwrap();
    let disk = OsStr::from_bytes(b"--disk=caf\xe9.img,size=4M");
    run(folder
        .command("--tpm=off --dry-run")
        .arg(disk)
        .stdout(saved))
    .assert_passed();
    folder.boot("saved.toml");
    assert!(folder.path(OsStr::from_bytes(b"caf\xe9.img")).exists());
}

#[test]
fn an_option_that_disks_lack_never_becomes_the_name_of_a_blank_one() {
    let Some(folder) = Folder::new() else { return };
    folder.boot("--disk=base,size=4M");
    for disk in [
        "base,snapshot",
        "base,snapshot,size=4M",
        "new.qcow2,sparse,size=4M",
        "path=new.qcow2,size=20",
    ] {
        folder.assert_refused(&format!("--disk={disk}"), &["a disk's options are"]);
    }
    folder.assert_refused("--disk=file=base,format=qcow2", &["no file= before it"]);
}
