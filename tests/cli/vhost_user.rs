//! `despina vhost-user`, with a front end that has no display socket. QEMU's is in `emulated_host`.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::Ordering;

use despina_renderer::SharedMemory;
use despina_test_support::{bgra, colours, eventually, let_other_threads_run};
use despina_wire::gpu::{
    AttachBacking, Body, CapsetId, CommandType, ContextCreate, ContextId, Header, MemoryEntry,
    PixelFormat, Rect, ResourceCreate2d, ResourceFlush, ResourceId, SetScanout, Submit,
    TransferToHost2d,
};
use despina_wire::virtio::{Descriptor, FEATURE_VERSION_1};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use vhost::vhost_user::message::VhostUserHeaderFlag;
use vhost::vhost_user::{Frontend, VhostUserFrontend, VhostUserVirtioFeatures};
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use vm_memory::{Bytes, FileOffset, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use vmm_sys_util::eventfd::EventFd;
use zerocopy::IntoBytes;

use crate::recovery::assert_a_hang_ends;
use crate::{Server, despina, run};

// The control queue's parts. The cursor queue's follow, and are not used.
const TABLE: u64 = 0x1000;
const AVAILABLE: u64 = 0x2000;
const USED: u64 = 0x3000;
const REQUEST: u64 = 0x8000;
const REPLY: u64 = 0x9000;
const PIXELS: u64 = 0xa000;

const RESOURCE: ResourceId = ResourceId(1);
const WHOLE: Rect = Rect::of_size(4, 2);
const CREATE: ResourceCreate2d = ResourceCreate2d {
    resource: RESOURCE,
    format: PixelFormat::B8G8R8X8,
    width: WHOLE.width,
    height: WHOLE.height,
};

struct Hypervisor {
    protocol: Frontend,
    memory: GuestMemoryMmap,
    kicks: [EventFd; 2],
    sent: u16,
}

impl Hypervisor {
    fn connect(socket: &Path) -> Self {
        let file = FileOffset::new(SharedMemory::sealed_file(1 << 20).unwrap(), 0);
        let memory =
            GuestMemoryMmap::from_ranges_with_files([(GuestAddress(0), 1 << 20, Some(file))])
                .unwrap();
        let mut protocol = Frontend::connect(socket, 2).unwrap();
        protocol
            .set_owner()
            .and_then(|()| protocol.get_features())
            .unwrap();
        protocol
            .get_protocol_features()
            .and_then(|features| protocol.set_protocol_features(features))
            .unwrap();
        protocol.set_hdr_flags(VhostUserHeaderFlag::NEED_REPLY);
        assert_eq!(
            protocol.get_shmem_config().unwrap().memory_sizes[..3],
            [0, 1 << 30, 0]
        );
        let mut hypervisor = Self {
            protocol,
            memory,
            kicks: [0, 1].map(|_| EventFd::new(0).unwrap()),
            sent: 0,
        };
        hypervisor.start([0; 2]);
        hypervisor
    }

    fn start<const QUEUES: usize>(&mut self, bases: [u16; QUEUES]) {
        let region =
            VhostUserMemoryRegionInfo::from_guest_region(self.memory.iter().next().unwrap())
                .unwrap();
        self.protocol
            .set_features(FEATURE_VERSION_1 | VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits())
            .unwrap();
        self.protocol.set_mem_table(&[region]).unwrap();
        for (queue, base) in bases.into_iter().enumerate() {
            let [desc_table_addr, avail_ring_addr, used_ring_addr] = [TABLE, AVAILABLE, USED]
                .map(|part| region.userspace_addr + part + queue as u64 * USED);
            let addresses = VringConfigData {
                desc_table_addr,
                avail_ring_addr,
                used_ring_addr,
                ..Default::default()
            };
            self.protocol.set_vring_num(queue, 16).unwrap();
            self.protocol.set_vring_addr(queue, &addresses).unwrap();
            self.protocol.set_vring_base(queue, base).unwrap();
            self.protocol
                .set_vring_kick(queue, &self.kicks[queue])
                .unwrap();
            self.protocol.set_vring_enable(queue, true).unwrap();
        }
    }

    fn stop(&self) -> [u16; 2] {
        [0, 1].map(|queue| {
            self.protocol
                .get_vring_base(queue)
                .unwrap()
                .try_into()
                .unwrap()
        })
    }

    fn write(&self, address: u64, bytes: &[u8]) {
        self.memory
            .write_slice(bytes, GuestAddress(address))
            .unwrap();
    }

    /// Each request is at head zero, which is what the available ring starts full of.
    fn send<B: Body>(&mut self, body: &B, payload: &[u8]) {
        let request = [
            Header {
                kind: B::TYPE,
                context: ContextId(1),
                ..Header::default()
            }
            .as_bytes(),
            body.as_bytes(),
            payload,
        ]
        .concat();
        let chain = [
            Descriptor {
                address: REQUEST,
                length: request.len().try_into().unwrap(),
                flags: Descriptor::NEXT,
                next: 1,
            },
            Descriptor {
                address: REPLY,
                length: 24,
                flags: Descriptor::WRITE,
                next: 0,
            },
        ];
        self.write(REQUEST, &request);
        self.write(TABLE, chain.as_bytes());
        self.sent += 1;
        self.memory
            .store(self.sent, GuestAddress(AVAILABLE + 2), Ordering::Release)
            .unwrap();
        self.kicks[0].write(1).unwrap();
    }

    fn is_answered(&self) -> bool {
        self.memory
            .load::<u16>(GuestAddress(USED + 2), Ordering::Acquire)
            .unwrap()
            == self.sent
    }

    fn reply(&self) -> CommandType {
        eventually("the device answers", || self.is_answered());
        CommandType(self.memory.read_obj(GuestAddress(REPLY)).unwrap())
    }

    fn call(&mut self, body: &impl Body, payload: &[u8]) {
        self.send(body, payload);
        assert_eq!(self.reply(), CommandType::OK_NODATA);
    }

    fn show(&mut self, colour: u32) {
        self.write(PIXELS, &bgra(colour, 8));
        self.call(&CREATE, &[]);
        let entry = MemoryEntry {
            address: PIXELS,
            length: 32,
            padding: 0,
        };
        self.call(
            &AttachBacking {
                resource: RESOURCE,
                entries: 1,
            },
            entry.as_bytes(),
        );
        self.call(
            &TransferToHost2d {
                rect: WHOLE,
                resource: RESOURCE,
                ..Default::default()
            },
            &[],
        );
        self.call(
            &SetScanout {
                rect: WHOLE,
                resource: RESOURCE,
                ..Default::default()
            },
            &[],
        );
        self.call(
            &ResourceFlush {
                rect: WHOLE,
                resource: RESOURCE,
                padding: 0,
            },
            &[],
        );
    }
}

fn serve(folder: &TempDir) -> Server {
    let flags = [
        "vhost-user",
        "--socket=gpu",
        "--vnc=unix:vnc",
        "--display=none",
        "--renderer=none",
        "--hostmem=1G",
    ];
    Server::start(despina(flags).current_dir(folder))
}

/// Greets the server, and asks for one raw update.
fn screen_by_vnc(folder: &TempDir) -> Vec<u32> {
    const GREETING_AND_HEADERS: usize = 12 + 4 + 31 + 4 + 12;
    let mut client = UnixStream::connect(folder.path().join("vnc")).unwrap();
    client
        .write_all(b"RFB 003.003\n\x01\x03\0\0\0\0\0\0\x04\0\x02")
        .unwrap();
    let mut bytes = [0; GREETING_AND_HEADERS + 32];
    client.read_exact(&mut bytes).unwrap();
    colours(&bytes[GREETING_AND_HEADERS..])
}

#[test]
fn each_front_end_in_turn_gets_a_fresh_device_whose_picture_is_on_vnc() {
    let folder = TempDir::new().unwrap();
    let mut server = serve(&folder);
    let socket = folder.path().join("gpu");
    for colour in [0x12_3456, 0xab_cdef] {
        let mut hypervisor = Hypervisor::connect(&socket);
        hypervisor.show(colour);
        assert_eq!(screen_by_vnc(&folder), [colour; 8]);
        drop(hypervisor);
        UnixStream::connect(&socket)
            .unwrap()
            .write_all(b"this is not the protocol")
            .unwrap();
    }
    kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
    assert!(server.0.wait().unwrap().success());
    assert_eq!(
        folder.path().read_dir().unwrap().count(),
        0,
        "a socket was left behind"
    );
}

#[test]
fn a_pause_keeps_the_resources_and_queues_that_start_over_do_not() {
    let folder = TempDir::new().unwrap();
    let _server = serve(&folder);
    let mut hypervisor = Hypervisor::connect(&folder.path().join("gpu"));
    hypervisor.call(&CREATE, &[]);
    let bases = hypervisor.stop();
    assert_eq!(bases, [1, 0]);
    hypervisor.send(&CREATE, &[]);
    let_other_threads_run();
    assert!(!hypervisor.is_answered());
    hypervisor.start(bases);
    assert_eq!(hypervisor.reply(), CommandType::ERR_INVALID_RESOURCE_ID);

    hypervisor.stop();
    hypervisor.write(AVAILABLE, &[0; 0x2000]);
    hypervisor.sent = 0;
    hypervisor.start([0; 2]);
    hypervisor.call(&CREATE, &[]);
}

#[test]
fn a_driver_can_use_the_control_queue_alone_as_uefis_does() {
    let folder = TempDir::new().unwrap();
    let _server = serve(&folder);
    let mut hypervisor = Hypervisor::connect(&folder.path().join("gpu"));
    hypervisor.call(&CREATE, &[]);
    hypervisor.stop();
    hypervisor.write(AVAILABLE, &[0; 0x2000]);
    hypervisor.sent = 0;
    hypervisor.start([0]);
    hypervisor.call(&CREATE, &[]);

    let [base, _] = hypervisor.stop();
    hypervisor.start([base]);
    hypervisor.send(&CREATE, &[]);
    assert_eq!(hypervisor.reply(), CommandType::ERR_INVALID_RESOURCE_ID);
}

#[test]
fn without_virglrenderer_its_flags_say_what_to_install() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("libvirglrenderer.so.1"), "").unwrap();
    for flag in ["--venus", "--virgl"] {
        let mut command = despina(["vhost-user", "--socket=gpu", "--renderer=none", flag]);
        run(command
            .current_dir(&folder)
            .env("LD_LIBRARY_PATH", folder.path()))
        .assert_failed(&[
            "virglrenderer cannot be loaded",
            "apt install libvirglrenderer1",
        ]);
    }
}

#[test]
fn a_renderer_that_hangs_ends_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "vhost-user --socket=gpu --display=none --hostmem=1G".split(' ');
    assert_a_hang_ends(despina(flags).current_dir(&folder), |commands| {
        let mut hypervisor = Hypervisor::connect(&folder.path().join("gpu"));
        let create = ContextCreate {
            init: CapsetId::NEPTUNE.0,
            ..Default::default()
        };
        hypervisor.call(&create, &[]);
        let size = commands.len().try_into().unwrap();
        hypervisor.send(&Submit { size, padding: 0 }, commands);
        hypervisor
    });
}
