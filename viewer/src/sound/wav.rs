//! Records sound in a file, which is a valid WAV file after each write.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use despina_vmm::AudioOutput;
use zerocopy::{Immutable, IntoBytes};

const HEADER_SIZE: u32 = 44;
/// A chunk's id and its size, which that size does not count.
const CHUNK_HEADER_SIZE: u32 = 8;
const FORMAT_CHUNK_SIZE: u32 = 16;
const WAVE_FORMAT_PCM: u16 = 1;
const CHANNEL_COUNT: u16 = 2;
const BITS_PER_SAMPLE: u16 = 16;

/// All that comes before the samples: the start of the RIFF chunk, the format chunk, and the start
/// of the data chunk. The format is little-endian, as our hosts are.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    riff_id: [u8; 4],
    riff_size: u32,
    form_type: [u8; 4],
    format_id: [u8; 4],
    format_size: u32,
    format_tag: u16,
    channels: u16,
    samples_per_second: u32,
    bytes_per_second: u32,
    block_align: u16,
    bits_per_sample: u16,
    data_id: [u8; 4],
    data_size: u32,
}
const _: () = assert!(size_of::<Header>() == HEADER_SIZE as usize);

/// A recording, to which samples are written.
pub struct WavFile {
    file: File,
    /// The file's size, with its header.
    size: u32,
}

impl WavFile {
    /// Takes the file without writing to it yet.
    pub fn new(file: File) -> Self {
        Self {
            file,
            size: HEADER_SIZE,
        }
    }

    /// Writes the header for the samples so far. For an empty file, that is a recording of no
    /// length.
    pub fn write_header(&self) -> io::Result<()> {
        let header = Header {
            riff_id: *b"RIFF",
            riff_size: self.size - CHUNK_HEADER_SIZE,
            form_type: *b"WAVE",
            format_id: *b"fmt ",
            format_size: FORMAT_CHUNK_SIZE,
            format_tag: WAVE_FORMAT_PCM,
            channels: CHANNEL_COUNT,
            samples_per_second: AudioOutput::FRAMES_A_SECOND,
            bytes_per_second: AudioOutput::FRAMES_A_SECOND * AudioOutput::FRAME_SIZE,
            block_align: CHANNEL_COUNT * BITS_PER_SAMPLE / 8,
            bits_per_sample: BITS_PER_SAMPLE,
            data_id: *b"data",
            data_size: self.size - HEADER_SIZE,
        };
        self.file.write_all_at(header.as_bytes(), 0)
    }
}

impl Write for WavFile {
    fn write(&mut self, samples: &[u8]) -> io::Result<usize> {
        let size = u32::try_from(self.size as usize + samples.len())
            .map_err(|_| io::Error::other("a WAV file ends at 4 GiB"))?;
        self.file.write_all_at(samples, self.size.into())?;
        self.size = size;
        self.write_header()?;
        Ok(samples.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
