//! Opens, locks and vets the files of an image: its own, and those that it names.

use std::fs;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::create::folder_of;
use super::qcow2::{self, Header};
use super::source::{ImageFile, Source};
use super::{Format, Options, contents, lock};

const MAX_BACKING_FILES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Serve,
    /// Nothing is locked, or opened for writing.
    Check,
}

/// An image, with the chain of backing files behind it.
pub(super) struct Chain {
    pub(super) file: ImageFile,
    /// A raw image has none.
    pub(super) header: Option<Header>,
    pub(super) data_file: Option<ImageFile>,
    pub(super) backing: Option<Box<Chain>>,
    pub(super) is_writable: bool,
}

impl Chain {
    /// If the image itself is raw, its contents are for the caller to judge.
    pub(super) fn open(path: &Path, options: &Options, purpose: Purpose) -> Result<Self> {
        Self::open_at_depth(path, options, purpose, 0)
    }

    fn open_at_depth(
        path: &Path,
        options: &Options,
        purpose: Purpose,
        depth: usize,
    ) -> Result<Self> {
        let file = open_file(path, options, purpose)?;
        let is_writable = !options.is_read_only && purpose == Purpose::Serve;
        let header = if options.format == Some(Format::Raw) {
            None
        } else {
            Header::read(&file)?
        };
        let Some(header) = header else {
            if options.format == Some(Format::Qcow2) {
                let foreign = super::foreign::identify(&file)?;
                return Err(Error::other(
                    foreign.map_or("it is not a qcow2 image".into(), |it| it.explain("qcow2")),
                ));
            }
            return Ok(Self {
                file,
                header: None,
                data_file: None,
                backing: None,
                is_writable,
            });
        };
        header.check_features()?;

        let mut data_file = None;
        if let Some(name) = &header.data_file {
            let opened =
                resolve(path, name, options).and_then(|path| open_file(&path, options, purpose));
            data_file = Some(
                opened.map_err(|cause| Error::other(format!("its data file {name:?}: {cause}")))?,
            );
        }
        // The tables of an image that a guest is using change as we read them.
        if purpose == Purpose::Serve || !lock::has_writer(&file.file) {
            qcow2::require_whole(&header, &file, data_file.as_ref())?;
        }
        let mut backing = None;
        if let Some(name) = &header.backing_file {
            let opened = resolve(path, name, options)
                .and_then(|path| Self::open_backing(&path, &header, options, purpose, depth + 1));
            backing =
                Some(opened.map_err(|cause| {
                    Error::other(format!("its backing file {name:?}: {cause}"))
                })?);
        }
        Ok(Self {
            file,
            header: Some(header),
            data_file,
            backing: backing.map(Box::new),
            is_writable,
        })
    }

    fn open_backing(
        path: &Path,
        overlay: &Header,
        options: &Options,
        purpose: Purpose,
        depth: usize,
    ) -> Result<Self> {
        if depth > MAX_BACKING_FILES {
            return Err(Error::other("the chain is too long, or a loop"));
        }
        let format = backing_format(overlay)?;
        let options = Options {
            format,
            trusts_backing: options.trusts_backing,
            ..Options::READ_ONLY
        };
        let backing = Self::open_at_depth(path, &options, purpose, depth)?;
        match (backing.format(), format) {
            (Format::Raw, None) => contents::check_raw(&backing.file, false)?,
            (Format::Raw, Some(_)) => contents::check_raw_length(&backing.file)?,
            (Format::Qcow2, _) => {}
        }
        Ok(backing)
    }

    pub(super) fn format(&self) -> Format {
        if self.header.is_some() {
            Format::Qcow2
        } else {
            Format::Raw
        }
    }

    /// Of the disk.
    pub(super) fn size(&self) -> u64 {
        self.header
            .as_ref()
            .map_or(self.file.length(), Header::size)
    }

    /// What imago lacks to serve this image or one behind it, if anything.
    pub(super) fn feature_for_qemu(&self, is_writable: bool) -> Option<&'static str> {
        let own = self.header.as_ref()?.feature_for_qemu(is_writable);
        own.or_else(|| self.backing.as_ref()?.feature_for_qemu(false))
    }
}

fn open_file(path: &Path, options: &Options, purpose: Purpose) -> Result<ImageFile> {
    let is_writable = !options.is_read_only;
    if purpose == Purpose::Check {
        let file = ImageFile::open(path, false)?;
        if is_writable {
            rustix::fs::access(path, Access::WRITE_OK)?;
        }
        return Ok(file);
    }
    let mut file = ImageFile::open(path, is_writable)?;
    lock::lock(&file.file, is_writable)?;
    // Its last user may have been writing until now.
    file.measure()?;
    Ok(file)
}

/// Finds a file that an image names, if the image may use it.
fn resolve(image: &Path, name: &Path, options: &Options) -> Result<PathBuf> {
    let folder = fs::canonicalize(folder_of(image))?;
    let path = fs::canonicalize(folder.join(name))?;
    if !options.trusts_backing && !path.starts_with(&folder) {
        return Err(Error::other(
            "it is outside the image's folder. If you trust it, add trust-backing=on",
        ));
    }
    Ok(path)
}

fn backing_format(overlay: &Header) -> Result<Option<Format>> {
    match overlay.backing_format.as_deref() {
        None => Ok(None),
        Some("raw" | "file" | "host_device") => Ok(Some(Format::Raw)),
        Some("qcow2") => Ok(Some(Format::Qcow2)),
        Some(other) => Err(Error::other(format!(
            "it is in the {other:?} format, which is not supported. \
             Make one image of both with: qemu-img convert -O qcow2 OLD NEW"
        ))),
    }
}

/// The image, its backing files and their data files, as far as they can be found, and whether or
/// not they are trusted.
pub fn files_of(path: &Path, options: &Options) -> Vec<PathBuf> {
    let mut files = vec![path.to_owned()];
    let mut image = path.to_owned();
    let mut format = options.format;
    for _ in 0..=MAX_BACKING_FILES {
        if format == Some(Format::Raw) {
            break;
        }
        let Ok(Some(header)) = ImageFile::open(&image, false).and_then(|file| Header::read(&file))
        else {
            break;
        };
        let locate = |name: &PathBuf| {
            let path = folder_of(&image).join(name);
            fs::canonicalize(&path).unwrap_or(path)
        };
        files.extend(header.data_file.as_ref().map(locate));
        let Some(backing) = header.backing_file.as_ref().map(locate) else {
            break;
        };
        files.push(backing.clone());
        image = backing;
        format = backing_format(&header).unwrap_or(None);
    }
    files
}
