//! Blobs in the hostmem window.

use despina_driver::Platform;
use despina_driver::kernel::GuestDevice;
use despina_test_support::{Canvas, TestGuest, needs};
use despina_wire::gpu::{
    BlobFlags, BlobId, BlobMemory, CommandType, MapBlob, MapInfo, ResourceCreateBlob, ResourceId,
    ResourceUnref, UnmapBlob,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{NO_CONTEXT, response};

const WINDOW: u64 = 8 << 30;

struct Window {
    guest: TestGuest,
    device: GuestDevice,
}

impl Window {
    fn new() -> Self {
        let guest = TestGuest::default();
        Self {
            device: GuestDevice::for_neptune(&guest.adapter, "").unwrap(),
            guest,
        }
    }

    fn blob(&self, size: u64) -> ResourceId {
        let resource = self.guest.adapter.new_resource();
        self.device.create_blob(resource, BlobId(0), size).unwrap();
        resource
    }

    fn map(&self, resource: ResourceId, offset: u64) -> CommandType {
        response(
            &self.guest.adapter,
            self.device.main,
            &MapBlob {
                resource,
                padding: 0,
                offset,
            },
        )
    }

    fn word(&self, offset: u64) -> despina_driver::Memory {
        self.guest
            .machine
            .memory(
                self.guest.adapter.registers.borrow().hostmem.start + offset,
                4,
            )
            .unwrap()
    }
}

#[test]
fn a_blob_maps_at_any_page_as_cached_zeros_and_keeps_its_bytes_when_it_moves() {
    let window = Window::new();
    let resource = window.blob(8192);
    let mut expected = [0; 4];
    for (offset, value) in [(0, 1), (4096 * 12345, 2), (WINDOW - 8192, 3)] {
        let reply = window
            .guest
            .adapter
            .call(
                window.device.main,
                &MapBlob {
                    resource,
                    padding: 0,
                    offset,
                },
            )
            .unwrap();
        assert_eq!(
            (reply.header.kind, reply.read::<MapInfo>().unwrap().caching),
            (CommandType::OK_MAP_INFO, 1)
        );
        assert_eq!(window.word(offset + 8188).to_vec(), expected);
        expected = [value; 4];
        window.word(offset + 8188).write(0, &expected);
        window
            .guest
            .adapter
            .call(
                NO_CONTEXT,
                &UnmapBlob {
                    resource,
                    padding: 0,
                },
            )
            .unwrap();
        assert_eq!(window.word(offset + 8188).to_vec(), [0; 4]);
    }
}

#[test]
fn a_range_can_be_reused_by_the_very_next_request_after_an_unmap_or_an_unref() {
    let window = Window::new();
    let mut old = window.blob(4096);
    window.map(old, 0);
    for round in 0..200 {
        window.word(0).write(0, &[0xff; 4]);
        let new = window.blob(4096);
        if round % 2 == 0 {
            window
                .guest
                .adapter
                .post(
                    NO_CONTEXT,
                    &UnmapBlob {
                        resource: old,
                        padding: 0,
                    },
                )
                .unwrap();
        }
        window
            .guest
            .adapter
            .post(
                NO_CONTEXT,
                &ResourceUnref {
                    resource: old,
                    padding: 0,
                },
            )
            .unwrap();
        assert_eq!(
            (window.map(new, 0), window.word(0).to_vec()),
            (CommandType::OK_MAP_INFO, vec![0; 4])
        );
        old = new;
    }
}

#[test]
fn holes_are_harmless_and_never_reach_a_blob() {
    let window = Window::new();
    let resource = window.blob(4096);
    let offset = 5 << 30;
    window.word(offset).write(0, &[7; 4]);
    window.word(WINDOW - 4).write(0, &[7; 4]);
    window.map(resource, offset);
    assert_eq!(window.word(offset).to_vec(), [0; 4]);
    window.guest.adapter.stop().unwrap();
    assert_eq!(window.word(WINDOW - 4).to_vec(), [0; 4]);
}

#[test]
fn maps_that_overlap_leave_the_window_or_repeat_are_refused() {
    let window = Window::new();
    let placed = window.blob(3 * 4096);
    let other = window.blob(2 * 4096);
    let texture = Canvas::new(&window.guest).texture.resource;
    window.map(placed, 8192);
    let wrong = [
        (other, 4096),
        (other, 4 * 4096),
        (other, 100),
        (other, WINDOW - 4096),
        (other, u64::MAX - 4095),
        (placed, 1 << 20),
        (texture, 1 << 20),
    ];
    assert_eq!(
        wrong.map(|(resource, offset)| window.map(resource, offset)),
        [CommandType::ERR_INVALID_PARAMETER; 7]
    );
    assert_eq!(
        window.map(ResourceId(9999), 0),
        CommandType::ERR_INVALID_RESOURCE_ID
    );
    assert_eq!(window.map(other, 0), CommandType::OK_MAP_INFO);
}

#[test]
fn blobs_ignore_private_flags_and_are_bounded_in_size() {
    let window = Window::new();
    let create = |size, flags| {
        let resource = window.guest.adapter.new_resource();
        let memory = BlobMemory::HOST;
        let create = ResourceCreateBlob {
            resource,
            memory,
            flags: BlobFlags(flags),
            size,
            ..Default::default()
        };
        response(&window.guest.adapter, window.device.main, &create)
    };
    assert_eq!(create(4096, 0x19), CommandType::OK_NODATA);
    assert_eq!(
        [0, u64::MAX].map(|size| create(size, 1)),
        [CommandType::ERR_INVALID_PARAMETER; 2]
    );
    assert_eq!(
        [WINDOW + 1, WINDOW, WINDOW].map(|size| create(size, 1).is_error()),
        [true, false, true]
    );
}

#[test]
fn ten_thousand_blobs_are_live_at_once_with_six_gigabytes_mapped() {
    const COUNT: u32 = 10_000;
    const SIZE: u64 = 640 << 10;
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .unwrap();
    if !needs(
        "a limit of 12,000 open files",
        limit.maximum.is_none_or(|files| files >= 12_000),
    ) {
        return;
    }
    let window = Window::new();
    // With a hole after each.
    let place = |index: u32| u64::from(index) * (SIZE + 4096);
    for index in 0..COUNT {
        assert_eq!(
            window.map(window.blob(SIZE), place(index)),
            CommandType::OK_MAP_INFO
        );
        window
            .word(place(index) + SIZE - 4)
            .write(0, &index.to_le_bytes());
    }
    let usage = window.guest.machine.hardware.gpu.usage();
    assert!(
        usage.mapped_blobs == COUNT as usize && usage.mapped_bytes >= 6 << 30,
        "{usage:?}"
    );
    assert!(
        (0..COUNT)
            .all(|index| window.word(place(index) + SIZE - 4).to_vec() == index.to_le_bytes())
    );
    Canvas::new(&TestGuest::default()).assert_healthy();
}
