//! The options of every subcommand that has Neptune, and the sandbox that it needs.

use std::fs;
use std::path::{self, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use despina_neptune::{Backend, BackendOptions, Neptune, Options, Vkd3d, Vkd3dError, WireVersion};
use despina_sandbox::{Files, Role, Status};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

use crate::values::choices::Sandbox;
use crate::values::serialize::{FlagText, write_path};
use crate::values::size::{self, Size};

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "Graphics")]
pub(crate) struct GraphicsOptions {
    /// The folder with libdxvk_d3d11.so and libdxvk_dxgi.so
    ///
    /// Without it, DXVK is looked for in NPT_D3D11_LIBRARY_PATH and NPT_DXGI_LIBRARY_PATH, beside
    /// the binary, where set-up put it, and on the system's library path.
    #[arg(long, value_name = "DIR")]
    #[serde(serialize_with = "write_path")]
    pub(crate) dxvk: Option<PathBuf>,

    /// The library for Direct3D 12
    ///
    /// Without it, Wine's libvkd3d.so.1 is looked for beside the binary and where set-up put it. If
    /// it is in neither, only Direct3D 11 is offered.
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "write_path")]
    pub(crate) vkd3d: Option<PathBuf>,

    /// Offer only Direct3D 11
    #[arg(long)]
    no_d3d12: bool,

    /// Render on the Vulkan adapter whose name contains this [default: the most capable]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,

    /// The renderer has hung when its work makes no progress for this long [default: 5 on a GPU,
    /// 20 on lavapipe]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    gpu_timeout: Option<u32>,

    /// The most memory that the guest's textures, buffers and shaders may take [default: the GPU's
    /// own and half of the host's]
    #[arg(long, value_name = "SIZE", value_parser = size::gpu_memory)]
    #[serde(
        serialize_with = "FlagText::write",
        skip_serializing_if = "Option::is_none"
    )]
    gpu_memory: Option<Size>,

    /// Record each Neptune context in this folder, for `despina replay`
    #[arg(long, value_name = "DIR")]
    #[serde(serialize_with = "write_path")]
    pub(crate) capture: Option<PathBuf>,

    /// The wire version to advertise, which must be that of the guest's driver
    #[arg(
        long,
        value_name = "1|2",
        default_value_t = 2,
        value_parser = clap::value_parser!(u32).range(1..=2)
    )]
    pub(crate) neptune_wire_version: u32,

    /// Number query results by Begin rather than End calls, as early guest drivers do
    #[arg(long)]
    neptune_count_query_begins: bool,

    /// Limit what each thread can open and call. Turn it off only if it keeps a GPU or sound driver
    /// from working
    #[arg(long, value_name = "STATE", default_value = "on", ignore_case = true)]
    sandbox: Sandbox,

    /// Only set to play a capture of format 1.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) has_ids_per_tier: bool,
}

impl GraphicsOptions {
    fn backend_options(&self) -> BackendOptions {
        BackendOptions {
            dxvk: self.dxvk.clone(),
            gpu: self.gpu.clone(),
        }
    }

    /// Sets this process's limits, and says what its sandbox will be. Call this before anything is
    /// confined.
    pub(crate) fn prepare_process(&self) -> Result<Option<Status>> {
        raise_descriptor_limit();
        if self.sandbox == Sandbox::Off {
            despina_sandbox::use_only(Status::default());
            log::info!("the sandbox is off");
            return Ok(None);
        }

        let status = Status::probe()?;
        ensure!(
            status.is_whole() || self.sandbox == Sandbox::Partial,
            "the sandbox cannot be whole: {status}. To run with what it has, use --sandbox partial"
        );
        despina_sandbox::use_only(status);
        log::info!("the sandbox is on: {status}");
        Ok(Some(status))
    }

    /// Returns what a renderer may open.
    pub(crate) fn files(&self) -> Result<Files> {
        self.make_capture_folder()?;
        let mut files = Files::for_gpu_drivers();
        files.readable.extend(self.backend_options().dxvk_files());
        files.readable.extend(Vkd3d::locate(self.vkd3d.as_deref()));
        files.writable.extend(self.capture.clone());
        Ok(files)
    }

    /// Does the work in a renderer's sandbox. This thread keeps the user's files, but can start no
    /// more programs.
    pub(crate) fn confined<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let files = self.files()?;
        despina_sandbox::confine(Role::Host)?;
        let role = Role::Renderer {
            files: &files,
            starts_programs: false,
        };
        despina_sandbox::within(role, work)?
    }

    /// Loads Vulkan and DXVK, unless they are loaded already.
    pub(crate) fn backend(&self) -> Result<&'static Backend> {
        Ok(Backend::load(&self.backend_options())?)
    }

    /// Loads the library for Direct3D 12, if that is wanted and there is one.
    pub(crate) fn d3d12(&self) -> Result<Option<&'static Vkd3d>> {
        if self.no_d3d12 {
            return Ok(None);
        }
        self.backend()?;
        match Vkd3d::load(self.vkd3d.as_deref()) {
            Err(missing @ Vkd3dError::NotFound(_)) => {
                log::info!("Direct3D 12 is not offered, as {missing}");
                Ok(None)
            }
            loaded => Ok(Some(loaded?)),
        }
    }

    fn make_capture_folder(&self) -> Result<()> {
        let Some(folder) = &self.capture else {
            return Ok(());
        };
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))
    }

    /// The time limit, if the user has set one.
    pub(crate) fn time_limit(&self) -> Option<Duration> {
        self.gpu_timeout
            .map(|seconds| Duration::from_secs(seconds.into()))
    }

    fn options(&self) -> Result<Options> {
        self.make_capture_folder()?;
        let mut options = Options::default();
        options.wire_version = WireVersion(self.neptune_wire_version);
        options.count_query_begins = self.neptune_count_query_begins;
        options.capture = self.capture.clone();
        options.memory_limit = self.gpu_memory.map(|size| size.0);
        options.time_limit = self.time_limit();
        options.d3d12 = self.d3d12()?;
        options.keeps_ids_across_tiers = !self.has_ids_per_tier;
        Ok(options)
    }

    pub(crate) fn renderer(&self) -> Result<Neptune> {
        Ok(Neptune::new(self.backend()?, self.options()?))
    }

    /// Passes these options on to a child process.
    pub(super) fn add_flags(&self, command: &mut Command) -> Result<()> {
        // Every field is named, so that a new option cannot be forgotten.
        let Self {
            dxvk,
            vkd3d,
            no_d3d12,
            gpu,
            gpu_timeout,
            gpu_memory,
            capture,
            neptune_wire_version,
            neptune_count_query_begins,
            sandbox,
            has_ids_per_tier,
        } = self;

        command.arg(format!("--neptune-wire-version={neptune_wire_version}"));
        if let Some(value) = sandbox.to_possible_value() {
            command.arg(format!("--sandbox={}", value.get_name()));
        }
        if let Some(name) = gpu {
            command.arg(format!("--gpu={name}"));
        }
        if let Some(seconds) = gpu_timeout {
            command.arg(format!("--gpu-timeout={seconds}"));
        }
        if let Some(size) = gpu_memory {
            command.arg(format!("--gpu-memory={size}"));
        }
        if let Some(folder) = dxvk {
            command.arg("--dxvk").arg(path::absolute(folder)?);
        }
        if let Some(file) = vkd3d {
            command.arg("--vkd3d").arg(path::absolute(file)?);
        }
        if *no_d3d12 {
            command.arg("--no-d3d12");
        }
        if let Some(folder) = capture {
            command.arg("--capture").arg(path::absolute(folder)?);
        }
        if *neptune_count_query_begins {
            command.arg("--neptune-count-query-begins");
        }
        if *has_ids_per_tier {
            command.arg("--ids-per-tier");
        }
        Ok(())
    }
}

/// Each blob is a file, and a desktop has thousands.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        log::warn!(
            "cannot raise the limit on open files, which is also the limit on blobs: {error}"
        );
    }
}
