//! Reads and writes an image through imago, and decides what may happen at the same time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use imago::format::PreallocateMode;
use imago::io_buffers::{IoVector, IoVectorMut};
use imago::qcow2::Qcow2;
use imago::raw::Raw;
use imago::{FormatAccess, ShallowMapping, StorageExt};
use parking_lot::{RwLock, RwLockUpgradableReadGuard};

use super::Backend;
use super::chain::Chain;
use super::handle::{Contents, Handle};
use super::writeback::Writeback;

type Layer = FormatAccess<Handle>;

pub(super) struct Image {
    /// Reading and overwriting share it. Changing the tables and committing them take turns at the
    /// upgradable lock. Taking a cluster's data away needs it alone, or a write under way could
    /// land on the cluster's next use.
    layer: RwLock<Layer>,
    writeback: Arc<Writeback>,
}

impl Image {
    pub(super) fn open(chain: &Chain) -> io::Result<Self> {
        let (layer, writeback) = open_layer(chain)?;
        if chain.header.is_some() && chain.is_writable {
            writeback.survey()?;
        }
        let image = Self {
            layer: RwLock::new(layer),
            writeback,
        };
        // Opening switches off the features that imago does not keep up, which must come before the
        // first change.
        image.flush_to_host()?;
        Ok(image)
    }

    /// For qcow2. The header gets its new size after the tables that this needs are on the host's
    /// disk.
    pub(super) fn grow(self, size: u64) -> io::Result<()> {
        self.layer
            .write()
            .resize_grow(size, PreallocateMode::None)?;
        self.flush()
    }

    /// Changes each run of clusters that are stored alike, with the image to itself.
    fn change_runs(
        &self,
        mut range: Range<u64>,
        change: impl Fn(&mut Layer, u64, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        while !range.is_empty() {
            let change_first = |layer: &mut Layer| match layer
                .get_shallow_mapping(range.start, range.end - range.start)?
                .1
            {
                0 => Err(io::ErrorKind::UnexpectedEof.into()),
                length => change(layer, range.start, length).map(|()| length),
            };
            let length = self.change(|layer| layer.with_upgraded(change_first))?;
            range.start += length;
        }
        Ok(())
    }

    /// An attempt stops when a commit becomes due. The tables and mappings that it made stay, so
    /// the next gets further.
    fn change<T>(
        &self,
        attempt: impl Fn(&mut RwLockUpgradableReadGuard<'_, Layer>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut layer = self.layer.upgradable_read();
        loop {
            if self.writeback.is_due() {
                layer.flush()?;
                self.writeback.commit()?;
            }
            let outcome = attempt(&mut layer);
            if outcome.is_ok() || !self.writeback.is_due() {
                return outcome;
            }
        }
    }
}

impl Backend for Image {
    fn size(&self) -> u64 {
        self.layer.read().size()
    }

    fn read(&self, buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()> {
        self.layer.read().readv(buffers, offset)
    }

    fn write(&self, mut buffers: IoVector<'_>, mut offset: u64) -> io::Result<()> {
        while !buffers.is_empty() {
            let layer = self.layer.read();
            let (mapping, length) = layer.get_shallow_mapping(offset, buffers.len())?;
            let ShallowMapping::Raw {
                offset: place,
                writable: true,
                ..
            } = mapping
            else {
                drop(layer);
                let parts = buffers.into_inner();
                return self.change(|layer| layer.writev(parts.clone().into(), offset));
            };
            let (part, rest) = buffers.split_at(length);
            self.writeback.file.writev(part, place)?;
            (buffers, offset) = (rest, offset + length);
        }
        Ok(())
    }

    fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        self.change_runs(range, |layer, offset, length| {
            match layer.get_shallow_mapping(offset, length)?.0 {
                ShallowMapping::Zero { .. } => Ok(()),
                _ => or_if_old(layer.write_zeroes(offset, length), || {
                    layer.write(
                        &vec![0; length.try_into().map_err(io::Error::other)?][..],
                        offset,
                    )
                }),
            }
        })
    }

    fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.change_runs(range, |layer, offset, length| {
            match layer.get_shallow_mapping(offset, length)?.0 {
                // It has no space here, and marking it could take a new table.
                ShallowMapping::Zero {
                    explicit: false, ..
                }
                | ShallowMapping::Indirect { .. } => return Ok(()),
                // qcow2 only marks clusters as free. Holes are made first, while the clusters are
                // still ours.
                ShallowMapping::Raw {
                    storage,
                    offset,
                    writable: true,
                    ..
                } => storage.discard(offset, length)?,
                _ => {}
            }
            or_if_old(layer.discard_to_any(offset, length), || Ok(()))
        })
    }

    /// It only waits for the host's disk if the tables have changed.
    fn flush_to_host(&self) -> io::Result<()> {
        let layer = self.layer.upgradable_read();
        layer.flush()?;
        if self.writeback.is_empty() {
            Ok(())
        } else {
            self.writeback.commit()
        }
    }

    fn flush(&self) -> io::Result<()> {
        let layer = self.layer.upgradable_read();
        layer.flush()?;
        self.writeback.commit()
    }
}

fn open_layer(chain: &Chain) -> io::Result<(Layer, Arc<Writeback>)> {
    let writeback = Arc::new(Writeback::new(
        chain.file.file.try_clone()?,
        chain.is_writable,
    )?);
    let data = Handle::new(&writeback, Contents::Data);
    if chain.header.is_none() {
        return Ok((
            FormatAccess::new(Raw::open_image(data, chain.is_writable)?),
            writeback,
        ));
    }
    let mut image = Qcow2::open_image(Handle::new(&writeback, Contents::Tables), chain.is_writable)
        .map_err(|cause| io::Error::other(format!("it is not a sound qcow2 image: {cause}")))?;
    let backing = chain.backing.as_deref().map(open_layer).transpose();
    let backing =
        backing.map_err(|cause| io::Error::other(format!("its backing file: {cause}")))?;
    image.set_backing(backing.map(|(layer, _)| layer));
    image.set_data_file(Some(data));
    Ok((FormatAccess::new(image), writeback))
}

/// Version 2 of qcow2 cannot mark a cluster as zeros.
fn or_if_old(outcome: io::Result<()>, fallback: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if error.kind() == io::ErrorKind::Unsupported {
            fallback()
        } else {
            Err(error)
        }
    })
}
