//! The virtio-gpu device behind its PCI function, driven by the models of Windows's drivers.

mod blits;
mod common;
mod frozen;
mod hostmem;
mod limits;
mod pci;
mod process;
mod requests;
mod screen;
mod traces;

use common::{
    NO_CONTEXT, assert_follows_up_to_a_named_size, assert_plain_screen, assert_screen, filled,
    response, show,
};
