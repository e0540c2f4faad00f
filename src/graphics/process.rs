//! The renderer's process: the command that starts the child, and what the child then does.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use despina_vhost_user::Parent;

use super::{Direct3d, Graphics, Loaded, Renderers};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    renderers: Renderers,

    #[arg(long)]
    no_direct3d: bool,
}

pub(crate) fn command(
    Renderers {
        neptune,
        venus,
        virgl,
    }: &Renderers,
    direct3d: Direct3d,
) -> Result<Command> {
    let Graphics {
        dxvk,
        gpu,
        capture,
        neptune_wire_version,
        neptune_count_query_begins,
        sandbox,
    } = neptune;
    let mut command = Command::new(env::current_exe().context("cannot find this program")?);
    command.args([
        "renderer-process",
        &format!("--neptune-wire-version={neptune_wire_version}"),
    ]);
    command.args(
        sandbox
            .to_possible_value()
            .map(|value| format!("--sandbox={}", value.get_name())),
    );
    command.args(gpu.iter().map(|name| format!("--gpu={name}")));
    for (flag, folder) in [("--dxvk", dxvk), ("--capture", capture)] {
        if let Some(folder) = folder {
            command.arg(flag).arg(std::path::absolute(folder)?);
        }
    }
    let switches = [
        ("--neptune-count-query-begins", neptune_count_query_begins),
        ("--venus", venus),
        ("--virgl", virgl),
    ];
    command.args(
        switches
            .into_iter()
            .filter_map(|(flag, is_on)| is_on.then_some(flag)),
    );
    command.args((direct3d == Direct3d::Absent).then_some("--no-direct3d"));
    command.stderr(crate::logging::for_child()?);
    Ok(command)
}

pub(crate) fn run(
    Arguments {
        renderers,
        no_direct3d,
    }: &Arguments,
) -> Result<()> {
    let parent = Parent::find()?;
    // When a guest's graphics use up the host's memory, the kernel must end this process and not
    // the machine's.
    if let Err(error) = fs::write("/proc/self/oom_score_adj", "1000") {
        log::warn!("cannot make the renderer the first to be ended when memory runs out: {error}");
    }
    let direct3d = if *no_direct3d {
        Direct3d::Absent
    } else {
        Direct3d::Required
    };
    let loaded = renderers.neptune.files().and_then(|files| {
        renderers.neptune.prepare_process()?;
        despina_sandbox::confine(renderers.role(&files))?;
        renderers.load(direct3d)
    });
    match loaded {
        Ok(Loaded { renderers, adapter }) => {
            match parent.serve(renderers, adapter.unwrap_or_default())? {}
        }
        Err(error) => Ok(parent.refuse(&format!("{error:#}"))?),
    }
}
