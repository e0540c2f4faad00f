//! Requests that press keys and move the pointer.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use despina_viewer::{keys, tablet_position};
use despina_vmm::usb::{Buttons, Key, Locks, Pointer};

use super::Button;
use super::waits::Waiter;

/// For the guest to read one combination.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// Keys that are held together.
type Combination = Vec<Key>;

pub(super) fn named(combinations: &[String]) -> Result<Vec<Combination>> {
    let parse = |text: &String| match keys::named(text) {
        Ok(key) => Ok(vec![key]),
        Err(_) => text.split(['+', '-']).map(keys::named).collect(),
    };
    combinations
        .iter()
        .map(parse)
        .collect::<Result<_, _>>()
        .map_err(|mistake| anyhow!(mistake))
}

pub(super) fn typing(text: impl Iterator<Item = char>, locks: Locks) -> Result<Vec<Combination>> {
    let combination = |character| {
        keys::combination(character, locks)
            .with_context(|| format!("a US keyboard has no {character:?}"))
    };
    text.filter(|&character| character != '\r')
        .map(combination)
        .collect()
}

/// Returns when the guest has read them all.
pub(super) fn press(waiter: &Waiter<'_>, combinations: &[Combination]) -> Result<()> {
    let keyboard = &waiter.console.usb.keyboard;
    for combination in combinations {
        let changes = combination
            .iter()
            .map(|key| (key, true))
            .chain(combination.iter().rev().map(|key| (key, false)));
        // No key stays down, even if a change is lost.
        changes
            .map(|(key, is_down)| keyboard.set(*key, is_down))
            .fold(Ok(()), Result::and)?;
        waiter.until("the guest to read its keyboard", PATIENCE, || {
            (keyboard.waiting() == 0).then_some(())
        })?;
    }
    Ok(())
}

pub(super) fn point(
    waiter: &Waiter<'_>,
    pixel: [u32; 2],
    click: Option<Button>,
    hold: Option<Button>,
    wheel: i8,
) -> Result<()> {
    let picture = waiter
        .console
        .screen
        .shown()
        .picture
        .context("the screen is off, so it has no pixels to point at")?;
    let [width, height] = [picture.rows().width, picture.rows().height];
    ensure!(
        pixel[0] < width && pixel[1] < height,
        "that is outside the screen, which is {width}x{height}"
    );
    let report = |down: &[Option<Button>], wheel| {
        let [left, right, middle] = [Button::Left, Button::Right, Button::Middle]
            .map(|button| down.contains(&Some(button)));
        let position = tablet_position(pixel, [width, height]);
        waiter.console.usb.tablet.set(Pointer {
            position,
            buttons: Buttons {
                left,
                right,
                middle,
            },
            wheel,
        })
    };
    report(&[hold], 0)?;
    if click.is_some() {
        report(&[hold, click], 0).and(report(&[hold], 0))?;
    }
    if wheel != 0 {
        report(&[hold], wheel)?;
    }
    Ok(())
}
