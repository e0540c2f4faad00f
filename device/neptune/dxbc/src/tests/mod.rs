//! Each kind of refusal beside what is just allowed, and each kind of rewriting.

mod assemble;
mod bounds;
mod containers;
mod programs;
mod rewriting;

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use despina_fuzz::{fuzz, mutate_bytes, mutate_words};
use zerocopy::IntoBytes;

use crate::Processor::{Cpu, Gpu};
use crate::format::code::Code;
use crate::format::container::Container;
use crate::format::reader::to_words;
use crate::{
    Capture, ShaderError, Stage, prepare_input_signature, prepare_shader, prepare_stream_output,
    seal,
};

fn check_shader(bytes: &[u8], stage: Stage) -> Result<(), ShaderError> {
    prepare_shader(bytes, stage, Gpu)?;
    Ok(())
}

/// The compiled shaders of the renderer's tests, each with its stage.
fn our_shaders() -> Vec<(Stage, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/shaders");
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "dxbc"))
        .collect();
    paths.sort();

    let mut shaders = Vec::new();
    for path in paths {
        let bytes = fs::read(path).unwrap();
        let container = Container::read(&bytes).unwrap();
        let stage = Code::read(&container).unwrap().stage;
        shaders.push((stage, bytes));
    }
    shaders
}

#[test]
fn a_compiled_shader_passes_only_when_whole() {
    for (stage, bytes) in our_shaders() {
        assert_eq!(check_shader(&bytes, stage), Ok(()));
        assert!(prepare_shader(&bytes, stage, Cpu).is_ok());
        assert!((0..bytes.len()).all(|size| check_shader(&bytes[..size], stage).is_err()));
    }
}

#[test]
fn a_compiled_shader_goes_to_dxvk_as_it_is() {
    // The geometry shader reads a clip distance, which needs rewriting.
    for (stage, bytes) in our_shaders()
        .into_iter()
        .filter(|(stage, _)| *stage != Stage::Geometry)
    {
        assert!(
            matches!(prepare_shader(&bytes, stage, Gpu), Ok(Cow::Borrowed(_))),
            "a {stage:?} shader was rewritten"
        );
    }
}

#[test]
fn the_hash_is_the_compilers() {
    for (_, bytes) in our_shaders() {
        let mut sealed = to_words(&bytes);
        sealed[1..5].fill(0);
        seal(&mut sealed);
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
        let mut words = to_words(original);
        if rng.bool() {
            mutate_words(rng, &mut words);
        } else {
            mutate_bytes(rng, words.as_mut_bytes());
        }
        let bytes = words.as_bytes();
        if let Ok(rewritten) = prepare_shader(bytes, *stage, Gpu) {
            assert_eq!(
                prepare_shader(&rewritten, *stage, Gpu).as_ref(),
                Ok(&rewritten),
                "rewriting left something to rewrite"
            );
        }
        if let Ok(bounded) = prepare_shader(bytes, *stage, Cpu) {
            assert_eq!(check_shader(&bounded, *stage), Ok(()));
        }
        if let Ok(prepared) = prepare_input_signature(bytes) {
            assert!(Container::read(&prepared).is_ok());
        }
        if let Ok(prepared) = prepare_stream_output(bytes, &capture, Gpu) {
            assert!(Container::read(&prepared).is_ok());
        }
    });
}
