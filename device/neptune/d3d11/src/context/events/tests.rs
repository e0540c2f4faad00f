use super::*;
use crate::session::Fence;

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
        self.events.fence(
            Some(timeline),
            Completion::new(move |_| retired.lock().push(name)),
        );
    }

    fn retired(&self) -> Vec<u32> {
        self.retired.lock().clone()
    }
}

#[test]
fn a_fence_retires_only_after_the_last_of_its_parts_in_any_order() {
    for order in ["afcd", "facd", "acfd", "acdf", "cafd", "cdaf", "fcda"] {
        let (guest, mut trigger) = (Guest::default(), None);
        guest.events.register(TOKEN);
        for step in order.chars() {
            assert!(guest.retired().is_empty(), "{order}");
            match step {
                'a' => assert!(guest.events.arm(TOKEN, TIMELINE)),
                'f' => guest.fence(TIMELINE, 1),
                'c' => trigger = guest.events.claim(TOKEN),
                _ => drop(trigger.take().unwrap()),
            }
        }
        assert_eq!(guest.retired(), [1], "{order}");
    }
}

#[test]
fn fences_retire_in_order_on_a_timeline_and_independently_across_them() {
    let guest = Guest::default();
    let [first, second, elsewhere] = [(1, 32), (2, 32), (3, 33)].map(|(name, timeline)| {
        guest
            .events
            .arm(EventToken(name.into()), Timeline(timeline));
        guest.fence(Timeline(timeline), name);
        guest.events.claim(EventToken(name.into())).unwrap()
    });
    drop((second, elsewhere));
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
        assert_eq!(
            (guest.retired(), guest.events.0.lock().tokens.len()),
            (vec![1], 0)
        );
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
    guest.events.expire(Instant::now() + DEADLINE / 2);
    assert!(guest.retired().is_empty());
    guest.events.expire(Instant::now() + DEADLINE * 2);
    assert_eq!(
        (guest.retired(), guest.events.0.lock().tokens.len()),
        (vec![1], 0)
    );
}

#[test]
fn a_fence_outlasts_the_deadline_only_if_the_gpu_is_working_towards_its_value() {
    for (promised_before, promised_after, is_kept) in [(2, 2, true), (1, 3, true), (1, 1, false)] {
        let (guest, fence) = (Guest::default(), Fence::new(0));
        fence.promise(promised_before);
        guest.events.arm(TOKEN, TIMELINE);
        guest.fence(TIMELINE, 1);
        fence
            .fire_at(2, guest.events.claim(TOKEN).unwrap())
            .unwrap();
        if promised_after > promised_before {
            fence.promise(promised_after);
        }
        guest.events.expire(Instant::now() + DEADLINE * 2);
        assert_eq!(
            guest.retired().is_empty(),
            is_kept,
            "{promised_before}, then {promised_after}"
        );
        fence.complete(promised_after);
        assert_eq!(guest.retired(), [1]);
    }
}
