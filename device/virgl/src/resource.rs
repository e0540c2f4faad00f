//! A resource in virglrenderer, as the device sees it.

use std::sync::Arc;
use std::time::Duration;

use despina_renderer::MAX_SIDE;
use despina_renderer::{
    Completion, ContextId, Direction, Error, Export, GuestPages, Image, Rect, RendererResource,
    ResourceId, SharedBytes, Texture,
};
use despina_wire::gpu::{ResourceCreate3d, Transfer3d};
use despina_wire::virgl::TARGET_TEXTURE_2D;

use crate::worker::Worker;

/// A frame that takes longer is tried again.
const TIME_TO_READ: Duration = Duration::from_millis(1200);

pub(crate) struct Resource {
    id: ResourceId,
    worker: Worker,
    image: Option<Arc<Image>>,
}

impl Resource {
    pub(crate) fn blob(id: ResourceId, worker: Worker) -> Self {
        Self {
            id,
            worker,
            image: None,
        }
    }

    pub(crate) fn of(description: &ResourceCreate3d, worker: Worker) -> Self {
        let ResourceCreate3d {
            resource: id,
            target,
            format,
            width,
            height,
            ..
        } = *description;
        let is_plain =
            target == TARGET_TEXTURE_2D && Rect::of_size(width, height).fits(MAX_SIDE, MAX_SIDE);
        let pixel_size = format
            .bytes_per_pixel()
            .and_then(|size| size.try_into().ok())
            .filter(|_| is_plain);
        let image = pixel_size.map(|pixel_size| {
            let pixels = Arc::new(Pixels {
                id,
                pixel_size,
                worker: worker.clone(),
            });
            Arc::new(Image::of_texture(width, height, Some(format), pixels))
        });
        Self { id, worker, image }
    }
}

impl RendererResource for Resource {
    fn image(&self) -> Option<Arc<Image>> {
        self.image.clone()
    }

    fn set_backing(&self, pages: Option<GuestPages>, done: Completion) {
        let id = self.id;
        self.worker
            .attempt("change a backing", Some(done), move |host| {
                host.set_backing(id, pages)
            });
    }

    fn transfer(
        &self,
        context: ContextId,
        direction: Direction,
        transfer: Transfer3d,
        done: Completion,
    ) {
        self.worker.attempt("transfer", Some(done), move |host| {
            host.transfer(context, direction, &transfer)
        });
    }

    fn export(&self, then: Box<dyn FnOnce(Result<Export, Error>) + Send>) {
        let id = self.id;
        self.worker.post(move |host| then(host.export(id)));
    }

    fn free(&self, done: Completion) {
        let id = self.id;
        self.worker.post(move |host| {
            host.free(id);
            drop(done);
        });
    }
}

struct Pixels {
    id: ResourceId,
    pixel_size: u32,
    worker: Worker,
}

impl Texture for Pixels {
    fn read(&self, rect: Rect) -> Result<SharedBytes, Error> {
        let Self { id, pixel_size, .. } = *self;
        Ok(Arc::new(
            self.worker
                .wait_for(TIME_TO_READ, move |host| host.read(id, rect, pixel_size))??,
        ))
    }

    fn write(&self, _: Rect, _: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        Err(Error::Refused(
            "only virglrenderer writes to its own resources",
        ))
    }
}
