//! Reads the pictures that the command saves.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// A picture's width and height, and its pixels with red first.
#[derive(PartialEq, Eq)]
pub struct Png {
    pub size: [u32; 2],
    pub pixels: Vec<[u8; 4]>,
}

pub fn read_png(path: &Path) -> Png {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(path).unwrap()));
    decoder.set_transformations(png::Transformations::ALPHA);
    let mut reader = decoder.read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    assert_eq!(frame.color_type, png::ColorType::Rgba);
    Png {
        size: [frame.width, frame.height],
        pixels: bytes.as_chunks().0.to_vec(),
    }
}

impl Png {
    /// The share of pixels in which some channel differs by more than `tolerance`.
    pub fn difference(&self, other: &Self, tolerance: u8) -> f64 {
        assert_eq!(self.size, other.size);
        let differs = |(a, b): &(&[u8; 4], &[u8; 4])| {
            a.iter().zip(*b).any(|(a, b)| a.abs_diff(*b) > tolerance)
        };
        let pairs = self.pixels.iter().zip(&other.pixels);
        pairs.filter(differs).count() as f64 / self.pixels.len() as f64
    }
}
