//! The sound card.

use std::io;
use std::sync::Arc;

use despina_vmm::AudioOutput;

use super::fuzz_sessions;
use crate::sound_driver::{Card, STEREO_FORMAT, SUBSYSTEM_ID, hda, node, output, parameter, verb};

use crate::{SOUND, TestMachine, random_bytes, wait_for};

/// The buffers are so short that one tick goes round them.
fn playing(machine: &TestMachine) {
    let card = Card::start(machine);
    let samples = machine.place(&random_bytes(256)[..]);
    let positions = machine.allocate(4096);
    for (node, verb) in [
        (node::ROOT, verb::GET_PARAMETER | parameter::NODE_COUNT),
        (
            node::CONVERTER,
            verb::GET_PARAMETER | parameter::WIDGET_CAPABILITIES,
        ),
        (node::PIN, verb::GET_CONNECTIONS),
        (node::CONVERTER, verb::SET_FORMAT | STEREO_FORMAT),
        (node::PIN, verb::SET_PIN_CONTROL | 0x40),
    ] {
        card.ask(node, verb);
    }
    machine.put(card.bar + hda::DPLBASE, &(positions | 1));
    card.play(
        &[
            [samples, 100],
            [samples + 100, output::INTERRUPT_AT_END | 156],
        ],
        1 << 20,
    );
    let mut position = 0;
    for _ in 0..2 {
        position = wait_for("a tick", || {
            Some(machine.get::<u32>(positions + 32)).filter(|&now| now != position)
        });
        machine.put(card.bar + output::STATUS, &4_u8);
    }
    card.stop();
}

#[test]
fn fuzz_sound() {
    let machine = TestMachine::bare(|hardware, _| {
        hardware.audio_output = Some(Arc::new(AudioOutput::new(io::sink()).unwrap()))
    });
    fuzz_sessions(machine, 100, &[playing], |machine| {
        // It is only reset when it has been running.
        machine.put(machine.enable(SOUND) + hda::GCTL, &1_u32);
        assert_eq!(
            Card::start(machine).ask(node::FUNCTION_GROUP, verb::GET_SUBSYSTEM_ID),
            SUBSYSTEM_ID
        );
    });
}
