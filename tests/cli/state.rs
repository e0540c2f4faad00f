//! A guest keeps its UEFI variables and its TPM, or does not start.

use std::fs;
use std::os::unix::fs::symlink;

use uuid::{Uuid, uuid};

use crate::idle_guest::{Folder, bootable_disk, partitioned_disk};

const BASIC_DATA: Uuid = uuid!("ebd0a0a2-b9e5-4433-87c0-68b6b72699c7");

fn installed(folder: &Folder, disk: &str) {
    folder.boot(&format!("--disk={disk},size=4M"));
    folder.write(disk, bootable_disk());
}

fn with_windows() -> Option<Folder> {
    Folder::new().inspect(|folder| installed(folder, "windows.img"))
}

fn tpms(folder: &Folder) -> Vec<String> {
    folder
        .files()
        .iter()
        .filter_map(|name| name.strip_suffix("/tpm2-00.permall"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_disk_that_is_renamed_moved_or_linked_does_not_start_without_its_state() {
    let Some(folder) = with_windows() else { return };
    symlink("windows.img", folder.path("link.img")).unwrap();
    folder.assert_refused(
        "--disk=link.img",
        &["TPM is missing", "windows.img.tpm", "--tpm-state"],
    );

    folder.rename("windows.img", "elsewhere/win11.img");
    folder.assert_refused(
        "--disk=elsewhere/win11.img",
        &["last ran with", "windows.img.tpm"],
    );
    folder.assert_refused(
        "--disk=elsewhere/win11.img --tpm-state=typo",
        &["typo", "windows.img.tpm"],
    );
    folder.rename("windows.img.tpm", "elsewhere/win11.img.tpm");
    folder.assert_refused(
        "--disk=elsewhere/win11.img",
        &["variables", "windows.img.vars.fd", "--vars"],
    );
    folder.rename("windows.img.vars.fd", "elsewhere/win11.img.vars.fd");
    folder.boot("--disk=elsewhere/win11.img");
    assert_eq!(tpms(&folder), ["elsewhere/win11.img.tpm"]);

    fs::remove_dir_all(folder.path("elsewhere/win11.img.tpm")).unwrap();
    folder.assert_refused(
        "--disk=elsewhere/win11.img",
        &["which is gone", "--new-state"],
    );
    folder.boot("--disk=elsewhere/win11.img --new-state");
    folder.boot("--disk=elsewhere/win11.img");
}

#[test]
fn a_disk_that_has_lost_its_attributes_is_known_by_what_it_left_behind_or_by_bitlocker() {
    let Some(folder) = with_windows() else { return };
    folder.write("win11.img", folder.read("windows.img"));
    fs::remove_file(folder.path("windows.img")).unwrap();
    folder.assert_refused("--disk=win11.img", &["windows.img.tpm has lost its disk"]);
    folder.boot("--disk=blank.img,size=4M");

    folder.write(
        "other/encrypted.img",
        partitioned_disk(BASIC_DATA, b"\xeb\x58\x90-FVE-FS-"),
    );
    folder.assert_refused("--disk=other/encrypted.img", &["BitLocker"]);
    folder.write("other/linux.img", bootable_disk());
    assert!(
        folder
            .boot("--disk=other/linux.img")
            .contains("gets a new TPM")
    );
    assert!(!folder.boot("--disk=other/linux.img").contains("TPM"));
}

#[test]
fn the_state_stays_with_its_disk_in_any_order_and_when_that_is_read_only() {
    let Some(folder) = with_windows() else { return };
    folder.write("data.img", partitioned_disk(BASIC_DATA, b""));
    folder.boot("--disk=data.img --disk=windows.img");
    let stored = folder.read("windows.img.tpm/tpm2-00.permall");
    folder.boot("--disk=windows.img,read-only --disk=data.img");
    assert_eq!(tpms(&folder), ["windows.img.tpm"]);
    assert_eq!(folder.read("windows.img.tpm/tpm2-00.permall"), stored);

    // The copy is what swtpm gets.
    folder.write("windows.img.tpm/tpm2-00.permall", "damaged");
    folder.assert_refused("--disk=windows.img,read-only", &["swtpm did not start"]);

    folder.write("rescue.img", bootable_disk());
    folder.assert_refused(
        "--disk=rescue.img --disk=windows.img",
        &["rescue.img boots first", "windows.img"],
    );
}

#[test]
fn a_disk_that_takes_anothers_name_does_not_take_its_tpm() {
    let Some(folder) = with_windows() else { return };
    installed(&folder, "test.img");
    folder.boot("--disk=windows.img --disk=test.img");
    folder.rename("test.img", "windows.img");
    folder.assert_refused(
        "--disk=windows.img",
        &["last ran with", "test.img.tpm", "would now get"],
    );
    folder.boot("--disk=windows.img --tpm-state=test.img.tpm --vars=test.img.vars.fd");
}

#[test]
fn a_disk_under_dev_needs_places_to_be_named() {
    let Some(folder) = Folder::new() else { return };
    let outcome = folder.attempt("--disk=/dev/disk/by-id/example --dry-run");
    assert!(
        outcome.stderr.contains("has no folder") && outcome.stderr.contains("--tpm-state"),
        "{}",
        outcome.stderr
    );
    let outcome =
        folder.attempt("--disk=/dev/disk/by-id/example --vars=vars.fd --tpm-state=tpm --dry-run");
    assert!(
        !outcome.stderr.contains("has no folder"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_path_near_libvirts_tpm_never_makes_a_second_one() {
    let Some(folder) = Folder::new() else { return };
    folder.boot("--tpm-state=swtpm/uuid/tpm2");
    folder.boot("--tpm-state=swtpm/uuid");
    folder.assert_refused("--tpm-state=swtpm", &["has no TPM, but", "swtpm/uuid/tpm2"]);
    folder.assert_refused(
        "--tpm-state=swtpm/uuid/tpm2/tpm2-00.permall",
        &["it is a file"],
    );
    assert_eq!(tpms(&folder), ["swtpm/uuid/tpm2"]);

    folder.write("old/tpm1.2/tpm-00.permall", "state");
    folder.assert_refused("--tpm-state=old", &["TPM 1.2"]);
    folder.write("cut/tpm2-00.permall", "");
    folder.assert_refused("--tpm-state=cut", &["is empty"]);
}

/// An EDK2 store with these variables, each with its vendor and its state.
fn store(variables: &[(&str, Uuid, u8, &[u8])]) -> Vec<u8> {
    let mut store = vec![0; 72];
    store[48] = 72;
    store.extend(uuid!("aaf32c78-947b-439a-a180-2e144ec37792").to_bytes_le());
    store.extend([0; 12]);
    for (name, vendor, state, data) in variables {
        let name: Vec<u8> = name
            .encode_utf16()
            .chain([0])
            .flat_map(u16::to_le_bytes)
            .collect();
        store.extend([0xaa, 0x55, *state]);
        store.extend([0; 33]);
        store.extend(
            [name.len(), data.len()]
                .iter()
                .flat_map(|&size| u32::try_from(size).unwrap().to_le_bytes()),
        );
        store.extend([&vendor.to_bytes_le()[..], &name, data].concat());
        store.resize(store.len().next_multiple_of(4), 0xff);
    }
    store.resize(0x8_4000, 0xff);
    store
}

#[test]
fn secure_boot_is_as_asked_or_the_run_is_refused() {
    const GLOBAL: Uuid = uuid!("8be4df61-93ca-11d2-aa0d-00e098032b8c");
    const SWITCH: Uuid = uuid!("f0a30bc7-af08-4556-99c4-001009c93a44");
    const LIVE: u8 = 0x3f;
    const DELETED: u8 = 0x3c;
    let Some(folder) = Folder::new() else { return };
    let key = ("PK", GLOBAL, LIVE, &b"a key"[..]);
    folder.write("keys.fd", store(&[("Lang", GLOBAL, LIVE, b"eng"), key]));
    folder.write("blank.fd", store(&[]));
    folder.write("deleted.fd", store(&[("PK", GLOBAL, DELETED, b"a key")]));
    folder.write(
        "disabled.fd",
        store(&[key, ("SecureBootEnable", SWITCH, LIVE, &[0])]),
    );

    folder.boot("--tpm=off --vars=keys.fd --secure-boot=on");
    folder.assert_refused(
        "--tpm=off --vars=keys.fd --secure-boot=off",
        &["secure-boot is off", "has keys"],
    );
    for name in ["blank.fd", "deleted.fd", "disabled.fd"] {
        folder.assert_refused(
            &format!("--tpm=off --vars={name} --secure-boot=on"),
            &["secure-boot is on", name],
        );
        folder.boot(&format!("--tpm=off --vars={name} --secure-boot=off"));
    }
    folder.assert_refused(
        "--tpm=off --vars=new.fd --secure-boot=on",
        &["no keys are known"],
    );
}

#[test]
fn the_keys_in_the_distributions_variables_are_found() {
    use despina_firmware::variables::enforces_secure_boot;
    let read = |name| fs::read(format!("/usr/share/OVMF/{name}"));
    let with_keys = read("OVMF_VARS_4M.ms.fd");
    let without = read("OVMF_VARS_4M.fd");
    if despina_test_support::needs("Debian's ovmf", with_keys.is_ok()) {
        assert!(
            enforces_secure_boot(&with_keys.unwrap()) && !enforces_secure_boot(&without.unwrap())
        );
    }
}
