//! Tests of the pairing of arms, fences and calls, in each order that they can come in.

use super::*;
use crate::fence::Fence;

const TOKEN: EventToken = EventToken(0x1c4);
const TIMELINE: Timeline = Timeline(32);

/// Events, and the fences that have retired, in order.
#[derive(Default)]
struct Guest {
    events: Arc<Events>,
    retired: Arc<Mutex<Vec<u32>>>,
}

impl Guest {
    fn fence(&self, timeline: Timeline, name: u32) {
        let retired = self.retired.clone();
        self.events.add_fence(
            Some(timeline),
            Completion::new(move |_| retired.lock().push(name)),
        );
    }

    fn retired(&self) -> Vec<u32> {
        self.retired.lock().clone()
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Arm,
    Fence,
    Call,
    WorkDone,
}

#[test]
fn a_fence_retires_only_after_the_last_of_its_parts_in_any_order() {
    use Step::{Arm, Call, Fence, WorkDone};
    let orders = [
        [Arm, Fence, Call, WorkDone],
        [Fence, Arm, Call, WorkDone],
        [Arm, Call, Fence, WorkDone],
        [Arm, Call, WorkDone, Fence],
        [Call, Arm, Fence, WorkDone],
        [Call, WorkDone, Arm, Fence],
        [Fence, Call, WorkDone, Arm],
    ];
    for order in orders {
        let guest = Guest::default();
        let mut trigger = None;
        guest.events.register(TOKEN);
        for step in order {
            assert!(guest.retired().is_empty(), "{order:?}");
            match step {
                Arm => assert!(guest.events.arm(TOKEN, TIMELINE)),
                Fence => guest.fence(TIMELINE, 1),
                Call => trigger = guest.events.claim(TOKEN),
                WorkDone => drop(trigger.take().unwrap()),
            }
        }
        assert_eq!(guest.retired(), [1], "{order:?}");
    }
}

#[test]
fn fences_retire_in_order_on_a_timeline_and_independently_across_them() {
    let guest = Guest::default();
    let start_wait = |name: u32, timeline| {
        let token = EventToken(name.into());
        guest.events.arm(token, timeline);
        guest.fence(timeline, name);
        guest.events.claim(token).unwrap()
    };
    let first = start_wait(1, Timeline(32));
    let second = start_wait(2, Timeline(32));
    let elsewhere = start_wait(3, Timeline(33));

    drop(second);
    drop(elsewhere);
    guest.fence(Timeline(0), 4);
    assert_eq!(guest.retired(), [3, 4]);
    drop(first);
    assert_eq!(guest.retired(), [3, 4, 1, 2]);
}

#[test]
fn a_reused_token_does_not_complete_at_once() {
    let guest = Guest::default();
    guest.events.register(TOKEN);
    for frame in 0..3 {
        guest.events.arm(TOKEN, TIMELINE);
        guest.fence(TIMELINE, frame);
        let trigger = guest.events.claim(TOKEN);
        assert_eq!(guest.retired().len(), frame as usize);
        drop(trigger);
    }
    assert_eq!(guest.retired(), [0, 1, 2]);
}

#[test]
fn tokens_are_forgotten_when_an_arm_overtakes_its_registration_or_has_none() {
    for is_registered in [true, false] {
        let guest = Guest::default();
        guest.events.arm(TOKEN, TIMELINE);
        if is_registered {
            guest.events.register(TOKEN);
            guest.events.release(TOKEN);
        }
        guest.fence(TIMELINE, 1);
        drop(guest.events.claim(TOKEN).unwrap());
        assert_eq!(guest.retired(), [1]);
        assert!(guest.events.0.lock().tokens.is_empty());
    }
}

#[test]
fn a_failed_arm_retires_the_fence_held_for_it() {
    let guest = Guest::default();
    guest.fence(TIMELINE, 1);
    assert!(!guest.events.arm(EventToken(0), TIMELINE));
    assert!(!guest.events.arm(TOKEN, Timeline(64)));
    assert_eq!(guest.retired(), [1]);
}

#[test]
fn a_fence_whose_event_never_fires_retires_at_the_deadline_and_not_before() {
    let guest = Guest::default();
    guest.events.arm(TOKEN, TIMELINE);
    guest.fence(TIMELINE, 1);
    guest.events.retire_overdue(Instant::now() + DEADLINE / 2);
    assert!(guest.retired().is_empty());
    guest.events.retire_overdue(Instant::now() + DEADLINE * 2);
    assert_eq!(guest.retired(), [1]);
    assert!(guest.events.0.lock().tokens.is_empty());
}

#[test]
fn a_fence_outlasts_the_deadline_only_if_the_gpu_is_working_towards_its_value() {
    for (submitted_before, submitted_after, is_kept) in [(2, 2, true), (1, 3, true), (1, 1, false)]
    {
        let guest = Guest::default();
        let fence = Fence::new(0);
        fence.note_submitted(submitted_before);
        guest.events.arm(TOKEN, TIMELINE);
        guest.fence(TIMELINE, 1);
        fence
            .fire_at(2, guest.events.claim(TOKEN).unwrap())
            .unwrap();
        if submitted_after > submitted_before {
            fence.note_submitted(submitted_after);
        }
        guest.events.retire_overdue(Instant::now() + DEADLINE * 2);
        assert_eq!(
            guest.retired().is_empty(),
            is_kept,
            "{submitted_before}, then {submitted_after}"
        );
        fence.complete(submitted_after);
        assert_eq!(guest.retired(), [1]);
    }
}
