//! `despina replay`: plays a file of Neptune commands through a real ring, and saves a texture.

#[cfg(test)]
mod fuzz;
mod player;
mod source;

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use despina_driver::kernel::{Adapter, Delivery, Driver};
use despina_neptune::Neptune;
use despina_renderer::Rows;
use despina_simulator::Simulator;
use despina_vmm::{Hardware, HostmemSize};
use despina_wire::neptune::ObjectId;

use self::player::Player;
use self::source::Source;
use crate::graphics::Graphics;
use crate::outputs::Protected;
use crate::picture::save_png;

#[derive(Args)]
#[command(mut_arg("neptune_wire_version", |flag| {
    flag.default_value("1").help("The wire version of commands that lie end to end. A capture knows its own")
}))]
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
    graphics: Graphics,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let name = arguments.file.display();
    let file = File::open(&arguments.file).with_context(|| format!("cannot open {name}"))?;
    let mut protected = Protected::default();
    protected.add(&arguments.file, "the capture");
    protected.check(&arguments.png)?;
    let mut options = arguments.graphics.options()?;
    let mut source = Source::open(BufReader::new(file), options.wire_version)
        .with_context(|| name.to_string())?;
    options.wire_version = source.wire_version;
    options.keeps_ids_across_tiers = source.format != Some(1);

    arguments.graphics.prepare_process()?;
    let hardware = arguments.graphics.confined(|| {
        let renderer = Box::new(Neptune::new(arguments.graphics.backend()?, options));
        Ok(Hardware::new(
            Simulator::RAM_SIZE,
            HostmemSize::default(),
            vec![renderer],
        )?)
    })?;
    let adapter = Adapter::boot(Simulator::of(hardware)?, Driver::Triton, Delivery::MsiX)?;
    let mut player = Player::new(&adapter, arguments.texture.map(ObjectId))?;
    let commands = player.play(&mut source).with_context(|| name.to_string())?;

    let (id, desc, pixels) = player
        .into_picture()
        .with_context(|| format!("{name} ends at byte {}", source.offset))?;
    let format = desc
        .format
        .pixel_format()
        .with_context(|| format!("a texture of {:?} cannot be saved", desc.format))?;
    save_png(
        Rows::packed(format, desc.width, desc.height, &pixels),
        &arguments.png,
    )?;
    let (width, height, png) = (desc.width, desc.height, arguments.png.display());
    Ok(writeln!(
        io::stdout(),
        "played {commands} commands; saved texture {id}, {width}x{height}, as {png}"
    )?)
}
