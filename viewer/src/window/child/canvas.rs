//! Draws the guest's picture in the window: with the CPU, until a frame comes on the GPU.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use despina_presenter::Presenter;
use despina_renderer::{FrameLayout, Picture};
use softbuffer::{Context, SoftBufferError, Surface};
use winit::window::Window;

use super::viewport::Viewport;

/// The window's picture. At most one of the CPU and the GPU has the window at a time.
pub(super) struct Canvas {
    window: Rc<Window>,
    surface: Option<Surface<Rc<Window>, Rc<Window>>>,
    presenter: Option<Presenter>,
    /// The newest picture, if that came in host memory.
    picture: Option<Picture>,
    picture_size: Option<[u32; 2]>,
    has_gpu_failed: bool,
    /// Why it has, until the machine has been told.
    pub(super) gpu_failure: Option<anyhow::Error>,
}

impl Canvas {
    pub(super) fn new(window: Rc<Window>) -> Result<Self> {
        let mut canvas = Self {
            window,
            surface: None,
            presenter: None,
            picture: None,
            picture_size: None,
            has_gpu_failed: false,
            gpu_failure: None,
        };
        canvas.open_surface().map_err(|error| anyhow!("{error}"))?;
        Ok(canvas)
    }

    fn open_surface(&mut self) -> Result<(), SoftBufferError> {
        if self.surface.is_none() {
            let context = Context::new(self.window.clone())?;
            self.surface = Some(Surface::new(&context, self.window.clone())?);
        }
        Ok(())
    }

    pub(super) fn picture_size(&self) -> Option<[u32; 2]> {
        self.picture_size
    }

    fn window_size(&self) -> Option<[u32; 2]> {
        let size: [u32; 2] = self.window.inner_size().into();
        (!size.contains(&0)).then_some(size)
    }

    pub(super) fn viewport(&self) -> Option<Viewport> {
        Some(Viewport::new(self.picture_size?, self.window_size()?))
    }

    pub(super) fn set_picture(&mut self, picture: Option<Picture>) {
        let rows = picture.as_ref().map(Picture::rows);
        self.picture_size = rows.map(|rows| [rows.width, rows.height]);
        self.with_presenter(|presenter| match rows {
            Some(rows) => presenter.take_pixels(rows),
            None => {
                presenter.clear();
                Ok(())
            }
        });
        self.picture = picture;
    }

    pub(super) fn set_gpu_frame(&mut self, file: OwnedFd, layout: &FrameLayout) {
        if self.presenter.is_none() && !self.has_gpu_failed {
            self.surface = None;
            match Presenter::for_window(layout.gpu, self.window.clone()) {
                Ok(presenter) => self.presenter = Some(presenter),
                Err(error) => self.give_up_gpu(error),
            }
        }
        self.picture = None;
        self.picture_size = Some([layout.width, layout.height]);
        self.with_presenter(|presenter| presenter.take_frame(file, layout));
    }

    /// Returns `None` if the CPU has to draw.
    fn with_presenter<T>(&mut self, work: impl FnOnce(&mut Presenter) -> Result<T>) -> Option<T> {
        let outcome = work(self.presenter.as_mut()?);
        outcome.map_err(|error| self.give_up_gpu(error)).ok()
    }

    fn give_up_gpu(&mut self, error: anyhow::Error) {
        self.presenter = None;
        self.has_gpu_failed = true;
        self.gpu_failure = Some(error);
    }

    /// Returns whether that is done. If not, it should be tried again soon.
    pub(super) fn draw(&mut self) -> bool {
        let Some(size) = self.window_size() else {
            return true;
        };
        // The window may be resized at any time, so its size is only asked for once.
        let viewport = Viewport::new(self.picture_size.unwrap_or(size), size);
        let drawn = self.with_presenter(|presenter| presenter.draw(size, viewport.area()));
        drawn.unwrap_or_else(|| {
            if let Err(error) = self.draw_with_cpu(size, viewport) {
                log::debug!("cannot draw: {error}");
            }
            true
        })
    }

    fn draw_with_cpu(&mut self, size: [u32; 2], viewport: Viewport) -> Result<(), SoftBufferError> {
        self.open_surface()?;
        let (Some(surface), [Ok(width), Ok(height)]) =
            (&mut self.surface, size.map(TryInto::try_into))
        else {
            return Ok(());
        };
        surface.resize(width, height)?;
        let mut buffer = surface.buffer_mut()?;
        match &self.picture {
            Some(picture) => viewport.draw(picture.rows(), &mut buffer),
            None => buffer.fill(0),
        }
        self.window.pre_present_notify();
        buffer.present()
    }
}
