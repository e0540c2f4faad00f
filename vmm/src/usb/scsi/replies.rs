//! What the drive says of itself and of its disc. None stands for a field that it does not support.

use super::BLOCK_SIZE;

const REMOVABLE_CD_ROM: [u8; 2] = [0x05, 0x80];
const CD_ROM: u16 = 0x08;
const DVD_ROM: u16 = 0x10;
const BLOCKS_A_SECOND: u32 = 75;
const LARGEST_CD: u32 = 80 * 60 * BLOCKS_A_SECOND;

/// Puts the length of the parts before them, big-endian, in that many bytes.
fn counted(width: usize, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u64).to_be_bytes()[8 - width..], &body].concat()
}

pub(super) fn sense([key, code, qualifier]: [u8; 3]) -> Vec<u8> {
    vec![
        0x70, 0, key, 0, 0, 0, 0, 10, 0, 0, 0, 0, code, qualifier, 0, 0, 0, 0,
    ]
}

pub(super) fn inquiry(is_vital_data: bool, page: u8) -> Option<Vec<u8>> {
    let (spc_3, format) = (5, 2);
    match (is_vital_data, page) {
        (false, 0) => {
            let names = counted(1, &[&[0; 3], b"Despina ", b"CD-ROM          ", b"1.0 "]);
            Some([&REMOVABLE_CD_ROM[..], &[spc_3, format], &names].concat())
        }
        // The list of pages has only itself.
        (true, 0) => Some(vec![REMOVABLE_CD_ROM[0], 0, 0, 1, 0]),
        _ => None,
    }
}

fn mode_pages(request: u8, is_locked: bool) -> Option<Vec<u8>> {
    const ERROR_RECOVERY: u8 = 0x01;
    const CAPABILITIES: u8 = 0x2a;
    const ALL: u8 = 0x3f;
    const CHANGEABLE: u8 = 1;
    let (reads_dvds, tray_that_locks_and_ejects) = (0x08, 0x29);
    let capabilities = [
        reads_dvds,
        0,
        0,
        0,
        tray_that_locks_and_ejects | u8::from(is_locked) << 1,
    ];
    let page = |(code, start, size): (u8, &[u8], usize)| {
        let mut fields = if request >> 6 == CHANGEABLE {
            Vec::new()
        } else {
            start.to_vec()
        };
        fields.resize(size, 0);
        [ALL, code]
            .contains(&(request & ALL))
            .then(|| [vec![code], counted(1, &[&fields])].concat())
    };
    let pages = [
        (ERROR_RECOVERY, &[][..], 10),
        (CAPABILITIES, &capabilities, 20),
    ];
    Some(pages.into_iter().filter_map(page).flatten().collect())
        .filter(|bytes: &Vec<_>| !bytes.is_empty())
}

pub(super) fn mode_sense_6(request: u8, is_locked: bool) -> Option<Vec<u8>> {
    Some(counted(1, &[&[0; 3], &mode_pages(request, is_locked)?]))
}

pub(super) fn mode_sense_10(request: u8, is_locked: bool) -> Option<Vec<u8>> {
    Some(counted(2, &[&[0; 6], &mode_pages(request, is_locked)?]))
}

pub(super) fn configuration(disc: Option<Disc>, filter: u8, first: u32) -> Option<Vec<u8>> {
    const PERMANENT: u8 = 2;
    let profile = disc.map_or(0, |disc| {
        if disc.blocks > LARGEST_CD {
            DVD_ROM
        } else {
            CD_ROM
        }
    });
    let profiles =
        [DVD_ROM, CD_ROM].map(|listed| [0, listed.to_le_bytes()[0], (listed == profile).into(), 0]);
    let blocking = if profile == DVD_ROM { 16 } else { 1 };
    let features: [(u8, u8, bool, &[u8]); 6] = [
        (0x00, PERMANENT, true, profiles.as_flattened()),
        // The core feature, on USB.
        (0x01, 2 << 2 | PERMANENT, true, &[0, 0, 0, 8, 1, 0, 0, 0]),
        // A removable medium.
        (0x03, PERMANENT, true, &[0x29, 0, 0, 0]),
        // Reading at random, reading CDs and reading DVDs.
        (0x10, 0, disc.is_some(), &[0, 0, 8, 0, 0, blocking, 1, 0]),
        (0x1e, 0, profile == CD_ROM, &[]),
        (0x1f, 0, profile == DVD_ROM, &[]),
    ];
    let mut listed = Vec::new();
    for (code, flags, is_current, fields) in features {
        let is_wanted = match filter {
            0 => u32::from(code) >= first,
            1 => u32::from(code) >= first && is_current,
            2 => u32::from(code) == first,
            _ => return None,
        };
        if is_wanted {
            listed.extend(
                [
                    vec![0, code, flags | u8::from(is_current)],
                    counted(1, &[fields]),
                ]
                .concat(),
            );
        }
    }
    Some(counted(4, &[&[0, 0], &profile.to_be_bytes(), &listed]))
}

/// One closed session with one track of data.
#[derive(Clone, Copy)]
pub(super) struct Disc {
    blocks: u32,
}

impl Disc {
    pub(super) fn of_size(bytes: u64) -> Self {
        Self {
            blocks: bytes
                .div_ceil(BLOCK_SIZE.into())
                .try_into()
                .unwrap_or(u32::MAX),
        }
    }

    pub(super) fn capacity(self) -> Vec<u8> {
        [self.blocks.saturating_sub(1), BLOCK_SIZE]
            .map(u32::to_be_bytes)
            .concat()
    }

    pub(super) fn information(self) -> Vec<u8> {
        let (complete, unrestricted) = (0x0e, 0x20);
        counted(2, &[&[complete, 1, 1, 1, 1, unrestricted], &[0; 26]])
    }

    pub(super) fn contents(self, format: u8, first_track: u8, as_time: bool) -> Option<Vec<u8>> {
        const TRACKS: u8 = 0;
        const SESSIONS: u8 = 1;
        const RAW: u8 = 2;
        const DATA: u8 = 0x14;
        const LEAD_OUT: u8 = 0xaa;
        let address = |block: u32| {
            if as_time {
                time(block)
            } else {
                block.to_be_bytes()
            }
        };
        let track = |number, block| [[0, DATA, number, 0], address(block)].concat();
        let point = |point, value: [u8; 4]| [&[1, DATA, 0, point, 0, 0, 0], &value[..]].concat();
        let entries = match (format, first_track) {
            (TRACKS, 0 | 1) => vec![track(1, 0), track(LEAD_OUT, self.blocks)],
            (TRACKS, LEAD_OUT) => vec![track(LEAD_OUT, self.blocks)],
            (SESSIONS, _) => vec![track(1, 0)],
            // The first track, the last track, the lead-out, and where the track starts.
            (RAW, _) => {
                vec![
                    point(0xa0, [0, 1, 0, 0]),
                    point(0xa1, [0, 1, 0, 0]),
                    point(0xa2, time(self.blocks)),
                    point(1, time(0)),
                ]
            }
            _ => return None,
        };
        Some(counted(2, &[&[1, 1], &entries.concat()]))
    }
}

/// Minutes, seconds and frames. Block zero is two seconds in.
fn time(block: u32) -> [u8; 4] {
    let seconds = block / BLOCKS_A_SECOND + 2;
    [0, seconds / 60, seconds % 60, block % BLOCKS_A_SECOND]
        .map(|part| part.try_into().unwrap_or(u8::MAX))
}
