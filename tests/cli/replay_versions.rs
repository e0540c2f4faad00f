//! `despina replay` gives objects the ids that they had when the commands were recorded.

use std::fs;

use despina_driver::neptune::texture_desc;
use despina_wire::neptune::calls::{d3d11, device, device_context as context, view};
use despina_wire::neptune::capture::{FileHeader, MAGIC, RecordHeader, RecordKind};
use despina_wire::neptune::transport::{QueryInterface, WireVersion};
use despina_wire::neptune::types::{BindFlags, Feature, Format};
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, Header, Id, Interface, ObjectId, Writer, encode_command,
};
use zerocopy::IntoBytes;

use crate::replay::replay;

const DEVICE: u64 = 1;
const CONTEXT: u64 = 2;
const TEXTURE: u64 = 3;
const VIEW: u64 = 4;
const OFFERED: u64 = 5;

fn id<I>(number: u64) -> Id<I> {
    Id::new(ObjectId(number))
}

/// Every command asks for its reply.
struct Stream {
    version: WireVersion,
    commands: Vec<Vec<u8>>,
}

impl Stream {
    /// It starts with a red render target.
    fn new(version: WireVersion) -> Self {
        let mut stream = Self {
            version,
            commands: Vec::new(),
        };
        stream.call(
            0,
            &d3d11::D3D11CreateDevice {
                device: id(DEVICE),
                immediate_context: id(CONTEXT),
                ..Default::default()
            },
        );
        // The two versions encode this differently.
        let feature = Feature::THREADING;
        let feature_support_data_size = 8;
        stream.call(
            DEVICE,
            &device::CheckFeatureSupport {
                feature,
                feature_support_data_size,
                ..Default::default()
            },
        );
        let desc = Some(texture_desc(
            4,
            4,
            Format::R8G8B8A8_UNORM,
            BindFlags::RENDER_TARGET,
        ));
        stream.call(
            DEVICE,
            &device::CreateTexture2D {
                desc,
                texture: id(TEXTURE),
                ..Default::default()
            },
        );
        stream.call(
            DEVICE,
            &device::CreateRenderTargetView {
                resource: id(TEXTURE),
                desc: None,
                view: id(VIEW),
            },
        );
        let color_rgba = [1.0, 0.0, 0.0, 1.0];
        stream.call(
            CONTEXT,
            &context::ClearRenderTargetView {
                render_target_view: id(VIEW),
                color_rgba,
            },
        );
        stream
    }

    fn push(&mut self, kind: CommandType, object: u64, body: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = Vec::new();
        let header = Header {
            kind,
            object: ObjectId(object),
            flags: CommandFlags::REPLY,
            ..Header::default()
        };
        encode_command(&mut bytes, header, body);
        self.commands.push(bytes);
    }

    fn call<'a, C: Call<'a>>(&mut self, object: u64, call: &C) {
        let version = self.version;
        self.push(C::TYPE, object, |bytes| {
            call.encode(&mut Writer(bytes, version))
        });
    }

    fn ask_for_a_higher_tier_of_the_view(&mut self) {
        let query = QueryInterface {
            iid: Interface::RenderTargetView1.iid(),
            new_id: ObjectId(OFFERED),
        };
        self.push(CommandType::QUERY_INTERFACE, VIEW, |bytes| {
            bytes.extend(query.as_bytes())
        });
    }

    fn release(&mut self, object: u64) {
        self.push(CommandType::RELEASE, object, |_| ());
    }

    fn clear_to_green(&mut self, view: u64) {
        let color_rgba = [0.0, 1.0, 0.0, 1.0];
        self.call(
            CONTEXT,
            &context::ClearRenderTargetView {
                render_target_view: id(view),
                color_rgba,
            },
        );
    }

    fn capture(&self, format: u32) -> Vec<u8> {
        let mut file = FileHeader {
            magic: MAGIC,
            version: format,
            wire_version: self.version,
        }
        .as_bytes()
        .to_vec();
        for command in &self.commands {
            file.extend(
                RecordHeader {
                    kind: RecordKind::COMMAND,
                    size: command.len().try_into().unwrap(),
                }
                .as_bytes(),
            );
            file.extend(command);
        }
        file
    }
}

#[track_caller]
fn assert_plays_to_green(bytes: &[u8], arguments: &[&str]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let (outcome, picture) = replay(file.path(), arguments);
    outcome.assert_passed();
    assert_eq!(picture.unwrap().pixels, [[0, 0xff, 0, 0xff]; 16]);
}

#[test]
fn a_bare_stream_is_of_version_1_unless_told_and_a_capture_knows_its_own() {
    let mut stream = Stream::new(WireVersion::V1);
    stream.ask_for_a_higher_tier_of_the_view();
    stream.clear_to_green(OFFERED);
    assert_plays_to_green(&stream.commands.concat(), &[]);
    assert_plays_to_green(&stream.capture(1), &["--neptune-wire-version=2"]);
}

#[test]
fn in_format_1_a_higher_tier_has_an_id_of_its_own() {
    let mut stream = Stream::new(WireVersion::V2);
    stream.ask_for_a_higher_tier_of_the_view();
    stream.release(VIEW);
    stream.clear_to_green(OFFERED);
    assert_plays_to_green(&stream.capture(1), &[]);
}

#[test]
fn in_format_2_a_higher_tier_is_one_more_registration() {
    let mut stream = Stream::new(WireVersion::V2);
    stream.ask_for_a_higher_tier_of_the_view();
    stream.release(VIEW);
    stream.clear_to_green(VIEW);
    assert_plays_to_green(&stream.capture(2), &[]);
    assert_plays_to_green(&stream.commands.concat(), &["--neptune-wire-version=2"]);
}

#[test]
fn keeping_a_released_picture_does_not_change_the_id_that_a_getter_gives() {
    const SECOND_VIEW: u64 = 6;
    let mut stream = Stream::new(WireVersion::V2);
    stream.release(TEXTURE);
    stream.call(
        VIEW,
        &view::GetResource {
            resource: id(OFFERED),
        },
    );
    stream.call(
        DEVICE,
        &device::CreateRenderTargetView {
            resource: id(OFFERED),
            desc: None,
            view: id(SECOND_VIEW),
        },
    );
    stream.clear_to_green(SECOND_VIEW);
    for object in [OFFERED, SECOND_VIEW, VIEW] {
        stream.release(object);
    }
    assert_plays_to_green(&stream.capture(2), &[]);
    assert_plays_to_green(&stream.capture(2), &["--texture=3"]);
}
