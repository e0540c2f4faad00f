//! Small changes to valid input, which leave most of it valid so that it still reaches deep.

use fastrand::Rng;

/// A number of the kind that checks get wrong: tiny, or next to a power of two.
pub fn awkward_u32(rng: &mut Rng) -> u32 {
    match rng.u8(..4) {
        0 => rng.u32(..20),
        1 => u32::MAX - rng.u32(..20),
        2 => (1_u32 << rng.u32(..32)).wrapping_add_signed(rng.i32(-1..=1)),
        _ => rng.u32(..) >> rng.u32(..32),
    }
}

/// The same, for addresses and sizes.
pub fn awkward_u64(rng: &mut Rng) -> u64 {
    match rng.u8(..4) {
        0 => u64::MAX - rng.u64(..0x2000),
        1 => (1_u64 << rng.u32(..64)).wrapping_add_signed(rng.i64(-1..=1)),
        _ => awkward_u32(rng).into(),
    }
}

/// Usually one change, and now and then many.
fn repeats(rng: &mut Rng) -> std::ops::Range<u32> {
    0..1 << (rng.u32(..6).saturating_sub(2))
}

/// Changes a few words, in place.
pub fn mutate_words(rng: &mut Rng, words: &mut [u32]) {
    for _ in repeats(rng) {
        let Some(at) = rng.choice(0..words.len()) else {
            return;
        };
        words[at] = match rng.u8(..5) {
            0 => words[at] ^ 1 << rng.u32(..32),
            1 => words[at].wrapping_add_signed(rng.i32(-4..=4)),
            2 => words[rng.usize(..words.len())],
            _ => awkward_u32(rng),
        };
    }
}

/// Changes a few bytes, or fields of either byte order, in place.
pub fn mutate_bytes(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in repeats(rng) {
        let Some(at) = rng.choice(0..bytes.len()) else {
            return;
        };
        let width = (1 << rng.u8(..4)).min(bytes.len() - at);
        let start = if rng.bool() { at - at % width } else { at };
        let field = &mut bytes[start..][..width];
        match rng.u8(..5) {
            0 => field[0] ^= 1 << rng.u8(..8),
            1 => field[0] = field[0].wrapping_add_signed(rng.i8(-4..=4)),
            2 => field.copy_from_slice(&awkward_u64(rng).to_be_bytes()[8 - width..]),
            _ => field.copy_from_slice(&awkward_u64(rng).to_le_bytes()[..width]),
        }
    }
}

/// Drops, repeats or swaps a few items, or cuts the list short.
pub fn mutate_list<T: Clone>(rng: &mut Rng, items: &mut Vec<T>) {
    for _ in repeats(rng) {
        let Some(at) = rng.choice(0..items.len()) else {
            return;
        };
        let other = rng.usize(..items.len());
        match rng.u8(..7) {
            0 | 1 => {
                items.remove(at);
            }
            2 | 3 => items.insert(other, items[at].clone()),
            4 | 5 => items.swap(at, other),
            _ => items.truncate(at),
        }
    }
}

/// Changes a few of the words and signs in a text. `vocabulary` adds words that mean something to
/// its reader.
pub fn mutate_text(rng: &mut Rng, text: &str, vocabulary: &[&str]) -> String {
    const SIGNS: [&str; 16] = [
        "", "\0", "\n", "\"", "\\", "-", ",", "=", ":", "[", "]", "{", "}", "é", "1e999",
        "\u{feff}",
    ];
    let breaks = text
        .match_indices(|c: char| !c.is_alphanumeric())
        .flat_map(|(at, sign)| [at, at + sign.len()]);
    let breaks: Vec<_> = [0].into_iter().chain(breaks).chain([text.len()]).collect();
    let mut pieces: Vec<_> = breaks
        .windows(2)
        .map(|ends| text[ends[0]..ends[1]].to_owned())
        .collect();
    pieces.retain(|piece| !piece.is_empty());
    for _ in repeats(rng) {
        let Some(at) = rng.choice(0..pieces.len()) else {
            break;
        };
        match rng.u8(..4) {
            0 => mutate_list(rng, &mut pieces),
            1 => pieces[at] = awkward_u64(rng).to_string(),
            2 => pieces[at] = rng.choice(vocabulary).unwrap_or(&"").to_string(),
            _ => pieces[at] = SIGNS[rng.usize(..SIGNS.len())].to_owned(),
        }
    }
    pieces.concat()
}
