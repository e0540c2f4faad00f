//! `despina replay`: plays a file of Neptune commands through a real ring, and saves a texture.
//!
//! `source` reads the file, and `player` sends its commands as a guest would, in the simulator.
//! `picture` watches them go by, to find out which texture to save.

#[cfg(test)]
mod fuzz;
mod picture;
mod player;
mod source;

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Arg, Args};
use despina_driver::kernel::{Adapter, Delivery, Driver};
use despina_neptune::WireVersion;
use despina_renderer::Rows;
use despina_sandbox::Role;
use despina_simulator::Simulator;
use despina_supervisor::Restart;
use despina_vmm::{Hardware, HostmemSize};
use despina_wire::neptune::ObjectId;

use self::player::{Player, Texture};
use self::source::Source;
use crate::output::files::ProtectedFiles;
use crate::output::picture::save_png;
use crate::subsystems::graphics::GraphicsOptions;
use crate::subsystems::renderers::{Graphics, RendererOptions};
use crate::values::choices::Direct3d;

#[derive(Args)]
#[command(mut_arg("neptune_wire_version", for_bare_streams))]
pub(crate) struct Arguments {
    /// A file made by --capture, or commands end to end
    file: PathBuf,

    /// The object id of the texture to save [default: the last that was presented, or else a render
    /// target]
    #[arg(long, value_name = "ID")]
    texture: Option<u64>,

    /// Where to save it
    #[arg(long, value_name = "FILE")]
    png: PathBuf,

    #[command(flatten)]
    graphics: GraphicsOptions,
}

/// Here the flag for the wire version has another meaning, and another default.
fn for_bare_streams(wire_version: Arg) -> Arg {
    wire_version
        .default_value("1")
        .help("The wire version of commands that lie end to end. A capture knows its own")
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let name = arguments.file.display();
    let file = File::open(&arguments.file).with_context(|| format!("cannot open {name}"))?;
    let mut protected = ProtectedFiles::default();
    protected.add(&arguments.file, "the capture");
    protected.check(&arguments.png)?;

    let mut options = arguments.graphics.clone();
    let wire_version = WireVersion(options.neptune_wire_version);
    let mut source =
        Source::open(BufReader::new(file), wire_version).with_context(|| name.to_string())?;
    options.neptune_wire_version = source.wire_version.0;
    options.has_ids_per_tier = source.format == Some(1);

    let Graphics {
        hardware,
        supervisor,
        ..
    } = start_gpu(options)?;
    let played = play(arguments, &mut source, hardware);
    // The guest's driver only learns that its device has gone, and not why.
    if played.is_err()
        && let Some(failure) = supervisor.and_then(|supervisor| supervisor.last_failure())
    {
        bail!("{name}: {failure}");
    }
    let (commands, texture) = played?;
    save(&texture, &arguments.png)?;

    let id = texture.id;
    let size = format!("{}x{}", texture.desc.width, texture.desc.height);
    let png = arguments.png.display();
    writeln!(
        io::stdout(),
        "played {commands} commands; saved texture {id}, {size}, as {png}"
    )?;
    Ok(())
}

fn start_gpu(options: GraphicsOptions) -> Result<Graphics> {
    options.prepare_process()?;
    let graphics = RendererOptions::from(options).supervised(
        Direct3d::Required,
        Restart::Never,
        Simulator::RAM_SIZE,
        HostmemSize::default(),
    )?;
    despina_sandbox::confine(Role::Host)?;
    Ok(graphics)
}

/// Returns how many commands there were, and the texture that holds their picture.
fn play(
    arguments: &Arguments,
    source: &mut Source<BufReader<File>>,
    hardware: Hardware,
) -> Result<(u64, Texture)> {
    let name = arguments.file.display();
    let simulator = Simulator::of(hardware)?;
    let adapter = Adapter::boot(simulator, Driver::Triton, Delivery::MsiX)?;
    let mut player = Player::new(&adapter, arguments.texture.map(ObjectId))?;
    let commands = player.play(source).with_context(|| name.to_string())?;
    let texture = player
        .into_picture()
        .with_context(|| format!("{name} ends at byte {}", source.offset))?;
    Ok((commands, texture))
}

fn save(texture: &Texture, path: &Path) -> Result<()> {
    let desc = &texture.desc;
    let Some(format) = desc.format.pixel_format() else {
        bail!("a texture of {:?} cannot be saved", desc.format);
    };
    save_png(
        Rows::packed(format, desc.width, desc.height, &texture.pixels),
        path,
    )
}
