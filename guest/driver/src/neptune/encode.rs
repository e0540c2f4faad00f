//! Frames transport commands, which go either into a ring or through the control queue.

use alloc::vec::Vec;

use despina_wire::neptune::transport::Body;
use despina_wire::neptune::{Header, ObjectId, encode_command};

/// Encodes a transport command that acts on `object`.
pub fn command(object: ObjectId, body: &impl Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_command(&mut bytes, object, body);
    bytes
}

pub(super) fn append_command<B: Body>(bytes: &mut Vec<u8>, object: ObjectId, body: &B) {
    let header = Header {
        kind: B::TYPE,
        object,
        ..Header::default()
    };
    encode_command(bytes, header, |bytes| {
        bytes.extend_from_slice(body.as_bytes())
    });
}
