//! Mutated shaders on real DXVK. Each is refused, or is compiled and run.

pub(crate) mod mutant;
pub(crate) mod runner;

use std::path::{Path, PathBuf};
use std::{env, fs};

use despina_fuzz::{Rng, fuzz};
use despina_test_support::{TestGuest, shaders, to_words};
use despina_wire::neptune::HResult;
use despina_wire::neptune::types::SoDeclarationEntry;
use mutant::{Mutant, Stage};
use runner::ShaderRunner;
use zerocopy::IntoBytes;

/// DXVK keeps each shader that it has compiled for as long as its device.
const CASES_PER_DEVICE: u32 = 500;

/// Ours, and those in the folder that `DESPINA_FUZZ_SHADERS` names.
fn originals() -> Vec<Vec<u32>> {
    let ours = ["tests/shaders", "guest/test-image/shaders"]
        .map(|it| Path::new(env!("CARGO_MANIFEST_DIR")).join(it));
    let folders = ours
        .into_iter()
        .chain(env::var_os("DESPINA_FUZZ_SHADERS").map(PathBuf::from));
    let files = folders
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|ending| ending == "dxbc"))
        .filter(|path| !path.ends_with("quads.endless_ps.dxbc"))
        .collect();
    files.sort();
    files
        .iter()
        .map(|path| to_words(&fs::read(path).unwrap()))
        .collect()
}

fn position() -> SoDeclarationEntry<'static> {
    SoDeclarationEntry {
        semantic_name: "SV_Position".into(),
        component_count: 4,
        ..Default::default()
    }
}

fn some_entry(rng: &mut Rng) -> SoDeclarationEntry<'static> {
    let start_component = rng.u8(..4);
    let names = ["SV_Position", "TEXCOORD", "SV_ClipDistance"];
    SoDeclarationEntry {
        stream: rng.u32(..8).saturating_sub(6),
        semantic_name: rng
            .choice(names)
            .filter(|_| rng.u8(..8) > 0)
            .map(Into::into)
            .unwrap_or_default(),
        semantic_index: 0,
        start_component,
        component_count: rng.u8(1..=4 - start_component),
        output_slot: rng.u8(..2),
    }
}

#[test]
fn fuzz_shaders() {
    crate::fuzz::alone_on_lavapipe(try_mutants);
}

fn try_mutants() {
    let guest = TestGuest::default();
    let mut originals = originals()
        .iter()
        .map(|words| Mutant::of(words))
        .collect::<Vec<_>>();
    originals.extend(crate::rewritten_shaders::samples());
    let mut runner = ShaderRunner::new(&guest);
    let mut cases = 0_u32;
    let mut accepted = 0;
    fuzz(100, |rng| {
        let [mut shader, donor] = [(); 2].map(|()| rng.choice(&originals).unwrap().clone());
        for _ in 0..rng.u8(1..=2) {
            shader.mutate(rng, &donor);
        }
        let streams = matches!(
            shader.stage(),
            Stage::Vertex | Stage::Domain | Stage::Geometry
        ) && rng.u8(..4) == 0;
        let (stage, entry_count) = if streams {
            (Stage::Geometry, rng.u8(1..4))
        } else {
            (shader.stage(), 0)
        };
        let entries: Vec<_> = (0..entry_count).map(|_| some_entry(rng)).collect();
        match runner::create(
            &mut runner.canvas.device,
            stage,
            shader.container().as_bytes(),
            &entries,
        ) {
            Ok(id) => {
                accepted += 1;
                runner.run(stage, id, shader.is_safe_to_run().into());
            }
            Err(result) => assert_eq!(result, HResult::INVALID_ARG),
        }
        cases += 1;
        if cases.is_multiple_of(CASES_PER_DEVICE) {
            runner.canvas.device.process().end().unwrap();
            runner = ShaderRunner::new(&guest);
        }
    });
    println!("{accepted} were accepted");
}

#[test]
fn sound_shaders_run_in_their_own_stage_only() {
    let mut runner = ShaderRunner::new(&TestGuest::default());
    for original in originals() {
        let stage = Mutant::of(&original).stage();
        let bare = Mutant::of(&original).container();
        let other = if stage == Stage::Pixel {
            Stage::Vertex
        } else {
            Stage::Pixel
        };
        assert_eq!(
            runner::create(&mut runner.canvas.device, other, original.as_bytes(), &[]),
            Err(HResult::INVALID_ARG)
        );
        runner::create(&mut runner.canvas.device, stage, original.as_bytes(), &[]).unwrap();
        let shader =
            runner::create(&mut runner.canvas.device, stage, bare.as_bytes(), &[]).unwrap();
        runner.run(stage, shader, 1);
    }
}

#[test]
fn a_buffer_of_stream_output_takes_a_bounded_part_of_one_stream() {
    let mut runner = ShaderRunner::new(&TestGuest::default());
    let gap = SoDeclarationEntry {
        component_count: 254,
        ..Default::default()
    };
    let mut create = |entries: &[_]| {
        runner::create(
            &mut runner.canvas.device,
            Stage::Geometry,
            shaders::COVER,
            entries,
        )
        .map(drop)
    };
    assert_eq!(create(&[gap, gap, position()]), Ok(()));
    assert_eq!(
        create(&[gap, gap, position(), position()]),
        Err(HResult::INVALID_ARG)
    );
    assert_eq!(
        create(&[
            position(),
            SoDeclarationEntry {
                stream: 1,
                ..position()
            }
        ]),
        Err(HResult::INVALID_ARG)
    );
}
