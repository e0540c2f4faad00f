//! The sound card.

use std::io;
use std::sync::Arc;

use despina_vmm::AudioOutput;

use super::fuzz_sessions;
use crate::sound::Card;
use crate::{Bench, noise, wait_for};

const SOUND: u8 = 6;

/// The buffers are so short that one tick goes round them.
fn playing(bench: &Bench) {
    let card = Card::start(bench);
    let samples = bench.place(&noise(256)[..]);
    let positions = bench.allocate(4096);
    for (node, verb) in [
        (0, 0xf_0004),
        (2, 0xf_0009),
        (3, 0xf_0200),
        (2, 0x2_0011),
        (3, 0x7_0740),
    ] {
        card.ask(node, verb);
    }
    bench.put(card.bar + 0x70, &(positions | 1));
    card.play(&[[samples, 100], [samples + 100, 1 << 32 | 156]], 1 << 20);
    let mut position = 0;
    for _ in 0..2 {
        position = wait_for("a tick", || {
            Some(bench.get::<u32>(positions + 32)).filter(|&now| now != position)
        });
        bench.put(card.bar + 0x103, &4_u8);
    }
    bench.put(card.bar + 0x100, &0x0450_0004_u32);
}

#[test]
fn fuzz_sound() {
    let bench = Bench::bare(|hardware, _| {
        hardware.audio_output = Some(Arc::new(AudioOutput::new(io::sink()).unwrap()))
    });
    fuzz_sessions(bench, 100, &[playing], |bench| {
        // It is only reset when it has been running.
        bench.put(bench.enable(SOUND) + 8, &1_u32);
        assert_eq!(Card::start(bench).ask(1, 0xf_2000), 0x1af4_0011);
    });
}
