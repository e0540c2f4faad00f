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
use despina_neptune::{Neptune, Options};
use despina_renderer::Rows;
use despina_simulator::Simulator;
use despina_vmm::{Hardware, HostmemSize};
use despina_wire::neptune::ObjectId;

use self::player::{Player, Texture};
use self::source::Source;
use crate::output::files::ProtectedFiles;
use crate::output::picture::save_png;
use crate::subsystems::graphics::GraphicsOptions;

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

    let mut options = arguments.graphics.options()?;
    let mut source = Source::open(BufReader::new(file), options.wire_version)
        .with_context(|| name.to_string())?;
    options.wire_version = source.wire_version;
    options.keeps_ids_across_tiers = source.format != Some(1);

    let hardware = start_gpu(&arguments.graphics, options)?;
    let adapter = Adapter::boot(Simulator::of(hardware)?, Driver::Triton, Delivery::MsiX)?;
    let mut player = Player::new(&adapter, arguments.texture.map(ObjectId))?;
    let commands = player.play(&mut source).with_context(|| name.to_string())?;

    let texture = player
        .into_picture()
        .with_context(|| format!("{name} ends at byte {}", source.offset))?;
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

fn start_gpu(graphics: &GraphicsOptions, options: Options) -> Result<Hardware> {
    graphics.prepare_process()?;
    graphics.confined(|| {
        let renderer = Box::new(Neptune::new(graphics.backend()?, options));
        let hardware = Hardware::new(Simulator::RAM_SIZE, HostmemSize::default(), vec![renderer])?;
        Ok(hardware)
    })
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
