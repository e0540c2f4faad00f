//! Changes to a scene's commands.

use std::ops::Range;

use despina_fuzz::{Rng, mutate_list, mutate_words};
use despina_wire::neptune::calls::{self, Visitor, device_context as context};
use despina_wire::neptune::{Call, CommandType, Reader};

use super::scenes::Words;

/// The places of a header's words.
const KIND: usize = 0;
const FLAGS: usize = 1;
const OBJECT: usize = 2;
const SIZE: usize = 4;
const BODY: usize = 6;
/// Most commands have all but their data in these.
const ARGUMENTS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shaders {
    Kept,
    Mutated,
}

fn shader_in(command: &[u32]) -> Option<Range<usize>> {
    let start = command
        .iter()
        .position(|word| word.to_le_bytes() == *b"DXBC")?;
    Some(
        start
            ..command
                .len()
                .min(start + *command.get(start + 6)? as usize / 4),
    )
}

struct Decodes<'a>(Reader<'a>);

impl<'a> Visitor<'a> for Decodes<'a> {
    type Output = bool;

    fn visit<C: Call<'a>>(mut self) -> bool {
        C::decode(&mut self.0).is_ok()
    }
}

/// A call that does not decode ends its context, and with that the case. So most such changes are
/// taken back.
fn usually_decodable(
    rng: &mut Rng,
    command: &mut Words,
    change: impl FnOnce(&mut Rng, &mut Words),
) {
    let original = command.clone();
    change(rng, command);
    let kind = CommandType(command[KIND]);
    if !calls::visit(kind, Decodes(Reader::new(&command[BODY..]))).unwrap_or(kind.is_transport())
        && rng.u8(..16) > 0
    {
        *command = original;
    }
}

/// Changes one command, but neither its length nor its kind.
pub(super) fn mutate_in_place(rng: &mut Rng, commands: &mut [Words], shaders: Shaders) {
    let (Some(at), Some(other)) = (rng.choice(0..commands.len()), rng.choice(0..commands.len()))
    else {
        return;
    };
    let donor = commands[other].clone();
    usually_decodable(rng, &mut commands[at], |rng, command| {
        change_a_field(rng, command, &donor, shaders)
    });
}

fn change_a_field(rng: &mut Rng, command: &mut [u32], donor: &[u32], shaders: Shaders) {
    let shader = shader_in(command)
        .filter(|_| shaders == Shaders::Kept)
        .map(|at| (command[at.clone()].to_vec(), at));
    let end = if rng.u8(..4) == 0 {
        command.len()
    } else {
        command.len().min(BODY + ARGUMENTS)
    };
    match (rng.u8(..64), rng.choice(BODY..end)) {
        (0, _) if rng.bool() => mutate_words(rng, &mut command[SIZE..=SIZE]),
        (1, _) => command[FLAGS] ^= 1,
        (2..5, _) | (_, None) => command[OBJECT] = donor[rng.usize(OBJECT..donor.len())],
        // Another object's id, more often than not.
        (5..14, Some(word)) => {
            command[word] = donor[rng.choice([OBJECT, donor.len() - 2]).unwrap()]
        }
        // Any format, and any value of the other enumerations.
        (14..24, Some(word)) => command[word] = rng.u32(..120),
        (24..32, Some(word)) => command[word] = rng.u32(..10),
        _ => mutate_words(rng, &mut command[BODY..end]),
    }
    if let Some((code, at)) = shader {
        command[at].copy_from_slice(&code);
    }
}

pub(super) fn mutate(rng: &mut Rng, commands: &mut Vec<Words>, shaders: Shaders) {
    for _ in 0..rng.u32(1..=2 + u32::try_from(commands.len()).unwrap() / 8) {
        match (rng.u8(..24), rng.choice(0..commands.len())) {
            (0, _) => mutate_list(rng, commands),
            // A neighbour in its interface, which often takes much the same arguments.
            (1, Some(at)) => usually_decodable(rng, &mut commands[at], |rng, command| {
                command[KIND] = command[KIND].wrapping_add_signed(rng.i32(-3..=3));
            }),
            _ => mutate_in_place(rng, commands, shaders),
        }
    }
}

/// Takes out the guest's waits for itself, which nothing but the guest can end.
pub(super) fn remove_waits(commands: &mut Vec<Words>) {
    const WAITS: [CommandType; 2] = [CommandType::WAIT_VQ_SEQNO, CommandType::WAIT_PEER];
    commands.retain(|command| !WAITS.contains(&CommandType(command[KIND])));
}

/// Takes out all that is valid, but could take any time: those waits, huge draws and dispatches,
/// and those whose size only the GPU knows.
pub(super) fn bound(commands: &mut Vec<Words>) {
    remove_waits(commands);
    const UNBOUNDED: [CommandType; 3] = [
        context::DrawInstancedIndirect::TYPE,
        context::DrawIndexedInstancedIndirect::TYPE,
        context::DispatchIndirect::TYPE,
    ];
    commands.retain(|command| !UNBOUNDED.contains(&CommandType(command[KIND])));
    for command in commands {
        if command[KIND] == context::SOSetTargets::TYPE.0 {
            // An offset is also how much `DrawAuto` draws. The last word is the last of them.
            if let Some(offset) = command[BODY..].last_mut() {
                *offset = offset.wrapping_add(1).min(1 << 14).wrapping_sub(1);
            }
        }
        let limits: &[u32] = match CommandType(command[KIND]) {
            context::Draw::TYPE | context::DrawIndexed::TYPE => &[1024],
            context::DrawInstanced::TYPE | context::DrawIndexedInstanced::TYPE => &[64, 64],
            context::Dispatch::TYPE => &[64, 64, 2],
            _ => &[],
        };
        for (count, limit) in command[BODY..].iter_mut().zip(limits) {
            *count = (*count).min(*limit);
        }
    }
}
