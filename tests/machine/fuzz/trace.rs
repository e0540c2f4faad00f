//! Records a driver's accesses to registers and to RAM, and plays them again.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;

use crate::TestMachine;

/// KVM brings a device at most this many bytes at a time.
pub(super) const WIDEST_ACCESS: usize = 8;
/// How long a replay waits for one answer. A changed trace may have none coming, and one that is
/// late only makes for another valid case.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(super) enum Step {
    Write {
        address: u64,
        bytes: Vec<u8>,
    },
    Read {
        address: u64,
        size: usize,
    },
    /// The driver read RAM, or polled a register, and in the end saw this.
    Await {
        address: u64,
        bytes: Vec<u8>,
    },
    /// Something that comes from outside the guest.
    Host(fn(&TestMachine)),
}

#[derive(Default)]
pub(crate) struct Recorder(Mutex<Option<Vec<Step>>>);

impl Recorder {
    pub(super) fn record(&self, session: impl FnOnce()) -> Vec<Step> {
        *self.0.lock() = Some(Vec::new());
        session();
        self.0.lock().take().unwrap()
    }

    pub(crate) fn note_write(&self, address: u64, bytes: &[u8]) {
        if let Some(steps) = self.0.lock().as_mut() {
            steps.push(Step::Write {
                address,
                bytes: bytes.to_vec(),
            });
        }
    }

    pub(crate) fn note_read(&self, address: u64, bytes: &[u8]) {
        let mut steps = self.0.lock();
        let Some(steps) = steps.as_mut().filter(|_| bytes.len() <= WIDEST_ACCESS) else {
            return;
        };
        let is_same_read = |step: &mut Step| match *step {
            Step::Read {
                address: earlier, ..
            }
            | Step::Await {
                address: earlier, ..
            } => earlier == address,
            _ => false,
        };
        let is_awaited = steps.pop_if(is_same_read).is_some() || TestMachine::is_ram(address);
        let size = bytes.len();
        let bytes = bytes.to_vec();
        steps.push(if is_awaited {
            Step::Await { address, bytes }
        } else {
            Step::Read { address, size }
        });
    }
}

impl TestMachine {
    /// Does it now, and at this point of each replay.
    pub(super) fn on_host(&self, action: fn(&Self)) {
        for steps in self.recorder.0.lock().iter_mut() {
            steps.push(Step::Host(action));
        }
        action(self);
    }
}

/// How devices answered the traces, which shows how far those got.
#[derive(Default)]
pub(super) struct AnswerCounts {
    as_recorded: u64,
    otherwise: u64,
    not_at_all: u64,
}

impl fmt::Display for AnswerCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            as_recorded,
            otherwise,
            not_at_all,
        } = self;
        write!(
            formatter,
            "{as_recorded} answers were as recorded, {otherwise} differed, and {not_at_all} never came"
        )
    }
}

pub(super) fn replay(machine: &TestMachine, steps: &[Step], counts: &mut AnswerCounts) {
    let mut timeout = ANSWER_TIMEOUT;
    let mut seen = HashMap::new();
    for step in steps {
        match step {
            Step::Write { address, bytes } => machine.put(*address, &bytes[..]),
            Step::Read { address, size } => {
                machine.bytes(*address, *size);
            }
            Step::Host(action) => action(machine),
            Step::Await {
                address,
                bytes: recorded,
            } => {
                let start = Instant::now();
                let before = seen
                    .entry(address)
                    .or_insert_with(|| vec![0; recorded.len()]);
                // Any change in RAM is an answer, as a refusal is.
                let is_answer = |bytes: &Vec<u8>| {
                    bytes == recorded || TestMachine::is_ram(*address) && bytes != before
                };
                let mut bytes = machine.bytes(*address, recorded.len());
                while !is_answer(&bytes) && start.elapsed() < timeout {
                    thread::yield_now();
                    bytes = machine.bytes(*address, recorded.len());
                }
                if !is_answer(&bytes) {
                    // The device has probably stopped.
                    timeout /= 4;
                    counts.not_at_all += 1;
                } else if bytes != *before {
                    timeout = ANSWER_TIMEOUT;
                    if bytes == *recorded {
                        counts.as_recorded += 1;
                    } else {
                        counts.otherwise += 1;
                    }
                }
                *before = bytes;
            }
        }
    }
}
