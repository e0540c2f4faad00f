//! It has a process to itself, as one panic fails every target from then on.

use std::{panic, thread};

use despina_fuzz::{Rng, fuzz};

#[test]
fn a_panic_on_another_thread_fails_its_case_and_names_the_seed() {
    let mut drawn = Vec::new();
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        fuzz(10, |rng| {
            drawn.push(rng.u64(..));
            if drawn.len() == 4 {
                drop(thread::spawn(|| panic!("a device's thread")).join());
            }
        });
    }));
    assert!(
        outcome
            .unwrap_err()
            .downcast::<String>()
            .unwrap()
            .ends_with("DESPINA_FUZZ_SEED=3")
    );
    assert_eq!(drawn, [0, 1, 2, 3].map(|seed| Rng::with_seed(seed).u64(..)));
}
