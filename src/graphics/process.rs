//! `--renderer process`: the command that starts the child, and what the child then does.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use despina_vhost_user::Parent;

use super::{Direct3d, Graphics, Loaded, Renderers};

pub(crate) fn command(Renderers { neptune, venus, virgl }: &Renderers) -> Result<Command> {
    let Graphics { dxvk, gpu, capture, neptune_wire_version, neptune_count_query_begins, sandbox } = neptune;
    let mut command = Command::new(env::current_exe().context("cannot find this program")?);
    command.args(["renderer-process", &format!("--neptune-wire-version={neptune_wire_version}")]);
    command.args(sandbox.to_possible_value().map(|value| format!("--sandbox={}", value.get_name())));
    command.args(gpu.iter().map(|name| format!("--gpu={name}")));
    for (flag, folder) in [("--dxvk", dxvk), ("--capture", capture)] {
        if let Some(folder) = folder {
            command.arg(flag).arg(std::path::absolute(folder)?);
        }
    }
    let switches =
        [("--neptune-count-query-begins", neptune_count_query_begins), ("--venus", venus), ("--virgl", virgl)];
    command.args(switches.into_iter().filter_map(|(flag, is_on)| is_on.then_some(flag)));
    Ok(command)
}

pub(crate) fn run(renderers: &Renderers) -> Result<()> {
    let parent = Parent::find()?;
    // A Linux guest that has asked for its own renderers can do without Direct3D.
    let direct3d = if renderers.venus || renderers.virgl { Direct3d::IfItWorks } else { Direct3d::Required };
    let loaded = renderers.neptune.files().and_then(|files| {
        renderers.neptune.prepare_process()?;
        despina_sandbox::confine(renderers.role(&files))?;
        renderers.load(direct3d)
    });
    match loaded {
        Ok(Loaded { renderers, adapter }) => match parent.serve(renderers, adapter.unwrap_or_default())? {},
        Err(error) => Ok(parent.refuse(&format!("{error:#}"))?),
    }
}
