//! Pairs the guest's events with virtio-gpu fences.
//!
//! A guest waits for the GPU on an event of its own, which its kernel driver sets when a fence
//! retires. One such wait reaches the host in three parts, by two routes and in any order:
//!
//! - an *arm* (`ARM_FENCE`) names the event's token and a timeline;
//! - a *fence* comes through the control queue on that timeline;
//! - a *call* of the graphics API names the token.
//!
//! Arms pair with fences, and with calls, oldest first. The fence retires when the call's work is
//! done. As each arm has a signal of its own, a reused token cannot fire early.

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
const NULL_TOKEN: EventToken = EventToken(0);

/// Whether a timeline's fences wait for events. Those of lower timelines retire at once.
pub(crate) fn is_event_timeline(timeline: Timeline) -> bool {
    EVENT_TIMELINES.contains(&timeline.0)
}

/// One context's events, and the fences that wait for them.
#[derive(Default)]
pub struct Events(Mutex<State>);

#[derive(Default)]
struct State {
    tokens: HashMap<EventToken, TokenState>,
    timelines: HashMap<Timeline, TimelineQueue>,
    /// Every fence now retires as soon as it comes.
    is_closed: bool,
}

/// What an arm and its call share.
#[derive(Default)]
struct Signal {
    /// The GPU is working towards this signal, so its fence has no deadline.
    is_submitted: AtomicBool,
    has_fired: AtomicBool,
}

/// Pairs the arms of one token with its calls.
#[derive(Default)]
struct TokenState {
    registrations: u32,
    /// The arms that no call has claimed, oldest first.
    unclaimed_arms: VecDeque<Weak<Signal>>,
    /// A call that came before its arm.
    early_call: Option<Arc<Signal>>,
}

/// Pairs the arms of one timeline with its fences. Both are oldest first.
#[derive(Default)]
struct TimelineQueue {
    arms: VecDeque<Arc<Signal>>,
    fences: VecDeque<PendingFence>,
}

/// Dropping this retires the fence.
struct PendingFence {
    arrived: Instant,
    _done: Completion,
}

/// Fires an event when it is dropped.
pub struct EventTrigger {
    signal: Arc<Signal>,
    events: Arc<Events>,
}

impl EventTrigger {
    /// Says that the GPU is working towards the event. Giving up on a slow GPU would show the guest
    /// an unfinished frame.
    pub fn lift_deadline(&self) {
        self.signal.is_submitted.store(true, Ordering::Relaxed);
    }
}

impl Drop for EventTrigger {
    fn drop(&mut self) {
        self.signal.has_fired.store(true, Ordering::Release);
        let mut state = self.events.0.lock();
        for queue in state.timelines.values_mut() {
            queue.retire_fired();
        }
    }
}

impl Events {
    /// Runs `EVENT_REGISTER`.
    pub(crate) fn register(&self, token: EventToken) {
        if let Some(entry) = self.0.lock().get_or_add_token(token) {
            entry.registrations = entry.registrations.saturating_add(1);
        }
    }

    /// Runs `EVENT_RELEASE`.
    pub(crate) fn release(&self, token: EventToken) {
        let mut state = self.0.lock();
        if let Some(entry) = state.tokens.get_mut(&token) {
            entry.registrations = entry.registrations.saturating_sub(1);
        }
        state.forget_if_unused(token);
    }

    /// Takes an arm, and returns whether it is valid. If not, a fence that was held for it retires.
    pub fn arm(&self, token: EventToken, timeline: Timeline) -> bool {
        if !is_event_timeline(timeline) {
            return false;
        }
        let mut state = self.0.lock();

        let mut signal = None;
        if state.queue(timeline).arms.len() < MAX_ARMS_PER_TIMELINE
            && let Some(entry) = state.get_or_add_token(token)
        {
            signal = Some(entry.signal_for_arm());
        }

        let is_armed = signal.is_some();
        let queue = state.queue(timeline);
        if let Some(signal) = signal {
            queue.arms.push_back(signal);
        } else if queue.fences.len() > queue.arms.len() {
            queue.arms.push_back(Arc::new(Signal::fired()));
        }
        queue.retire_fired();
        is_armed
    }

    /// Takes an arm that has no token, and returns its trigger. If the arm is not valid, a fence that
    /// was held for it retires.
    pub fn arm_gate(self: &Arc<Self>, timeline: Timeline) -> Option<EventTrigger> {
        let mut state = self.0.lock();
        if !is_event_timeline(timeline) || state.queue(timeline).arms.len() >= MAX_ARMS_PER_TIMELINE
        {
            drop(state);
            self.arm(NULL_TOKEN, timeline);
            return None;
        }
        let signal = Arc::<Signal>::default();
        state.queue(timeline).arms.push_back(signal.clone());
        Some(EventTrigger {
            signal,
            events: self.clone(),
        })
    }

    /// Takes a call that names `token`, and returns its trigger. There is none if the guest has
    /// never mentioned the token.
    pub fn claim(self: &Arc<Self>, token: EventToken) -> Option<EventTrigger> {
        let mut state = self.0.lock();
        let signal = state.tokens.get_mut(&token)?.signal_for_call();
        state.forget_if_unused(token);
        Some(EventTrigger {
            signal,
            events: self.clone(),
        })
    }

    /// Whether more events are waiting to be fired than a context may have.
    pub fn has_too_many_triggers(self: &Arc<Self>) -> bool {
        // The context has one reference, and each trigger another.
        Arc::strong_count(self) - 1 > MAX_TRIGGERS
    }

    /// Takes the fence of a submission whose commands have run.
    pub(crate) fn add_fence(&self, timeline: Option<Timeline>, done: Completion) {
        match timeline {
            Some(timeline) if timeline.0 >= EVENT_TIMELINES.end => done.fail(),
            Some(timeline) if is_event_timeline(timeline) => {
                let mut state = self.0.lock();
                if state.is_closed {
                    return;
                }
                let queue = state.queue(timeline);
                queue.fences.push_back(PendingFence {
                    arrived: Instant::now(),
                    _done: done,
                });
                queue.retire_fired();
            }
            // Any other fence retires here, as `done` is dropped.
            _ => {}
        }
    }

    /// Retires the fences whose events have not fired by the [`DEADLINE`].
    pub(crate) fn retire_overdue(&self, now: Instant) {
        let state = &mut *self.0.lock();
        for (timeline, queue) in &mut state.timelines {
            while queue.is_overdue(now) {
                guest_warn!(
                    "a fence on timeline {timeline} retires after waiting {DEADLINE:?} for its \
                     event"
                );
                queue.retire_oldest();
                queue.retire_fired();
                state.tokens.retain(|_, entry| entry.is_in_use());
            }
        }
    }

    /// Retires every fence, and each later one as it comes.
    pub(crate) fn close(&self) {
        let closed = State {
            is_closed: true,
            ..State::default()
        };
        let _pending = mem::replace(&mut *self.0.lock(), closed);
    }
}

impl State {
    fn queue(&mut self, timeline: Timeline) -> &mut TimelineQueue {
        self.timelines.entry(timeline).or_default()
    }

    fn get_or_add_token(&mut self, token: EventToken) -> Option<&mut TokenState> {
        let has_room = self.tokens.len() < MAX_TOKENS || self.tokens.contains_key(&token);
        if token == NULL_TOKEN || !has_room {
            return None;
        }
        Some(self.tokens.entry(token).or_default())
    }

    fn forget_if_unused(&mut self, token: EventToken) {
        if let Some(entry) = self.tokens.get_mut(&token)
            && !entry.is_in_use()
        {
            self.tokens.remove(&token);
        }
    }
}

impl Signal {
    fn fired() -> Self {
        Self {
            is_submitted: AtomicBool::new(false),
            has_fired: AtomicBool::new(true),
        }
    }
}

impl TokenState {
    /// The signal of the call that came early, or else a new one for a later call to claim.
    fn signal_for_arm(&mut self) -> Arc<Signal> {
        if let Some(signal) = self.early_call.take() {
            return signal;
        }
        self.forget_retired_arms();
        let signal = Arc::default();
        self.unclaimed_arms.push_back(Arc::downgrade(&signal));
        signal
    }

    /// The signal of the oldest unclaimed arm, or else a new one for the next arm to take.
    fn signal_for_call(&mut self) -> Arc<Signal> {
        while let Some(arm) = self.unclaimed_arms.pop_front() {
            if let Some(signal) = arm.upgrade() {
                return signal;
            }
        }
        self.early_call.insert(Arc::default()).clone()
    }

    fn forget_retired_arms(&mut self) {
        self.unclaimed_arms.retain(|arm| arm.strong_count() > 0);
    }

    fn is_in_use(&mut self) -> bool {
        self.forget_retired_arms();
        self.registrations > 0 || !self.unclaimed_arms.is_empty()
    }
}

impl TimelineQueue {
    fn retire_fired(&mut self) {
        while !self.fences.is_empty()
            && let Some(arm) = self.arms.front()
            && arm.has_fired.load(Ordering::Acquire)
        {
            self.retire_oldest();
        }
    }

    fn retire_oldest(&mut self) {
        self.arms.pop_front();
        self.fences.pop_front();
    }

    fn is_overdue(&self, now: Instant) -> bool {
        let Some(fence) = self.fences.front() else {
            return false;
        };
        let arm = self.arms.front();
        let is_submitted = arm.is_some_and(|arm| arm.is_submitted.load(Ordering::Relaxed));
        !is_submitted && now.duration_since(fence.arrived) > DEADLINE
    }
}

#[cfg(test)]
mod tests;
