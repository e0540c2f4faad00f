//! Writes the log to standard error.

use std::io::Write;

pub(crate) fn start() {
    env_logger::Builder::new()
        .filter_level(log::LevelFilter::Warn)
        // It logs each bad descriptor without limit. The device reports the same, with one.
        .filter_module("virtio_queue", log::LevelFilter::Off)
        .parse_default_env()
        .format(|line, record| writeln!(line, "{}: {}", record.level().as_str().to_lowercase(), record.args()))
        .init();
}
