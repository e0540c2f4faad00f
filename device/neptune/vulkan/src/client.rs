//! One of a library's devices, as a user of the queue that all of them share.
//!
//! They all have the same `VkDevice` and `VkQueue`, so a submission is known by the semaphores that
//! it signals. Those belong to the client for which they were created.

use std::cell::Cell;

use ash::vk;
use despina_renderer::ContextId;

use crate::ordering::{ClientId, Marker, SemaphoreUse};
use crate::queue::Queue;

thread_local! {
    /// What the semaphores that this thread creates are for.
    static NEW_SEMAPHORES: Cell<Option<SemaphoreUse>> = const { Cell::new(None) };
}

/// What a semaphore that this thread has just created is for.
pub(crate) fn use_of_new_semaphore() -> Option<SemaphoreUse> {
    NEW_SEMAPHORES.get()
}

/// One device of a library. Keep it until the device has been destroyed.
pub struct Client {
    queue: &'static Queue,
    id: ClientId,
}

impl Client {
    /// `context` is blamed if the client's work hangs the GPU.
    pub fn new(queue: &'static Queue, context: Option<ContextId>) -> Self {
        let id = queue.ordering.add_client(context);
        Self { queue, id }
    }

    /// Runs the call that creates the library's device. Each of that device's submissions must
    /// signal a semaphore which the call creates.
    pub fn create_device<T>(&self, create: impl FnOnce() -> T) -> T {
        self.adopt_semaphores(false, create)
    }

    /// Runs the call that creates the one semaphore which the device signals for each marker.
    pub fn create_marker_semaphore<T>(&self, create: impl FnOnce() -> T) -> T {
        self.adopt_semaphores(true, create)
    }

    fn adopt_semaphores<T>(&self, is_for_markers: bool, create: impl FnOnce() -> T) -> T {
        NEW_SEMAPHORES.set(Some(SemaphoreUse {
            client: self.id,
            is_for_markers,
        }));
        let created = create();
        NEW_SEMAPHORES.set(None);
        created
    }

    /// Adds a marker. The caller must then have the device signal its semaphore for markers, once.
    ///
    /// `on_completion` runs as in [`Queue::on_idle`], when the GPU has got there. This waits while
    /// the client has too many markers pending.
    pub fn add_marker(&self, on_completion: impl FnOnce() + Send + 'static) -> Marker {
        let callback = self.queue.track(on_completion);
        let (marker, refused) = self.queue.ordering.add_marker(self.id, callback);
        if let Some(callback) = refused {
            self.queue.on_idle(callback);
        }
        marker
    }

    /// Says that the client's work may use a shared image, until the result is dropped.
    pub fn use_image(&self, image: vk::Image) -> ImageUse {
        self.queue.ordering.add_image(self.id, image);
        ImageUse {
            queue: self.queue,
            client: self.id,
            image,
        }
    }

    /// Whether the client's work may use any shared image.
    pub fn uses_images(&self) -> bool {
        self.queue.ordering.has_images(self.id)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.queue.ordering.remove_client(self.id);
    }
}

/// See [`Client::use_image`].
pub struct ImageUse {
    queue: &'static Queue,
    client: ClientId,
    image: vk::Image,
}

impl Drop for ImageUse {
    fn drop(&mut self) {
        self.queue.ordering.remove_image(self.client, self.image);
    }
}
