//! A container's hash, without which DXVK 3 looks no further.
//!
//! The hash is MD5 (RFC 1321), except for how the last block is padded.

use std::ops::Range;

use md5::block_api::compress;
use zerocopy::IntoBytes;

use crate::spec::token::WORD;

/// The words of the header that hold the hash. It covers all that follows them.
const HASH_WORDS: Range<usize> = 1..5;
const BLOCK_WORDS: usize = 16;
/// RFC 1321, section 3.3.
const INITIAL_STATE: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
/// A single set bit follows the data, as in MD5.
const END_OF_DATA: u32 = 0x80;

/// Computes a container's hash, and stores it in the container's header.
///
/// # Panics
/// If `container` is too short to hold a hash.
pub fn seal(container: &mut [u32]) {
    let data = &container[HASH_WORDS.end..];
    let (blocks, rest) = data.as_chunks::<BLOCK_WORDS>();
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the hash takes the low bits of the length"
    )]
    let bit_count = (data.len() * WORD * 8) as u32;
    let ending = pad(rest, bit_count);

    let mut state = INITIAL_STATE;
    for words in [blocks.as_flattened(), &ending] {
        let (blocks, _) = words.as_bytes().as_chunks();
        compress(&mut state, blocks);
    }
    container[HASH_WORDS].copy_from_slice(&state);
}

/// Makes one or two blocks of the words that did not fill one. Where MD5 ends with the length, the
/// last block here starts with it, and ends with a second form of it.
fn pad(rest: &[u32], bit_count: u32) -> Vec<u32> {
    let mut words = rest.to_vec();
    words.push(END_OF_DATA);
    let has_room_for_lengths = words.len() + 2 <= BLOCK_WORDS;
    if has_room_for_lengths {
        words.insert(0, bit_count);
    } else {
        words.resize(BLOCK_WORDS, 0);
        words.push(bit_count);
    }
    words.resize(words.len().next_multiple_of(BLOCK_WORDS) - 1, 0);
    words.push((bit_count >> 2) | 1);
    words
}
