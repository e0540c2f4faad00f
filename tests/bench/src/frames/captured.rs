//! Makes a script of the last frame in a capture of Dear ImGui, as `scripts/wine-programs` records
//! it.
//!
//! The script has the calls that would reach Triton. Windows's runtime answers getters itself, and
//! our Wine libraries' own copies to their window are left out too.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use despina_test_image::script::{CONTEXT, DEVICE, TARGET};
use despina_test_support::to_words;
use despina_wire::neptune::calls::{device, device_child, device_context as context};
use despina_wire::neptune::capture::{FileHeader, MAGIC, RecordHeader, RecordKind};
use despina_wire::neptune::transport::Unmap;
use despina_wire::neptune::{Call, Command, CommandType, Header, ObjectId, Reader, Wire};
use zerocopy::{FromBytes, IntoBytes};

use super::scene::{Scene, Stream};

const CREATIONS: [CommandType; 10] = [
    device::CreateBuffer::TYPE,
    device::CreateTexture2D::TYPE,
    device::CreateShaderResourceView::TYPE,
    device::CreateVertexShader::TYPE,
    device::CreatePixelShader::TYPE,
    device::CreateInputLayout::TYPE,
    device::CreateBlendState::TYPE,
    device::CreateDepthStencilState::TYPE,
    device::CreateRasterizerState::TYPE,
    device::CreateSamplerState::TYPE,
];

const DRAWING: [CommandType; 21] = [
    context::ClearRenderTargetView::TYPE,
    context::OMSetRenderTargets::TYPE,
    context::OMSetBlendState::TYPE,
    context::OMSetDepthStencilState::TYPE,
    context::RSSetState::TYPE,
    context::RSSetViewports::TYPE,
    context::RSSetScissorRects::TYPE,
    context::IASetPrimitiveTopology::TYPE,
    context::IASetInputLayout::TYPE,
    context::IASetIndexBuffer::TYPE,
    context::IASetVertexBuffers::TYPE,
    context::VSSetShader::TYPE,
    context::VSSetConstantBuffers::TYPE,
    context::HSSetShader::TYPE,
    context::DSSetShader::TYPE,
    context::GSSetShader::TYPE,
    context::CSSetShader::TYPE,
    context::PSSetShader::TYPE,
    context::PSSetSamplers::TYPE,
    context::PSSetShaderResources::TYPE,
    context::DrawIndexed::TYPE,
];

/// Returns the commands, and the size of the target. The frame's updates are maps that discard.
pub(super) fn last_frame(capture: &[u8]) -> Result<(Scene, [u32; 2])> {
    ensure!(capture.starts_with(&MAGIC), "it is no capture");
    let mut records = capture.get(size_of::<FileHeader>()..).unwrap_or_default();

    let mut converter = Converter::default();
    let mut memory: &[u8] = &[];
    while let Ok((RecordHeader { kind, size }, rest)) = RecordHeader::read_from_prefix(records) {
        let bytes = rest.get(..size as usize).context("it is cut short")?;
        if kind == RecordKind::COMMAND {
            converter.add(Command::split_first(&to_words(bytes))?.0, memory)?;
            memory = &[];
        } else {
            memory = bytes;
        }
        records = rest
            .get(bytes.len().next_multiple_of(4)..)
            .unwrap_or_default();
    }

    let scene = Scene {
        set_up: to_words(&converter.set_up.bytes),
        frame: to_words(&converter.last_frame.bytes),
    };
    Ok((
        scene,
        converter.target_size.context("it has no render target")?,
    ))
}

#[derive(Default)]
struct Converter {
    set_up: Stream,
    frame: Stream,
    last_frame: Stream,
    texture_sizes: HashMap<ObjectId, [u32; 2]>,
    target_size: Option<[u32; 2]>,
}

impl Converter {
    /// `memory` is what the command read from a blob.
    fn add(&mut self, command: Command<'_>, memory: &[u8]) -> Result<()> {
        let mut body = Reader::new(command.body);
        let kind = command.header.kind;
        if kind == device::CreateTexture2D::TYPE {
            let call = device::CreateTexture2D::decode(&mut Reader::new(command.body))?;
            let size = call.desc.map(|desc| [desc.width, desc.height]);
            self.texture_sizes
                .extend(size.map(|size| (call.texture.erase(), size)));
        }

        match kind {
            _ if CREATIONS.contains(&kind) => copy(&mut self.set_up, command, DEVICE),
            _ if DRAWING.contains(&kind) => copy(&mut self.frame, command, CONTEXT),
            CommandType::UPDATE => copy(&mut self.set_up, command, command.header.object),
            CommandType::UNMAP if !memory.is_empty() => {
                let unmap: Unmap = body.plain()?;
                self.frame.update(unmap.resource, 0, memory);
            }
            // The script's target takes the place of the swap chain's buffer.
            device::CreateRenderTargetView::TYPE => {
                let mut call = device::CreateRenderTargetView::decode(&mut body)?;
                self.target_size = self.texture_sizes.get(&call.resource.erase()).copied();
                call.resource = TARGET.upcast();
                self.set_up.call(DEVICE, &call);
            }
            // This is how our Wine libraries mark a present.
            device_child::SetPrivateData::TYPE => self.last_frame = std::mem::take(&mut self.frame),
            _ => {}
        }
        Ok(())
    }
}

/// Adds a command as one on `object` that wants no reply.
fn copy(stream: &mut Stream, command: Command<'_>, object: ObjectId) {
    let header = Header {
        kind: command.header.kind,
        size: command.header.size,
        object,
        ..Header::default()
    };
    stream.bytes.extend(header.as_bytes());
    stream.bytes.extend(command.body.as_bytes());
}
