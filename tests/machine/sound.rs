//! The sound card.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_test_support::linger;
use despina_viewer::sound::{HostAudio, WavFile};
use despina_vmm::AudioOutput;

use crate::{Bench, is_rerun, noise, rerun, wait_for};

const SOUND: u8 = 6;
const FIRST_OUTPUT: u64 = 0x100;

pub(crate) struct Card<'a> {
    bench: &'a Bench,
    pub(crate) bar: u64,
    rings: [u64; 2],
}

fn with_card() -> Bench {
    Bench::with(|hardware, folder| {
        hardware.audio_output = Some(Arc::new(
            AudioOutput::new(WavFile::new(
                std::fs::File::create(folder.join("sound.wav")).unwrap(),
            ))
            .unwrap(),
        ));
    })
}

impl<'a> Card<'a> {
    pub(crate) fn start(bench: &'a Bench) -> Self {
        let bar = bench.enable(SOUND);
        let rings = [4096; 2].map(|size| bench.allocate(size));
        for reset in [0_u32, 1].iter() {
            bench.put(bar + 8, reset);
        }
        assert_eq!(bench.get::<u16>(bar + 0x0e), 1, "there is one codec");
        bench.put(bar + 0x40, &rings[0]);
        bench.put(bar + 0x50, &rings[1]);
        for reset in [0x8000_u16, 0] {
            bench.put(bar + 0x4a, &reset);
            assert_eq!(bench.get::<u16>(bar + 0x4a), reset);
        }
        // Windows asks for an interrupt only after many responses.
        bench.put(bar + 0x58, &0x00c0_8000_u32);
        for (control, value) in [(0x4c, 2_u8), (0x5c, 3)].iter() {
            bench.put(bar + control, value);
        }
        bench.put(bar + 0x20, &0xc000_00ff_u32);
        Self { bench, bar, rings }
    }

    /// One verb, one interrupt.
    pub(crate) fn ask(&self, node: u32, verb: u32) -> u32 {
        let (bench, index) = (
            self.bench,
            (self.bench.get::<u16>(self.bar + 0x48) + 1) % 256,
        );
        bench.put(self.rings[0] + 4 * u64::from(index), &(node << 20 | verb));
        bench.put(self.bar + 0x48, &index);
        assert!(
            bench.line_is_high(SOUND)
                && bench.get::<u32>(self.bar + 0x24) == 0xc000_0000
                && bench.get::<u16>(self.bar + 0x58) == index
        );
        bench.put(self.bar + 0x5d, &1_u8);
        assert!(!bench.line_is_high(SOUND));
        bench.get(self.rings[1] + 8 * u64::from(index))
    }

    pub(crate) fn play(&self, buffers: &[[u64; 2]], length: u32) {
        let stream = self.bar + FIRST_OUTPUT;
        self.ask(2, 0x7_0650);
        for reset in [1_u8, 0].iter() {
            self.bench.put(stream, reset);
        }
        self.bench.put(
            stream + 8,
            &[length, (buffers.len() - 1).try_into().unwrap()],
        );
        self.bench.put(stream + 0x18, &self.bench.place(buffers));
        self.bench.put(stream, &0x50_0016_u32);
    }
}

#[test]
fn the_codec_has_a_subsystem_id_and_one_path_to_a_line_out() {
    let bench = with_card();
    let card = Card::start(&bench);
    assert!((0..300).all(|_| card.ask(1, 0xf_2000) == 0x1af4_0011));
    assert_eq!(
        [0, 1].map(|node| card.ask(node, 0xf_0001)),
        [0x1af4_0011; 2]
    );
    let parameters = [(0, 4), (1, 4), (1, 5), (2, 9), (2, 10), (3, 9), (3, 14)]
        .map(|(node, id)| card.ask(node, 0xf_0000 | id));
    assert_eq!(
        parameters,
        [0x1_0001, 0x2_0002, 1, 0x11, 0x2_0040, 0x40_0101, 1]
    );
    assert_eq!(
        [
            card.ask(3, 0xf_0200),
            card.ask(2, 0x2_0011),
            card.ask(2, 0xa_0000)
        ],
        [2, 0, 0x11]
    );
    assert_eq!(
        bench.get::<u8>(crate::pci::config(SOUND, 0x3d)),
        1,
        "it has a pin, as it has no MSI"
    );
}

#[test]
fn samples_reach_the_file_in_order_and_no_faster_than_they_would_play() {
    let bench = with_card();
    let samples = noise(19_200);
    let card = Card::start(&bench);
    let buffer = bench.place(&samples[..]);
    let start = Instant::now();
    card.play(&[[buffer, 1000], [buffer + 1000, 1 << 32 | 18_200]], 19_200);
    wait_for("the interrupt", || bench.line_is_high(SOUND).then_some(()));
    assert!(
        start.elapsed() >= Duration::from_millis(99)
            && bench.get::<u32>(card.bar + 0x24) == 0x8000_0010
    );
    bench.put(card.bar + FIRST_OUTPUT, &0x0450_0004_u32);
    assert!(!bench.line_is_high(SOUND) && bench.get::<u32>(card.bar + FIRST_OUTPUT + 4) < 19_200);

    let Bench {
        board,
        hardware,
        folder,
        ..
    } = bench;
    drop((board, hardware));
    let file = std::fs::read(folder.path().join("sound.wav")).unwrap();
    let [whole, data] =
        [8, 44].map(|header| u32::try_from(file.len() - header).unwrap().to_le_bytes());
    let format = b"WAVEfmt \x10\0\0\0\x01\0\x02\0\x80\xbb\0\0\0\xee\x02\0\x04\0\x10\0data";
    assert!(file.starts_with(&[b"RIFF", &whole[..], format, &data, &samples].concat()));
}

#[test]
fn a_stream_whose_buffers_are_empty_or_outside_ram_stops_with_an_error() {
    let bench = with_card();
    for buffer in [[crate::RAM, 0], [0x1000, 4096], [u64::MAX, 4096]] {
        let card = Card::start(&bench);
        card.play(&[buffer], 4096);
        wait_for("the interrupt", || bench.line_is_high(SOUND).then_some(()));
        assert_eq!(
            bench.get::<u32>(card.bar + FIRST_OUTPUT) & 0x1000_0002,
            0x1000_0000
        );
    }
}

#[test]
fn streams_and_commands_wait_for_the_bus_master_bit() {
    let bench = with_card();
    let card = Card::start(&bench);
    card.play(&[[bench.allocate(1 << 20), 1 << 20]], 1 << 20);
    bench.set_bus_master(SOUND, false);
    let progress = || {
        (
            bench.get::<u32>(card.bar + FIRST_OUTPUT + 4),
            bench.get::<u16>(card.bar + 0x58),
        )
    };
    let (position, responses) = progress();
    bench.put(card.bar + 0x48, &(responses + 1));
    linger();
    assert_eq!(progress(), (position, responses));
    bench.set_bus_master(SOUND, true);
    assert_eq!(progress().1, responses + 1);
    wait_for("the stream", || (progress().0 != position).then_some(()));
}

#[test]
fn alsas_default_device_gets_the_samples() {
    if is_rerun() {
        return HostAudio::default().write_all(&noise(192_000)).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let [configuration, heard] = ["alsa.conf", "heard"].map(|name| folder.path().join(name));
    std::fs::write(
        &configuration,
        format!("pcm.default {{ type file; slave.pcm {{ type null }} file {heard:?} }}"),
    )
    .unwrap();
    if despina_test_support::needs("ALSA", std::path::Path::new("/usr/share/alsa").exists()) {
        rerun(&[("ALSA_CONFIG_PATH", configuration.to_str().unwrap())]);
        assert!(std::fs::read(heard).unwrap() == noise(192_000));
    }
}
