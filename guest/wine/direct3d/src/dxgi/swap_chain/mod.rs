//! A swap chain in a window of Wine's. `chain` has its state and its logic, and `interfaces` has
//! the COM methods on top of those.

mod chain;
mod interfaces;

pub(super) use self::chain::SwapChain;
