//! `despina smoke`.

use std::process::Command;

use despina_test_support::{has_kvm, installed_dxvk, needs, read_png};
use serde_json::Value;

use crate::{despina, run};

#[test]
fn each_scene_passes_and_leaves_its_picture_and_a_report() {
    if !has_kvm() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for (scene, size) in [
        ("cubes", [960, 600]),
        ("d3d12", [1024, 768]),
        ("desktop", [1440, 810]),
    ] {
        let outcome = run(
            despina(["smoke", "--json", "--scene", scene, "--png", "out.png"]).current_dir(&folder),
        );
        outcome.assert_passed();
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert!(
            report["passed"] == true
                && report["scene"] == scene
                && report["width"] == size[0]
                && report["error"].is_null()
        );
        assert_eq!(read_png(&folder.path().join("out.png")).size, size);
    }
    assert_eq!(
        folder.path().read_dir().unwrap().count(),
        1,
        "something else was left in the working directory"
    );
}

#[test]
fn the_desktop_passes_with_the_renderer_in_a_child_whose_errors_are_ours() {
    if has_kvm() {
        run(&mut despina([
            "smoke",
            "--scene",
            "desktop",
            "--renderer",
            "process",
        ]))
        .assert_passed();
        run(&mut despina([
            "smoke",
            "--renderer",
            "process",
            "--dxvk",
            "/nowhere",
        ]))
        .assert_failed(&["DXVK was not found; looked in /nowhere"]);
    }
}

#[test]
fn a_guest_that_hangs_fails() {
    if has_kvm() {
        let outcome = run(&mut despina([
            "smoke",
            "--sabotage",
            "hang",
            "--timeout",
            "3",
            "--json",
        ]));
        outcome.assert_failed(&["had not finished after 3 s"]);
        assert_eq!(
            serde_json::from_str::<Value>(&outcome.stdout).unwrap()["passed"],
            false
        );
    }
}

#[test]
fn a_guest_that_draws_or_shows_the_wrong_picture_fails() {
    if has_kvm() {
        run(&mut despina(["smoke", "--sabotage", "skip-depth-test"]))
            .assert_failed(&["the guest's check failed", "pixels differ"]);
        run(&mut despina([
            "smoke",
            "--sabotage",
            "show-another-texture",
        ]))
        .assert_failed(&["the screen does not show"]);
    }
}

#[test]
fn no_kvm_gives_its_cause_and_remedy() {
    // In a mount namespace of its own, with an empty /dev.
    let hidden = |program: &str| {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            "mount -t tmpfs none /dev && exec \"$0\" smoke",
            program,
        ]);
        command
    };
    if needs(
        "user and mount namespaces",
        hidden("true").status().is_ok_and(|status| status.success()),
    ) {
        run(&mut hidden(env!("CARGO_BIN_EXE_despina")))
            .assert_failed(&["cannot open /dev/kvm", "Turn virtualization on"]);
    }
}

#[test]
fn no_dxvk_no_vulkan_driver_and_no_such_adapter_give_their_cause_and_remedy() {
    if !has_kvm() {
        return;
    }
    let empty = tempfile::tempdir().unwrap();
    run(despina(["smoke", "--dxvk"]).arg(empty.path()))
        .assert_failed(&["DXVK was not found", "scripts/demo"]);
    run(despina(["smoke"]).env("NPT_DXGI_LIBRARY_PATH", empty.path().join("libdxgi.so")))
        .assert_failed(&["DXVK cannot be loaded", "--dxvk"]);
    let nowhere = empty.path().join("driver.json");
    run(despina(["smoke"])
        .env("VK_DRIVER_FILES", &nowhere)
        .env("VK_ICD_FILENAMES", &nowhere))
    .assert_failed(&["no Vulkan driver", "mesa-vulkan-drivers"]);
    run(&mut despina(["smoke", "--gpu", "Voodoo"]))
        .assert_failed(&["\"Voodoo\"", "Give --gpu a part of one of these: \""]);
}

#[test]
fn dxvk_is_found_in_each_place_and_the_adapter_by_any_part_of_its_name() {
    if !has_kvm()
        || !needs(
            "the DXVK that scripts/test builds",
            installed_dxvk().exists(),
        )
    {
        return;
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = folder.path().join("despina");
    let dxvk = installed_dxvk();
    std::fs::hard_link(env!("CARGO_BIN_EXE_despina"), &binary).unwrap();
    let home = tempfile::tempdir().unwrap();
    let smoke = || {
        let mut command = Command::new(&binary);
        command
            .args(["smoke", "--json"])
            .env("HOME", home.path())
            .env("XDG_DATA_HOME", home.path())
            .env_remove("RUST_LOG");
        command
            .env_remove("NPT_D3D11_LIBRARY_PATH")
            .env_remove("NPT_DXGI_LIBRARY_PATH");
        command
    };
    let outcome = run(smoke().arg("--dxvk").arg(&dxvk));
    outcome.assert_passed();
    let adapter = serde_json::from_str::<Value>(&outcome.stdout).unwrap()["adapter"]
        .as_str()
        .unwrap()[1..5]
        .to_uppercase();
    run(smoke()
        .args(["--gpu", &adapter, "--hostmem", "64M"])
        .env("LD_LIBRARY_PATH", &dxvk))
    .assert_passed();
    run(smoke()
        .env("NPT_D3D11_LIBRARY_PATH", dxvk.join("libdxvk_d3d11.so"))
        .env("NPT_DXGI_LIBRARY_PATH", dxvk.join("libdxvk_dxgi.so")))
    .assert_passed();
    std::os::unix::fs::symlink(&dxvk, folder.path().join("dxvk")).unwrap();
    run(&mut smoke()).assert_passed();
}
