//! Answers the control socket's requests, with a thread for each client.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use despina_sandbox::Status;
use despina_viewer::GuestConsole;
use despina_vmm::Request;
use despina_vmm::disk::Disk;
use despina_vmm::usb::CdDrive;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::waits::{Waiter, seconds};
use super::{Command, DEFAULT_STILLNESS, DEFAULT_TIMEOUT, SerialLog, input};
use crate::clients::{Client, Clients};
use crate::outputs::Protected;
use crate::picture::save_png;
use crate::{size, socket};

const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_SIZE: u64 = 1 << 20;
/// How long the frame rate is measured for.
const SAMPLE: Duration = Duration::from_millis(500);

struct Shared {
    console: GuestConsole,
    serial_log: SerialLog,
    sandbox: Option<Status>,
    protected: Protected,
    /// Each request holds it until its reply is sent.
    answering: RwLock<()>,
}

/// Dropping it removes the socket, once the requests in progress have their replies.
pub(crate) struct Server {
    shared: Arc<Shared>,
    _name: socket::Name,
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.shared.answering.try_write_for(Duration::from_secs(2)));
    }
}

pub(crate) fn serve(
    path: &Path,
    console: GuestConsole,
    serial_log: SerialLog,
    sandbox: Option<Status>,
    protected: Protected,
) -> Result<Server> {
    let (listener, _name) = socket::listen(path)?;
    let shared = Arc::new(Shared {
        console,
        serial_log,
        sandbox,
        protected,
        answering: RwLock::default(),
    });
    let server = Server {
        shared: shared.clone(),
        _name,
    };
    let refusal = failure(&anyhow!(
        "the machine has {MAX_CLIENTS} control clients already"
    ));
    let clients = Clients::new(listener, MAX_CLIENTS, format!("{refusal}\n").into_bytes());
    let start = move |client: Arc<Client>| {
        let shared = shared.clone();
        thread::Builder::new()
            .name("control-client".to_owned())
            .spawn(move || shared.converse(&client))?;
        Ok(())
    };
    let accept = move || clients.serve("control", start);
    thread::Builder::new()
        .name("control".to_owned())
        .spawn(accept)?;
    Ok(server)
}

fn failure(error: &anyhow::Error) -> Value {
    json!({"ok": false, "error": format!("{error:#}")})
}

impl Shared {
    fn converse(&self, admitted: &Client) -> Result<()> {
        let client = &admitted.stream;
        let mut requests = BufReader::new(client);
        loop {
            let mut line = Vec::new();
            let size = requests
                .by_ref()
                .take(MAX_REQUEST_SIZE)
                .read_until(b'\n', &mut line)? as u64;
            ensure!(size != 0, "the client has gone");
            if line.trim_ascii().is_empty() && size < MAX_REQUEST_SIZE {
                continue;
            }
            admitted.settle();
            let _answering = self.answering.read();
            let command = match size {
                MAX_REQUEST_SIZE => Err(anyhow!("a request must be shorter than 1 MiB")),
                _ => serde_json::from_slice(&line).context("that is not a request"),
            };
            let mut reply = json!({"ok": true});
            match command.and_then(|command| {
                self.answer(
                    command,
                    &Waiter {
                        console: &self.console,
                        client,
                    },
                )
            }) {
                Ok(Value::Object(fields)) => fields
                    .into_iter()
                    .for_each(|(key, value)| reply[key] = value),
                Ok(_) => {}
                Err(error) => reply = failure(&error),
            }
            admitted.send(format!("{reply}\n").as_bytes())?;
            ensure!(
                size < MAX_REQUEST_SIZE,
                "the rest of the line would pass for a request"
            );
        }
    }

    fn answer(&self, command: Command, waiter: &Waiter<'_>) -> Result<Value> {
        let GuestConsole { screen, gpu, .. } = &self.console;
        match command {
            Command::Status => return Ok(self.status()),
            Command::Screenshot { file } => {
                self.protected.check(&file)?;
                save_png(
                    screen.shown().picture.context("the screen is off")?.rows(),
                    &file,
                )?
            }
            Command::BlueScreen { file } => {
                self.protected.check(&file)?;
                save_png(
                    gpu.blue_screen()
                        .context("no display driver has set a mode")?
                        .rows(),
                    &file,
                )?
            }
            Command::Keys { keys } => input::press(waiter, &input::named(&keys)?)?,
            Command::Type { text, enter } => {
                let text = text.chars().chain(enter.then_some('\n'));
                input::press(
                    waiter,
                    &input::typing(text, waiter.console.usb.keyboard.locks())?,
                )?
            }
            Command::Pointer {
                x,
                y,
                click,
                hold,
                wheel,
            } => input::point(waiter, [x, y], click, hold, wheel.unwrap_or(0))?,
            Command::Resize { size } => {
                let size = size::resolution(&size).map_err(|remedy| anyhow!(remedy))?;
                size::warn_if_large(size);
                gpu.set_display_size(size);
            }
            Command::Insert { file, drive } => {
                self.drive(drive)?.insert(Arc::new(Disk::open_disc(&file)?))
            }
            Command::Eject { drive } => self.drive(drive)?.eject(),
            Command::Pause => waiter.request(Request::Pause)?,
            Command::Resume => waiter.request(Request::Resume)?,
            Command::Reset => waiter.request(Request::Reset)?,
            Command::Shutdown { force, timeout } => {
                let request = if force {
                    Request::Stop
                } else {
                    Request::Shutdown
                };
                waiter.shutdown(request, seconds(timeout.unwrap_or(DEFAULT_TIMEOUT))?)?;
            }
            Command::WaitSerial { text, timeout } => {
                let (what, timeout) = (
                    format!("{text:?} on the serial port"),
                    seconds(timeout.unwrap_or(DEFAULT_TIMEOUT))?,
                );
                return Ok(
                    json!({"text": waiter.until(&what, timeout, || self.serial_log.take_through(&text))?}),
                );
            }
            Command::WaitStill {
                seconds: duration,
                timeout,
            } => {
                waiter.still_screen(
                    seconds(duration.unwrap_or(DEFAULT_STILLNESS))?,
                    seconds(timeout.unwrap_or(DEFAULT_TIMEOUT))?,
                )?;
            }
        }
        Ok(Value::Null)
    }

    fn drive(&self, number: Option<usize>) -> Result<&CdDrive> {
        self.console
            .usb
            .drives
            .get(number.unwrap_or(1).wrapping_sub(1))
            .context("the drives are 1 and 2")
    }

    fn status(&self) -> Value {
        let GuestConsole {
            screen,
            gpu,
            usb,
            remote,
        } = &self.console;
        let (frames_before, start) = (screen.shown().frames, Instant::now());
        thread::sleep(SAMPLE);
        let (shown, usage, progress) = (screen.shown(), gpu.usage(), remote.progress());
        let rate = (shown.frames - frames_before) as f64 / start.elapsed().as_secs_f64();
        let source = if shown.is_claimed { "gpu" } else { "firmware" };
        let rows = shown.picture.as_ref().map(|picture| picture.rows());
        json!({
            "state": if progress.is_paused { "paused" } else { "running" },
            "boots": progress.boots,
            "shutting-down": progress.is_shutting_down,
            "waiting-for-room": Vec::from_iter(progress.awaiting_room.iter().map(|file| file.to_string_lossy())),
            "screen": rows.map(|rows| json!({"source": source, "width": rows.width, "height": rows.height})),
            "frames": shown.frames,
            "frame-rate": (rate * 10.0).round() / 10.0,
            "contexts": usage.contexts,
            "resources": usage.resources,
            "hostmem-blobs": usage.mapped_blobs,
            "hostmem-bytes": usage.mapped_bytes,
            "discs": usb.drives.each_ref().map(CdDrive::has_disc),
            "sandbox": self.sandbox.map(|status| json!({"landlock": status.landlock, "seccomp": status.seccomp})),
        })
    }
}
