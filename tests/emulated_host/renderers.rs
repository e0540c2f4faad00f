//! Linux's and Mesa's own drivers, with the device in other places and with other renderers.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};

use despina_test_support::read_png;

use crate::linux::{GREEN, count};
use crate::{ARM64, EmulatedHost, assert_has};

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn mesa_draws_through_venus_and_virgl_beside_neptune() {
    let run = |renderer| {
        format!(
            "despina run --kernel kernel --initrd initrd --cmdline 'console=ttyAMA0 quiet panic=-1 job=mesa' \
             --firmware none --disk mesa.iso,read-only --memory 1G --network off --timeout 900 --venus --virgl \
             --renderer {renderer} --png {renderer}.png"
        )
    };
    let host = EmulatedHost::with_linux(ARM64, "mesa");
    let text = host.run(&format!(
        "tar -xf mesa.tar -C /; {}; {}",
        run("embedded"),
        run("process")
    ));
    let lines = [
        "lists \"Virtio-GPU Venus",
        "renderer is \"virgl",
        "ok: a Vulkan",
        "ok: an OpenGL",
        "ok: a Neptune",
    ];
    assert_eq!(lines.map(|line| text.matches(line).count()), [2; 5]);
    // The console is a texture of virglrenderer's, which here takes seconds over a shader.
    let mut warnings = text.lines().filter(|line| line.starts_with("warn: "));
    assert!(
        !text.contains("ERROR") && warnings.all(|line| line.contains("did not answer in time"))
    );
    for picture in ["embedded.png", "process.png"].map(|name| read_png(&host.path(name))) {
        // The console leaves out the last few rows, which are too few for a line of text.
        let mut lines = picture
            .pixels
            .chunks_exact(16 * 1920)
            .map(|line| line.iter().all(|&pixel| pixel == GREEN));
        assert_eq!(lines.next(), Some(false), "the first line has text");
        assert!(lines.all(|is_blank| is_blank));
    }
}

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn a_guest_outlives_its_renderers_process_and_shuts_down() {
    let host = EmulatedHost::with_linux(ARM64, "orphan");
    let text = host.run("sh orphan");
    assert_has(
        &text,
        &[
            "warn: the renderer's process has ended with signal: 9",
            "ok: the power button",
        ],
    );
    host.run_locally("qemu-img check data.qcow2; qemu-img convert data.qcow2 data.raw; head -c 99 data.raw | grep -q lives");
}

/// A program of this machine, and its output.
struct Program(Child, Lines<BufReader<ChildStdout>>);

impl Program {
    fn start(host: &EmulatedHost, program: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(host.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn wait_for(&mut self, text: &str) {
        let mut lines = self
            .1
            .by_ref()
            .flatten()
            .inspect(|line| assert!(!line.contains("ERROR"), "{line}"));
        assert!(
            lines.any(|line| line.contains(text)),
            "it ended without saying {text:?}"
        );
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Has QEMU carry out these commands, and then returns the share of its screen that has a colour.
fn share_of_screen(host: &EmulatedHost, commands: &[&str], colour: [u8; 4]) -> f64 {
    let mut monitor = UnixStream::connect(host.path("monitor")).unwrap();
    let mut replies = BufReader::new(monitor.try_clone().unwrap())
        .lines()
        .map(Result::unwrap);
    let dump =
        r#"screendump", "arguments": {"filename": "screen.png", "format": "png"}, "id": "last"#;
    for command in ["qmp_capabilities"].iter().chain(commands).chain(&[dump]) {
        writeln!(monitor, r#"{{"execute": "{command}"}}"#).unwrap();
        assert!(
            replies
                .find(|line| line.contains("\"return") || line.contains("\"error"))
                .unwrap()
                .contains("return")
        );
    }
    let screen = read_png(&host.path("screen.png"));
    assert_eq!(screen.size, [1024, 640]);
    count(&screen, colour) as f64 / screen.pixels.len() as f64
}

#[test]
#[ignore = "needs the Linux guest"]
fn stock_qemu_shows_a_console_through_vhost_user_across_a_pause_and_a_reconnection() {
    let host = EmulatedHost::with_linux(ARM64, "still");
    let mut server = Program::start(
        &host,
        env!("CARGO_BIN_EXE_despina"),
        &["vhost-user", "--socket=gpu", "--display=none"],
    );
    server.wait_for("listening");
    let machine = "-machine virt,memory-backend=ram -cpu neoverse-n1 -m 1G -nodefaults -nic none -display none \
                   -serial stdio -qmp unix:monitor,server,wait=off -no-reboot -kernel kernel -initrd initrd \
                   -object memory-backend-memfd,id=ram,size=1G,share=on -chardev socket,id=gpu,path=gpu \
                   -device vhost-user-gpu-pci,chardev=gpu,xres=1024,yres=640 -append";
    let arguments: Vec<_> = machine
        .split(' ')
        .chain(["console=ttyAMA0 quiet panic=-1 job=still"])
        .collect();
    for _ in 0..2 {
        let mut qemu = Program::start(&host, "qemu-system-aarch64", &arguments);
        qemu.wait_for("waiting for the host");
        assert!(
            (0.99..1.0).contains(&share_of_screen(&host, &["stop", "cont"], GREEN)),
            "a line of text on green"
        );
        writeln!(qemu.0.stdin.as_ref().unwrap()).unwrap();
        qemu.wait_for("waiting for the host");
        assert!(share_of_screen(&host, &[], [0, 0, 0xaa, 0xff]) > 0.98);
    }
}
