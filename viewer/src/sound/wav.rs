//! Records sound in a file, which is whole after each write.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use despina_vmm::Speaker;
use zerocopy::IntoBytes;

const HEADER_SIZE: u32 = 44;

pub struct WavFile {
    file: File,
    size: u32,
}

impl WavFile {
    /// It writes nothing yet.
    pub fn new(file: File) -> Self {
        Self {
            file,
            size: HEADER_SIZE,
        }
    }

    /// Makes an empty file a recording of no length.
    pub fn write_header(&self) -> io::Result<()> {
        let (pcm_in_two_channels, sixteen_bits, rate) =
            (2 << 16 | 1, 16 << 16, Speaker::FRAMES_A_SECOND);
        let format = [
            pcm_in_two_channels,
            rate,
            rate * Speaker::FRAME_SIZE,
            sixteen_bits | Speaker::FRAME_SIZE,
        ];
        let [riff, wave, fmt, data] =
            [*b"RIFF", *b"WAVE", *b"fmt ", *b"data"].map(u32::from_le_bytes);
        let header = [
            &[riff, self.size - 8, wave, fmt, 16][..],
            &format,
            &[data, self.size - HEADER_SIZE],
        ]
        .concat();
        self.file.write_all_at(header.as_bytes(), 0)
    }
}

impl Write for WavFile {
    fn write(&mut self, samples: &[u8]) -> io::Result<usize> {
        let size = u32::try_from(self.size as usize + samples.len())
            .map_err(|_| io::Error::other("a WAV file ends at 4 GiB"))?;
        self.file.write_all_at(samples, self.size.into())?;
        self.size = size;
        self.write_header().map(|()| samples.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
