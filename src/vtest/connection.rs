//! One client of virglrenderer's vtest protocol, which is one context.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, mpsc};

use anyhow::{Context as _, Result, bail, ensure};
use despina_renderer::{
    BlobId, CapsetId, CapsetWatch, Completion, Context, ContextId, Renderer, ResourceId, Storage,
    Timeline,
};
use despina_wire::gpu::ResourceCreateBlob;
use despina_wire::neptune::transport::EVENT_TIMELINES;
use despina_wire::vtest::{Batch, BatchFlags, Command, NEWEST_PROTOCOL};
use parking_lot::Mutex;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;
use zerocopy::{FromBytes, IntoBytes};

use super::exports::{Export, Exports};
use crate::clients::Client;

const PARAM_TIMELINE_COUNT: u32 = 1;

const MAX_MESSAGE_SIZE: usize = 32 << 20;
const MAX_BLOB_BYTES: u64 = 16 << 30;
/// Each of these, and each pending fence, is an open file.
const MAX_BLOBS: usize = 4096;
const MAX_FENCES: usize = 512;

struct Blob {
    size: u64,
    _export: Option<Arc<Export>>,
}

pub(super) struct Connection {
    id: ContextId,
    client: Arc<Client>,
    /// Before the renderer, which must outlive it.
    context: Option<Box<dyn Context>>,
    renderer: Arc<Mutex<dyn Renderer>>,
    capset_watch: CapsetWatch,
    exports: Arc<Exports>,
    blobs: HashMap<ResourceId, Blob>,
    last_resource: u32,
    /// Each pending fence holds a reference.
    fences: Arc<()>,
}

impl Connection {
    pub(super) fn new(
        id: ContextId,
        client: Arc<Client>,
        renderer: Arc<Mutex<dyn Renderer>>,
        exports: Arc<Exports>,
    ) -> Self {
        let capset_watch = CapsetWatch::new(&*renderer.lock());
        Self {
            id,
            client,
            context: None,
            renderer,
            capset_watch,
            exports,
            blobs: HashMap::new(),
            last_resource: 0,
            fences: Arc::new(()),
        }
    }

    /// Messages are handled strictly in order, as clients wait for few of them.
    pub(super) fn serve(mut self) -> Result<()> {
        loop {
            let mut header = [0_u32; 2];
            match (&self.client.stream).read_exact(header.as_mut_bytes()) {
                Err(error)
                    if [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset]
                        .contains(&error.kind()) =>
                {
                    self.capset_watch.note_departure();
                    return Ok(());
                }
                read => read?,
            }
            let (length, command) = (header[0], Command(header[1]));
            // This one message counts bytes.
            let size = if command == Command::CREATE_RENDERER {
                length as usize
            } else {
                length as usize * 4
            };
            ensure!(
                size <= MAX_MESSAGE_SIZE,
                "command {command:?} is {size} bytes long"
            );
            let mut body = vec![0_u32; size.div_ceil(4)];
            let read = (&self.client.stream).read_exact(&mut body.as_mut_bytes()[..size]);
            read.context("its last message is cut short")?;
            self.handle(command, &body)?;
        }
    }

    fn handle(&mut self, command: Command, body: &[u32]) -> Result<()> {
        match (command, body) {
            (Command::CREATE_RENDERER, _) => Ok(()),
            (Command::PING_PROTOCOL_VERSION, _) => self.reply(command, &[]),
            (Command::RESOURCE_BUSY_WAIT, _) => self.reply(command, &[0]),
            (Command::PROTOCOL_VERSION, &[version]) => {
                self.reply(command, &[version.min(NEWEST_PROTOCOL)])
            }
            (Command::GET_PARAM, &[PARAM_TIMELINE_COUNT]) => {
                self.reply(command, &[1, EVENT_TIMELINES.end])
            }
            (Command::GET_PARAM, _) => self.reply(command, &[0, 0]),
            (Command::GET_CAPSET, &[id, version]) => {
                let capset = self.renderer.lock().capset();
                let is_known = capset.id == CapsetId(id) && version <= capset.version;
                if is_known {
                    self.capset_watch.note_read();
                }
                let data = capset
                    .data
                    .as_chunks()
                    .0
                    .iter()
                    .filter(|_| is_known)
                    .map(|word| u32::from_le_bytes(*word));
                self.reply(
                    command,
                    &[is_known.into()]
                        .into_iter()
                        .chain(data)
                        .collect::<Vec<_>>(),
                )
            }
            (Command::CONTEXT_INIT, &[capset]) => {
                let mut renderer = self.renderer.lock();
                ensure!(
                    renderer.capset().id == CapsetId(capset),
                    "it asks for capset {capset}, and only Neptune is served"
                );
                if self.context.is_none() {
                    self.context = Some(renderer.create_context(self.id)?);
                }
                self.capset_watch.note_context();
                self.client.settle();
                Ok(())
            }
            (
                Command::RESOURCE_CREATE_BLOB,
                &[_kind, _flags, size_low, size_high, id_low, id_high],
            ) => self.create_blob(
                BlobId(zerocopy::transmute!([id_low, id_high])),
                zerocopy::transmute!([size_low, size_high]),
            ),
            (Command::RESOURCE_UNREF, &[resource]) => {
                self.blobs.remove(&ResourceId(resource));
                self.context()
                    .map(|context| context.detach(ResourceId(resource)))
            }
            (Command::RESOURCE_IMPORT, []) => self.import(),
            (Command::SUBMIT_CMD2, [count, batches @ ..]) => {
                let batches =
                    <[Batch]>::ref_from_prefix_with_elems(batches.as_bytes(), *count as usize);
                let (batches, _) = batches.ok().context("a submission lacks its batches")?;
                batches
                    .iter()
                    .try_for_each(|batch| self.submit(batch, body))
            }
            _ => bail!(
                "command {command:?} with {} words is not supported",
                body.len()
            ),
        }
    }

    fn context(&mut self) -> Result<&mut Box<dyn Context>> {
        self.context
            .as_mut()
            .context("it has not created its context")
    }

    fn reply(&mut self, command: Command, body: &[u32]) -> Result<()> {
        Ok(self.client.send(
            [&[body.len().try_into()?, command.0], body]
                .concat()
                .as_bytes(),
        )?)
    }

    fn send_descriptor(&self, fd: RawFd) -> Result<()> {
        self.client.stream.send_with_fd(&[0_u8][..], fd)?;
        Ok(())
    }

    /// The id for one more blob of this size, if the client may have it.
    fn next_resource(&mut self, size: u64) -> Result<ResourceId> {
        ensure!(self.blobs.len() < MAX_BLOBS, "it has too many blobs");
        let used: u64 = self.blobs.values().map(|blob| blob.size).sum();
        ensure!(
            size <= MAX_BLOB_BYTES - used,
            "it has too much memory in blobs"
        );
        self.last_resource = self
            .last_resource
            .checked_add(1)
            .context("it has used every resource id")?;
        Ok(ResourceId(self.last_resource))
    }

    fn create_blob(&mut self, blob: BlobId, size: u64) -> Result<()> {
        let resource = self.next_resource(size)?;
        let storage = self.context()?.create_blob(&ResourceCreateBlob {
            blob_id: blob,
            size,
            ..Default::default()
        })?;
        self.context()?.attach(resource, storage.clone());
        let (descriptor, export) = match &storage {
            Storage::Memory(memory) => (memory.as_fd().as_raw_fd(), None),
            Storage::Image(_) | Storage::Renderer(_) => {
                let export = self.exports.add(storage.clone(), size)?;
                (export.file.as_fd().as_raw_fd(), Some(export))
            }
        };
        self.blobs.insert(
            resource,
            Blob {
                size,
                _export: export,
            },
        );
        self.reply(Command::RESOURCE_CREATE_BLOB, &[resource.0])?;
        self.send_descriptor(descriptor)
    }

    fn import(&mut self) -> Result<()> {
        let (_, file) = self.client.stream.recv_with_fd(&mut [0])?;
        let file = file.context("an import comes with no descriptor")?;
        let Some(export) = self.exports.find(file.as_fd()) else {
            return self.reply(Command::RESOURCE_IMPORT, &[0]);
        };
        let resource = self.next_resource(0)?;
        self.context()?.attach(resource, export.storage.clone());
        self.blobs.insert(
            resource,
            Blob {
                size: 0,
                _export: Some(export),
            },
        );
        self.reply(Command::RESOURCE_IMPORT, &[resource.0])
    }

    fn submit(
        &mut self,
        &Batch {
            flags,
            offset,
            size,
            sync_count,
            timeline,
            ..
        }: &Batch,
        body: &[u32],
    ) -> Result<()> {
        ensure!(sync_count == 0, "sync objects are not supported");
        let commands = body
            .get(offset as usize..)
            .and_then(|rest| rest.get(..size as usize));
        let commands = commands
            .context("a submission's commands lie outside it")?
            .to_vec();
        if !commands.is_empty() {
            let (sender, finished) = mpsc::channel::<()>();
            self.context()?
                .submit(commands, None, Completion::new(move |_| drop(sender)));
            // A failure shows in the rings' status.
            let _ = finished.recv();
        }
        if flags.contains(BatchFlags::WANTS_FENCE) {
            ensure!(
                Arc::strong_count(&self.fences) <= MAX_FENCES,
                "it has too many fences pending"
            );
            // The fence is a pipe that gets an eventfd's eight bytes. The client cannot fill it.
            let (fence, mut signal) = std::io::pipe()?;
            let timeline = flags
                .contains(BatchFlags::HAS_TIMELINE)
                .then_some(Timeline(timeline));
            let pending = self.fences.clone();
            let retire = move |_| {
                drop(pending);
                drop(signal.write(1_u64.as_bytes()));
            };
            self.context()?
                .submit(Vec::new(), timeline, Completion::new(retire));
            self.send_descriptor(fence.as_raw_fd())?;
        }
        Ok(())
    }
}
