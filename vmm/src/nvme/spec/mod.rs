//! The wire formats of NVM Express 1.4, with no behaviour. Section numbers throughout the `nvme`
//! folder refer to that specification.

pub(super) mod command;
pub(super) mod completion;
pub(super) mod features;
pub(super) mod identify;
pub(super) mod log_page;
pub(super) mod registers;
