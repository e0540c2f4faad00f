//! One client of virglrenderer's vtest protocol, which is one context.
//!
//! A message is a length in words, a command, and that many words.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, mpsc};

use anyhow::{Context as _, Result, bail, ensure};
use despina_renderer::{
    BlobId, CapsetId, CapsetWatch, Completion, Context, ContextId, Renderer, ResourceId, SharedMemory, Storage,
    Timeline,
};
use despina_wire::gpu::ResourceCreateBlob;
use despina_wire::neptune::transport::EVENT_TIMELINES;
use parking_lot::Mutex;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;
use zerocopy::IntoBytes;

use crate::clients::Client;

const RESOURCE_UNREF: u32 = 3;
const RESOURCE_BUSY_WAIT: u32 = 7;
const CREATE_RENDERER: u32 = 8;
const PING_PROTOCOL_VERSION: u32 = 10;
const PROTOCOL_VERSION: u32 = 11;
const GET_PARAM: u32 = 15;
const GET_CAPSET: u32 = 16;
const CONTEXT_INIT: u32 = 17;
const RESOURCE_CREATE_BLOB: u32 = 18;
const SUBMIT_CMD2: u32 = 24;

const NEWEST_PROTOCOL: u32 = 4;
const PARAM_TIMELINE_COUNT: u32 = 1;
/// In a batch's flags.
const HAS_TIMELINE: u32 = 1;
const WANTS_FENCE: u32 = 4;
const BATCH_WORDS: usize = 8;

const MAX_MESSAGE_SIZE: usize = 32 << 20;
const MAX_BLOB_BYTES: u64 = 16 << 30;
/// Each of these, and each pending fence, is an open file.
const MAX_BLOBS: usize = 4096;
const MAX_FENCES: usize = 512;

pub(super) struct Connection {
    id: ContextId,
    client: Arc<Client>,
    /// Before the renderer, which must outlive it.
    context: Option<Box<dyn Context>>,
    renderer: Arc<Mutex<dyn Renderer>>,
    capset_watch: CapsetWatch,
    blob_sizes: HashMap<ResourceId, u64>,
    last_resource: u32,
    /// Each pending fence holds a reference.
    fences: Arc<()>,
}

impl Connection {
    pub(super) fn new(id: ContextId, client: Arc<Client>, renderer: Arc<Mutex<dyn Renderer>>) -> Self {
        let capset_watch = CapsetWatch::new(&*renderer.lock());
        Self {
            id,
            client,
            context: None,
            renderer,
            capset_watch,
            blob_sizes: HashMap::new(),
            last_resource: 0,
            fences: Arc::new(()),
        }
    }

    /// Messages are handled strictly in order, as clients wait for few of them.
    pub(super) fn serve(mut self) -> Result<()> {
        loop {
            let mut header = [0_u32; 2];
            match (&self.client.stream).read_exact(header.as_mut_bytes()) {
                Err(error) if [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset].contains(&error.kind()) => {
                    self.capset_watch.note_departure();
                    return Ok(());
                }
                read => read?,
            }
            let [length, command] = header;
            // This one message counts bytes.
            let size = if command == CREATE_RENDERER { length as usize } else { length as usize * 4 };
            ensure!(size <= MAX_MESSAGE_SIZE, "command {command} is {size} bytes long");
            let mut body = vec![0_u32; size.div_ceil(4)];
            let read = (&self.client.stream).read_exact(&mut body.as_mut_bytes()[..size]);
            read.context("its last message is cut short")?;
            self.handle(command, &body)?;
        }
    }

    fn handle(&mut self, command: u32, body: &[u32]) -> Result<()> {
        match (command, body) {
            (CREATE_RENDERER, _) => Ok(()),
            (PING_PROTOCOL_VERSION, _) => self.reply(command, &[]),
            (RESOURCE_BUSY_WAIT, _) => self.reply(command, &[0]),
            (PROTOCOL_VERSION, &[version]) => self.reply(command, &[version.min(NEWEST_PROTOCOL)]),
            (GET_PARAM, &[PARAM_TIMELINE_COUNT]) => self.reply(command, &[1, EVENT_TIMELINES.end]),
            (GET_PARAM, _) => self.reply(command, &[0, 0]),
            (GET_CAPSET, &[id, version]) => {
                let capset = self.renderer.lock().capset();
                let is_known = capset.id == CapsetId(id) && version <= capset.version;
                if is_known {
                    self.capset_watch.note_read();
                }
                let data = capset.data.as_chunks().0.iter().filter(|_| is_known).map(|word| u32::from_le_bytes(*word));
                self.reply(command, &[is_known.into()].into_iter().chain(data).collect::<Vec<_>>())
            }
            (CONTEXT_INIT, &[capset]) => {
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
            (RESOURCE_CREATE_BLOB, &[_kind, _flags, size_low, size_high, id_low, id_high]) => self.create_blob(
                BlobId(zerocopy::transmute!([id_low, id_high])),
                zerocopy::transmute!([size_low, size_high]),
            ),
            (RESOURCE_UNREF, &[resource]) => {
                self.blob_sizes.remove(&ResourceId(resource));
                self.context().map(|context| context.detach(ResourceId(resource)))
            }
            (SUBMIT_CMD2, [count, batches @ ..]) => {
                let batches = batches.as_chunks().0.get(..*count as usize).context("a submission lacks its batches")?;
                batches.iter().try_for_each(|batch| self.submit(batch, body))
            }
            _ => bail!("command {command} with {} words is not supported", body.len()),
        }
    }

    fn context(&mut self) -> Result<&mut Box<dyn Context>> {
        self.context.as_mut().context("it has not created its context")
    }

    fn reply(&mut self, command: u32, body: &[u32]) -> Result<()> {
        Ok((&self.client.stream).write_all([&[body.len().try_into()?, command], body].concat().as_bytes())?)
    }

    fn send_descriptor(&self, fd: RawFd) -> Result<()> {
        self.client.stream.send_with_fd(&[0_u8][..], fd)?;
        Ok(())
    }

    fn create_blob(&mut self, blob: BlobId, size: u64) -> Result<()> {
        ensure!(self.blob_sizes.len() < MAX_BLOBS, "it has too many blobs");
        ensure!(size <= MAX_BLOB_BYTES - self.blob_sizes.values().sum::<u64>(), "it has too much memory in blobs");
        self.last_resource = self.last_resource.checked_add(1).context("it has used every resource id")?;
        let resource = ResourceId(self.last_resource);
        let storage = self.context()?.create_blob(&ResourceCreateBlob { blob_id: blob, size, ..Default::default() })?;
        self.context()?.attach(resource, storage.clone());
        self.blob_sizes.insert(resource, size);
        let memory = match storage {
            Storage::Memory(memory) => memory,
            // The protocol needs a descriptor, but a texture has none that a client could use.
            Storage::Image(_) | Storage::Kept(_) => Arc::new(SharedMemory::new(size)?),
        };
        self.reply(RESOURCE_CREATE_BLOB, &[resource.0])?;
        self.send_descriptor(memory.as_fd().as_raw_fd())
    }

    fn submit(
        &mut self,
        &[flags, offset, size, _, syncs, timeline, ..]: &[u32; BATCH_WORDS],
        body: &[u32],
    ) -> Result<()> {
        ensure!(syncs == 0, "sync objects are not supported");
        let commands = body.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        let commands = commands.context("a submission's commands lie outside it")?.to_vec();
        if !commands.is_empty() {
            let (sender, finished) = mpsc::channel::<()>();
            self.context()?.submit(commands, None, Completion::new(move |_| drop(sender)));
            // A failure shows in the rings' status.
            let _ = finished.recv();
        }
        if flags & WANTS_FENCE != 0 {
            ensure!(Arc::strong_count(&self.fences) <= MAX_FENCES, "it has too many fences pending");
            // The fence is a pipe that gets an eventfd's eight bytes. The client cannot fill it.
            let (fence, mut signal) = std::io::pipe()?;
            let timeline = (flags & HAS_TIMELINE != 0).then_some(Timeline(timeline));
            let pending = self.fences.clone();
            let retire = move |_| {
                drop(pending);
                drop(signal.write(1_u64.as_bytes()));
            };
            self.context()?.submit(Vec::new(), timeline, Completion::new(retire));
            self.send_descriptor(fence.as_raw_fd())?;
        }
        Ok(())
    }
}
