//! The window and the VNC server, and their options.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use despina_gpu::DisplaySize;
use despina_sandbox::Role;
use despina_viewer::vnc::{self, Password};
use despina_viewer::{Seat, WindowOptions};
use serde::Serialize;

use crate::settings::{Display, Spelled, VncPlace, write_path};
use crate::window::{Window, has_desktop, wants_window};
use crate::{optional, size, socket, whole_file};

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Viewers {
    /// Where the screen is shown
    #[arg(long, value_name = "KIND", default_value = "auto", ignore_case = true, help_heading = "Screen and sound")]
    pub(crate) display: Display,

    /// The resolution that the guest is first asked for
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "1920x1080", value_parser = size::resolution, help_heading = "Screen and sound")]
    #[serde(serialize_with = "Spelled::write")]
    pub(crate) resolution: DisplaySize,

    /// Start the window in full screen. Ctrl+Alt+F goes in and out
    #[arg(long, help_heading = "Screen and sound")]
    pub(crate) full_screen: bool,

    /// Serve the screen by VNC: on a port of 127.0.0.1 [5900 if not given], on ADDRESS:PORT, or on unix:PATH
    #[arg(long, value_name = "PLACE", num_args = 0..=1, default_missing_value = "5900", value_parser = VncPlace::parser(), help_heading = "Screen and sound")]
    pub(crate) vnc: Option<VncPlace>,

    /// Holds the password for VNC, of at most eight characters
    #[arg(long, value_name = "FILE", help_heading = "Screen and sound")]
    #[serde(serialize_with = "write_path")]
    pub(crate) vnc_password_file: Option<PathBuf>,

    /// Allow VNC on an address that other machines can reach. It needs a password, and is not encrypted
    #[arg(long, help_heading = "Screen and sound")]
    pub(crate) vnc_public: bool,
}

impl Viewers {
    /// Names options that cannot go together.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        let is_exposed = matches!(self.vnc, Some(VncPlace::Tcp(address)) if !address.ip().is_loopback());
        (is_exposed && !(self.vnc_public && self.vnc_password_file.is_some()))
            .then_some("other machines could reach VNC there, so it needs vnc-public and vnc-password-file")
    }

    /// Whether `--display auto` finds no desktop, and there is no VNC either.
    pub(crate) fn leave_the_screen_unseen(&self) -> bool {
        self.display == Display::Auto && !has_desktop() && self.vnc.is_none()
    }

    pub(crate) fn open_window(&self, title: String, seat: &Seat, resizes_guest: bool) -> Result<Option<Window>> {
        if !wants_window(self.display) {
            return Ok(None);
        }
        let options = WindowOptions { title, size: self.resolution, is_full_screen: self.full_screen, resizes_guest };
        optional(self.display == Display::Window, "there is no window", Window::open(seat.clone(), options))
    }

    pub(crate) fn read_vnc_password(&self) -> Result<Option<Password>> {
        self.vnc_password_file.as_deref().map(read_password).transpose()
    }

    pub(crate) fn serve_vnc(&self, seat: &Seat) -> Result<Option<socket::Name>> {
        let password = self.read_vnc_password()?;
        match &self.vnc {
            Some(VncPlace::Tcp(address)) => {
                let listener =
                    TcpListener::bind(address).with_context(|| format!("cannot listen for VNC on {address}"))?;
                let accept =
                    move || listener.accept().and_then(|(client, _)| client.set_nodelay(true).map(|()| client));
                despina_sandbox::within(Role::Device, || vnc::serve(accept, seat.clone(), password))??;
                Ok(None)
            }
            Some(VncPlace::Unix(path)) => {
                let (listener, name) = socket::listen(path)?;
                let accept = move || listener.accept().map(|(client, _)| client);
                despina_sandbox::within(Role::Device, || vnc::serve(accept, seat.clone(), password))??;
                Ok(Some(name))
            }
            Some(VncPlace::Nowhere) | None => Ok(None),
        }
    }
}

fn read_password(path: &Path) -> Result<Password> {
    let text = whole_file::read(path, whole_file::TEXT_LIMIT)?.unwrap_or_default();
    let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    Password::new(line)
        .with_context(|| format!("the password in {} must have from one to eight characters", path.display()))
}
