//! The textures that hold the pixels of the parent's images.
//!
//! The parent owns every image, as images must outlive this process. An image gets a texture here
//! in one of two ways: a context exports the texture, or opens an image that has none. In the
//! second case the parent writes the pixels to the new texture, which is called a *move*.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use despina_renderer::{Error, Image, ImageId, ImageOwner, StoredTexture, Texture};
use parking_lot::Mutex;

use super::events::{Events, Loan};
use crate::protocol::{Event, ImageFacts};

struct Entry {
    stored: StoredTexture,
    /// No context may use the texture until the move has ended.
    is_moving: bool,
}

/// The textures, by the parent's ids of their images.
pub(super) struct Textures {
    table: Mutex<HashMap<ImageId, Entry>>,
    /// Whoever moves an image holds this lock until the parent says whether it has moved.
    move_results: Mutex<Receiver<bool>>,
    move_result_sender: Sender<bool>,
    events: Events,
}

impl Textures {
    pub(super) fn new(events: Events) -> Self {
        let (move_result_sender, move_results) = mpsc::channel();
        Self {
            table: Mutex::default(),
            move_results: Mutex::new(move_results),
            move_result_sender,
            events,
        }
    }

    pub(super) fn insert(&self, image: ImageId, stored: StoredTexture) {
        self.set(image, stored, false);
    }

    fn set(&self, image: ImageId, stored: StoredTexture, is_moving: bool) {
        let _replaced = self.table.lock().insert(image, Entry { stored, is_moving });
    }

    pub(super) fn remove(&self, image: ImageId) {
        let _removed = self.table.lock().remove(&image);
    }

    /// The texture for the parent to read or write.
    pub(super) fn get(&self, image: ImageId) -> Result<Arc<dyn Texture>, Error> {
        let table = self.table.lock();
        let entry = table.get(&image).ok_or(Error::OpaqueImage)?;
        Ok(entry.stored.texture.clone())
    }

    pub(super) fn end_move(&self, has_moved: bool) {
        // The receiver is in `self`.
        let _ = self.move_result_sender.send(has_moved);
    }

    /// One of the parent's images, as a context sees it.
    pub(super) fn borrowed_image(
        self: &Arc<Self>,
        id: ImageId,
        facts: ImageFacts,
        loan: Loan,
    ) -> Image {
        let owner = Arc::new(BorrowedImage {
            id,
            loan,
            textures: self.clone(),
        });
        Image::of_owner(facts.width, facts.height, facts.format, owner)
            .with_description(facts.description)
    }
}

struct BorrowedImage {
    id: ImageId,
    loan: Loan,
    textures: Arc<Textures>,
}

impl ImageOwner for BorrowedImage {
    fn texture(&self) -> Option<StoredTexture> {
        let table = self.textures.table.lock();
        let entry = table.get(&self.id).filter(|entry| !entry.is_moving)?;
        Some(entry.stored.clone())
    }

    fn move_to(&self, offered: StoredTexture) -> Result<StoredTexture, Error> {
        let textures = &self.textures;
        let results = textures.move_results.lock();
        if let Some(first) = self.texture() {
            return Ok(first);
        }

        textures.set(self.id, offered.clone(), true);
        textures.events.send(&Event::Move {
            image: self.loan.id,
            format: offered.format,
        });
        if results.recv() != Ok(true) {
            textures.remove(self.id);
            return Err(Error::Refused("the image's pixels could not be moved"));
        }
        textures.insert(self.id, offered.clone());
        Ok(offered)
    }
}
