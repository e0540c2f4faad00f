//! The graphics options, and loading the renderers into their sandbox.
//!
//! [`GraphicsOptions`] are for every subcommand that has Neptune. [`RendererOptions`] add the
//! renderers for Linux guests, and can put them all into a child process.

use std::path::{self, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use despina_gpu::Renderer;
use despina_neptune::{Backend, BackendOptions, Neptune, Options, WireVersion};
use despina_sandbox::{Files, Role, Status};
use despina_vmm::{Hardware, HostmemSize};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

use crate::output::logging;
use crate::values::choices::{self, Direct3d, Sandbox};
use crate::values::serialize::write_path;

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

    /// Render on the Vulkan adapter whose name contains this [default: the most capable]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,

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
    neptune_wire_version: u32,

    /// Number query results by Begin rather than End calls, as early guest drivers do
    #[arg(long)]
    neptune_count_query_begins: bool,

    /// Limit what each thread can open and call. Turn it off only if it keeps a GPU or sound driver
    /// from working
    #[arg(long, value_name = "STATE", default_value = "on", ignore_case = true)]
    sandbox: Sandbox,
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

    fn make_capture_folder(&self) -> Result<()> {
        let Some(folder) = &self.capture else {
            return Ok(());
        };
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))
    }

    pub(crate) fn options(&self) -> Result<Options> {
        self.make_capture_folder()?;
        let mut options = Options::default();
        options.wire_version = WireVersion(self.neptune_wire_version);
        options.count_query_begins = self.neptune_count_query_begins;
        options.capture = self.capture.clone();
        Ok(options)
    }

    pub(crate) fn renderer(&self) -> Result<Neptune> {
        Ok(Neptune::new(self.backend()?, self.options()?))
    }

    /// Passes these options on to a child process.
    fn add_flags(&self, command: &mut Command) -> Result<()> {
        // Every field is named, so that a new option cannot be forgotten.
        let Self {
            dxvk,
            gpu,
            capture,
            neptune_wire_version,
            neptune_count_query_begins,
            sandbox,
        } = self;

        command.arg(format!("--neptune-wire-version={neptune_wire_version}"));
        if let Some(value) = sandbox.to_possible_value() {
            command.arg(format!("--sandbox={}", value.get_name()));
        }
        if let Some(name) = gpu {
            command.arg(format!("--gpu={name}"));
        }
        if let Some(folder) = dxvk {
            command.arg("--dxvk").arg(path::absolute(folder)?);
        }
        if let Some(folder) = capture {
            command.arg("--capture").arg(path::absolute(folder)?);
        }
        if *neptune_count_query_begins {
            command.arg("--neptune-count-query-begins");
        }
        Ok(())
    }
}

/// Direct3D's options, and the renderers for Linux guests.
#[derive(Args, Clone, Serialize)]
#[command(next_help_heading = "Graphics")]
pub(crate) struct RendererOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) neptune: GraphicsOptions,

    /// Add Vulkan for Linux guests, through the system's virglrenderer
    #[arg(long)]
    venus: bool,

    /// Add OpenGL for Linux guests, through the system's virglrenderer. Do not use it with Windows
    #[arg(long)]
    virgl: bool,
}

/// The renderers for a GPU.
#[derive(Default)]
pub(crate) struct LoadedRenderers {
    pub(crate) renderers: Vec<Box<dyn Renderer>>,
    /// The name of Direct3D's Vulkan adapter.
    pub(crate) adapter: Option<&'static str>,
}

impl From<GraphicsOptions> for RendererOptions {
    fn from(neptune: GraphicsOptions) -> Self {
        Self {
            neptune,
            venus: false,
            virgl: false,
        }
    }
}

impl RendererOptions {
    /// Loads the renderers and hands them over, in the sandbox that every thread started there then
    /// keeps.
    pub(crate) fn load_confined<T: Send>(
        &self,
        direct3d: Direct3d,
        start: impl FnOnce(LoadedRenderers) -> Result<T> + Send,
    ) -> Result<T> {
        let work = || start(self.load(direct3d)?);
        if self.are_all_absent(direct3d) {
            return despina_sandbox::within(Role::Device, work)?;
        }
        despina_sandbox::within(self.role(&self.neptune.files()?), work)?
    }

    fn are_all_absent(&self, direct3d: Direct3d) -> bool {
        direct3d == Direct3d::Absent && !self.venus && !self.virgl
    }

    /// Fails as starting them would, but makes no folder.
    pub(crate) fn try_loading(&self, direct3d: Direct3d) -> Result<()> {
        let mut renderers = self.clone();
        renderers.neptune.capture = None;
        renderers.load_confined(direct3d, |_| Ok(()))
    }

    /// Returns the sandbox that these renderers need. Venus starts a process of its own.
    pub(crate) fn role<'a>(&self, files: &'a Files) -> Role<'a> {
        Role::Renderer {
            files,
            starts_programs: self.venus,
        }
    }

    /// Loads the renderers on this thread, whose sandbox their threads inherit.
    pub(crate) fn load(&self, direct3d: Direct3d) -> Result<LoadedRenderers> {
        let mut loaded = LoadedRenderers::default();
        if direct3d == Direct3d::Required {
            let neptune = self.neptune.renderer().map_err(with_remedy)?;
            loaded.renderers.push(Box::new(neptune));
            loaded.adapter = Some(self.neptune.backend()?.adapter_name());
        }

        let mut options = despina_virgl::Options::default();
        options.venus = self.venus;
        options.virgl = self.virgl;
        loaded.renderers.extend(despina_virgl::load(&options)?);
        Ok(loaded)
    }

    /// Returns a machine with these renderers in its GPU, and the name of Direct3D's adapter.
    pub(crate) fn hardware(
        &self,
        kind: choices::Renderer,
        ram_size: u64,
        hostmem: HostmemSize,
    ) -> Result<(Hardware, Option<String>)> {
        let direct3d = kind.direct3d();
        // With no renderer, nothing runs a guest's graphics calls, so there is nothing to keep
        // apart.
        if kind == choices::Renderer::Embedded || self.are_all_absent(direct3d) {
            return self.load_confined(direct3d, |loaded| {
                let hardware = Hardware::new(ram_size, hostmem, loaded.renderers)?;
                Ok((hardware, loaded.adapter.map(str::to_owned)))
            });
        }

        let command = self.child_command(direct3d)?;
        let hardware = Hardware::with_gpu_process(ram_size, hostmem, command)?;
        let adapter = hardware
            .gpu
            .process()
            .map(|child| child.adapter().to_owned());
        Ok((hardware, adapter))
    }

    /// Returns the command that runs these renderers in a child, as `despina renderer-process`.
    fn child_command(&self, direct3d: Direct3d) -> Result<Command> {
        let Self {
            neptune,
            venus,
            virgl,
        } = self;

        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        command.arg("renderer-process");
        neptune.add_flags(&mut command)?;
        if *venus {
            command.arg("--venus");
        }
        if *virgl {
            command.arg("--virgl");
        }
        if direct3d == Direct3d::Absent {
            command.arg("--no-direct3d");
        }
        command.stderr(logging::for_child()?);
        Ok(command)
    }
}

fn with_remedy(cause: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{cause:#}. For a guest with no Direct3D, use --renderer none")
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
