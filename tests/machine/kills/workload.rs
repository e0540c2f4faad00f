//! What a guest does to its disks and variables, and what they may hold when it is cut short.

use std::ops::Range;

use fastrand::Rng;
use zerocopy::IntoBytes;

use crate::flash_driver::BLOCK_SIZE;

pub(super) const DISKS: usize = 3;
/// The guest uses this many stretches of each disk, which are spread evenly over it.
pub(super) const LANES: usize = 12;
pub(super) const SECTORS_A_LANE: usize = 512;
pub(super) const VARIABLES_SIZE: usize = 3 * BLOCK_SIZE;

/// Stands for what one write put in a sector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tag(pub(super) u32);

impl Tag {
    pub(super) const ZEROS: Self = Self(0);

    /// No two sectors get the same bytes, so that a misplaced one shows.
    pub(super) fn bytes(self, sectors: Range<usize>) -> Vec<u8> {
        let word = |sector: usize| {
            if self == Self::ZEROS {
                0
            } else {
                u64::from(self.0) << 32 | sector as u64
            }
        };
        sectors
            .map(|sector| [word(sector); 64])
            .collect::<Vec<_>>()
            .as_bytes()
            .to_vec()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Write { tag: Tag, is_forced: bool },
    Zero,
    Discard,
}

pub(super) enum Step {
    /// Commands that are under way together, each in a lane of its own. Sectors are counted across
    /// the lanes.
    Disk {
        index: usize,
        has_flush: bool,
        changes: Vec<(Range<usize>, Change)>,
    },
    Program {
        offset: usize,
        bytes: Vec<u8>,
    },
    Erase {
        offset: usize,
    },
}

pub(super) fn steps(seed: u64) -> impl Iterator<Item = Step> {
    let mut random = Rng::with_seed(seed);
    std::iter::repeat_with(move || match random.u8(..12) {
        0 => Step::Erase {
            offset: random.usize(..VARIABLES_SIZE / BLOCK_SIZE) * BLOCK_SIZE,
        },
        1 | 2 => {
            let bytes = (0..4 * random.usize(1..=32))
                .map(|_| random.u8(..))
                .collect();
            Step::Program {
                offset: 128 * random.usize(..VARIABLES_SIZE / 128),
                bytes,
            }
        }
        _ => {
            let count = random.usize(1..=5);
            let lanes = random.choose_multiple(0..LANES, count);
            let changes = lanes
                .into_iter()
                .map(|lane| change(&mut random, lane))
                .collect();
            Step::Disk {
                index: random.usize(..DISKS),
                has_flush: random.u8(..3) == 0,
                changes,
            }
        }
    })
}

fn change(random: &mut Rng, lane: usize) -> (Range<usize>, Change) {
    let (longest, change) = match random.u8(..8) {
        0 => (SECTORS_A_LANE, Change::Zero),
        1 => (SECTORS_A_LANE, Change::Discard),
        kind => (
            160,
            Change::Write {
                tag: Tag(random.u32(1..)),
                is_forced: kind == 2,
            },
        ),
    };
    let count = random.usize(1..=longest);
    let first = lane * SECTORS_A_LANE + random.usize(..=SECTORS_A_LANE - count);
    (first..first + count, change)
}

#[derive(Clone)]
struct Sector {
    /// What it may hold now. A discard leaves a choice.
    now: Vec<Tag>,
    /// What it has held since it was last made safe.
    after_a_kill: Vec<Tag>,
}

impl Sector {
    fn of(tag: Tag) -> Self {
        Self {
            now: vec![tag],
            after_a_kill: vec![tag],
        }
    }

    fn change(&mut self, change: Change, is_complete: bool) {
        let tag = if let Change::Write { tag, .. } = change {
            tag
        } else {
            Tag::ZEROS
        };
        match change {
            Change::Write {
                is_forced: true, ..
            } if is_complete => {
                *self = Self::of(tag);
                return;
            }
            Change::Discard => self.now.push(tag),
            _ => self.now = vec![tag],
        }
        self.after_a_kill.push(tag);
    }
}

pub(super) struct Model {
    disks: [Vec<Sector>; DISKS],
    /// Before and after the step that was cut short. Each byte may be of either.
    variables: [Vec<u8>; 2],
}

impl Model {
    pub(super) fn new(disks: [Tag; DISKS], variables: Vec<u8>) -> Self {
        let disks = disks.map(|tag| vec![Sector::of(tag); LANES * SECTORS_A_LANE]);
        Self {
            disks,
            variables: [variables.clone(), variables],
        }
    }

    pub(super) fn follow(&mut self, step: &Step, is_complete: bool) {
        let (offset, bytes) = match step {
            Step::Program { offset, bytes } => (offset, bytes),
            Step::Erase { offset } => (offset, &vec![0xff; BLOCK_SIZE]),
            Step::Disk {
                index,
                has_flush,
                changes,
            } => {
                let sectors = &mut self.disks[*index];
                // A flush covers the commands that were complete when it began.
                if *has_flush && is_complete {
                    for sector in sectors.iter_mut() {
                        sector.after_a_kill.clone_from(&sector.now);
                    }
                }
                for (range, change) in changes {
                    for sector in sectors[range.clone()].iter_mut() {
                        sector.change(*change, is_complete);
                    }
                }
                return;
            }
        };
        for variables in &mut self.variables[usize::from(!is_complete)..] {
            variables[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    /// The next life starts from what has been found.
    pub(super) fn check_disk(&mut self, index: usize, bytes: &[u8]) {
        for (number, (sector, bytes)) in self.disks[index]
            .iter_mut()
            .zip(bytes.chunks(512))
            .enumerate()
        {
            let found = Tag(u32::from_le_bytes(bytes[4..8].try_into().unwrap()));
            assert!(
                bytes == found.bytes(number..number + 1),
                "disk {index}: sector {number} was never written so"
            );
            let allowed = &sector.after_a_kill;
            assert!(
                allowed.contains(&found),
                "disk {index}: sector {number} has {found:?}, not one of {allowed:?}"
            );
            *sector = Sector::of(found);
        }
    }

    pub(super) fn check_variables(&mut self, bytes: Vec<u8>) {
        let [before, after] = &self.variables;
        assert_eq!(
            (0..VARIABLES_SIZE).find(|&at| bytes[at] != before[at] && bytes[at] != after[at]),
            None
        );
        self.variables = [bytes.clone(), bytes];
    }
}
