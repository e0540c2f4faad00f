//! The GPU device from its transport's registers and its virtqueues to its requests, with the
//! renderer behind it.

use despina_firmware::Architecture;
use despina_neptune::{Backend, BackendOptions, Neptune, Options};
use despina_vmm::{Hardware, HostmemSize};
use despina_wire::gpu::{
    AttachBacking, BlobFlags, BlobId, BlobMemory, Body, CapsetId, CommandType, ContextAttach,
    ContextCreate, ContextDestroy, ContextDetach, ContextId, DetachBacking, GetCapset,
    GetCapsetInfo, GetDisplayInfo, GetEdid, Header, HeaderFlags, MapBlob, MemoryEntry, PixelFormat,
    Rect, ResourceCreate2d, ResourceCreate3d, ResourceCreateBlob, ResourceFlush, ResourceId,
    ResourceUnref, ScanoutId, SetScanout, SetScanoutBlob, Submit, Transfer3d, TransferFromHost3d,
    TransferToHost2d, TransferToHost3d, UnmapBlob,
};
use despina_wire::virgl::{CopyRegion, SetType, TARGET_TEXTURE_2D};
use zerocopy::IntoBytes;

use super::fuzz_sessions;
use crate::virtio_driver::{Virtio, readable, virtio_gpu, writable};
use crate::{GPU, RAM_SIZE, TestMachine, wait_for};

/// Virgl, EDID, blobs, and contexts of a capset.
const FEATURES: u32 = 0b1_1011;
const SIDE: u32 = 64;
const WHOLE: Rect = Rect::of_size(SIDE, SIDE);
const PART: Rect = Rect {
    x: 3,
    y: 5,
    width: 40,
    height: 20,
};
const STRIDE: u32 = 4 * SIDE;
const BLOB_SIZE: u64 = 5 * 4096;
const FORMAT: PixelFormat = PixelFormat::B8G8R8X8;

struct Driver<'a> {
    machine: &'a TestMachine,
    virtio: Virtio<'a>,
    context: ContextId,
}

impl<'a> Driver<'a> {
    fn start(machine: &'a TestMachine) -> Self {
        Self {
            machine,
            virtio: Virtio::start(machine, GPU, FEATURES),
            context: ContextId(0),
        }
    }

    /// Each part has a descriptor. Returns where the reply goes.
    fn send(&mut self, header: Header, body: &[u8], payload: &[u8]) -> u64 {
        let parts = [header.as_bytes(), body, payload]
            .into_iter()
            .filter(|part| !part.is_empty());
        let mut chain: Vec<_> = parts
            .map(|part| readable(self.machine.place(part), part.len()))
            .collect();
        let reply = self.machine.allocate(4096);
        chain.push(writable(reply, 2048));
        self.virtio.add(virtio_gpu::CONTROL_QUEUE, &chain);
        reply
    }

    fn header(&self, kind: CommandType) -> Header {
        Header {
            kind,
            context: self.context,
            flags: HeaderFlags::FENCE,
            fence: 1,
            ..Header::default()
        }
    }

    fn call_with<B: Body>(&mut self, body: &B, payload: &[u8]) {
        let reply = self.send(self.header(B::TYPE), body.as_bytes(), payload);
        self.virtio.used(0);
        assert!(
            !self.machine.get::<CommandType>(reply).is_error(),
            "{:?}",
            B::TYPE
        );
    }

    fn call(&mut self, body: &impl Body) {
        self.call_with(body, &[]);
    }

    /// Enough for a blob, in entries that cut through rows.
    fn pages(&self) -> [MemoryEntry; 3] {
        [4096, 100, 4 * 4096 - 100].map(|length| MemoryEntry {
            address: self.machine.allocate(length.into()),
            length,
            padding: 0,
        })
    }

    fn attach_pages(&mut self, resource: ResourceId) {
        self.call_with(
            &AttachBacking {
                resource,
                entries: 3,
            },
            self.pages().as_bytes(),
        );
    }

    fn create_context(&mut self, capset: CapsetId) {
        self.context.0 += 1;
        self.call(&ContextCreate {
            name_length: 4,
            init: capset.0,
            name: [b'a'; _],
        });
    }

    fn create_blob(&mut self, resource: ResourceId, memory: BlobMemory, pages: &[MemoryEntry]) {
        let flags = BlobFlags::MAPPABLE;
        let entries = pages.len().try_into().unwrap();
        let blob_id = BlobId(0);
        let create = ResourceCreateBlob {
            resource,
            memory,
            flags,
            entries,
            blob_id,
            size: BLOB_SIZE,
        };
        self.call_with(&create, pages.as_bytes());
    }

    fn show_blob(&mut self, resource: ResourceId) {
        let strides = [STRIDE, 0, 0, 0];
        let offsets = [16, 0, 0, 0];
        let layout = SetScanoutBlob {
            width: SIDE,
            height: SIDE,
            format: FORMAT,
            strides,
            offsets,
            ..Default::default()
        };
        self.call(&SetScanoutBlob {
            rect: PART,
            resource,
            ..layout
        });
        self.call(&ResourceFlush {
            rect: WHOLE,
            resource,
            padding: 0,
        });
    }

    fn submit_virgl(&mut self, first_word: u32, command: &[u8]) {
        let commands = [first_word.as_bytes(), command].concat();
        self.call_with(
            &Submit {
                size: commands.len().try_into().unwrap(),
                padding: 0,
            },
            &commands,
        );
    }
}

fn look_at_screen(machine: &TestMachine) {
    drop((
        machine.hardware.screen.shown(),
        machine.hardware.gpu.blue_screen(),
    ));
}

/// What a driver asks as it starts, and a change of the monitor.
fn questions(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    driver.call(&GetCapsetInfo {
        index: 1,
        padding: 0,
    });
    driver.call(&GetCapset {
        id: CapsetId::NEPTUNE,
        version: 0,
    });
    driver.call(&GetEdid::default());
    machine.on_host(|machine| {
        machine
            .hardware
            .gpu
            .set_display_size(despina_gpu::DisplaySize::nearest(1280, 720))
    });
    machine.put(
        driver.virtio.device + 4,
        &machine.get::<u32>(driver.virtio.device),
    );
    driver.call(&GetDisplayInfo {});
    Driver::start(machine).call(&GetDisplayInfo {});
}

/// A framebuffer and a cursor.
fn display(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    let resource = ResourceId(1);
    driver.call(&ResourceCreate2d {
        resource,
        format: FORMAT,
        width: SIDE,
        height: SIDE,
    });
    driver.attach_pages(resource);
    driver.call(&SetScanout {
        rect: WHOLE,
        scanout: ScanoutId(0),
        resource,
    });
    driver.call(&TransferToHost2d {
        rect: PART,
        offset: 12,
        resource,
        padding: 0,
    });
    driver.call(&ResourceFlush {
        rect: PART,
        resource,
        padding: 0,
    });
    driver
        .virtio
        .paint(2, PixelFormat::B8G8R8A8.0, [SIDE; 2], 0x8012_3456);
    for kind in [CommandType::UPDATE_CURSOR, CommandType::MOVE_CURSOR] {
        driver.virtio.ask_gpu(
            virtio_gpu::CURSOR_QUEUE,
            kind.0,
            &[0, 10, 20, 0, 2, 3, 4, 0],
        );
    }
    machine.on_host(look_at_screen);
    driver.call(&DetachBacking {
        resource,
        padding: 0,
    });
    driver.call(&ResourceUnref {
        resource,
        padding: 0,
    });
}

/// Copies between an image, a blob in the guest and one on the host.
fn copies(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    let [image, guests, hosts] = [1, 2, 3].map(ResourceId);
    driver.create_context(CapsetId::NEPTUNE);
    driver.create_blob(hosts, BlobMemory::HOST, &[]);
    driver.create_context(CapsetId::VIRGL2);
    driver.create_blob(guests, BlobMemory::GUEST, &driver.pages());
    let flat = ResourceCreate3d {
        target: TARGET_TEXTURE_2D,
        depth: 1,
        array_size: 1,
        ..Default::default()
    };
    driver.call(&ResourceCreate3d {
        resource: image,
        format: FORMAT,
        width: SIDE,
        height: SIDE,
        ..flat
    });
    driver.attach_pages(image);
    let Rect {
        x,
        y,
        width,
        height,
    } = PART;
    let transfer = Transfer3d {
        x,
        y,
        width,
        height,
        depth: 1,
        resource: image,
        stride: STRIDE,
        ..Default::default()
    };
    driver.call(&TransferToHost3d { transfer });
    for (resource, format) in [
        (guests, PixelFormat::R8G8B8A8),
        (hosts, PixelFormat::B5G6R5),
    ] {
        driver.call(&ContextAttach {
            resource,
            padding: 0,
        });
        let layout = SetType {
            resource,
            format,
            width: SIDE,
            height: SIDE,
            stride: STRIDE,
            ..Default::default()
        };
        driver.submit_virgl(SetType::FIRST_WORD, layout.as_bytes());
    }
    driver.call(&SetScanout {
        rect: PART,
        scanout: ScanoutId(0),
        resource: image,
    });
    for (source, destination) in [
        (image, guests),
        (guests, hosts),
        (hosts, image),
        (image, image),
    ] {
        let size = CopyRegion {
            width: 40,
            height: 20,
            depth: 1,
            ..Default::default()
        };
        let copy = CopyRegion {
            source,
            destination,
            source_x: -2,
            destination_y: 50,
            ..size
        };
        driver.submit_virgl(CopyRegion::FIRST_WORD, copy.as_bytes());
    }
    driver.call(&TransferFromHost3d { transfer });
    driver.show_blob(guests);
}

/// A process of Triton's, which ends with a fence pending.
fn blobs(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    let resources = [1, 2].map(ResourceId);
    driver.create_context(CapsetId::NEPTUNE);
    for (offset, resource) in (0..).step_by(1 << 20).zip(resources) {
        driver.create_blob(resource, BlobMemory::HOST, &[]);
        driver.call(&ContextAttach {
            resource,
            padding: 0,
        });
        driver.call(&MapBlob {
            resource,
            padding: 0,
            offset,
        });
    }
    let [resource, shown] = resources;
    let header = driver.header(CommandType::SUBMIT_3D);
    let fence = Header {
        flags: header.flags | HeaderFlags::TIMELINE,
        timeline: 63,
        ..header
    };
    driver.send(fence, Submit::default().as_bytes(), &[]);
    driver.show_blob(shown);
    driver.call(&UnmapBlob {
        resource,
        padding: 0,
    });
    driver.call(&ContextDetach {
        resource,
        padding: 0,
    });
    driver.call(&ResourceUnref {
        resource,
        padding: 0,
    });
    machine.on_host(look_at_screen);
    driver.send(driver.header(ContextDestroy::TYPE), &[], &[]);
    for _ in 0..2 {
        driver.virtio.used(0);
    }
}

#[test]
fn fuzz_gpu() {
    let backend =
        Backend::load(&BackendOptions::default()).unwrap_or_else(|error| panic!("{error}"));
    let machine = TestMachine::bare(|hardware, _| {
        let renderer = Box::new(Neptune::new(backend, Options::default()));
        *hardware = Hardware::new(RAM_SIZE, HostmemSize::default(), vec![renderer]).unwrap();
        hardware.architecture = Architecture::Arm64;
    });
    fuzz_sessions(
        machine,
        300,
        &[questions, display, display, copies, copies, blobs],
        |machine| {
            let mut gpu = Virtio::start(machine, GPU, 0);
            assert_eq!(
                machine.hardware.gpu.usage(),
                Default::default(),
                "something outlasts a reset"
            );
            gpu.show(1, [2, 1], 0x0a_0b0c);
            let colours = || {
                Some(despina_test_support::colours(
                    machine.hardware.screen.shown().picture?.rows().bytes,
                ))
            };
            wait_for("the picture", || {
                colours().filter(|colours| *colours == [0x0a_0b0c; 2])
            });
        },
    );
}
