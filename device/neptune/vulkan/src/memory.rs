//! How much memory the GPU and the host have, and whether some is free.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::fs;

use ash::vk;

use crate::device::Device;

/// One of the adapter's memory heaps.
struct Heap {
    size: u64,
    /// Whether it is the GPU's own, rather than a part of the host's memory.
    is_dedicated: bool,
    /// A memory type that allocates from it.
    memory_type: u32,
}

impl Device {
    /// The GPU's own memory and half of the host's, which is what Windows gives a GPU on such a
    /// machine.
    pub fn graphics_memory(&self) -> u64 {
        let mut dedicated = 0;
        let mut shared = 0;
        for heap in self.heaps() {
            if heap.is_dedicated {
                dedicated += heap.size;
            } else {
                shared += heap.size;
            }
        }

        match meminfo_bytes("MemTotal:") {
            Some(host_total) => dedicated + host_total / 2,
            None => dedicated + shared,
        }
    }

    /// Finds out whether so many bytes can be allocated, by trying.
    ///
    /// Like the libraries that borrow the device, this turns to the host's memory when the GPU's
    /// is full.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.heaps()
            .iter()
            .any(|heap| self.can_allocate(heap, bytes))
    }

    fn can_allocate(&self, heap: &Heap, bytes: u64) -> bool {
        if heap.size < bytes {
            return false;
        }
        // Linux grants memory that it does not have, and kills a process when that is used.
        if !heap.is_dedicated && meminfo_bytes("MemAvailable:").is_some_and(|free| free < bytes) {
            return false;
        }

        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(bytes)
            .memory_type_index(heap.memory_type);
        // SAFETY: the type is the adapter's, and its heap is large enough.
        let Ok(memory) = (unsafe { self.raw.allocate_memory(&info, None) }) else {
            return false;
        };
        // SAFETY: nothing uses the memory.
        unsafe { self.raw.free_memory(memory, None) };
        true
    }

    /// The heaps that can be allocated from, with the GPU's own first.
    fn heaps(&self) -> Vec<Heap> {
        let memory = self.adapter().memory_properties();
        let types = memory.memory_types_as_slice();

        let mut heaps = Vec::new();
        for (heap_index, heap) in (0..).zip(memory.memory_heaps_as_slice()) {
            // Vulkan lists types with fewer properties first, so the first needs no feature.
            let first_type = (0..)
                .zip(types)
                .find(|(_, memory_type)| memory_type.heap_index == heap_index);
            let Some((memory_type, _)) = first_type else {
                continue;
            };

            let is_local = heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
            heaps.push(Heap {
                size: heap.size,
                is_dedicated: is_local && self.adapter().is_discrete(),
                memory_type,
            });
        }
        heaps.sort_by_key(|heap| !heap.is_dedicated);
        heaps
    }
}

/// Reads the line of `/proc/meminfo` that starts with `label`.
fn meminfo_bytes(label: &str) -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    let kibibytes: u64 = value.strip_suffix("kB")?.trim().parse().ok()?;
    Some(kibibytes * 1024)
}
