//! Makes guessing the password slow, without shutting out someone who knows it.
//!
//! After a wrong guess every verdict is delayed, as otherwise silence would be a verdict. The delay
//! grows with the number of clients that wait, so guessing on many connections gains little. It has
//! a limit, so the owner gets in.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const DELAY_FOR_EACH_CLIENT: Duration = Duration::from_secs(1);
/// The longest delay, which is also how long a wrong guess is remembered.
const MAX_DELAY: Duration = Duration::from_secs(10);

/// Decides how long each client waits for the verdict on its password.
#[derive(Default)]
pub(super) struct PasswordThrottle(Mutex<State>);

#[derive(Default)]
struct State {
    last_wrong_guess: Option<Instant>,
    waiting_clients: u32,
}

impl State {
    /// Returns the delay for a client, if it must wait, and then counts it among those that do.
    fn start_waiting(&mut self, is_right: bool) -> Option<Duration> {
        if is_right {
            let since_wrong_guess = self.last_wrong_guess?.elapsed();
            if since_wrong_guess > MAX_DELAY {
                return None;
            }
        } else {
            self.last_wrong_guess = Some(Instant::now());
        }
        self.waiting_clients += 1;
        Some(MAX_DELAY.min(DELAY_FOR_EACH_CLIENT * self.waiting_clients))
    }
}

impl PasswordThrottle {
    /// Calls `pause` with the time that must pass before the client learns whether it was right.
    pub(super) fn delay(
        &self,
        is_right: bool,
        pause: impl FnOnce(Duration) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(delay) = self.0.lock().start_waiting(is_right) else {
            return Ok(());
        };
        let outcome = pause(delay);
        self.0.lock().waiting_clients -= 1;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each client guesses while all before it still wait. Records their delays in seconds.
    fn guess_together(
        throttle: &PasswordThrottle,
        are_right: &[bool],
        delays: &mut Vec<u64>,
    ) -> io::Result<()> {
        let Some((is_right, others)) = are_right.split_first() else {
            return Ok(());
        };
        throttle.delay(*is_right, |delay| {
            delays.push(delay.as_secs());
            guess_together(throttle, others, delays)
        })
    }

    #[test]
    fn guessers_slow_each_other_and_the_owner_waits_a_limited_time() {
        let throttle = PasswordThrottle::default();
        let mut delays = Vec::new();
        guess_together(&throttle, &[true], &mut delays).unwrap();
        assert!(delays.is_empty());
        let mut are_right = vec![false; 11];
        are_right.push(true);
        guess_together(&throttle, &are_right, &mut delays).unwrap();
        assert_eq!(delays, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10]);
    }
}
