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
    disk.write_all_at(
        (0..BLOCKS)
            .map(|number| Block([number; _]))
            .collect::<Vec<_>>()
            .as_bytes(),
        0,
    )?;
    disk.sync_all()?;
    for depth in [8, 1] {
        let (start, disk) = (Instant::now(), &disk);
        let reads: u32 = thread::scope(|scope| {
            let readers: Vec<_> = (0..depth)
                .map(|seed| scope.spawn(move || read(disk, seed, start + PERIOD)))
                .collect();
            readers
                .into_iter()
                .map(|reader| reader.join().expect("a reader does not panic"))
                .sum::<Result<_>>()
        })?;
        println!(
            "with {depth} under way, reads a second: {}",
            f64::from(reads) / start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

fn read(disk: &File, seed: u64, until: Instant) -> Result<u32> {
    let (mut random, mut block, mut count) = (fastrand::Rng::with_seed(seed), Block([0; _]), 0);
    while Instant::now() < until {
        let number = random.u64(..BLOCKS);
        disk.read_exact_at(block.as_mut_bytes(), number * size_of::<Block>() as u64)?;
        ensure!(
            block.0.iter().step_by(73).all(|&word| word == number),
            "block {number} is wrong"
        );
        count += 1;
    }
    Ok(count)
}
