//! Fuzz targets for the instruction decoder and the walk of the guest's page tables.
//!
//! Each case builds valid input from its meaning, checks that the meaning comes back, and then
//! spoils the input.

use std::cell::Cell;
use std::collections::HashMap;

use despina_fuzz::{Rng, awkward_u64, fuzz, mutate_words};

use super::access::{Access, Addressing, Extension};
use super::translation::Regime;

/// A load or a store that does not extend a sign (Arm ARM, section C4.1.94).
fn valid_instruction(rng: &mut Rng) -> (u32, Access) {
    let is_load = rng.bool();
    let is_vector = rng.bool();
    let is_pair = rng.bool();
    let first = rng.u16(..32);
    let second = rng.u16(..32);
    let base = rng.u16(..32);
    let least_scale = if is_pair { 2 } else { 0 };
    let greatest_scale = if is_vector { 4 } else { 3 };
    let scale = rng.u16(least_scale..=greatest_scale);

    let common = u32::from(is_vector) << 26
        | u32::from(is_load) << 22
        | u32::from(base) << 5
        | u32::from(first);
    let number = rng.i32(-64..64);
    let form = rng.u32(..4);
    let indexed = |offset| match form {
        1 => Addressing::PostIndex(offset),
        3 => Addressing::PreIndex(offset),
        _ => Addressing::Offset(offset),
    };
    let single = u32::from(scale % 4) << 30 | 0b111 << 27 | u32::from(scale / 4) << 23;
    let (fields, addressing) = match rng.u8(..3) {
        _ if is_pair => {
            let width = u32::from(scale - 2) << if is_vector { 30 } else { 31 };
            let operands = (number.cast_unsigned() & 0x7f) << 15 | u32::from(second) << 10;
            (
                width | 0b101 << 27 | form << 23 | operands,
                indexed(i64::from(number) << scale),
            )
        }
        0 => (
            single | (number.cast_unsigned() & 0x1ff) << 12 | form << 10,
            indexed(number.into()),
        ),
        1 => {
            let offset = rng.u32(..4096);
            (
                single | 1 << 24 | offset << 10,
                Addressing::Offset(i64::from(offset) << scale),
            )
        }
        _ => {
            let is_32_bit = rng.bool();
            let is_signed = rng.bool();
            let is_scaled = rng.bool();
            let option = u32::from(is_signed) << 2 | 0b10 | u32::from(!is_32_bit);
            let operands = u32::from(second) << 16 | option << 13 | u32::from(is_scaled) << 12;
            let shift = if is_scaled { scale } else { 0 };
            (
                single | 1 << 21 | 0b10 << 10 | operands,
                Addressing::Register {
                    index: second,
                    is_32_bit,
                    is_signed,
                    shift,
                },
            )
        }
    };

    let registers = if is_pair {
        vec![first, second]
    } else {
        vec![first]
    };
    let meaning = Access {
        is_load,
        is_vector,
        registers,
        size: 1 << scale,
        extension: Extension::Zero,
        base,
        addressing,
    };
    (common | fields, meaning)
}

#[test]
fn fuzz_instruction_decoder() {
    fuzz(100_000, |rng| {
        let (instruction, meaning) = valid_instruction(rng);
        assert_eq!(
            Access::decode(instruction),
            Some(meaning),
            "{instruction:#x}"
        );

        let mut spoiled = [instruction ^ 1 << rng.u8(21..32)];
        mutate_words(rng, &mut spoiled);
        let Some(access) = Access::decode(spoiled[0]) else {
            return;
        };
        let widest = if access.is_vector { 16 } else { 8 };
        assert!(access.size <= widest);
        assert!(access.registers.iter().all(|&number| number < 32));
        assert!(access.base < 32);

        let base = awkward_u64(rng);
        let index = awkward_u64(rng);
        let (address, new_base) = access.addresses(base, |_| index);
        assert!(new_base.is_none_or(|new_base| [base, new_base].contains(&address)));
        let loaded = rng.u128(..) >> (128 - 8 * access.size);
        let extended = access.extend(loaded).to_le_bytes();
        assert_eq!(extended[..access.size], loaded.to_le_bytes()[..access.size]);
        assert!(
            extended[widest..].iter().all(|&byte| byte == 0),
            "it does not fit its register"
        );
    });
}

/// Maps one address with a page or a block (Arm ARM, section D8.2). Returns it, and where it leads.
fn valid_mapping(rng: &mut Rng, memory: &mut HashMap<u64, u64>) -> (Regime, u64, u64) {
    // A granule's bits, and its codes for the lower and for the upper range.
    let (granule, lower, upper) = rng.choice([(12, 0, 2), (14, 2, 1), (16, 1, 3)]).unwrap();
    let unused_bits = rng.u64(16..=39);
    let is_upper = rng.bool();
    let tcr = upper << 30 | unused_bits << 16 | lower << 14 | unused_bits;
    let offset = rng.u64(..) >> unused_bits;
    let shifts: Vec<u64> = (granule..64 - unused_bits)
        .step_by(usize::try_from(granule - 3).unwrap())
        .collect();
    let last = rng.usize(..shifts.len().min(2));
    let table = |level: usize| (level as u64 + 1) << 20;
    let target = rng.u64(..1 << 48) >> shifts[last] << shifts[last];
    for (level, shift) in shifts.iter().enumerate().skip(last) {
        let entry = if level > last {
            table(level - 1) | 3
        } else {
            target | if level == 0 { 3 } else { 1 }
        };
        let attributes = rng.u64(..) & 0xfff0_0000_0000_0ffc;
        memory.insert(
            table(level) + 8 * ((offset >> shift) % (1 << (granule - 3))),
            entry | attributes,
        );
    }
    let mut ttbr = [0; 2];
    ttbr[usize::from(is_upper)] = u64::from(rng.u16(..)) << 48 | table(shifts.len() - 1);
    let address = if is_upper {
        offset | !(u64::MAX >> unused_bits)
    } else {
        offset
    };
    (
        Regime {
            sctlr: 1,
            tcr,
            ttbr,
        },
        address,
        target + offset % (1 << shifts[last]),
    )
}

#[test]
fn fuzz_page_tables() {
    fuzz(50_000, |rng| {
        let mut memory = HashMap::new();
        let (mut regime, mut address, target) = valid_mapping(rng, &mut memory);
        assert_eq!(regime.translate(address, |at| memory[&at]), Some(target));

        let [lower, upper] = &mut regime.ttbr;
        let mut other = awkward_u64(rng);
        let spoiled = rng
            .choice([&mut regime.tcr, lower, upper, &mut address, &mut other])
            .unwrap();
        *spoiled = if rng.bool() {
            awkward_u64(rng)
        } else {
            *spoiled ^ 1 << rng.u8(..64)
        };
        let reads = Cell::new(0);
        let target = regime.translate(address, |at| {
            reads.update(|count| count + 1);
            assert!(at.is_multiple_of(8) && reads.get() <= 5);
            memory.get(&at).copied().unwrap_or(other)
        });
        assert!(target.is_none_or(|target| target % 4096 == address % 4096));
    });
}
