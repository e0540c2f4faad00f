//! Valid scenes, as lists of commands that can be played in any process.

use std::fs;

use despina_driver::kernel::Shmem;
use despina_driver::neptune::{Ring, command};
use despina_test_support::{reference_data, to_words};
use despina_wire::neptune::calls::device::CreateTexture2D;
use despina_wire::neptune::capture::{FileHeader, RecordHeader, RecordKind};
use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::transport::{Body, ExportBlob, Map, Unmap};
use despina_wire::neptune::{Call, Command, CommandType, Id, ObjectId, Reader};
use zerocopy::FromBytes;

/// One command, with its header.
pub(super) type Words = Vec<u32>;

/// Longer scenes take too long, and only repeat themselves.
const MAX_COMMANDS: usize = 500;
/// The end of the pool is for what the host writes.
const OUTPUTS: u32 = 1 << 20;
pub(super) const POOL_SIZE: usize = 4 << 20;
/// It holds any scene at once.
pub(super) const RING_SIZE: usize = 1 << 20;

pub(super) struct Scene {
    /// Each with the memory that it read.
    commands: Vec<(Words, Vec<u8>)>,
}

/// Our own, and upstream's if they are here. A seed only repeats a case with the same set.
pub(super) fn all(mut captures: Vec<Vec<u8>>) -> Vec<Scene> {
    captures.push(include_bytes!("../../stored/cubes-format-1.capture").to_vec());
    let listed = reference_data()
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder.join("scenes")).unwrap());
    let mut paths: Vec<_> = listed.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "npt"));
    paths.sort();
    let upstreams = paths
        .iter()
        .map(|path| Scene::of_stream(&to_words(&fs::read(path).unwrap())));
    let ours = captures.iter().map(|capture| Scene::of_capture(capture));
    ours.chain(upstreams.filter(|scene| scene.commands.len() <= MAX_COMMANDS))
        .collect()
}

pub(super) fn words(object: ObjectId, body: &impl Body) -> Words {
    to_words(&command(object, body))
}

impl Scene {
    fn of_stream(mut stream: &[u32]) -> Self {
        let mut commands = Vec::new();
        while let Ok((_, rest)) = Command::split_first(stream) {
            commands.push((stream[..stream.len() - rest.len()].to_vec(), Vec::new()));
            stream = rest;
        }
        Self { commands }
    }

    pub(super) fn of_capture(capture: &[u8]) -> Self {
        let mut records = &capture[size_of::<FileHeader>()..];
        let mut commands = Vec::new();
        let mut memory = Vec::new();
        while let Ok((RecordHeader { kind, size }, rest)) = RecordHeader::read_from_prefix(records)
        {
            match (kind, &rest[..size as usize]) {
                (RecordKind::COMMAND, bytes) => {
                    commands.push((to_words(bytes), std::mem::take(&mut memory)))
                }
                (_, bytes) => memory = bytes.to_vec(),
            }
            records = &rest[size.next_multiple_of(4) as usize..];
        }
        Self { commands }
    }

    /// The first texture, into which each of the scenes draws.
    pub(super) fn picture(&self) -> Id<Texture2D> {
        let (creation, _) = self
            .commands
            .iter()
            .find(|(words, _)| words[0] == CreateTexture2D::TYPE.0)
            .unwrap();
        Reader::new(Command::split_first(creation).unwrap().0.body)
            .read::<CreateTexture2D>()
            .unwrap()
            .texture
    }

    /// Gives the ring a window for replies, and a pool with the scene's memory. Returns commands
    /// that name that pool.
    pub(super) fn prepare(&self, ring: &mut Ring) -> (Vec<Words>, Shmem) {
        ring.process.skip_ids_to(ObjectId(1 << 62));
        let pool = ring.new_pool(POOL_SIZE).unwrap();
        ring.set_reply_window(Ring::REPLY_POOL_SIZE).unwrap();
        let blob = pool.resource;
        let mut used = 0;
        let in_this_process = |(original, memory): &(Words, Vec<u8>)| {
            let Command { header, body } = Command::split_first(original).unwrap().0;
            match header.kind {
                CommandType::MAP => words(
                    header.object,
                    &Map {
                        blob,
                        blob_offset: OUTPUTS,
                        ..Map::decode(body).unwrap()
                    },
                ),
                CommandType::UNMAP => {
                    let blob_offset = used;
                    pool.memory.write(used as usize, memory);
                    used += u32::try_from(memory.len()).unwrap();
                    words(
                        header.object,
                        &Unmap {
                            blob,
                            blob_offset,
                            ..Reader::new(body).plain().unwrap()
                        },
                    )
                }
                CommandType::EXPORT_BLOB => {
                    let export = Reader::new(body).plain().unwrap();
                    words(
                        header.object,
                        &ExportBlob {
                            info_blob: blob,
                            info_offset: OUTPUTS,
                            ..export
                        },
                    )
                }
                _ => original.clone(),
            }
        };
        (self.commands.iter().map(in_this_process).collect(), pool)
    }
}
