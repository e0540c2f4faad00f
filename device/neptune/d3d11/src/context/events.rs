//! Pairs the guest's events with virtio fences.
//!
//! One wait reaches us in three parts, by two routes: an *arm* names a token and a timeline, a
//! *fence* comes on that timeline, and a Direct3D *call* names the token. Arms pair with fences,
//! and with calls, oldest first. The fence retires when the call's work is done. As each arm has a
//! signal of its own, a reused token cannot fire early.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use despina_renderer::{Completion, Timeline, guest_warn};
use despina_wire::neptune::EventToken;
use despina_wire::neptune::transport::EVENT_TIMELINES;
use parking_lot::Mutex;

/// A fence retires anyway after this long, unless the GPU is working towards it. The guest has
/// given up by then.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_ARMS_PER_TIMELINE: usize = 1024;
const MAX_TOKENS: usize = 65536;
const MAX_TRIGGERS: usize = 65536;

#[derive(Default)]
struct Signal {
    is_on_gpu: AtomicBool,
    has_fired: AtomicBool,
}

impl Signal {
    fn fired() -> Self {
        Self {
            has_fired: true.into(),
            ..Self::default()
        }
    }
}

pub(super) fn is_event_timeline(timeline: Timeline) -> bool {
    EVENT_TIMELINES.contains(&timeline.0)
}

#[derive(Default)]
pub(crate) struct Events(Mutex<State>);

#[derive(Default)]
struct State {
    tokens: HashMap<EventToken, Token>,
    timelines: HashMap<Timeline, Pairs>,
    is_closed: bool,
}

#[derive(Default)]
struct Token {
    registrations: u32,
    /// The arms that no call has claimed.
    unclaimed: VecDeque<Weak<Signal>>,
    /// A call that came before its arm.
    unarmed: Option<Arc<Signal>>,
}

#[derive(Default)]
struct Pairs {
    arms: VecDeque<Arc<Signal>>,
    fences: VecDeque<(Instant, Completion)>,
}

/// Fires an event when it is dropped.
pub(crate) struct Trigger {
    signal: Arc<Signal>,
    events: Arc<Events>,
}

impl Trigger {
    /// Lifts the deadline: giving up on a slow GPU would show the guest an unfinished frame.
    pub(crate) fn leave_to_gpu(&self) {
        self.signal.is_on_gpu.store(true, Ordering::Relaxed);
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        self.signal.has_fired.store(true, Ordering::Release);
        self.events
            .0
            .lock()
            .timelines
            .values_mut()
            .for_each(Pairs::retire_fired);
    }
}

impl Pairs {
    fn retire_fired(&mut self) {
        while !self.fences.is_empty()
            && self
                .arms
                .front()
                .is_some_and(|arm| arm.has_fired.load(Ordering::Acquire))
        {
            self.retire_oldest();
        }
    }

    fn is_overdue(&self, now: Instant) -> bool {
        self.fences
            .front()
            .is_some_and(|(arrived, _)| now.duration_since(*arrived) > DEADLINE)
            && !self
                .arms
                .front()
                .is_some_and(|arm| arm.is_on_gpu.load(Ordering::Relaxed))
    }

    fn retire_oldest(&mut self) {
        self.arms.pop_front();
        self.fences.pop_front();
    }
}

impl Token {
    fn is_in_use(&mut self) -> bool {
        self.unclaimed.retain(|arm| arm.strong_count() > 0);
        self.registrations > 0 || !self.unclaimed.is_empty()
    }
}

impl State {
    fn token(&mut self, token: EventToken) -> Option<&mut Token> {
        let has_room = self.tokens.len() < MAX_TOKENS || self.tokens.contains_key(&token);
        (token != EventToken(0) && has_room).then(|| self.tokens.entry(token).or_default())
    }

    fn forget_if_unused(&mut self, token: EventToken) {
        if self
            .tokens
            .get_mut(&token)
            .is_some_and(|token| !token.is_in_use())
        {
            self.tokens.remove(&token);
        }
    }
}

impl Events {
    pub(super) fn register(&self, token: EventToken) {
        if let Some(token) = self.0.lock().token(token) {
            token.registrations = token.registrations.saturating_add(1);
        }
    }

    pub(super) fn release(&self, token: EventToken) {
        let mut state = self.0.lock();
        if let Some(token) = state.tokens.get_mut(&token) {
            token.registrations = token.registrations.saturating_sub(1);
        }
        state.forget_if_unused(token);
    }

    /// Returns whether it worked. If not, a fence that was held for this arm retires.
    pub(crate) fn arm(&self, token: EventToken, timeline: Timeline) -> bool {
        if !is_event_timeline(timeline) {
            return false;
        }
        let mut state = self.0.lock();
        let has_room =
            state.timelines.entry(timeline).or_default().arms.len() < MAX_ARMS_PER_TIMELINE;
        let signal = has_room.then(|| state.token(token)).flatten().map(|token| {
            token.unarmed.take().unwrap_or_else(|| {
                token.unclaimed.retain(|arm| arm.strong_count() > 0);
                let signal = Arc::default();
                token.unclaimed.push_back(Arc::downgrade(&signal));
                signal
            })
        });
        let pairs = state.timelines.entry(timeline).or_default();
        let is_armed = signal.is_some();
        if is_armed || pairs.fences.len() > pairs.arms.len() {
            pairs
                .arms
                .push_back(signal.unwrap_or_else(|| Arc::new(Signal::fired())));
        }
        pairs.retire_fired();
        is_armed
    }

    /// The trigger for a call that names `token`, unless the guest has never mentioned it.
    pub(crate) fn claim(self: &Arc<Self>, name: EventToken) -> Option<Trigger> {
        let mut state = self.0.lock();
        let token = state.tokens.get_mut(&name)?;
        let oldest_arm =
            std::iter::from_fn(|| token.unclaimed.pop_front()).find_map(|arm| arm.upgrade());
        let signal = oldest_arm.unwrap_or_else(|| token.unarmed.insert(Arc::default()).clone());
        state.forget_if_unused(name);
        Some(Trigger {
            signal,
            events: self.clone(),
        })
    }

    pub(crate) fn has_too_many_triggers(self: &Arc<Self>) -> bool {
        // The context has one reference, and each trigger another.
        Arc::strong_count(self) - 1 > MAX_TRIGGERS
    }

    /// Takes the fence of a submission whose commands have run.
    pub(super) fn fence(&self, timeline: Option<Timeline>, done: Completion) {
        match timeline {
            Some(timeline) if timeline.0 >= EVENT_TIMELINES.end => done.fail(),
            Some(timeline) if is_event_timeline(timeline) => {
                let mut state = self.0.lock();
                if !state.is_closed {
                    let pairs = state.timelines.entry(timeline).or_default();
                    pairs.fences.push_back((Instant::now(), done));
                    pairs.retire_fired();
                }
            }
            _ => drop(done),
        }
    }

    pub(super) fn expire(&self, now: Instant) {
        let state = &mut *self.0.lock();
        for (timeline, pairs) in &mut state.timelines {
            while pairs.is_overdue(now) {
                guest_warn!(
                    "a fence on timeline {timeline} retires after waiting {DEADLINE:?} for its event"
                );
                pairs.retire_oldest();
                pairs.retire_fired();
                state.tokens.retain(|_, token| token.is_in_use());
            }
        }
    }

    pub(super) fn retire_all(&self) {
        let closed = State {
            is_closed: true,
            ..State::default()
        };
        let pending = mem::replace(&mut *self.0.lock(), closed);
        drop(pending);
    }
}

#[cfg(test)]
mod tests;
