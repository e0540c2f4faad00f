//! Notices a guest that turns a renderer down. Such a guest reports nothing: it reads the capset,
//! and makes no context.

use crate::{Renderer, guest_warn};

/// Linux's kernel reads a capset once. Each of Triton's processes does so twice before it makes a
/// context, and a few may start together.
const TOO_MANY_READS: u32 = 8;

/// Gives a renderer's advice at most once, and never after the guest has made a context.
pub struct CapsetWatch {
    advice: Option<String>,
    reads: u32,
}

impl CapsetWatch {
    pub fn new(renderer: &dyn Renderer) -> Self {
        Self {
            advice: renderer.advice_if_unused(),
            reads: 0,
        }
    }

    /// Records that the guest has read the capset.
    pub fn note_read(&mut self) {
        self.reads = self.reads.saturating_add(1);
        if self.reads == TOO_MANY_READS {
            self.advise();
        }
    }

    /// Records that the guest has made a context, and so needs no advice.
    pub fn note_context(&mut self) {
        self.advice = None;
    }

    /// Records that a client which is a single program has left. One read is then enough to tell.
    pub fn note_departure(&mut self) {
        if self.reads > 0 {
            self.advise();
        }
    }

    fn advise(&mut self) {
        if let Some(advice) = self.advice.take() {
            guest_warn!("{advice}");
        }
    }
}
