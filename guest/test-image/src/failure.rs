//! Why a scene or a script did not pass.

use crate::pixels::Mismatch;

/// What the image reports to the host when it does not pass.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Driver(#[from] despina_driver::Error),
    #[error("the picture is wrong: {0}")]
    WrongPicture(#[from] Mismatch),
    #[error("{0}")]
    Check(&'static str),
}
