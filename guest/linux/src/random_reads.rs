//! Fills the start of a disk, then reads blocks of it at random, past the page cache, and checks
//! each one.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const BLOCKS: u64 = 8192;
const PERIOD: Duration = Duration::from_secs(5);
/// Only words this far apart are checked, so that the time goes to the reads.
const CHECK_STRIDE: usize = 73;

/// Each word holds the block's number.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C, align(4096))]
struct Block([u64; 512]);

fn main() -> Result<()> {
    let path = env::args().nth(1).context("usage: random-reads DEVICE")?;
    let disk = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_DIRECT)
        .open(path)?;

    let blocks: Vec<_> = (0..BLOCKS).map(|number| Block([number; _])).collect();
    disk.write_all_at(blocks.as_bytes(), 0)?;
    disk.sync_all()?;
    drop(blocks);

    for depth in [8, 1] {
        let start = Instant::now();
        let reads = read_in_parallel(&disk, depth, start + PERIOD)?;
        let rate = f64::from(reads) / start.elapsed().as_secs_f64();
        println!("with {depth} under way, reads a second: {rate}");
    }
    Ok(())
}

/// Keeps `depth` reads under way, with a thread for each. Returns how many were made.
fn read_in_parallel(disk: &File, depth: u64, until: Instant) -> Result<u32> {
    thread::scope(|scope| {
        let mut readers = Vec::new();
        for seed in 0..depth {
            readers.push(scope.spawn(move || read(disk, seed, until)));
        }
        let mut count = 0;
        for reader in readers {
            count += reader.join().expect("a reader does not panic")?;
        }
        Ok(count)
    })
}

fn read(disk: &File, seed: u64, until: Instant) -> Result<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut block = Block([0; _]);
    let mut count = 0;
    while Instant::now() < until {
        let number = random.u64(..BLOCKS);
        disk.read_exact_at(block.as_mut_bytes(), number * size_of::<Block>() as u64)?;
        ensure!(
            block
                .0
                .iter()
                .step_by(CHECK_STRIDE)
                .all(|&word| word == number),
            "block {number} is wrong"
        );
        count += 1;
    }
    Ok(count)
}
