//! Takes back the files that a run has made, if it is refused before its guest starts.

use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// The files and folders that are removed when this value is dropped.
#[derive(Default)]
pub(super) struct NewFiles(Mutex<Vec<PathBuf>>);

impl NewFiles {
    /// Calls `open`, which makes the file or folder if there is none, and locks it. Without that
    /// lock, the file could be that of another run that has started at the same time.
    pub(super) fn open<T, E>(
        &self,
        path: &Path,
        open: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let is_new = fs::symlink_metadata(path).is_err();
        let opened = open()?;
        if is_new {
            self.0.lock().push(path.to_owned());
        }
        Ok(opened)
    }

    /// Keeps all that has been made so far.
    pub(super) fn keep(&self) {
        self.0.lock().clear();
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for path in self.0.get_mut() {
            let removed = if path.is_dir() {
                fs::remove_dir_all(&path)
            } else {
                fs::remove_file(&path)
            };
            if let Err(error) = removed {
                log::warn!(
                    "cannot remove {}, which this run made: {error}",
                    path.display()
                );
            }
        }
    }
}
