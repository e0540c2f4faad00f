//! ALSA's default device, which on a desktop leads to PipeWire or PulseAudio. The library is loaded
//! at run time.

#![expect(unsafe_code, reason = "calls ALSA")]

use std::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::io::{self, Write};
use std::ptr;

use despina_vmm::Speaker;
use libloading::Library;

const PLAYBACK: c_int = 0;
const S16_LE: c_int = 2;
const INTERLEAVED: c_int = 3;
const LATENCY_IN_MICROSECONDS: c_uint = 60_000;

type Handle = *mut c_void;
type Open = unsafe extern "C" fn(*mut Handle, *const c_char, c_int, c_int) -> c_int;
type Configure = unsafe extern "C" fn(Handle, c_int, c_int, c_uint, c_uint, c_int, c_uint) -> c_int;
type WriteFrames = unsafe extern "C" fn(Handle, *const u8, c_ulong) -> c_long;
type Recover = unsafe extern "C" fn(Handle, c_int, c_int) -> c_int;
type Close = unsafe extern "C" fn(Handle) -> c_int;
type SetLogger = unsafe extern "C" fn(extern "C" fn()) -> c_int;

struct Device {
    handle: Handle,
    write: WriteFrames,
    recover: Recover,
    close: Close,
}

// SAFETY: ALSA lets any one thread at a time use a handle.
unsafe impl Send for Device {}

fn check(status: c_int) -> io::Result<()> {
    let cause = || io::Error::from_raw_os_error(-status);
    if status < 0 {
        Err(io::Error::other(format!(
            "ALSA's default device does not work: {}",
            cause()
        )))
    } else {
        Ok(())
    }
}

impl Device {
    fn open() -> io::Result<Self> {
        // It would print a dozen lines for a missing card.
        extern "C" fn say_nothing() {}
        let missing = |_| {
            io::Error::other("ALSA is not installed. On Debian, run: sudo apt install alsa-utils")
        };
        // SAFETY: the types are those of ALSA's headers, and the library is never unloaded. The
        // logger is called with arguments, which in C's convention it is free to ignore.
        unsafe {
            let library = Box::leak(Box::new(Library::new("libasound.so.2").map_err(missing)?));
            let (write, recover) = (
                library.get(b"snd_pcm_writei"),
                library.get(b"snd_pcm_recover"),
            );
            let (write, recover, close) = (
                *write.map_err(missing)?,
                *recover.map_err(missing)?,
                *library.get(b"snd_pcm_close").map_err(missing)?,
            );
            library
                .get::<SetLogger>(b"snd_lib_error_set_handler")
                .map_err(missing)?(say_nothing);
            let mut handle = ptr::null_mut();
            check(library.get::<Open>(b"snd_pcm_open").map_err(missing)?(
                &mut handle,
                c"default".as_ptr(),
                PLAYBACK,
                0,
            ))?;
            let (device, configure) = (
                Self {
                    handle,
                    write,
                    recover,
                    close,
                },
                library.get::<Configure>(b"snd_pcm_set_params"),
            );
            let (channels, rate, may_resample) = (2, Speaker::FRAMES_A_SECOND, 1);
            check(configure.map_err(missing)?(
                handle,
                S16_LE,
                INTERLEAVED,
                channels,
                rate,
                may_resample,
                LATENCY_IN_MICROSECONDS,
            ))?;
            Ok(device)
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { (self.close)(self.handle) };
    }
}

/// The default one opens the device with the first sound.
#[derive(Default)]
pub struct HostAudio(Option<Device>);

impl HostAudio {
    pub fn open() -> io::Result<Self> {
        Device::open().map(Some).map(Self)
    }
}

impl Write for HostAudio {
    fn write(&mut self, samples: &[u8]) -> io::Result<usize> {
        let device = self.0.take().map_or_else(Device::open, Ok)?;
        let (device, frame_size) = (self.0.insert(device), Speaker::FRAME_SIZE as usize);
        // SAFETY: the handle is open, and the slice holds that many frames.
        let written = unsafe {
            (device.write)(
                device.handle,
                samples.as_ptr(),
                (samples.len() / frame_size) as c_ulong,
            )
        };
        if let Ok(frames) = usize::try_from(written) {
            return Ok(frames * frame_size);
        }
        // It runs dry whenever the guest falls silent. This error has the caller try again.
        // SAFETY: the handle is open.
        check(unsafe {
            (device.recover)(
                device.handle,
                written.try_into().unwrap_or(c_int::MIN + 1),
                1,
            )
        })?;
        Err(io::ErrorKind::Interrupted.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
