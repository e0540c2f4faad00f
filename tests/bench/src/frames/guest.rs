//! Plays a script in a KVM guest, through the renderer in its child process.

use std::io::{self, Write};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use despina_firmware::test_image::{self, Job};
use despina_renderer::Rows;
use despina_test_image::script::{STOPWATCH, Script};
use despina_test_image::{Message, Pixels, checksum};
use despina_vmm::{Board, Hardware, HostmemSize, Machine, MachineHandle, SerialOutput};

use super::played::Played;
use crate::settings::Settings;

pub(super) fn in_a_guest(settings: &Settings, script: Script<'_>) -> Result<Played> {
    let mut hardware = Hardware::new(
        test_image::RAM_SIZE,
        HostmemSize::default(),
        settings.supervisor()?.renderers(),
    )?;
    let (sender, lines) = mpsc::channel();
    hardware.serial = SerialOutput::new(StampedLines {
        line: Vec::new(),
        sender,
    });
    let load = |board: &Board| {
        test_image::load(
            &board.memory,
            &board.description.layout,
            Job::Script(script),
        )
    };
    let ending =
        Machine::new(hardware, MachineHandle::new()?)?.run(load, Some(Duration::from_secs(600)))?;

    let mut times = Vec::new();
    let mut drawn = None;
    for (time, line) in lines.try_iter() {
        match Message::parse(&line) {
            Message::Failed(cause) => bail!("the guest failed: {cause}"),
            Message::Passed { checksum } => drawn = Some(checksum),
            message => times.extend((message == STOPWATCH).then_some(time)),
        }
    }
    let ([start, end], Some(screen)) = (&times[..], ending.screen.picture) else {
        bail!("the guest did not finish: {:?}", ending.exit)
    };
    let Rows {
        width,
        height,
        bytes,
        ..
    } = screen.rows();
    let pixels = Pixels {
        width,
        height,
        bytes,
    };
    ensure!(
        drawn == Some(checksum(pixels)),
        "the screen does not show what the guest drew"
    );
    Ok(Played {
        time: *end - *start,
        picture: bytes.to_vec(),
    })
}

/// Passes each line on with the time at which it ended.
struct StampedLines {
    line: Vec<u8>,
    sender: Sender<(Instant, String)>,
}

impl Write for StampedLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.line.extend(bytes);
        if let Some(line) = self.line.strip_suffix(b"\n") {
            self.sender
                .send((Instant::now(), line.escape_ascii().to_string()))
                .map_err(io::Error::other)?;
            self.line.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
