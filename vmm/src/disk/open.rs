//! From a path to an open disk, and the checks that go as far without changing anything.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::backend::Backend;
use super::chain::{Chain, Purpose};
use super::contents::{self, Disc};
use super::error::Error;
use super::image::Image;
use super::options::{Format, Options};
use super::source::SECTOR_SIZE;
use super::virtual_disk::{Disk, WritePolicy};
use super::{create, grow, qemu};

impl Disk {
    /// Opens the image of a disk. With a size among the options, this makes an image that is
    /// missing, and grows one that is smaller.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        if let Some(size) = options.size
            && !path.exists()
        {
            create::create(path, options.format, size)?;
        }
        open_disk(path, options).map_err(Error::at(path))
    }

    /// Opens the image of a CD or DVD, or a drive.
    pub fn open_disc(path: &Path) -> Result<Self, Error> {
        let (disc, kind) = open_disc(path, Purpose::Serve).map_err(Error::at(path))?;
        if kind == Disc::Unknown {
            log::warn!(
                "{} has no ISO 9660 or UDF volume, so the guest may not be able to read it",
                path.display()
            );
        }
        Ok(disc)
    }
}

/// Gives the error that [`Disk::open`] would give, but changes nothing and does not mind an image
/// that is in use.
pub fn check(path: &Path, options: &Options) -> Result<(), Error> {
    check_disk(path, options).map_err(Error::at(path))
}

/// As [`check`], for [`Disk::open_disc`].
pub fn check_disc(path: &Path) -> Result<(), Error> {
    open_disc(path, Purpose::Check).map_err(Error::at(path))?;
    Ok(())
}

fn open_disk(path: &Path, options: &Options) -> io::Result<Disk> {
    let mut chain = open_checked_chain(path, options, Purpose::Serve)?;
    if options.format == Some(Format::Raw)
        && let Err(problem) = contents::check_raw_length(&chain.file)
    {
        log::warn!(
            "using {} because of format=raw, although {problem}",
            path.display()
        );
    }
    if let Some(size) = options.size {
        grow::apply(&mut chain, size, path)?;
    }

    let policy = if options.is_read_only {
        WritePolicy::ReadOnly
    } else if is_raw_by_guess(&chain, options) {
        WritePolicy::NoQcow2Signature
    } else {
        WritePolicy::Unrestricted
    };
    Ok(Disk::new(start_backend(&chain, options)?, path, policy))
}

fn is_raw_by_guess(chain: &Chain, options: &Options) -> bool {
    chain.format() == Format::Raw && options.format.is_none()
}

fn check_disk(path: &Path, options: &Options) -> io::Result<()> {
    if options.size.is_some() && !path.exists() {
        return create::check(path);
    }
    let chain = open_checked_chain(path, options, Purpose::Check)?;
    if chain.size() < SECTOR_SIZE {
        return Err(io::Error::new(ErrorKind::UnexpectedEof, "it is empty"));
    }
    start_backend(&chain, options)?;
    Ok(())
}

fn open_checked_chain(path: &Path, options: &Options, purpose: Purpose) -> io::Result<Chain> {
    let chain = Chain::open(path, options, purpose)?;
    if is_raw_by_guess(&chain, options)
        && let Err(cause) = contents::check_raw(&chain.file, !options.is_read_only)
    {
        let message = format!("{cause}. If it really is a raw disk, add format=raw");
        return Err(io::Error::other(message));
    }
    if let Some(size) = options.size {
        grow::check(&chain, size, options.is_read_only)?;
    }
    Ok(chain)
}

fn open_disc(path: &Path, purpose: Purpose) -> io::Result<(Disk, Disc)> {
    let chain = Chain::open(path, &Options::READ_ONLY, purpose)?;
    let backend = start_backend(&chain, &Options::READ_ONLY)?;
    let disc = Disk::new(backend, path, WritePolicy::ReadOnly);

    // A drive is no download, and may hold any kind of disc.
    let kind = if chain.file.is_block_device {
        Disc::Recognised
    } else {
        contents::check_disc(&disc, chain.format())?
    };
    Ok((disc, kind))
}

/// The backend shares the chain's open files, and so keeps their locks.
fn start_backend(chain: &Chain, options: &Options) -> io::Result<Box<dyn Backend>> {
    let Some(feature) = chain.feature_for_qemu(!options.is_read_only) else {
        return Ok(Box::new(Image::open(chain)?));
    };
    match qemu::Server::start(chain) {
        Ok(server) => Ok(Box::new(server)),
        Err(cause) => Err(io::Error::other(format!(
            "qcow2 with {feature} is served by QEMU's tools, but {cause}"
        ))),
    }
}
