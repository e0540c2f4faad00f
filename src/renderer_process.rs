//! `despina renderer-process`: the hidden subcommand that holds the GPU and its renderers, so that
//! the guest survives their crash. `subsystems/graphics.rs` starts it.

use std::fs;

use anyhow::Result;
use clap::Args;
use despina_vhost_user::Parent;

use crate::subsystems::graphics::{LoadedRenderers, RendererOptions};
use crate::values::choices::Direct3d;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    renderers: RendererOptions,

    #[arg(long)]
    no_direct3d: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let parent = Parent::find()?;
    // When a guest's graphics use up the host's memory, the kernel must end this process and not
    // the machine's.
    if let Err(error) = fs::write("/proc/self/oom_score_adj", "1000") {
        log::warn!("cannot make the renderer the first to be ended when memory runs out: {error}");
    }

    match confine_and_load(arguments) {
        Ok(LoadedRenderers { renderers, adapter }) => {
            match parent.serve(renderers, adapter.unwrap_or_default())? {}
        }
        // The parent reports the failure as its own.
        Err(error) => Ok(parent.refuse(&format!("{error:#}"))?),
    }
}

fn confine_and_load(arguments: &Arguments) -> Result<LoadedRenderers> {
    let renderers = &arguments.renderers;
    let files = renderers.neptune.files()?;
    renderers.neptune.prepare_process()?;
    despina_sandbox::confine(renderers.role(&files))?;

    if arguments.no_direct3d {
        renderers.load(Direct3d::Absent)
    } else {
        renderers.load(Direct3d::Required)
    }
}
