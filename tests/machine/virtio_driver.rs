//! A virtio driver with two queues, which writes addresses in halves as Windows's do.

use crate::pci::config;
use crate::{Bench, wait_for};

const ENTRIES: u16 = 16;

#[derive(Default)]
struct Queue {
    descriptors: u64,
    doorbell: u64,
    next_descriptor: u16,
    added: u16,
    seen: u16,
}

pub(crate) struct Virtio<'a> {
    bench: &'a Bench,
    pub(crate) common: u64,
    pub(crate) device: u64,
    queues: [Queue; 2],
}

impl<'a> Virtio<'a> {
    pub(crate) fn start(bench: &'a Bench, slot: u8, features: u32) -> Self {
        Self::with_entries(bench, slot, features, ENTRIES)
    }

    /// Only queues of the usual size can be used afterwards.
    pub(crate) fn with_entries(bench: &'a Bench, slot: u8, features: u32, entries: u16) -> Self {
        Self::set_up(bench, slot, features, entries, 2)
    }

    /// As EDK2's GPU driver does, with no cursor queue.
    pub(crate) fn start_as_firmware(bench: &'a Bench, slot: u8) -> Self {
        Self::set_up(bench, slot, 0, ENTRIES, 1)
    }

    fn set_up(bench: &'a Bench, slot: u8, features: u32, entries: u16, queue_count: u16) -> Self {
        let capabilities = bench.capabilities(slot);
        let find = |kind: u8| {
            capabilities
                .iter()
                .find(|(id, at)| *id == 9 && bench.get::<u8>(at + 3) == kind)
                .unwrap()
                .1
        };
        let bar = 0x2000_0000 + (u32::from(slot) << 20);
        bench.put(
            config(slot, 0x10 + 4 * u64::from(bench.get::<u8>(find(1) + 4))),
            &bar,
        );
        bench.put(config(slot, 4), &6_u16);
        let [common, notify, device] =
            [1, 2, 4].map(|kind| u64::from(bar + bench.get::<u32>(find(kind) + 8)));
        let mut driver = Self {
            bench,
            common,
            device,
            queues: Default::default(),
        };
        driver.reset();
        bench.put(common + 20, &3_u8);
        for (half, bits) in [(0_u32, features), (1, 1)] {
            bench.put(common + 8, &half);
            bench.put(common + 12, &bits);
        }
        bench.put(common + 20, &11_u8);
        for (index, queue) in (0..queue_count).zip(&mut driver.queues) {
            bench.put(common + 22, &index);
            bench.put(common + 24, &entries);
            queue.descriptors = bench.allocate(4096);
            for part in 0..3 {
                bench.put(
                    common + 32 + 8 * part,
                    &u32::try_from(queue.descriptors + 1024 * part).unwrap(),
                );
                bench.put(common + 36 + 8 * part, &0_u32);
            }
            queue.doorbell = notify
                + u64::from(bench.get::<u16>(common + 30))
                    * u64::from(bench.get::<u32>(find(2) + 16));
            bench.put(common + 28, &1_u16);
        }
        bench.put(common + 20, &15_u8);
        driver
    }

    pub(crate) fn reset(&self) {
        self.bench.put(self.common + 20, &0_u8);
        assert_eq!(self.bench.get::<u8>(self.common + 20), 0);
    }

    /// Each part is an address, a size, and whether the device writes it.
    pub(crate) fn add(&mut self, index: u16, parts: &[(u64, usize, bool)]) {
        let bench = self.bench;
        let queue = &mut self.queues[usize::from(index)];
        bench.put(
            queue.descriptors + 1024 + 4 + 2 * u64::from(queue.added % ENTRIES),
            &queue.next_descriptor,
        );
        for (count, &(address, size, is_written)) in (1..).zip(parts) {
            let place = queue.descriptors + 16 * u64::from(queue.next_descriptor);
            queue.next_descriptor = (queue.next_descriptor + 1) % ENTRIES;
            bench.put(place, &[address, size as u64]);
            bench.put(
                place + 12,
                &[
                    u16::from(count < parts.len()) | u16::from(is_written) << 1,
                    queue.next_descriptor,
                ],
            );
        }
        queue.added += 1;
        bench.put(queue.descriptors + 1024 + 2, &queue.added);
        bench.put(queue.doorbell, &index);
    }

    pub(crate) fn has_used(&self, index: usize) -> bool {
        self.bench
            .get::<u16>(self.queues[index].descriptors + 2048 + 2)
            != self.queues[index].seen
    }

    /// Waits for a buffer, and returns how much was written to it.
    pub(crate) fn used(&mut self, index: usize) -> u32 {
        wait_for("a used buffer", || self.has_used(index).then_some(()));
        let queue = &mut self.queues[index];
        queue.seen += 1;
        self.bench
            .get(queue.descriptors + 2048 + 8 + 8 * u64::from((queue.seen - 1) % ENTRIES))
    }

    /// Runs a command of the GPU's, and returns the first words after its reply's header.
    pub(crate) fn ask_gpu(&mut self, queue: u16, kind: u32, body: &[u32]) -> [u32; 4] {
        let request = [&[kind, 0, 0, 0, 0, 0], body].concat();
        let reply = self.bench.allocate(4096);
        self.add(
            queue,
            &[
                (self.bench.place(&request[..]), 4 * request.len(), false),
                (reply, 4096, true),
            ],
        );
        self.used(queue.into());
        self.bench.get(reply + 24)
    }

    /// Makes a 2D resource of that format and size, filled with one pixel.
    pub(crate) fn paint(&mut self, id: u32, format: u32, [width, height]: [u32; 2], pixel: u32) {
        let pixels = self
            .bench
            .place(&vec![pixel; (width * height) as usize][..]);
        self.ask_gpu(0, 0x101, &[id, format, width, height]);
        self.ask_gpu(
            0,
            0x106,
            &[id, 1, pixels.try_into().unwrap(), 0, 4 * width * height, 0],
        );
        self.ask_gpu(0, 0x105, &[0, 0, width, height, 0, 0, id, 0]);
    }

    pub(crate) fn show(&mut self, id: u32, size @ [width, height]: [u32; 2], pixel: u32) {
        self.paint(id, 2, size, pixel);
        self.ask_gpu(0, 0x103, &[0, 0, width, height, 0, id]);
        self.ask_gpu(0, 0x104, &[0, 0, width, height, id, 0]);
    }

    pub(crate) fn size_asked_for(&mut self) -> [u32; 2] {
        let [.., width, height] = self.ask_gpu(0, 0x100, &[]);
        [width, height]
    }
}
