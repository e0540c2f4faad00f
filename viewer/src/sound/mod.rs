//! Outputs for a [`despina_vmm::AudioOutput`].

mod alsa;
mod wav;

pub use self::alsa::HostAudio;
pub use self::wav::WavFile;
