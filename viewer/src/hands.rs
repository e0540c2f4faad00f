//! What one viewer is holding down.

use despina_vmm::usb::{Backlog, Buttons, Key, Locks, Pointer, UsbDevices};

/// Dropping it lets go of everything.
pub(crate) struct Hands {
    usb: UsbDevices,
    keys: Vec<Key>,
    pointer: Pointer,
}

/// Someone at a screen sees for themselves that the guest does not react.
fn note(outcome: Result<(), Backlog>) {
    outcome.unwrap_or_else(|backlog| log::debug!("{backlog}"));
}

impl Hands {
    pub(crate) fn new(usb: &UsbDevices) -> Self {
        Self {
            usb: usb.clone(),
            keys: Vec::new(),
            pointer: Pointer::default(),
        }
    }

    pub(crate) fn holds(&self, key: Key) -> bool {
        self.keys.contains(&key)
    }

    /// Those that the guest will have when it gets the next key.
    pub(crate) fn locks(&self) -> Locks {
        self.usb.keyboard.locks()
    }

    pub(crate) fn set_key(&mut self, key: Key, is_down: bool) {
        self.keys.retain(|held| *held != key);
        self.keys.extend(is_down.then_some(key));
        note(self.usb.keyboard.set(key, is_down));
    }

    pub(crate) fn point(&mut self, change: impl FnOnce(&mut Pointer)) {
        self.pointer.wheel = 0;
        change(&mut self.pointer);
        note(self.usb.tablet.set(self.pointer));
    }

    pub(crate) fn let_go(&mut self) {
        while let Some(key) = self.keys.pop() {
            self.set_key(key, false);
        }
        if self.pointer.buttons != Buttons::default() {
            self.point(|pointer| pointer.buttons = Buttons::default());
        }
    }
}

impl Drop for Hands {
    fn drop(&mut self) {
        self.let_go();
    }
}
