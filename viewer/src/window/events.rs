//! What the window does with each of the desktop's events.

use std::error::Error;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use despina_gpu::{CursorShape, DisplaySize, Shown};
use despina_renderer::{Picture, PixelFormat};
use despina_vmm::Request;
use softbuffer::{Context, Surface};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::{KeyEvent, MouseButton, MouseScrollDelta, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow};
use winit::keyboard::KeyCode;
use winit::platform::scancode::PhysicalKeyExtScancode;
use winit::window::{CustomCursor, Fullscreen, Window, WindowId};

use super::fit::Fit;
use crate::hands::Hands;
use crate::{Seat, WindowOptions, keys, visible_cursor};

/// A change of mode takes a guest long, so it waits until the window's edge has come to rest.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);
const PIXELS_A_NOTCH: f64 = 40.0;

pub(super) enum Notice {
    ScreenChanged,
    Close,
}

type Canvas = Surface<Rc<Window>, Rc<Window>>;

pub(super) struct Application<'a> {
    seat: Seat,
    options: WindowOptions,
    opened: &'a dyn Fn(io::Result<()>),
    is_stale: Arc<AtomicBool>,
    canvas: Option<Canvas>,
    hands: Hands,
    fit: Option<Fit>,
    /// The GPU's count of frames when the window was last drawn, if it showed the GPU's picture.
    frames_drawn: Option<u64>,
    cursor: Option<Arc<CursorShape>>,
    resize_due: Option<Instant>,
    /// In notches, of which touchpads give fractions.
    scrolled: f64,
}

impl<'a> Application<'a> {
    pub(super) fn new(
        seat: Seat,
        options: WindowOptions,
        is_stale: Arc<AtomicBool>,
        opened: &'a dyn Fn(io::Result<()>),
    ) -> Self {
        let (hands, (canvas, fit, frames_drawn, cursor, resize_due, scrolled)) =
            (Hands::new(&seat.usb), Default::default());
        Self { seat, options, opened, is_stale, canvas, hands, fit, frames_drawn, cursor, resize_due, scrolled }
    }

    fn create(&self, events: &ActiveEventLoop) -> Result<Canvas, Box<dyn Error>> {
        let WindowOptions { title, size, is_full_screen, .. } = &self.options;
        let mut size = PhysicalSize::new(size.width(), size.height());
        let monitor = events.primary_monitor().or_else(|| events.available_monitors().next());
        if let Some(room) = monitor.map(|monitor| monitor.size()).filter(|room| room.width.min(room.height) >= 480) {
            size = PhysicalSize::new(size.width.min(room.width * 9 / 10), size.height.min(room.height * 9 / 10));
        }
        let attributes = Window::default_attributes().with_title(title).with_inner_size(size);
        let window = Rc::new(
            events.create_window(attributes.with_fullscreen(is_full_screen.then_some(Fullscreen::Borderless(None))))?,
        );
        window.set_cursor_visible(false);
        Ok(Surface::new(&Context::new(window.clone())?, window)?)
    }

    fn picture(&self, shown: Shown) -> Option<Arc<Picture>> {
        shown.picture.or(shown.picture_before_off.filter(|_| self.seat.remote.progress().has_ended))
    }

    fn draw(&mut self) -> Result<(), softbuffer::SoftBufferError> {
        let shown = self.seat.screen.shown();
        self.frames_drawn = (shown.is_claimed && shown.picture.is_some()).then_some(shown.frames);
        let (picture, Some(canvas)) = (self.picture(shown), &mut self.canvas) else { return Ok(()) };
        let (window, PhysicalSize { width, height }) = (canvas.window().clone(), canvas.window().inner_size());
        let (Ok(columns), Ok(rows)) = (width.try_into(), height.try_into()) else { return Ok(()) };
        canvas.resize(columns, rows)?;
        let mut buffer = canvas.buffer_mut()?;
        self.fit =
            picture.as_ref().map(|picture| Fit::new([picture.rows().width, picture.rows().height], [width, height]));
        match self.fit.zip(picture) {
            Some((fit, picture)) => fit.draw(picture.rows(), &mut buffer),
            None => buffer.fill(0),
        }
        window.pre_present_notify();
        buffer.present()
    }

    /// Until a guest has a cursor of the GPU's, it draws its own into the picture.
    fn follow_cursor(&mut self, events: &ActiveEventLoop, window: &Window, shown: &Shown) {
        let shape = visible_cursor(shown);
        if shape.as_ref().map(Arc::as_ptr) == self.cursor.as_ref().map(Arc::as_ptr) {
            return;
        }
        let source = shape.as_deref().and_then(|CursorShape { picture, hot_x, hot_y }| {
            let picture = picture.rows().to_picture(PixelFormat::R8G8B8A8);
            let rows = picture.rows();
            let [width, height, x, y] =
                [rows.width, rows.height, *hot_x, *hot_y].map(|value| value.try_into().unwrap_or(0));
            CustomCursor::from_rgba(rows.bytes, width, height, x, y).ok()
        });
        window.set_cursor_visible(source.is_some());
        source.into_iter().for_each(|source| window.set_cursor(events.create_custom_cursor(source)));
        self.cursor = shape;
    }

    fn press(&mut self, window: &Window, event: &KeyEvent) {
        let is_down = event.state.is_pressed();
        let is_for_us = [keys::CONTROL, keys::ALT].into_iter().all(|modifier| self.hands.hold_modifier(modifier));
        if is_for_us && is_down && event.physical_key == KeyCode::KeyF {
            window.set_fullscreen(window.fullscreen().is_none().then_some(Fullscreen::Borderless(None)));
        } else if let Some(key) = event.physical_key.to_scancode().and_then(keys::with_linux_code) {
            self.hands.set_key(key, is_down);
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "the fraction is kept for the next time")]
    fn scroll(&mut self, delta: MouseScrollDelta) {
        self.scrolled += match delta {
            MouseScrollDelta::LineDelta(_, lines) => lines.into(),
            MouseScrollDelta::PixelDelta(pixels) => pixels.y / PIXELS_A_NOTCH,
        };
        let notches = self.scrolled as i8;
        self.scrolled = self.scrolled.fract();
        if notches != 0 {
            self.hands.point(|pointer| pointer.wheel = notches);
        }
    }
}

impl ApplicationHandler<Notice> for Application<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        let created = self.create(events).map(|canvas| self.canvas = Some(canvas));
        if created.is_err() {
            events.exit();
        }
        (self.opened)(created.map_err(|error| io::Error::other(format!("the desktop refuses a window: {error}"))));
        self.resize_due = Some(Instant::now() + TIME_TO_SETTLE);
    }

    fn user_event(&mut self, events: &ActiveEventLoop, notice: Notice) {
        let (Notice::ScreenChanged, Some(canvas)) = (notice, &self.canvas) else { return events.exit() };
        self.is_stale.store(false, Ordering::Relaxed);
        let (window, shown) = (canvas.window().clone(), self.seat.screen.shown());
        self.follow_cursor(events, &window, &shown);
        // A cursor that moves needs no drawing.
        if self.frames_drawn != Some(shown.frames) || !shown.is_claimed || shown.picture.is_none() {
            window.request_redraw();
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(window) = self.canvas.as_ref().map(|canvas| canvas.window().clone()) else { return };
        match event {
            WindowEvent::RedrawRequested => self.draw().unwrap_or_else(|error| log::debug!("cannot draw: {error}")),
            WindowEvent::Resized(_) => {
                self.resize_due = Some(Instant::now() + TIME_TO_SETTLE);
                window.request_redraw();
            }
            WindowEvent::CloseRequested if self.seat.remote.progress().has_ended => events.exit(),
            WindowEvent::CloseRequested => self.seat.remote.send(Request::Close),
            WindowEvent::Destroyed => {
                self.seat.remote.send(Request::Shutdown);
                events.exit();
            }
            WindowEvent::Focused(false) => self.hands.let_go(),
            // The guest repeats keys by itself, and those that are down when focus comes were meant for the desktop.
            WindowEvent::KeyboardInput { event, is_synthetic: false, .. } if !event.repeat => {
                self.press(&window, &event)
            }
            WindowEvent::CursorMoved { position, .. } => {
                if let Some(fit) = self.fit {
                    self.hands.point(|pointer| pointer.position = fit.tablet_position(position.cast::<u32>().into()));
                }
            }
            WindowEvent::MouseInput { state, button, .. } => self.hands.point(|pointer| match button {
                MouseButton::Left => pointer.buttons.left = state.is_pressed(),
                MouseButton::Right => pointer.buttons.right = state.is_pressed(),
                MouseButton::Middle => pointer.buttons.middle = state.is_pressed(),
                _ => {}
            }),
            WindowEvent::MouseWheel { delta, .. } => self.scroll(delta),
            _ => {}
        }
    }

    /// The guest is asked for the window's size in real pixels, so that it is sharp on any monitor.
    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        if let (Some(_), Some(canvas)) = (self.resize_due.take_if(|time| *time <= Instant::now()), &self.canvas) {
            let PhysicalSize { width, height } = canvas.window().inner_size();
            if self.options.resizes_guest && width.min(height) != 0 {
                self.seat.gpu.set_display_size(DisplaySize::nearest(width, height));
            }
        }
        events.set_control_flow(self.resize_due.map_or(ControlFlow::Wait, ControlFlow::WaitUntil));
    }
}
