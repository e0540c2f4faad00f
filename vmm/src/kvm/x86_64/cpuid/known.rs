//! The leaves and bits that a guest may see, by their names in Intel's and AMD's manuals.
//!
//! KVM offers more with each release. Some of that needs the VMM's help, as AMX does, and some
//! describes a CPU that was never made. So whatever is not listed here is left out.

use kvm_bindings::kvm_cpuid_entry2 as Leaf;

/// The mask of the bits at these positions.
macro_rules! bits {
    ($($name:ident = $position:literal),* $(,)?) => { 0 $(| 1 << $position)* };
}

/// The bits that we know, of each register of a leaf.
struct Mask {
    eax: u32,
    ebx: u32,
    ecx: u32,
    edx: u32,
}

const NOTHING: Mask = Mask {
    eax: 0,
    ebx: 0,
    ecx: 0,
    edx: 0,
};
/// The mask for a leaf that holds numbers or text rather than features.
const EVERYTHING: Mask = Mask {
    eax: !0,
    ebx: !0,
    ecx: !0,
    edx: !0,
};

pub(super) const LAST_BASIC_LEAF: u32 = 0x24;
pub(super) const LAST_EXTENDED_LEAF: u32 = 0x8000_0022;
pub(super) const LAST_STRUCTURED_SUBLEAF: u32 = 2;

/// The first features, which AMD repeats in leaf `0x8000_0001`.
const ORIGINAL_FEATURES: u32 = bits! {
    FPU = 0, VME = 1, DE = 2, PSE = 3, TSC = 4, MSR = 5, PAE = 6, MCE = 7, CX8 = 8, APIC = 9,
    MTRR = 12, PGE = 13, MCA = 14, CMOV = 15, PAT = 16, PSE36 = 17, MMX = 23, FXSR = 24,
};

/// VMX is left out, or Windows would run itself under Hyper-V.
const FEATURES: Mask = Mask {
    eax: !0,
    ebx: !0,
    ecx: bits! {
        SSE3 = 0, PCLMULQDQ = 1, SSSE3 = 9, FMA = 12, CMPXCHG16B = 13, PCID = 17, SSE4_1 = 19,
        SSE4_2 = 20, X2APIC = 21, MOVBE = 22, POPCNT = 23, TSC_DEADLINE = 24, AES = 25, XSAVE = 26,
        AVX = 28, F16C = 29, RDRAND = 30,
    },
    edx: ORIGINAL_FEATURES | bits! { SEP = 11, CLFSH = 19, SSE = 25, SSE2 = 26, SS = 27 },
};

const POWER: Mask = Mask {
    eax: bits! { ARAT = 2 },
    ..NOTHING
};

const STRUCTURED_FEATURES_0: Mask = Mask {
    eax: !0,
    ebx: bits! {
        FSGSBASE = 0, TSC_ADJUST = 1, BMI1 = 3, HLE = 4, AVX2 = 5, FDP_EXCPTN_ONLY = 6, SMEP = 7,
        BMI2 = 8, ERMS = 9, INVPCID = 10, RTM = 11, ZERO_FCS_FDS = 13, AVX512F = 16, AVX512DQ = 17,
        RDSEED = 18, ADX = 19, SMAP = 20, AVX512_IFMA = 21, CLFLUSHOPT = 23, CLWB = 24,
        AVX512CD = 28, SHA = 29, AVX512BW = 30, AVX512VL = 31,
    },
    ecx: bits! {
        AVX512_VBMI = 1, UMIP = 2, PKU = 3, AVX512_VBMI2 = 6, GFNI = 8, VAES = 9, VPCLMULQDQ = 10,
        AVX512_VNNI = 11, AVX512_BITALG = 12, AVX512_VPOPCNTDQ = 14, LA57 = 16, RDPID = 22,
        BUS_LOCK_DETECT = 24, CLDEMOTE = 25, MOVDIRI = 27, MOVDIR64B = 28,
    },
    edx: bits! {
        FSRM = 4, AVX512_VP2INTERSECT = 8, MD_CLEAR = 10, SERIALIZE = 14, TSXLDTRK = 16,
        AVX512_FP16 = 23, IBRS_IBPB = 26, STIBP = 27, L1D_FLUSH = 28, ARCH_CAPABILITIES = 29,
        SSBD = 31,
    },
};

const STRUCTURED_FEATURES_1: Mask = Mask {
    eax: bits! {
        SHA512 = 0, SM3 = 1, SM4 = 2, AVX_VNNI = 4, AVX512_BF16 = 5, CMPCCXADD = 7, FZLRM = 10,
        FSRS = 11, FSRC = 12, WRMSRNS = 19, AVX_IFMA = 23, LAM = 26,
    },
    edx: bits! {
        AVX_VNNI_INT8 = 4, AVX_NE_CONVERT = 5, AVX_VNNI_INT16 = 10, PREFETCHI = 14, AVX10 = 19,
    },
    ..NOTHING
};

const STRUCTURED_FEATURES_2: Mask = Mask {
    edx: bits! { PSFD = 0, IPRED_CTRL = 1, RRSBA_CTRL = 2, DDPD_U = 3, BHI_CTRL = 4, MCDT_NO = 5 },
    ..NOTHING
};

/// The state of the features above. Each component after the first two has a subleaf of its number.
const XSAVE_COMPONENTS: Mask = Mask {
    eax: bits! { X87 = 0, SSE = 1, AVX = 2, OPMASK = 5, ZMM_HI256 = 6, HI16_ZMM = 7, PKRU = 9 },
    ..NOTHING
};

/// The supervisor components are left out.
const XSAVE_INSTRUCTIONS: Mask = Mask {
    eax: bits! { XSAVEOPT = 0, XSAVEC = 1, XGETBV1 = 2, XSAVES = 3 },
    ..NOTHING
};

/// These have the names in Linux's `Documentation/virt/kvm/x86/cpuid.rst`.
const KVM_FEATURES: Mask = Mask {
    eax: bits! {
        CLOCKSOURCE = 0, NOP_IO_DELAY = 1, CLOCKSOURCE2 = 3, ASYNC_PF = 4, STEAL_TIME = 5,
        PV_EOI = 6, PV_UNHALT = 7, PV_TLB_FLUSH = 9, PV_SEND_IPI = 11, POLL_CONTROL = 12,
        PV_SCHED_YIELD = 13, ASYNC_PF_INT = 14, CLOCKSOURCE_STABLE = 24,
    },
    ..NOTHING
};

/// SVM is left out, for the same reason as VMX.
const EXTENDED_FEATURES: Mask = Mask {
    eax: !0,
    ebx: !0,
    ecx: bits! {
        LAHF_SAHF = 0, ALT_MOV_CR8 = 4, ABM = 5, SSE4A = 6, MISALIGN_SSE = 7, PREFETCHW = 8,
        OSVW = 9, XOP = 11, FMA4 = 16, TBM = 21, TOPOLOGY_EXTENSIONS = 22, PERF_CTR_EXT_CORE = 23,
    },
    edx: ORIGINAL_FEATURES
        | bits! {
            SYSCALL = 11, NX = 20, MMX_EXT = 22, FFXSR = 25, PAGE_1GB = 26, RDTSCP = 27, LM = 29,
        },
};

const EXTENDED_POWER: Mask = Mask {
    edx: bits! { INVARIANT_TSC = 8 },
    ..NOTHING
};

const SIZES_AND_MITIGATIONS: Mask = Mask {
    eax: !0,
    ebx: bits! {
        CLZERO = 0, RSTR_FP_ERR_PTRS = 2, WBNOINVD = 9, IBPB = 12, IBRS = 14, STIBP = 15,
        STIBP_ALWAYS_ON = 17, IBRS_SAME_MODE = 19, SSBD = 24, VIRT_SSBD = 25, SSB_NO = 26,
        PSFD = 28, BTC_NO = 29, IBPB_RET = 30,
    },
    ..NOTHING
};

const EXTENDED_FEATURES_2: Mask = Mask {
    eax: bits! {
        NO_NESTED_DATA_BP = 0, FS_GS_BASE_NON_SERIALIZING = 1, LFENCE_ALWAYS_SERIALIZING = 2,
        VERW_CLEAR = 5, NULL_SELECT_CLEARS_BASE = 6, AUTOMATIC_IBRS = 8, NO_SMM_CTL_MSR = 9,
        FSRS = 10, FSRC = 11, PREFETCHI = 20, SBPB = 27, IBPB_BRTYPE = 28, SRSO_NO = 29,
        SRSO_USER_KERNEL_NO = 30,
    },
    ecx: bits! { TSA_SQ_NO = 1, TSA_L1_NO = 2 },
    ..NOTHING
};

fn mask(function: u32, index: u32) -> Option<Mask> {
    let mask = match (function, index) {
        // The vendor.
        (0, _) => EVERYTHING,
        (1, _) => FEATURES,
        // Intel's caches and TLBs.
        (2 | 4, _) => EVERYTHING,
        (6, _) => POWER,
        (7, 0) => STRUCTURED_FEATURES_0,
        (7, 1) => STRUCTURED_FEATURES_1,
        (7, 2) => STRUCTURED_FEATURES_2,
        // Intel's performance counters.
        (0xa, _) => EVERYTHING,
        // The topology, which we fill in.
        (0xb | 0x1f, 0) => NOTHING,
        (0xd, 0) => XSAVE_COMPONENTS,
        (0xd, 1) => XSAVE_INSTRUCTIONS,
        // A component's size, offset and alignment.
        (0xd, 2..32) if XSAVE_COMPONENTS.eax & 1 << index != 0 => EVERYTHING,
        // AVX10's version and vector lengths.
        (0x24, 0) => Mask { ebx: !0, ..NOTHING },
        // KVM's signature.
        (0x4000_0000, _) => EVERYTHING,
        (0x4000_0001, _) => KVM_FEATURES,
        // The vendor again.
        (0x8000_0000, _) => EVERYTHING,
        (0x8000_0001, _) => EXTENDED_FEATURES,
        // Caches and TLBs.
        (0x8000_0005 | 0x8000_0006 | 0x8000_0019 | 0x8000_001d, _) => EVERYTHING,
        (0x8000_0007, _) => EXTENDED_POWER,
        (0x8000_0008, _) => SIZES_AND_MITIGATIONS,
        (0x8000_001a, _) => Mask {
            eax: bits! { FP128 = 0, MOVU = 1, FP256 = 2 },
            ..NOTHING
        },
        // AMD's topology, which we fill in.
        (0x8000_001e, _) => NOTHING,
        (0x8000_0021, _) => EXTENDED_FEATURES_2,
        // AMD's performance counters, and how many a core has.
        (0x8000_0022, _) => Mask {
            eax: bits! { PERF_MON_V2 = 0 },
            ebx: 0xf,
            ..NOTHING
        },
        _ => return None,
    };
    Some(mask)
}

/// Returns the part of a leaf that we know, if we know the leaf.
pub(super) fn part_of(leaf: &Leaf) -> Option<Leaf> {
    let mask = mask(leaf.function, leaf.index)?;
    Some(Leaf {
        eax: leaf.eax & mask.eax,
        ebx: leaf.ebx & mask.ebx,
        ecx: leaf.ecx & mask.ecx,
        edx: leaf.edx & mask.edx,
        ..*leaf
    })
}
