//! Numbers here come from the manuals, and none from the code under test.

use super::*;

const INTEL: &[u8; 4] = b"Genu";
const AMD: &[u8; 4] = b"Auth";
const ALL: [u32; 4] = [!0; 4];

fn leaf(function: u32, index: u32, [eax, ebx, ecx, edx]: [u32; 4]) -> Leaf {
    Leaf {
        function,
        index,
        eax,
        ebx,
        ecx,
        edx,
        ..Leaf::default()
    }
}

fn host(vendor: &[u8; 4], leaves: &[Leaf]) -> HostCpu {
    let mut supported = vec![leaf(0, 0, [0x30, u32::from_le_bytes(*vendor), 0, 0])];
    supported.extend(leaves);
    let brand_string = [2, 3, 4].map(|part| leaf(0x8000_0000 + part, 0, [part; 4]));
    HostCpu {
        supported,
        brand_string,
        has_tsc_deadline: true,
    }
}

fn read(leaves: &[Leaf], function: u32, index: u32) -> Option<[u32; 4]> {
    let mut found = leaves
        .iter()
        .filter(|leaf| leaf.function == function && leaf.index == index);
    let registers = found
        .next()
        .map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    assert!(
        found.next().is_none(),
        "leaf {function:#x}.{index} is there twice"
    );
    registers
}

fn mask(positions: &[u32]) -> u32 {
    positions.iter().map(|position| 1 << position).sum()
}

#[test]
fn only_intel_has_arch_capabilities() {
    for (vendor, expected) in [(INTEL, 1), (AMD, 0), (b"Hygo", 0)] {
        let leaves = host(vendor, &[leaf(7, 0, ALL)]).guest_leaves(0, 1);
        let [.., edx] = read(&leaves, 7, 0).unwrap();
        assert_eq!(edx >> 29 & 1, expected);
    }
}

#[test]
fn amx_goes_with_its_leaves_and_its_state() {
    // The components are those of Sapphire Rapids.
    let supported = [
        leaf(7, 0, ALL),
        leaf(7, 1, ALL),
        leaf(0xd, 0, [0x6_02e7, 11008, 11008, 0]),
        leaf(0xd, 1, [0x1f, 10752, 0x1800, 0]),
        leaf(0xd, 2, [256, 576, 0, 0]),
        leaf(0xd, 5, [64, 1088, 0, 0]),
        leaf(0xd, 6, [512, 1152, 0, 0]),
        leaf(0xd, 7, [1024, 1664, 0, 0]),
        leaf(0xd, 9, [8, 2688, 0, 0]),
        leaf(0xd, 11, [16, 0, 1, 0]),
        leaf(0xd, 17, [64, 2752, 2, 0]),
        leaf(0xd, 18, [8192, 2816, 6, 0]),
        leaf(0x1d, 0, ALL),
        leaf(0x1e, 0, ALL),
    ];
    let leaves = host(INTEL, &supported).guest_leaves(0, 1);
    let [.., edx] = read(&leaves, 7, 0).unwrap();
    assert_eq!(edx & mask(&[22, 24, 25]), 0);
    let [eax, _, _, edx] = read(&leaves, 7, 1).unwrap();
    assert_eq!([eax & 1 << 21, edx & 1 << 8], [0, 0]);
    for (function, index) in [(0xd, 11), (0xd, 17), (0xd, 18), (0x1d, 0), (0x1e, 0)] {
        assert_eq!(read(&leaves, function, index), None);
    }
    let [components, _, size, _] = read(&leaves, 0xd, 0).unwrap();
    assert_eq!([components, size], [0x2e7, 2696]);
    let [instructions, _, supervisor_components, _] = read(&leaves, 0xd, 1).unwrap();
    assert_eq!([instructions, supervisor_components], [0xf, 0]);
    assert_eq!(read(&leaves, 0xd, 7), Some([1024, 1664, 0, 0]));
}

#[test]
fn what_programs_and_mitigations_use_stays_and_what_is_reserved_goes() {
    let functions = [
        1,
        7,
        0x12,
        0x14,
        0x30,
        0x8000_0000,
        0x8000_0001,
        0x8000_0007,
        0x8000_0008,
        0x8000_000a,
    ];
    let leaves = host(AMD, &functions.map(|function| leaf(function, 0, ALL))).guest_leaves(0, 1);
    let ebx = 1;
    let ecx = 2;
    let edx = 3;
    for (function, register, kept, dropped) in [
        // FMA, SSE4.2, POPCNT, AES, XSAVE and AVX; not MONITOR, VMX or a reserved bit.
        (1, ecx, mask(&[12, 20, 23, 25, 26, 28]), mask(&[3, 5, 16])),
        // AVX2, AVX-512 and SHA; not SGX, MPX or tracing.
        (
            7,
            ebx,
            mask(&[5, 16, 17, 28, 29, 30, 31]),
            mask(&[2, 14, 25]),
        ),
        // VAES and VPCLMULQDQ; not WAITPKG or shadow stacks.
        (7, ecx, mask(&[9, 10]), mask(&[5, 7])),
        // MD_CLEAR, IBRS, STIBP and SSBD; not a hybrid part.
        (7, edx, mask(&[10, 26, 27, 31]), mask(&[15])),
        // LAHF, LZCNT and PREFETCHW; not SVM.
        (0x8000_0001, ecx, mask(&[0, 5, 8]), mask(&[2])),
        // The invariant TSC; not the host's power management.
        (0x8000_0007, edx, mask(&[8]), !mask(&[8])),
        // IBPB, IBRS, STIBP and SSBD; not INVLPGB.
        (0x8000_0008, ebx, mask(&[12, 14, 15, 24]), mask(&[3])),
    ] {
        let value = read(&leaves, function, 0).unwrap()[register];
        assert_eq!(
            value & (kept | dropped),
            kept,
            "leaf {function:#x}, register {register}"
        );
    }
    for function in [0x12, 0x14, 0x30, 0x8000_000a] {
        assert_eq!(read(&leaves, function, 0), None);
    }
    let last = |function| read(&leaves, function, 0).unwrap()[0];
    assert_eq!(
        [last(0), last(7), last(0x8000_0000)],
        [0x24, 2, 0x8000_0022]
    );
}

#[test]
fn the_brand_string_is_the_hosts() {
    let blank = [2, 3, 4].map(|part| leaf(0x8000_0000 + part, 0, [0; 4]));
    let leaves = HostCpu {
        brand_string: host_brand_string(),
        ..host(AMD, &blank)
    }
    .guest_leaves(0, 1);
    let words = [2, 3, 4].map(|part| read(&leaves, 0x8000_0000 + part, 0).unwrap());
    let bytes: Vec<u8> = words
        .as_flattened()
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect();
    let text = String::from_utf8(bytes).unwrap();
    let name = text.trim_matches(['\0', ' ']);
    assert!(!name.is_empty());
    assert!(
        std::fs::read_to_string("/proc/cpuinfo")
            .unwrap()
            .contains(&format!("model name\t: {name}\n"))
    );
}

/// The emulated host is AMD's, so Intel's topology is only checked here.
#[test]
fn six_of_intels_cores_share_a_socket_and_the_third_cache() {
    let supported = [
        leaf(1, 0, [0, !0, 0, 0]),
        leaf(4, 0, [0xfc00_4121, 0, 0, 0]),
        leaf(4, 3, [0xfc1f_c163, 0, 0, 0]),
        leaf(4, 4, [0; 4]),
        leaf(0x1f, 0, ALL),
        leaf(0x1f, 1, ALL),
    ];
    let leaves = host(INTEL, &supported).guest_leaves(5, 6);
    assert_eq!(
        read(&leaves, 1, 0),
        Some([0, 0x0508_ffff, mask(&[24, 31]), 1 << 28])
    );
    assert_eq!(
        [0, 3, 4].map(|index| read(&leaves, 4, index).unwrap()[0]),
        [0x1c00_0121, 0x1c01_c163, 0]
    );
    let levels = [0, 1, 2].map(|index| read(&leaves, 0x1f, index).unwrap());
    assert_eq!(levels, [[0, 1, 0x100, 5], [3, 6, 0x201, 5], [0, 0, 2, 5]]);
}
