//! Each kind of refusal, beside what is just allowed.

mod assemble;
mod containers;
mod programs;

use std::fs;
use std::path::Path;

use despina_fuzz::{fuzz, mutate_bytes, mutate_words};
use zerocopy::IntoBytes;

use super::container::Container;
use super::program::Code;
use super::*;

fn our_shaders() -> Vec<(Stage, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/shaders");
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "dxbc"));
    files.sort();
    let with_stage = |bytes: Vec<u8>| (Code::read(&Container::read(&bytes).unwrap()).unwrap().stage, bytes);
    files.iter().map(|path| with_stage(fs::read(path).unwrap())).collect()
}

#[test]
fn a_compiled_shader_passes_only_when_whole() {
    for (stage, bytes) in our_shaders() {
        assert_eq!(check_shader(&bytes, stage), Ok(()));
        assert!((0..bytes.len()).all(|size| check_shader(&bytes[..size], stage).is_err()));
    }
}

#[test]
fn fuzz_dxbc() {
    let shaders = our_shaders();
    let capture = [Capture { stream: 0, name: b"TEXCOORD", index: 0, first_component: 1, component_count: 2 }];
    fuzz(20_000, |rng| {
        let (stage, original) = rng.choice(&shaders).unwrap();
        let mut words: Vec<_> = original.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        if rng.bool() {
            mutate_words(rng, &mut words);
        } else {
            mutate_bytes(rng, words.as_mut_bytes());
        }
        let bytes = words.as_bytes();
        for result in [check_shader(bytes, *stage), check_input_signature(bytes), check_stream_output(bytes, &capture)]
        {
            assert!(result.err().is_none_or(|malformed| malformed.offset <= bytes.len()), "{result:?}");
        }
    });
}
