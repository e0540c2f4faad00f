//! What the window does with each of the desktop's events.

use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_renderer::Picture;
use despina_vmm::usb::Key;
use softbuffer::{Context, Surface};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::{KeyEvent, MouseButton, MouseScrollDelta, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow};
use winit::keyboard::KeyCode;
use winit::platform::scancode::PhysicalKeyExtScancode;
use winit::window::{CustomCursor, CustomCursorSource, Fullscreen, Window, WindowId};

use super::fit::Fit;
use crate::keys;
use crate::window::link::{Button, Event, Link, Open};

/// A change of mode takes a guest long, so it waits until the window's edge has come to rest.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);
const PIXELS_A_NOTCH: f64 = 40.0;

/// An update, with its pixels.
pub(super) enum Change {
    Picture(Option<Picture>),
    /// Until a guest has a cursor of the GPU's, it draws its own into the picture.
    Cursor(Option<Cursor>),
}

pub(super) struct Cursor {
    pub(super) picture: Picture,
    pub(super) hot_spot: [u32; 2],
}

impl Cursor {
    fn source(&self) -> Option<CustomCursorSource> {
        let rows = self.picture.rows();
        let [width, height] = [rows.width, rows.height].map(u16::try_from);
        let [x, y] = self.hot_spot.map(|place| place.try_into().unwrap_or(0));
        CustomCursor::from_rgba(rows.bytes, width.ok()?, height.ok()?, x, y).ok()
    }
}

type Canvas = Surface<Rc<Window>, Rc<Window>>;

pub(super) struct Application {
    link: Arc<Link>,
    request: Open,
    canvas: Option<Canvas>,
    picture: Option<Picture>,
    /// A picture is answered once it is drawn, so that they come no faster than the desktop takes
    /// them.
    owes_answer: bool,
    fit: Option<Fit>,
    held: Vec<Key>,
    resize_due: Option<Instant>,
    /// In notches, of which touchpads give fractions.
    scrolled: f64,
}

impl Application {
    pub(super) fn new(link: Arc<Link>, request: Open) -> Self {
        Self {
            link,
            request,
            canvas: None,
            picture: None,
            owes_answer: false,
            fit: None,
            held: Vec::new(),
            resize_due: None,
            scrolled: 0.0,
        }
    }

    fn tell(&self, event: &Event) {
        // If the machine has gone, we are about to end.
        let _ = self.link.send(event, None);
    }

    fn window(&self) -> Option<Rc<Window>> {
        self.canvas.as_ref().map(|canvas| canvas.window().clone())
    }

    fn create(&self, events: &ActiveEventLoop) -> Result<Canvas, Box<dyn Error>> {
        let Open {
            title,
            size: [width, height],
            is_full_screen,
        } = &self.request;
        let mut size = PhysicalSize::new(*width, *height);
        let monitor = events
            .primary_monitor()
            .or_else(|| events.available_monitors().next());
        if let Some(room) = monitor
            .map(|monitor| monitor.size())
            .filter(|room| room.width.min(room.height) >= 480)
        {
            size = PhysicalSize::new(
                size.width.min(room.width * 9 / 10),
                size.height.min(room.height * 9 / 10),
            );
        }
        let full_screen = is_full_screen.then_some(Fullscreen::Borderless(None));
        let attributes = Window::default_attributes()
            .with_title(title)
            .with_inner_size(size);
        let window = Rc::new(events.create_window(attributes.with_fullscreen(full_screen))?);
        window.set_cursor_visible(false);
        Ok(Surface::new(&Context::new(window.clone())?, window)?)
    }

    fn draw(&mut self, window: &Window) -> Result<(), softbuffer::SoftBufferError> {
        let Some(canvas) = &mut self.canvas else {
            return Ok(());
        };
        let PhysicalSize { width, height } = window.inner_size();
        let (Ok(columns), Ok(rows)) = (width.try_into(), height.try_into()) else {
            return Ok(());
        };
        canvas.resize(columns, rows)?;
        let mut buffer = canvas.buffer_mut()?;
        let picture = self.picture.as_ref().map(Picture::rows);
        self.fit =
            picture.map(|picture| Fit::new([picture.width, picture.height], [width, height]));
        match self.fit.zip(picture) {
            Some((fit, picture)) => fit.draw(picture, &mut buffer),
            None => buffer.fill(0),
        }
        window.pre_present_notify();
        buffer.present()
    }

    fn press(&mut self, window: &Window, event: &KeyEvent) {
        let is_down = event.state.is_pressed();
        let is_for_us = keys::has_modifier(&self.held, keys::CONTROL)
            && keys::has_modifier(&self.held, keys::ALT);
        if is_for_us && is_down && event.physical_key == KeyCode::KeyF {
            window.set_fullscreen(
                window
                    .fullscreen()
                    .is_none()
                    .then_some(Fullscreen::Borderless(None)),
            );
        } else if let Some(key) = event
            .physical_key
            .to_scancode()
            .and_then(keys::with_linux_code)
        {
            self.held.retain(|held| *held != key);
            if is_down {
                self.held.push(key);
            }
            self.tell(&Event::Key {
                usage: key.0,
                is_down,
            });
        }
    }

    fn click(&self, button: MouseButton, is_down: bool) {
        let button = match button {
            MouseButton::Left => Button::Left,
            MouseButton::Right => Button::Right,
            MouseButton::Middle => Button::Middle,
            _ => return,
        };
        self.tell(&Event::Button { button, is_down });
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "the fraction is kept for the next time"
    )]
    fn scroll(&mut self, delta: MouseScrollDelta) {
        self.scrolled += match delta {
            MouseScrollDelta::LineDelta(_, lines) => lines.into(),
            MouseScrollDelta::PixelDelta(pixels) => pixels.y / PIXELS_A_NOTCH,
        };
        let notches = self.scrolled as i8;
        self.scrolled = self.scrolled.fract();
        if notches != 0 {
            self.tell(&Event::Wheel { notches });
        }
    }
}

impl ApplicationHandler<Change> for Application {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        match self.create(events) {
            Ok(canvas) => {
                self.canvas = Some(canvas);
                self.resize_due = Some(Instant::now() + TIME_TO_SETTLE);
                self.tell(&Event::Opened);
            }
            Err(error) => {
                self.tell(&Event::CannotOpen {
                    reason: format!("the desktop refuses a window: {error}"),
                });
                events.exit();
            }
        }
    }

    fn user_event(&mut self, events: &ActiveEventLoop, change: Change) {
        let Some(window) = self.window() else { return };
        match change {
            Change::Picture(picture) => {
                self.picture = picture;
                self.owes_answer = true;
                window.request_redraw();
            }
            Change::Cursor(cursor) => {
                let source = cursor.and_then(|cursor| cursor.source());
                window.set_cursor_visible(source.is_some());
                if let Some(source) = source {
                    window.set_cursor(events.create_custom_cursor(source));
                }
                self.tell(&Event::Updated);
            }
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(window) = self.window() else { return };
        match event {
            WindowEvent::RedrawRequested => {
                if let Err(error) = self.draw(&window) {
                    log::debug!("cannot draw: {error}");
                }
                if std::mem::take(&mut self.owes_answer) {
                    self.tell(&Event::Updated);
                }
            }
            WindowEvent::Resized(_) => {
                self.resize_due = Some(Instant::now() + TIME_TO_SETTLE);
                window.request_redraw();
            }
            WindowEvent::CloseRequested => self.tell(&Event::CloseRequested),
            WindowEvent::Destroyed => {
                self.tell(&Event::Destroyed);
                events.exit();
            }
            WindowEvent::Focused(false) => {
                self.held.clear();
                self.tell(&Event::FocusLost);
            }
            // The guest repeats keys by itself, and those that are down when focus comes were meant
            // for the desktop.
            WindowEvent::KeyboardInput {
                event,
                is_synthetic: false,
                ..
            } if !event.repeat => self.press(&window, &event),
            WindowEvent::CursorMoved { position, .. } => {
                if let Some(fit) = self.fit {
                    self.tell(&Event::Motion {
                        position: fit.tablet_position(position.cast::<u32>().into()),
                    });
                }
            }
            WindowEvent::MouseInput { state, button, .. } => self.click(button, state.is_pressed()),
            WindowEvent::MouseWheel { delta, .. } => self.scroll(delta),
            _ => {}
        }
    }

    /// The guest is asked for the window's size in real pixels, so that it is sharp on any monitor.
    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let has_settled = self
            .resize_due
            .take_if(|time| *time <= Instant::now())
            .is_some();
        if has_settled && let Some(window) = self.window() {
            let PhysicalSize { width, height } = window.inner_size();
            if width != 0 && height != 0 {
                self.tell(&Event::Resized {
                    size: [width, height],
                });
            }
        }
        events.set_control_flow(
            self.resize_due
                .map_or(ControlFlow::Wait, ControlFlow::WaitUntil),
        );
    }
}
