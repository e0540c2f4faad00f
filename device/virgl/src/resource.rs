//! A resource that lives in virglrenderer, as the device sees it.

use std::sync::Arc;
use std::time::Duration;

use despina_renderer::{
    Completion, ContextId, Conversion, Direction, Error, Export, GuestPages, Image, Rect,
    RendererResource, ResourceId, SharedMemory, Texture,
};
use despina_wire::gpu::{ResourceCreate3d, Transfer3d};

use crate::virglrenderer::Instance;
use crate::worker::Worker;

/// A frame that takes longer to read is tried again.
const READ_TIMEOUT: Duration = Duration::from_millis(1200);

/// A handle to one of the library's resources.
pub(crate) struct Resource {
    id: ResourceId,
    worker: Worker,
    /// Only a resource that the screen can show has one.
    image: Option<Arc<Image>>,
}

impl Resource {
    pub(crate) fn new_blob(id: ResourceId, worker: Worker) -> Self {
        Self {
            id,
            worker,
            image: None,
        }
    }

    pub(crate) fn new_3d(request: &ResourceCreate3d, worker: Worker) -> Self {
        Self {
            id: request.resource,
            image: scanout_image(request, &worker),
            worker,
        }
    }
}

/// The resource as an image, if it is a 2D texture of a size and format that can be shown.
fn scanout_image(request: &ResourceCreate3d, worker: &Worker) -> Option<Arc<Image>> {
    let texture = Arc::new(ScanoutTexture {
        id: request.resource,
        bytes_per_pixel: request.format.bytes_per_pixel()?.try_into().ok()?,
        worker: worker.clone(),
    });
    Image::of_resource(request, texture).map(Arc::new)
}

impl RendererResource for Resource {
    fn image(&self) -> Option<Arc<Image>> {
        self.image.clone()
    }

    fn set_backing(&self, pages: Option<GuestPages>, done: Completion) {
        let id = self.id;
        let work = move |instance: &mut Instance| instance.resources.set_backing(id, pages);
        self.worker
            .post_fallible("change a backing", Some(done), work);
    }

    fn transfer(
        &self,
        context: ContextId,
        direction: Direction,
        request: Transfer3d,
        done: Completion,
    ) {
        let work = move |instance: &mut Instance| {
            instance.resources.transfer(context, direction, &request)
        };
        self.worker.post_fallible("transfer", Some(done), work);
    }

    fn export(&self, callback: Box<dyn FnOnce(Result<Export, Error>) + Send>) {
        let id = self.id;
        self.worker
            .post(move |instance| callback(instance.resources.export(id)));
    }

    fn free(&self, done: Completion) {
        let id = self.id;
        self.worker.post(move |instance| {
            instance.resources.free(id);
            // The guest may reuse the backing once it has this answer.
            drop(done);
        });
    }
}

/// Reads a resource's pixels back from the library, for the screen.
struct ScanoutTexture {
    id: ResourceId,
    bytes_per_pixel: u32,
    worker: Worker,
}

impl Texture for ScanoutTexture {
    fn read(
        &self,
        rect: Rect,
        _: Conversion,
        into: &Arc<SharedMemory>,
    ) -> Result<Conversion, Error> {
        let id = self.id;
        let bytes_per_pixel = self.bytes_per_pixel;
        let work =
            move |instance: &mut Instance| instance.resources.read(id, rect, bytes_per_pixel);
        let bytes = self.worker.call(READ_TIMEOUT, work)??;
        into.whole().write(0, &bytes);
        Ok(Conversion::None)
    }

    fn write(&self, _: Rect, _: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        Err(Error::Refused(
            "only virglrenderer writes to its own resources",
        ))
    }
}
