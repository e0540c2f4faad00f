//! Makes guessing the password slow, without shutting out someone who knows it.
//!
//! After a wrong guess every verdict is delayed, as otherwise silence would be a verdict. The delay
//! grows with the number of clients that wait, so guessing on many connections gains little. It has
//! a limit, so the owner gets in.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const DELAY_FOR_EACH_CLIENT: Duration = Duration::from_secs(1);
/// Also how long a wrong guess is remembered.
const MAX_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Guesses(Mutex<State>);

#[derive(Default)]
struct State {
    last_wrong: Option<Instant>,
    waiting: u32,
}

impl Guesses {
    /// Calls `pause` with the time that must pass before the client learns whether it was right.
    pub(super) fn delay(
        &self,
        is_right: bool,
        pause: impl FnOnce(Duration) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut state = self.0.lock();
        if !is_right {
            state.last_wrong = Some(Instant::now());
        } else if state
            .last_wrong
            .is_none_or(|time| time.elapsed() > MAX_DELAY)
        {
            return Ok(());
        }
        state.waiting += 1;
        let delay = MAX_DELAY.min(DELAY_FOR_EACH_CLIENT * state.waiting);
        drop(state);
        let outcome = pause(delay);
        self.0.lock().waiting -= 1;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each guesses while all before it still wait. Records their delays in seconds.
    fn guess_together(
        guesses: &Guesses,
        are_right: &[bool],
        delays: &mut Vec<u64>,
    ) -> io::Result<()> {
        let Some((is_right, others)) = are_right.split_first() else {
            return Ok(());
        };
        guesses.delay(*is_right, |delay| {
            delays.push(delay.as_secs());
            guess_together(guesses, others, delays)
        })
    }

    #[test]
    fn guessers_slow_each_other_and_the_owner_waits_a_limited_time() {
        let guesses = Guesses::default();
        let mut delays = Vec::new();
        guess_together(&guesses, &[true], &mut delays).unwrap();
        assert!(delays.is_empty());
        let mut are_right = vec![false; 11];
        are_right.push(true);
        guess_together(&guesses, &are_right, &mut delays).unwrap();
        assert_eq!(delays, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10]);
    }
}
