//! How much memory the GPU and the host have, and whether some is free.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::fs;

use ash::vk;

use super::Backend;

/// A line of `/proc/meminfo`, in bytes.
fn host_memory(label: &str) -> Option<u64> {
    let lines = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = lines
        .lines()
        .find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?
        .trim()
        .parse()
        .ok()?;
    Some(kibibytes << 10)
}

struct Heap {
    size: u64,
    /// Whether it is the GPU's own, rather than a part of the host's memory.
    is_dedicated: bool,
    memory_type: u32,
}

impl Backend {
    fn heaps(&self) -> Vec<Heap> {
        let (instance, adapter) = (&self.vulkan.instance, self.vulkan.adapter);
        // SAFETY: the adapter is this instance's.
        let (kind, memory) = unsafe {
            let kind = instance.get_physical_device_properties(adapter).device_type;
            (
                kind,
                instance.get_physical_device_memory_properties(adapter),
            )
        };
        let describe = |(index, heap): (u32, &vk::MemoryHeap)| {
            // Vulkan lists types with fewer properties first, so this one needs no feature.
            let (memory_type, _) = (0..)
                .zip(memory.memory_types_as_slice())
                .find(|(_, it)| it.heap_index == index)?;
            let is_dedicated = kind == vk::PhysicalDeviceType::DISCRETE_GPU
                && heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
            Some(Heap {
                size: heap.size,
                is_dedicated,
                memory_type,
            })
        };
        let mut heaps: Vec<_> = (0..)
            .zip(memory.memory_heaps_as_slice())
            .filter_map(describe)
            .collect();
        heaps.sort_by_key(|heap| !heap.is_dedicated);
        heaps
    }

    /// The GPU's own memory and half of the host's, which is what Windows gives a GPU on such a
    /// machine.
    pub(crate) fn graphics_memory(&self) -> u64 {
        let size = |is_dedicated| -> u64 {
            self.heaps()
                .iter()
                .filter(|heap| heap.is_dedicated == is_dedicated)
                .map(|heap| heap.size)
                .sum()
        };
        size(true) + host_memory("MemTotal:").map_or_else(|| size(false), |total| total / 2)
    }

    /// Tries to allocate so much. Like DXVK, this turns to the host's memory when the GPU's is
    /// full.
    pub(crate) fn has_room_for(&self, bytes: u64) -> bool {
        let device = &self.vulkan.device;
        // Linux grants memory that it does not have, and kills a process when that is used.
        let is_real = |heap: &Heap| {
            heap.is_dedicated || host_memory("MemAvailable:").is_none_or(|free| free >= bytes)
        };
        self.heaps()
            .into_iter()
            .filter(|heap| heap.size >= bytes && is_real(heap))
            .any(|heap| {
                let info = vk::MemoryAllocateInfo::default()
                    .allocation_size(bytes)
                    .memory_type_index(heap.memory_type);
                // SAFETY: the type is the adapter's, its heap is large enough, and nothing uses the
                // memory.
                unsafe {
                    device
                        .allocate_memory(&info, None)
                        .map(|memory| device.free_memory(memory, None))
                        .is_ok()
                }
            })
    }
}
