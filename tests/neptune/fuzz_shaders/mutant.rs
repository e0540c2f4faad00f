//! A shader taken apart, so that a mutation can leave its lengths right and reach past the first
//! checks.

use despina_dxbc::seal;
use despina_fuzz::{Rng, mutate_list, mutate_words};

const HEADER_WORDS: usize = 8;
const OPCODE: u32 = 0x7ff;
const OPCODE_COUNT: u32 = 235;
const LOOP: u32 = 48;
const DECLARE_SHARED_MEMORY: [u32; 2] = [159, 160];
const CUSTOM_DATA: u32 = 53;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Pixel,
    Vertex,
    Geometry,
    Hull,
    Domain,
    Compute,
}

#[derive(Clone, Default)]
pub(crate) struct Mutant {
    /// The tag and the body of each.
    signatures: Vec<(u32, Vec<u32>)>,
    version: u32,
    instructions: Vec<Vec<u32>>,
}

fn tag(text: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*text)
}

fn length(words: &[u32]) -> u32 {
    words.len().try_into().unwrap()
}

impl Mutant {
    /// The signatures are each a tag and a body.
    pub(crate) fn new(
        stage: Stage,
        signatures: Vec<(u32, Vec<u32>)>,
        instructions: Vec<Vec<u32>>,
    ) -> Self {
        Self {
            signatures,
            version: (stage as u32) << 16 | 0x50,
            instructions,
        }
    }

    pub(super) fn of(container: &[u32]) -> Self {
        let mut shader = Self::default();
        for &offset in &container[HEADER_WORDS..][..container[HEADER_WORDS - 1] as usize] {
            let [tag, size, rest @ ..] = &container[offset as usize / 4..] else {
                panic!("a chunk is cut short")
            };
            let body = &rest[..*size as usize / 4];
            match &tag.to_le_bytes() {
                b"SHDR" | b"SHEX" => shader.take_code(body),
                [_, b'S', b'G', _] | b"PCSG" => shader.signatures.push((*tag, body.to_vec())),
                _ => {}
            }
        }
        shader
    }

    fn take_code(&mut self, body: &[u32]) {
        self.version = body[0];
        let mut code = &body[2..body[1] as usize];
        while let Some(token) = code.first() {
            let length = if token & OPCODE == CUSTOM_DATA {
                code[1]
            } else {
                token >> 24 & 0x7f
            };
            self.instructions
                .push(code.split_off(..length as usize).unwrap().to_vec());
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        use Stage::*;
        [Pixel, Vertex, Geometry, Hull, Domain, Compute][self.version as usize >> 16]
    }

    /// No check can tell whether a loop ends, or whether an address in shared memory stays within
    /// it.
    pub(super) fn is_safe_to_run(&self) -> bool {
        let mut opcodes = self
            .instructions
            .iter()
            .map(|instruction| instruction[0] & OPCODE);
        !opcodes.any(|opcode| opcode == LOOP || DECLARE_SHARED_MEMORY.contains(&opcode))
    }

    pub(super) fn mutate(&mut self, rng: &mut Rng, donor: &Self) {
        let Some(at) = rng.choice(0..self.instructions.len()) else {
            return;
        };
        let instruction = &mut self.instructions[at];
        let word = rng.usize(..instruction.len());
        match rng.u8(..10) {
            0 => mutate_words(rng, instruction),
            1 => instruction[0] = instruction[0] & !OPCODE | rng.u32(..OPCODE_COUNT),
            // These bits hold an operand's components and kind, an opcode's controls, or a small
            // index.
            2 | 3 => instruction[word] ^= 1 << rng.u32(..20),
            4 => instruction[word] = instruction[word].wrapping_add_signed(rng.i32(-2..=2)),
            5 => mutate_list(rng, &mut self.instructions),
            6 => self
                .instructions
                .splice(at..at, rng.choice(&donor.instructions).cloned())
                .for_each(drop),
            7 => {
                for signature in self.signatures.iter_mut() {
                    donor.offer(rng, signature);
                }
            }
            _ => {
                let Some((_, body)) = rng.choice(&mut self.signatures) else {
                    return;
                };
                match rng.choice(0..body.len()).filter(|_| rng.bool()) {
                    Some(word) => body[word] ^= 1 << rng.u32(..12),
                    None => mutate_words(rng, body),
                }
            }
        }
    }

    fn offer(&self, rng: &mut Rng, (tag, body): &mut (u32, Vec<u32>)) {
        if let Some((_, own)) = self
            .signatures
            .iter()
            .find(|(own, _)| own == tag)
            .filter(|_| rng.bool())
        {
            body.clone_from(own);
        }
    }

    /// As Triton makes one: the signatures and the code, and nothing else.
    pub(crate) fn container(&self) -> Vec<u32> {
        let code = self.instructions.concat();
        let code = (
            tag(b"SHEX"),
            [&[self.version, length(&code) + 2], &code[..]].concat(),
        );
        let chunks: Vec<_> = self.signatures.iter().chain([&code]).collect();
        let mut words = vec![
            tag(b"DXBC"),
            0,
            0,
            0,
            0,
            1,
            0,
            chunks.len().try_into().unwrap(),
        ];
        words.resize(HEADER_WORDS + chunks.len(), 0);
        for (place, (tag, body)) in chunks.into_iter().enumerate() {
            words[HEADER_WORDS + place] = 4 * length(&words);
            words.extend([*tag, 4 * length(body)].iter().chain(body));
        }
        words[HEADER_WORDS - 2] = 4 * length(&words);
        seal(&mut words);
        words
    }
}
