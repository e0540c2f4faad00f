//! A container's hash, without which DXVK 3 looks no further. It is MD5 (RFC 1321) with an ending
//! of its own.

use std::ops::Range;
use std::sync::LazyLock;

const FIELD: Range<usize> = 1..5;
const BLOCK_WORDS: usize = 16;

#[expect(
    clippy::cast_possible_truncation,
    reason = "a constant is the integer part"
)]
static CONSTANTS: LazyLock<[u32; 64]> = LazyLock::new(|| {
    std::array::from_fn(|step| (((step + 1) as f64).sin().abs() * 2_f64.powi(32)) as u32)
});

/// Stores the hash in the container's header.
pub fn seal(container: &mut [u32]) {
    let (blocks, rest) = container[FIELD.end..].as_chunks::<BLOCK_WORDS>();
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the hash takes the low bits of the length"
    )]
    let bits = (32 * (container.len() - FIELD.end)) as u32;
    let mut ending = [rest, &[0x80]].concat();
    if rest.len() < BLOCK_WORDS - 2 {
        ending.insert(0, bits);
    } else {
        ending.resize(BLOCK_WORDS, 0);
        ending.push(bits);
    }
    ending.resize(ending.len().next_multiple_of(BLOCK_WORDS) - 1, 0);
    ending.push(bits >> 2 | 1);
    let start = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
    let hash = blocks
        .iter()
        .chain(ending.as_chunks().0)
        .fold(start, compress);
    container[FIELD].copy_from_slice(&hash);
}

fn compress(state: [u32; 4], block: &[u32; BLOCK_WORDS]) -> [u32; 4] {
    const ROTATIONS: [[u32; 4]; 4] = [
        [7, 12, 17, 22],
        [5, 9, 14, 20],
        [4, 11, 16, 23],
        [6, 10, 15, 21],
    ];
    let mixed = CONSTANTS
        .iter()
        .enumerate()
        .fold(state, |[a, b, c, d], (step, &constant)| {
            let (bits, word) = match step / 16 {
                0 => (b & c | !b & d, step),
                1 => (d & b | !d & c, 5 * step + 1),
                2 => (b ^ c ^ d, 3 * step + 5),
                _ => (c ^ (b | !d), 7 * step),
            };
            let sum = [bits, constant, block[word % BLOCK_WORDS]]
                .into_iter()
                .fold(a, u32::wrapping_add);
            [
                d,
                b.wrapping_add(sum.rotate_left(ROTATIONS[step / 16][step % 4])),
                b,
                c,
            ]
        });
    std::array::from_fn(|at| state[at].wrapping_add(mixed[at]))
}
