//! Each kind of refusal beside what is just allowed, and each kind of mending.

mod assemble;
mod containers;
mod mending;
mod programs;

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use despina_fuzz::{fuzz, mutate_bytes, mutate_words};
use zerocopy::IntoBytes;

use super::container::Container;
use super::program::Code;
use super::*;

fn check_shader(bytes: &[u8], stage: Stage) -> Result<(), ShaderError> {
    prepare_shader(bytes, stage).map(drop)
}

fn our_shaders() -> Vec<(Stage, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/shaders");
    let mut files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "dxbc"));
    files.sort();
    let with_stage = |bytes: Vec<u8>| {
        (
            Code::read(&Container::read(&bytes).unwrap()).unwrap().stage,
            bytes,
        )
    };
    files
        .iter()
        .map(|path| with_stage(fs::read(path).unwrap()))
        .collect()
}

#[test]
fn a_compiled_shader_passes_only_when_whole() {
    for (stage, bytes) in our_shaders() {
        assert_eq!(check_shader(&bytes, stage), Ok(()));
        assert!((0..bytes.len()).all(|size| check_shader(&bytes[..size], stage).is_err()));
    }
}

#[test]
fn a_compiled_shader_goes_to_dxvk_as_it_is() {
    // The geometry shader reads a clip distance, which needs mending.
    for (stage, bytes) in our_shaders()
        .into_iter()
        .filter(|(stage, _)| *stage != Stage::Geometry)
    {
        assert!(
            matches!(prepare_shader(&bytes, stage), Ok(Cow::Borrowed(_))),
            "a {stage:?} shader was rewritten"
        );
    }
}

#[test]
fn the_hash_is_the_compilers() {
    for (_, bytes) in our_shaders() {
        let mut sealed = reader::to_words(&bytes);
        sealed[1..5].fill(0);
        hash::seal(&mut sealed);
        assert_eq!(sealed.as_bytes(), bytes);
    }
}

#[test]
fn fuzz_dxbc() {
    let shaders = our_shaders();
    let capture = [Capture {
        stream: 0,
        name: b"TEXCOORD",
        index: 0,
        first_component: 1,
        component_count: 2,
    }];
    fuzz(20_000, |rng| {
        let (stage, original) = rng.choice(&shaders).unwrap();
        let mut words: Vec<_> = original
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word))
            .collect();
        if rng.bool() {
            mutate_words(rng, &mut words);
        } else {
            mutate_bytes(rng, words.as_mut_bytes());
        }
        let bytes = words.as_bytes();
        if let Ok(mended) = prepare_shader(bytes, *stage) {
            assert_eq!(
                prepare_shader(&mended, *stage).as_ref(),
                Ok(&mended),
                "mending left something to mend"
            );
        }
        for result in [
            prepare_input_signature(bytes).map(Cow::Owned),
            prepare_stream_output(bytes, &capture),
        ] {
            assert!(
                result.is_err() || result.is_ok_and(|prepared| Container::read(&prepared).is_ok())
            );
        }
    });
}
