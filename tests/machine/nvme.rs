//! NVMe, as Windows's stornvme uses it.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use despina_test_support::linger;
use despina_vmm::disk::{Disk, Options};
use zerocopy::{Immutable, IntoBytes};

use crate::{Bench, DISK, DISK_SIZE, has_tool, noise, tool, wait_for};

const CONFIGURATION: u64 = 0x14;
const STATUS: u64 = 0x1c;
const ENTRY_SIZES: u32 = 0x0046_0000;
const ENTRIES: u32 = 8;

const DO_NOT_RETRY: u32 = 1 << 14;
const INVALID_FIELD: u32 = DO_NOT_RETRY | 2;

pub(crate) const FLUSH: u32 = 0;
pub(crate) const WRITE: u32 = 1;
pub(crate) const READ: u32 = 2;
pub(crate) const FORCED: u32 = 1 << 30;

#[derive(Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Command {
    opcode: u32,
    namespace: u32,
    unused: [u64; 2],
    prp: [u64; 2],
    arguments: [u32; 6],
}

pub(crate) fn command(opcode: u32, namespace: u32, prp: [u64; 2], given: &[u32]) -> Command {
    let mut arguments = [0; 6];
    arguments[..given.len()].copy_from_slice(given);
    Command {
        opcode,
        namespace,
        prp,
        arguments,
        ..Command::default()
    }
}

pub(crate) fn get_feature(id: u32) -> Command {
    command(0x0a, 0, [0; 2], &[id])
}

pub(crate) struct Queue<'a> {
    bench: &'a Bench,
    doorbells: u64,
    submissions: u64,
    completions: u64,
    submitted: u32,
    completed: u32,
}

impl<'a> Queue<'a> {
    fn new(bench: &'a Bench, doorbells: u64) -> Self {
        let [submissions, completions] = [4096; 2].map(|size| bench.allocate(size));
        Self {
            bench,
            doorbells,
            submissions,
            completions,
            submitted: 0,
            completed: 0,
        }
    }

    /// Windows reads each register back after writing it.
    pub(crate) fn submit(&mut self, command: Command) {
        self.bench.put(
            self.submissions + 64 * u64::from(self.submitted % ENTRIES),
            &command,
        );
        self.submitted += 1;
        self.bench.put(self.doorbells, &(self.submitted % ENTRIES));
        self.bench.get::<u32>(self.doorbells);
    }

    fn entry(&self, index: u32) -> Option<Result<u32, u32>> {
        let address = self.completions + 16 * u64::from(index % ENTRIES);
        let last: u32 = self.bench.get(address + 12);
        (last >> 16 & 1 != index / ENTRIES % 2).then(|| {
            if last >> 17 == 0 {
                Ok(self.bench.get(address))
            } else {
                Err(last >> 17)
            }
        })
    }

    pub(crate) fn peek(&self) -> Option<Result<u32, u32>> {
        self.entry(self.completed)
    }

    pub(crate) fn complete(&mut self) -> Result<u32, u32> {
        let outcome = wait_for("a completion", || self.peek());
        self.completed += 1;
        self.bench
            .put(self.doorbells + 4, &(self.completed % ENTRIES));
        outcome
    }

    pub(crate) fn run(&mut self, command: Command) -> Result<u32, u32> {
        self.submit(command);
        self.complete()
    }
}

pub(crate) struct Driver<'a> {
    bench: &'a Bench,
    pub(crate) bar: u64,
    pub(crate) admin: Queue<'a>,
    pub(crate) io: Queue<'a>,
}

impl<'a> Driver<'a> {
    pub(crate) fn start_at(bench: &'a Bench, slot: u8) -> Self {
        let bar = bench.enable(slot);
        let wait_for_status = |status: u32| {
            wait_for("the status", || {
                (bench.get::<u32>(bar + STATUS) & 3 == status).then_some(())
            })
        };
        bench.put(bar + CONFIGURATION, &0_u32);
        wait_for_status(0);
        let mut admin = Queue::new(bench, bar + 0x1000);
        let io = Queue::new(bench, bar + 0x1008);
        bench.put(bar + 0x10, &u32::MAX);
        bench.put(bar + 0x24, &((ENTRIES - 1) * 0x1_0001));
        bench.put(bar + 0x28, &admin.submissions);
        for (at, half) in [(0x30, admin.completions.try_into().unwrap()), (0x34, 0_u32)].iter() {
            bench.put(bar + at, half);
        }
        for value in [ENTRY_SIZES, ENTRY_SIZES | 1].iter() {
            bench.put(bar + CONFIGURATION, value);
        }
        wait_for_status(1);
        let first_queue = (ENTRIES - 1) << 16 | 1;
        admin
            .run(command(
                5,
                0,
                [io.completions, 0],
                &[first_queue, 1 << 16 | 3],
            ))
            .unwrap();
        admin
            .run(command(
                1,
                0,
                [io.submissions, 0],
                &[first_queue, 1 << 16 | 1],
            ))
            .unwrap();
        Self {
            bench,
            bar,
            admin,
            io,
        }
    }

    fn start(bench: &'a Bench) -> Self {
        Self::start_at(bench, DISK)
    }

    pub(crate) fn page(
        &mut self,
        opcode: u32,
        namespace: u32,
        argument: u32,
    ) -> Result<Vec<u8>, u32> {
        let page = self.bench.place(&[0xaa_u8; 4096]);
        self.admin
            .run(command(opcode, namespace, [page, 0], &[argument]))
            .map(|_| self.bench.bytes(page, 4096))
    }

    pub(crate) fn transfer_command(
        &self,
        opcode: u32,
        block: u32,
        buffer: u64,
        size: usize,
        flags: u32,
    ) -> Command {
        let pages: Vec<u64> = (buffer..)
            .step_by(4096)
            .take(size.div_ceil(4096) + 1)
            .skip(1)
            .collect();
        let second = if size > 8192 {
            self.bench.place(&pages[..])
        } else {
            pages[0]
        };
        command(
            opcode,
            1,
            [buffer, second],
            &[block, 0, flags | u32::try_from(size / 512 - 1).unwrap()],
        )
    }

    pub(crate) fn transfer(
        &mut self,
        opcode: u32,
        block: u32,
        buffer: u64,
        size: usize,
        flags: u32,
    ) -> Result<u32, u32> {
        self.io
            .run(self.transfer_command(opcode, block, buffer, size, flags))
    }

    /// Returns the status register.
    pub(crate) fn shut_down(&self) -> u32 {
        self.bench
            .put(self.bar + CONFIGURATION, &(ENTRY_SIZES | 1 << 14 | 1));
        wait_for("the shutdown", || {
            Some(self.bench.get(self.bar + STATUS)).filter(|status: &u32| status >> 2 & 3 == 2)
        })
    }

    pub(crate) fn write(&mut self, block: u32, bytes: &[u8]) -> Result<u32, u32> {
        self.transfer(WRITE, block, self.bench.place(bytes), bytes.len(), 0)
    }

    pub(crate) fn read(&mut self, block: u32, size: usize) -> Vec<u8> {
        let buffer = self.bench.allocate(size as u64);
        self.transfer(READ, block, buffer, size, 0).unwrap();
        self.bench.bytes(buffer, size)
    }
}

#[test]
fn registers_read_back_at_either_width_while_it_is_enabled() {
    let bench = Bench::new();
    let Driver { bar, admin, .. } = Driver::start(&bench);
    assert_eq!(
        bench.get::<[u64; 2]>(bar + 0x28),
        [admin.submissions, admin.completions]
    );
    assert_eq!(
        [0x24, 0x08, 0x38, 0x3c].map(|offset| bench.get::<u32>(bar + offset)),
        [0x7_0007, 0x1_0400, 0, 0]
    );
    assert_eq!(
        bench.get::<u64>(bar),
        u64::from(bench.get::<u32>(bar + 4)) << 32 | u64::from(bench.get::<u32>(bar))
    );
}

#[test]
fn windowss_questions_get_the_answers_that_it_expects() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    let controller = driver.page(6, 0, 1).unwrap();
    assert_eq!(
        controller[4..64],
        *format!("{:20}{:40}", "FIRST", "Despina NVMe").as_bytes()
    );
    // No security commands, one namespace, discard, and a write cache.
    assert_eq!(
        (
            controller[256],
            controller[516],
            controller[520] & 4,
            controller[525] & 1
        ),
        (0, 1, 4, 1)
    );
    let namespace = driver.page(6, 1, 0).unwrap();
    assert_eq!(
        (&namespace[..8], namespace[130]),
        (&(DISK_SIZE / 512).to_le_bytes()[..], 9)
    );
    assert_eq!(driver.page(6, 0, 2).unwrap()[..8], [1, 0, 0, 0, 0, 0, 0, 0]);
    assert!(
        [3, 6]
            .into_iter()
            .all(|kind| driver.page(6, 1, kind) == Ok(vec![0; 4096]))
    );
    assert!(
        [1, 2, 3, 5]
            .into_iter()
            .all(|log| driver.page(2, u32::MAX, 127 << 16 | log).is_ok())
    );
    for log in [0xc0, 0xc1] {
        assert_eq!(
            driver.page(2, u32::MAX, 127 << 16 | log),
            Err(INVALID_FIELD)
        );
    }
    assert_eq!(
        [0x7f, 0xd0].map(|id| driver.admin.run(get_feature(id))),
        [Err(INVALID_FIELD); 2]
    );
    assert_eq!(
        driver.admin.run(command(0x82, 0, [0; 2], &[])),
        Err(DO_NOT_RETRY | 1)
    );
    assert_eq!(
        driver.admin.run(command(8, 0, [0; 2], &[1])),
        Ok(1),
        "nothing is aborted"
    );

    // There is a vector for each queue, and one for the admin queue.
    let (_, msix) = bench
        .capabilities(DISK)
        .into_iter()
        .find(|(id, _)| *id == 0x11)
        .unwrap();
    let last_queue = u32::from(bench.get::<u16>(msix + 2)) - 1;
    assert_eq!(
        driver.admin.run(command(9, 0, [0; 2], &[7, 0x3_0003])),
        Ok(last_queue * 0x1_0001)
    );
    let delete = |opcode| command(opcode, 0, [0; 2], &[1]);
    assert_eq!(
        [4, 0, 4, 4].map(|opcode| driver.admin.run(delete(opcode))),
        [Err(0x410c), Ok(0), Ok(0), Err(0x4101)]
    );
}

#[test]
fn a_new_queue_needs_its_entry_size_and_a_completion_queue_that_could_exist() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    let page = bench.allocate(4096);
    let mut create = |opcode, partner: u32| {
        driver.admin.run(command(
            opcode,
            0,
            [page, 0],
            &[7 << 16 | 2, partner << 16 | 1],
        ))
    };
    assert_eq!(
        [0, 65, 2].map(|partner| create(1, partner)),
        [Err(0x4101), Err(0x4101), Err(0x4100)]
    );
    bench.put(bench.enable(DISK) + CONFIGURATION, &1_u32);
    assert_eq!([5, 1].map(|opcode| create(opcode, 1)), [Err(0x4102); 2]);
}

#[test]
fn the_health_log_counts_what_worked_and_follows_the_thresholds() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    let health = |driver: &mut Driver<'_>| {
        driver
            .page(2, u32::MAX, 127 << 16 | 2)
            .map(|log| (log[0], log[80]))
    };
    let set =
        |driver: &mut Driver<'_>, id, value| driver.admin.run(command(9, 0, [0; 2], &[id, value]));
    assert!(driver.write(0, &[1; 512]).is_ok() && driver.write(u32::MAX, &[1; 512]).is_err());
    // There is no first sensor, and no error for discarded blocks.
    assert_eq!(
        [4, 5].map(|id| set(&mut driver, id, 1 << 16)),
        [Err(INVALID_FIELD); 2]
    );
    assert_eq!(health(&mut driver), Ok((0, 1)));
    for (threshold, warning) in [(300, 2), (400, 0), (1 << 20 | 350, 2)] {
        assert_eq!(
            (set(&mut driver, 4, threshold), health(&mut driver)),
            (Ok(0), Ok((warning, 1)))
        );
    }
    let from = |offset| {
        driver.admin.run(command(
            2,
            u32::MAX,
            [bench.allocate(4096), 0],
            &[2, 0, offset],
        ))
    };
    assert_eq!(
        [508, 2, 516].map(from),
        [Ok(0), Err(INVALID_FIELD), Err(INVALID_FIELD)]
    );
}

#[test]
fn the_line_is_right_as_soon_as_msix_is_turned_off() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    driver.admin.submit(get_feature(6));
    wait_for("the line", || bench.line_is_high(DISK).then_some(()));
    bench.enable_msix(DISK, driver.bar);
    driver.admin.complete().unwrap();
    let (_, msix) = bench
        .capabilities(DISK)
        .into_iter()
        .find(|(id, _)| *id == 0x11)
        .unwrap();
    bench.put(msix + 2, &0_u16);
    assert!(!bench.line_is_high(DISK));
}

#[test]
fn event_requests_stay_open_until_a_reset() {
    let bench = Bench::new();
    for _ in 0..2 {
        let mut driver = Driver::start(&bench);
        for _ in 0..4 {
            driver.admin.submit(command(0x0c, 0, [0; 2], &[]));
        }
        assert_eq!(driver.admin.run(get_feature(6)), Ok(1));
        linger();
        assert_eq!(driver.admin.peek(), None);
    }
}

#[test]
fn an_event_is_told_once_and_not_again_until_its_log_is_read() {
    const RETAIN_EVENT: u32 = 1 << 15;
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    let request = command(0x0c, 0, [0; 2], &[]);
    bench.put(driver.io.doorbells, &ENTRIES);
    assert_eq!(driver.admin.run(request), Ok(0x01_0100));

    driver.admin.submit(request);
    driver
        .page(2, u32::MAX, 15 << 16 | RETAIN_EVENT | 1)
        .unwrap();
    bench.put(driver.io.doorbells + 8, &0_u32);
    linger();
    assert_eq!(driver.admin.peek(), None);
    driver.page(2, u32::MAX, 15 << 16 | 1).unwrap();
    bench.put(driver.io.doorbells + 8, &0_u32);
    assert_eq!(driver.admin.complete(), Ok(0x01_0000));

    // A threshold is passed in silence, until the driver asks for that event.
    driver.admin.submit(request);
    assert_eq!(
        [[4, 300], [0x0b, 2]].map(|feature| driver.admin.run(command(9, 0, [0; 2], &feature))),
        [Ok(0); 2]
    );
    assert_eq!(driver.admin.complete(), Ok(0x02_0101));
}

#[test]
fn a_command_waits_for_the_bus_master_bit() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    bench.set_bus_master(DISK, false);
    driver.admin.submit(get_feature(6));
    linger();
    assert_eq!(driver.admin.peek(), None);
    bench.set_bus_master(DISK, true);
    assert_eq!(driver.admin.complete(), Ok(1));
}

#[test]
fn an_unaligned_megabyte_follows_chained_lists_and_more_is_refused() {
    let bench = Bench::new();
    let data = noise(1 << 20);
    let mut driver = Driver::start(&bench);
    // Backwards, so that no two pages join.
    let mut pages: Vec<u64> = (0..257).map(|_| bench.allocate(4096)).collect();
    pages.reverse();
    bench.put(pages[0] + 0xffc, &data[..4]);
    for (page, bytes) in pages[1..].iter().zip(data[4..].chunks(4096)) {
        bench.put(*page, bytes);
    }
    let first_list = bench.allocate(4096) + 4096 - 32;
    let second_list = bench.place(&pages[4..]);
    bench.put(first_list, &[pages[1], pages[2], pages[3], second_list]);
    let write = |last_block| {
        command(
            WRITE,
            1,
            [pages[0] + 0xffc, first_list],
            &[3, 0, last_block],
        )
    };
    assert_eq!(driver.io.run(write(2047)), Ok(0));
    assert!(driver.read(3, 1 << 20) == data);
    assert_eq!(driver.io.run(write(2048)), Err(INVALID_FIELD));
    assert_eq!(
        driver.write((DISK_SIZE / 512 - 1).try_into().unwrap(), &[0; 1024]),
        Err(DO_NOT_RETRY | 0x80)
    );
    assert_eq!(
        driver.io.run(command(READ, 1, [0x1000, 0], &[])),
        Err(DO_NOT_RETRY | 4)
    );
}

#[test]
fn flush_forced_writes_and_shutdown_each_reach_the_file_with_its_metadata() {
    if !has_tool("qemu-io") {
        return;
    }
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    let is_stored = |megabyte: u32| {
        std::fs::copy(bench.path("disk.qcow2"), bench.path("copy.qcow2")).unwrap();
        let read = format!("read -P {megabyte} {megabyte}M 4k");
        [
            &["qemu-img", "check", "copy.qcow2"][..],
            &["qemu-io", "-c", &read, "copy.qcow2"],
        ]
        .iter()
        .all(|command| tool(bench.folder.path(), command).0)
    };
    for (megabyte, namespace) in [(1, 1), (2, u32::MAX)] {
        driver
            .write(u32::from(megabyte) << 11, &[megabyte; 4096])
            .unwrap();
        driver
            .io
            .run(command(FLUSH, namespace, [0; 2], &[]))
            .unwrap();
        assert!(is_stored(megabyte.into()));
    }
    driver
        .transfer(WRITE, 3 << 11, bench.place(&[3_u8; 4096]), 4096, FORCED)
        .unwrap();
    assert!(is_stored(3));
    driver.write(4 << 11, &[4; 4096]).unwrap();
    assert_eq!(driver.shut_down(), 0b1001);
    assert!(is_stored(4) && !is_stored(5));
}

#[test]
fn discarding_gives_space_back_and_leaves_the_neighbours() {
    for name in ["other.qcow2", "other.raw"] {
        let bench = Bench::with(|hardware, folder| {
            hardware.disks[0] = crate::new_drive(&folder.join(name), "OTHER")
        });
        let mut driver = Driver::start(&bench);
        let data = noise(1 << 20);
        let used = |driver: &mut Driver<'_>| {
            driver.io.run(command(FLUSH, 1, [0; 2], &[])).unwrap();
            bench.path(name).metadata().unwrap().blocks()
        };
        driver.write(0, &data).unwrap();
        let before = used(&mut driver);
        let mut ranges = [[0_u32, 1, 0, 0]; 256];
        for (block, range) in (1500..).zip(&mut ranges) {
            range[2] = block;
        }
        ranges[0] = [0, 1000, 3, 0];
        driver
            .io
            .run(command(9, 1, [bench.place(&ranges), 0], &[255, 4]))
            .unwrap();
        assert!(used(&mut driver) < before - 700, "{name}");
        let after = driver.read(0, 1 << 20);
        for kept in [0..3, 1003..1501, 1756..2048] {
            assert!(
                after[kept.start * 512..kept.end * 512] == data[kept.start * 512..kept.end * 512],
                "{name}"
            );
        }
    }
}

#[test]
fn a_full_completion_queue_waits_and_the_mask_holds_the_line_low() {
    let bench = Bench::new();
    let mut driver = Driver::start(&bench);
    bench.put(driver.bar + 0x0c, &1_u32);
    for index in 0..10 {
        driver.io.submit(command(FLUSH, 1, [0; 2], &[]));
        wait_for("room", || driver.io.entry(index.min(6))).unwrap();
    }
    linger();
    assert!(driver.io.entry(7).is_none() && !bench.line_is_high(DISK));
    bench.put(driver.bar + 0x10, &1_u32);
    assert!(bench.line_is_high(DISK));
    assert!((0..10).all(|_| driver.io.complete().is_ok()) && !bench.line_is_high(DISK));

    bench.enable_msix(DISK, driver.bar);
    driver.read(0, 512);
    bench.get::<u32>(driver.bar + STATUS);
    let message = bench.wires.0.lock().messages[0];
    assert_eq!(
        (message.data, message.requester, bench.line_is_high(DISK)),
        (1, u32::from(DISK) << 3, false)
    );
}

#[test]
fn a_guest_cannot_write_a_read_only_disk_or_turn_a_raw_one_into_qcow2() {
    let bench = Bench::with(|hardware, folder| {
        hardware.disks[0] = crate::new_drive(&folder.join("disk.raw"), "RAW");
        std::fs::write(folder.join("fixed"), [7; 512]).unwrap();
        let disk = Arc::new(Disk::open(&folder.join("fixed"), &Options::READ_ONLY).unwrap());
        hardware.disks.push(despina_vmm::NvmeDrive {
            disk,
            serial: "FIXED".to_owned(),
        });
    });
    let mut header = [0; 512];
    header[..8].copy_from_slice(b"QFI\xfb\0\0\0\x03");
    assert_eq!(Driver::start(&bench).write(0, &header), Err(0x280));
    let mut fixed = Driver::start_at(&bench, 7);
    assert_eq!(
        (fixed.write(0, &header), fixed.read(0, 512)),
        (Err(DO_NOT_RETRY | 0x20), vec![7; 512])
    );
}

#[test]
fn an_image_of_qcow2s_old_version_takes_zeros_and_discards_too() {
    if !has_tool("qemu-img") {
        return;
    }
    let bench = Bench::with(|hardware, folder| {
        assert!(
            tool(
                folder,
                &[
                    "qemu-img",
                    "create",
                    "-f",
                    "qcow2",
                    "-o",
                    "compat=0.10",
                    "old",
                    "8M"
                ]
            )
            .0
        );
        hardware.disks[0] = crate::new_drive(&folder.join("old"), "OLD");
    });
    let mut driver = Driver::start(&bench);
    driver.write(0, &[1; 1 << 20]).unwrap();
    assert_eq!(driver.io.run(command(8, 1, [0; 2], &[1, 0, 999])), Ok(0));
    assert!(driver.read(0, 1002 * 512) == [&[1; 512][..], &[0; 1000 * 512], &[1; 512]].concat());
    assert_eq!(
        driver.io.run(command(
            9,
            1,
            [bench.place(&[0_u32, 2048, 0, 0]), 0],
            &[0, 4]
        )),
        Ok(0)
    );
}
