//! A fuzz target for the reader of captures and of bare streams.

use anyhow::Result;
use despina_fuzz::{fuzz, mutate_bytes, mutate_list};
use despina_wire::neptune::transport::WireVersion;
use zerocopy::IntoBytes;

use super::source::{Item, Source};

const CAPTURE: &[u8] = include_bytes!("../../tests/stored/cubes-format-1.capture");

fn read(file: &[u8], wire_version: WireVersion) -> Result<Vec<Item>> {
    let mut source = Source::open(file, wire_version)?;
    let items = std::iter::from_fn(|| source.next().transpose()).collect::<Result<_>>()?;
    assert_eq!(source.offset, file.len() as u64);
    Ok(items)
}

#[test]
fn fuzz_captures() {
    let items = read(CAPTURE, WireVersion::V1).unwrap();
    let starts = Vec::from_iter(
        items
            .iter()
            .map(|item| usize::try_from(item.offset).unwrap()),
    );
    let ends = [&[0], &starts[..], &[CAPTURE.len()]].concat();
    let capture = Vec::from_iter(
        ends.windows(2)
            .map(|ends| CAPTURE[ends[0]..ends[1]].to_vec()),
    );
    let stream = Vec::from_iter(items.iter().map(|item| item.words.as_bytes().to_vec()));
    fuzz(3000, |rng| {
        // By records, or most changes would land in the few that hold shaders and pixels.
        let mut parts = if rng.bool() {
            capture.clone()
        } else {
            stream.clone()
        };
        let at = rng.usize(..parts.len());
        mutate_bytes(rng, &mut parts[at]);
        match rng.u8(..8) {
            0 => mutate_list(rng, &mut parts[at]),
            1 => mutate_list(rng, &mut parts),
            _ => {}
        }
        let file = parts.concat();
        match read(
            &file,
            if rng.u8(..4) == 0 {
                WireVersion::V2
            } else {
                WireVersion::V1
            },
        ) {
            Ok(items) => {
                for Item { offset, words, .. } in items {
                    let record = &file[usize::try_from(offset).unwrap()..];
                    assert!(
                        record.starts_with(words.as_bytes())
                            || record[8..].starts_with(words.as_bytes())
                    );
                }
            }
            Err(error) => assert!(error.to_string().starts_with("at byte "), "{error:#}"),
        }
    });
}
