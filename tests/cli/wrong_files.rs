//! Files and options that are not what the user took them for.

use std::fs::File;

use tempfile::TempDir;

use crate::settings::dry_run;
use crate::{despina, run};

#[test]
fn a_huge_or_endless_file_is_refused_and_not_read_into_memory() {
    let folder = TempDir::new().unwrap();
    File::create(folder.path().join("disk.raw"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    for file in ["disk.raw", "/dev/zero"] {
        let attempt = |flags: &[&str]| run(despina(["run"]).args(flags).current_dir(&folder));
        attempt(&[file]).assert_failed(&[file, "larger than 1M", "use --disk"]);
        attempt(&["--memory", "128M", "--kernel", file])
            .assert_failed(&[file, "larger than the guest's memory"]);
        attempt(&[
            "--memory",
            "128M",
            "--kernel",
            "/dev/null",
            "--initrd",
            file,
        ])
        .assert_failed(&[file, "larger"]);
    }
}

#[test]
fn a_comma_in_a_disks_option_never_becomes_part_of_its_path() {
    dry_run(
        &TempDir::new().unwrap(),
        "[[disk]]\npath = 'a.img'\nserial = 'b,c'",
        &[],
    )
    .assert_failed(&["serial cannot have a comma"]);
}
