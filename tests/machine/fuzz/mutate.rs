//! Changes a trace.

use despina_fuzz::{Rng, awkward_u64, mutate_bytes, mutate_list, mutate_words};
use zerocopy::IntoBytes;

use super::trace::{Step, WIDEST_ACCESS};
use crate::{RAM, RAM_SIZE, TestMachine};

/// Which writes a case changes, by their address and size. Most changes to a register or to a
/// ring's index stop the device, so most cases keep to the entries of rings, or to what has a page
/// of its own: requests, lists and contexts.
const KINDS_OF_WRITE: [fn(u64, usize) -> bool; 3] = [
    |_, _| true,
    |address, size| TestMachine::is_ram(address) && size >= 8,
    |address, size| TestMachine::is_ram(address) && address.is_multiple_of(4096) && size < 4096,
];

pub(super) fn mutated(rng: &mut Rng, valid: &[Step]) -> Vec<Step> {
    let writes = Vec::from_iter(valid.iter().filter_map(write_of));
    let mut steps = valid.to_vec();
    let is_chosen = rng.choice(KINDS_OF_WRITE).unwrap();
    let mut chosen = Vec::from_iter(steps.iter_mut().filter_map(|step| match step {
        Step::Write { address, bytes } if is_chosen(*address, bytes.len()) => Some(bytes),
        _ => None,
    }));
    let changes_order = chosen.is_empty() || rng.u8(..3) == 0;
    for _ in 0..rng.usize(usize::from(!changes_order)..=4).min(chosen.len()) {
        let at = late_index(rng, chosen.len());
        mutate_data(rng, chosen[at], &writes);
    }
    for _ in 0..if changes_order { rng.u8(1..=4) } else { 0 } {
        let at = late_index(rng, steps.len() + 1);
        let length = rng.usize(..=8.min(at));
        match rng.u8(..6) {
            0 => mutate_list(rng, &mut steps),
            1 => drop(
                steps.splice(
                    at..at,
                    valid[rng.usize(..valid.len())..]
                        .iter()
                        .take(length)
                        .cloned(),
                ),
            ),
            2 => drop(steps.drain(at - length..at)),
            _ => steps.insert(at, stray_access(rng, &writes)),
        }
    }
    steps
}

/// A device that is set up wrongly does little, so later steps are changed more often.
fn late_index(rng: &mut Rng, count: usize) -> usize {
    rng.usize(..count).max(rng.usize(..count))
}

fn write_of(step: &Step) -> Option<(u64, &[u8])> {
    if let Step::Write { address, bytes } = step {
        Some((*address, bytes))
    } else {
        None
    }
}

fn mutate_data(rng: &mut Rng, bytes: &mut [u8], writes: &[(u64, &[u8])]) {
    let is_in_words = bytes.len().is_multiple_of(4);
    match rng.u8(..6) {
        0 | 1 if is_in_words => {
            let mut words = despina_test_support::to_words(bytes);
            mutate_words(rng, &mut words);
            bytes.copy_from_slice(words.as_bytes());
        }
        2 if is_in_words => {
            let words = bytes.as_chunks_mut::<4>().0;
            // The low half of an address, if there is one.
            let is_address =
                |word: &&mut [u8; 4]| TestMachine::is_ram(u32::from_le_bytes(**word).into());
            let addresses: Vec<_> = words.iter_mut().filter(is_address).collect();
            let address = awkward_address(rng, writes).to_le_bytes();
            if let Some(word) = rng.choice(addresses) {
                word.copy_from_slice(&address[..4]);
            }
        }
        3 => {
            bytes[rng.usize(..bytes.len())] = if rng.bool() {
                rng.u8(..)
            } else {
                rng.u8(..0x20)
            }
        }
        _ => mutate_bytes(rng, bytes),
    }
}

/// One at the end of RAM, or that of a register or of another of the driver's structures.
fn awkward_address(rng: &mut Rng, writes: &[(u64, &[u8])]) -> u64 {
    if rng.u8(..3) == 0 {
        RAM + RAM_SIZE - (1 << rng.u8(..14))
    } else {
        writes[rng.usize(..writes.len())].0
    }
}

/// Of any width, and near a register that the driver uses.
fn stray_access(rng: &mut Rng, writes: &[(u64, &[u8])]) -> Step {
    let registers: Vec<_> = writes
        .iter()
        .filter(|(address, _)| !TestMachine::is_ram(*address))
        .collect();
    let &(near, usual) = registers[rng.usize(..registers.len())];
    let size = if rng.u8(..8) == 0 {
        rng.usize(1..=WIDEST_ACCESS)
    } else {
        [1, 2, 4, 4, 4, 8][rng.usize(..6)]
    };
    let alignment = if rng.u8(..8) == 0 { 1 } else { size as u64 };
    let address = (near ^ rng.u64(..0x4000) >> rng.u8(..14)) / alignment * alignment;
    let mut bytes = match rng.u8(..5) {
        0 => return Step::Read { address, size },
        1 => usual.to_vec(),
        2 => awkward_address(rng, writes).to_le_bytes().to_vec(),
        _ => awkward_u64(rng).to_le_bytes().to_vec(),
    };
    bytes.resize(size, 0);
    Step::Write { address, bytes }
}
