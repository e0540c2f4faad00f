//! `despina doctor`, and what packages are made with.

use despina_test_support::has_kvm;

use crate::{despina, run};

#[test]
fn each_thing_that_is_missing_comes_with_its_remedy() {
    let line = |report: &str, subject| {
        report
            .lines()
            .find(|line| line[5..].starts_with(subject))
            .unwrap()
            .to_owned()
    };
    let healthy = run(&mut despina(["doctor"])).stdout;
    assert!(
        line(&healthy, "DXVK").starts_with("ok   DXVK     it makes a device of feature level 11_"),
        "{healthy}"
    );

    assert!(
        line(&healthy, "vkd3d").starts_with("ok   vkd3d    it makes a Direct3D 12 device"),
        "{healthy}"
    );
    let wrong_library = run(&mut despina(["doctor", "--vkd3d", "/nowhere"])).stdout;
    assert!(
        line(&wrong_library, "vkd3d").starts_with("FAIL"),
        "{wrong_library}"
    );

    let ill = run(despina(["doctor", "--dxvk", "/nowhere"]).env("PATH", "/nowhere"));
    assert!(
        ill.status == Some(1)
            && ill.stderr.contains("DXVK")
            && line(&ill.stdout, "Vulkan").starts_with("ok")
    );
    for (subject, remedy) in [
        ("DXVK", "--dxvk"),
        ("passt", "apt install passt"),
        ("swtpm", "apt install swtpm"),
    ] {
        assert!(
            line(&ill.stdout, subject).contains(remedy),
            "{}",
            ill.stdout
        );
    }
    let note = line(&ill.stdout, "qemu-nbd");
    assert!(
        note.starts_with("note") && note.contains("apt install qemu-utils"),
        "{note}"
    );
}

#[test]
fn a_kvm_that_cannot_run_stock_guests_is_named_by_doctor_and_by_run() {
    if !has_kvm() {
        return;
    }
    let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let is_software =
        cfg!(target_arch = "x86_64") && !flags.contains(" vmx") && !flags.contains(" svm");
    let doctor = run(&mut despina(["doctor"])).stdout;
    let boot = run(&mut despina(["run", "--firmware", "/nowhere"])).stderr;
    assert_eq!(
        [&doctor, &boot].map(|text| text.contains("KVM is the software kind")),
        [is_software; 2],
        "{doctor}{boot}"
    );
}

#[test]
fn completions_and_manual_pages_know_the_flags() {
    let folder = tempfile::tempdir().unwrap();
    run(despina(["manual-pages"]).arg(folder.path())).assert_passed();
    assert!(
        std::fs::read_to_string(folder.path().join("despina-run.1"))
            .unwrap()
            .contains("cdrom")
    );
    assert!(["bash", "zsh", "fish"].iter().all(|shell| {
        run(&mut despina(["completions", shell]))
            .stdout
            .contains("cdrom")
    }));
}
