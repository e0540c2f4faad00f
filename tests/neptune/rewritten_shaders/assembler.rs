//! Assembles shaders that no compiler would make, from a text much like Microsoft's listings.
//!
//! Statements end at a semicolon. `in`, `out` and `patch` add an element to a signature, as in
//! `in TEXCOORD0 1.xy`. `icb` lists the words of an immediate constant buffer. An operand has no
//! spaces within it.

use crate::fuzz_shaders::mutant::{Mutant, Stage};

type Words = Vec<u32>;

#[rustfmt::skip]
const OPCODES: &[(&str, u32)] = &[
    ("add", 0), ("and", 1), ("emit", 19), ("endif", 21), ("ftou", 28), ("if", 31), ("mad", 50), ("mov", 54),
    ("movc", 55), ("mul", 56), ("ret", 62), ("utof", 86), ("dcl_indexrange", 91), ("dcl_outputtopology", 92),
    ("dcl_inputprimitive", 93), ("dcl_maxout", 94), ("dcl_input", 95), ("dcl_input_sgv", 96), ("dcl_input_siv", 97),
    ("dcl_input_ps", 98), ("dcl_input_ps_sgv", 99), ("dcl_input_ps_siv", 100), ("dcl_output", 101),
    ("dcl_output_siv", 103), ("dcl_temps", 104), ("dcl_indexable_temp", 105), ("hs_decls", 113),
    ("hs_control_point_phase", 114), ("hs_fork_phase", 115), ("hs_join_phase", 116), ("dcl_input_points", 147),
    ("dcl_output_points", 148), ("dcl_domain", 149), ("dcl_partitioning", 150), ("dcl_tessellator_output", 151),
    ("eval_snapped", 203), ("eval_sample_index", 204), ("eval_centroid", 205), ("debug_break", 208),
    ("dcl_constantbuffer", 89), ("dcl_thread_group", 155), ("dcl_uav_typed", 156), ("dcl_tgsm_raw", 159),
    ("dcl_tgsm_structured", 160), ("store_uav_typed", 164), ("ld_raw", 165), ("store_raw", 166),
    ("ld_structured", 167), ("store_structured", 168), ("atomic_umax", 176), ("imm_atomic_exch", 184),
];

/// Words that stand for the controls in an opcode token.
#[rustfmt::skip]
const CONTROLS: &[(&str, u32)] = &[
    ("constant", 1), ("linear", 2), ("centroid", 3), ("noperspective", 4), ("sample", 6), ("nonzero", 1 << 7),
    ("point", 1), ("line", 2), ("triangle", 3), ("trianglestrip", 5), ("isoline", 1), ("tri", 2), ("quad", 3),
    ("integer", 1), ("clockwise", 3),
];

#[rustfmt::skip]
const SYSTEM_VALUES: &[(&str, u32)] = &[
    ("SV_Position", 1), ("SV_ClipDistance", 2), ("SV_CullDistance", 3), ("SV_RenderTargetArrayIndex", 4),
    ("SV_VertexID", 6), ("SV_PrimitiveID", 7), ("SV_IsFrontFace", 9), ("SV_SampleIndex", 10),
];

const FILES: &[(&str, u32)] = &[
    ("r", 0),
    ("v", 1),
    ("o", 2),
    ("x", 3),
    ("cb", 8),
    ("icb", 9),
    ("vicp", 25),
    ("vocp", 26),
    ("vpc", 27),
    ("vDomain", 28),
    ("u", 30),
    ("g", 31),
];

fn find(table: &[(&str, u32)], name: &str) -> Option<u32> {
    table
        .iter()
        .find(|(own, _)| *own == name)
        .map(|&(_, number)| number)
}

fn count<T>(items: &[T]) -> u32 {
    items.len().try_into().unwrap()
}

fn components(names: &str) -> impl Iterator<Item = u32> {
    names
        .chars()
        .map(|name| "xyzw".find(name).unwrap().try_into().unwrap())
}

fn mask(names: &str) -> u32 {
    components(names).map(|component| 1 << component).sum()
}

fn number(text: &str) -> u32 {
    if text.contains('.') {
        text.parse::<f32>().unwrap().to_bits()
    } else {
        text.parse::<i32>().unwrap().cast_unsigned()
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|it: char| it.is_ascii_digit()).len())
}

/// Such as `l(1,2,3,4)`, `-r0.xy`, `x0[2].w` or `v[r0.x+1].xyzw`.
fn operand(text: &str, is_target: bool) -> Words {
    if let Some(values) = text.strip_prefix("l(") {
        let values: Words = values
            .trim_end_matches(')')
            .split(',')
            .map(number)
            .collect();
        return [
            vec![if values.len() == 1 { 0x4001 } else { 0x4002 }],
            values,
        ]
        .concat();
    }
    if let Some(text) = text.strip_prefix('-') {
        let plain = operand(text, false);
        return [&[plain[0] | 1 << 31, 0x41], &plain[1..]].concat();
    }
    let (register, names) = text.rsplit_once('.').unwrap();
    let mut parts = register.split(['[', ']']);
    let (file, first_index) = split_digits(parts.next().unwrap());
    let swizzle: u32 = components(&names.repeat(4))
        .zip(0..4)
        .map(|(component, at)| component << (2 * at))
        .sum();
    let mut words = vec![
        2 | if is_target {
            mask(names) << 4
        } else {
            4 | swizzle << 4
        },
    ];
    words[0] |= find(FILES, file).unwrap() << 12;
    for (index, dimension) in [first_index]
        .into_iter()
        .chain(parts)
        .filter(|it| !it.is_empty())
        .zip(0..)
    {
        words[0] += 1 << 20;
        match index.split_once('+') {
            Some((address, offset)) => {
                words[0] |= 3 << (22 + 3 * dimension);
                words.extend([vec![number(offset)], operand(address, false)].concat());
            }
            None => words.push(number(index)),
        }
    }
    words
}

/// A control may also be given as a number after `#`.
fn instruction(name: &str, arguments: &[&str]) -> Words {
    let mut words = vec![find(OPCODES, name).unwrap_or_else(|| panic!("{name} is no instruction"))];
    for argument in arguments {
        if let Some(control) = find(CONTROLS, argument).or(argument.strip_prefix('#').map(number)) {
            words[0] |= control << 11;
        } else if let Some(word) = find(SYSTEM_VALUES, argument).or(argument.parse().ok()) {
            words.push(word);
        } else {
            words.extend(operand(argument, words.len() == 1 && name != "if"));
        }
    }
    words[0] |= count(&words) << 24;
    words
}

fn immediate_constants(values: &[&str]) -> Words {
    const CUSTOM_DATA: u32 = 53;
    const IMMEDIATE_CONSTANT_BUFFER: u32 = 3 << 11;
    let mut words = vec![CUSTOM_DATA | IMMEDIATE_CONSTANT_BUFFER, count(values) + 2];
    words.extend(values.iter().map(|value| number(value)));
    words
}

/// Each element is a name with its index, and a register with its mask.
fn signature(elements: &[[&str; 2]]) -> Words {
    let (mut words, mut names) = (vec![count(elements), 8], Words::new());
    for [semantic, place] in elements {
        let ((name, index), (register, components)) =
            (split_digits(semantic), place.split_once('.').unwrap());
        let (name_offset, system_value) = (
            8 + 24 * count(elements) + 4 * count(&names),
            find(SYSTEM_VALUES, name),
        );
        words.extend([
            name_offset,
            index.parse().unwrap_or(0),
            system_value.unwrap_or(0),
            3,
            number(register),
        ]);
        words.push(mask(components) * 0x101);
        let mut bytes = name.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
        names.extend(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|word| u32::from_le_bytes(*word)),
        );
    }
    [words, names].concat()
}

pub(crate) fn assemble(stage: Stage, text: &str) -> Mutant {
    let (mut signatures, mut instructions) = ([vec![], vec![], vec![]], Vec::new());
    for statement in text.split(';') {
        let words: Vec<_> = statement
            .split_whitespace()
            .map(|word| word.trim_end_matches(','))
            .collect();
        match words[..] {
            [] => {}
            ["in", semantic, place] => signatures[0].push([semantic, place]),
            ["out", semantic, place] => signatures[1].push([semantic, place]),
            ["patch", semantic, place] => signatures[2].push([semantic, place]),
            ["icb", ref values @ ..] => instructions.push(immediate_constants(values)),
            [name, ref arguments @ ..] => instructions.push(instruction(name, arguments)),
        }
    }
    let tags = [b"ISGN", b"OSGN", b"PCSG"].map(|tag| u32::from_le_bytes(*tag));
    Mutant::new(
        stage,
        tags.into_iter()
            .zip(signatures.map(|it| signature(&it)))
            .collect(),
        instructions,
    )
}
