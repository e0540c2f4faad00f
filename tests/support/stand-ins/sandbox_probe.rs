//! Stands in for DXVK, and says what it could do as it was loaded.

use std::fs::File;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

// SAFETY: the loader calls each entry of this section as a C function, and takes no result.
#[unsafe(link_section = ".init_array")]
#[used]
static AS_IT_LOADS: extern "C" fn() = look_around;

extern "C" fn look_around() {
    let [reads, writes, captures, sockets, runs] = [
        File::open("secret").is_ok(),
        File::options().write(true).open("secret").is_ok(),
        File::create("captures/file").is_ok(),
        UnixDatagram::unbound().is_ok(),
        Command::new("true")
            .status()
            .is_ok_and(|status| status.success()),
    ]
    .map(u8::from);
    eprintln!("reads {reads} writes {writes} captures {captures} sockets {sockets} runs {runs}");
}
