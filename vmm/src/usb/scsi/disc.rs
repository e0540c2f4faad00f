//! What the drive says of its disc, which always has one closed session with one track of data.

use zerocopy::IntoBytes;
use zerocopy::big_endian::U16;

use super::cdb::ReadToc;
use super::spec::{
    BLOCK_SIZE, Capacity, DATA_TRACK, DiscInformation, RawTocEntry, Sense, TocHeader,
    TrackDescriptor, length_after, profile,
};

const BLOCKS_PER_SECOND: u32 = 75;
/// A CD plays for at most 80 minutes. A larger image is presented as a DVD.
const LARGEST_CD: u32 = 80 * 60 * BLOCKS_PER_SECOND;
/// The number of the one track, and of the one session.
const FIRST: u8 = 1;

/// The shape of a disc.
#[derive(Clone, Copy)]
pub(super) struct Disc {
    blocks: u32,
}

impl Disc {
    pub(super) fn of_size(bytes: u64) -> Self {
        let blocks = bytes.div_ceil(BLOCK_SIZE.into());
        Self {
            blocks: blocks.try_into().unwrap_or(u32::MAX),
        }
    }

    pub(super) fn profile(self) -> u16 {
        if self.blocks > LARGEST_CD {
            profile::DVD_ROM
        } else {
            profile::CD_ROM
        }
    }

    pub(super) fn capacity(self) -> Vec<u8> {
        let capacity = Capacity {
            last_block: self.blocks.saturating_sub(1).into(),
            block_size: BLOCK_SIZE.into(),
        };
        capacity.as_bytes().to_vec()
    }

    pub(super) fn information(self) -> Vec<u8> {
        let information = DiscInformation {
            data_length: U16::new(length_after(size_of::<DiscInformation>(), 2)),
            status: DiscInformation::COMPLETE,
            first_track: FIRST,
            session_count: 1,
            first_track_in_last_session: FIRST,
            last_track_in_last_session: FIRST,
            flags: DiscInformation::UNRESTRICTED_USE,
            ..Default::default()
        };
        information.as_bytes().to_vec()
    }

    pub(super) fn table_of_contents(self, command: &ReadToc) -> Result<Vec<u8>, Sense> {
        let data_track = track(FIRST, 0, command);
        let lead_out = track(TrackDescriptor::LEAD_OUT, self.blocks, command);

        let entries = match (command.format(), command.first_track) {
            (ReadToc::FORMAT_TRACKS, 0 | FIRST) => [data_track, lead_out].as_bytes().to_vec(),
            (ReadToc::FORMAT_TRACKS, TrackDescriptor::LEAD_OUT) => lead_out.as_bytes().to_vec(),
            (ReadToc::FORMAT_SESSIONS, _) => data_track.as_bytes().to_vec(),
            (ReadToc::FORMAT_RAW, _) => self.raw_entries().as_bytes().to_vec(),
            _ => return Err(Sense::INVALID_FIELD),
        };
        let header = TocHeader {
            data_length: U16::new(length_after(size_of::<TocHeader>() + entries.len(), 2)),
            first: FIRST,
            last: FIRST,
        };
        Ok([header.as_bytes(), &entries].concat())
    }

    fn raw_entries(self) -> [RawTocEntry; 4] {
        let entry = |point, value| RawTocEntry {
            session: FIRST,
            kind: DATA_TRACK,
            point,
            value,
            ..Default::default()
        };
        [
            entry(RawTocEntry::FIRST_TRACK, [0, FIRST, 0, 0]),
            entry(RawTocEntry::LAST_TRACK, [0, FIRST, 0, 0]),
            entry(RawTocEntry::LEAD_OUT, msf(self.blocks)),
            entry(FIRST, msf(0)),
        ]
    }
}

fn track(number: u8, first_block: u32, command: &ReadToc) -> TrackDescriptor {
    let start = if command.wants_msf() {
        msf(first_block)
    } else {
        first_block.to_be_bytes()
    };
    TrackDescriptor {
        kind: DATA_TRACK,
        track: number,
        start,
        ..Default::default()
    }
}

/// A block's address in minutes, seconds and frames. Block zero is two seconds in.
fn msf(block: u32) -> [u8; 4] {
    let seconds = block / BLOCKS_PER_SECOND + 2;
    let parts = [0, seconds / 60, seconds % 60, block % BLOCKS_PER_SECOND];
    parts.map(|part| part.try_into().unwrap_or(u8::MAX))
}
