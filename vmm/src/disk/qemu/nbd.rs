//! A client of the Network Block Device protocol, with simple replies and one request at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::os::unix::net::UnixStream;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const GREETING: [u8; 16] = *b"NBDMAGICIHAVEOPT";
const OPTION_MAGIC: [u8; 8] = *b"IHAVEOPT";
const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;

const FLAG_FIXED_NEWSTYLE: u32 = 1 << 0;
const FLAG_NO_ZEROES: u32 = 1 << 1;
const OPTION_EXPORT_NAME: u32 = 1;

/// The most that every server takes in one request.
const MAX_LENGTH: usize = 32 << 20;

#[derive(Clone, Copy)]
enum Command {
    Read = 0,
    Write = 1,
    Disconnect = 2,
    Flush = 3,
    Trim = 4,
    WriteZeroes = 6,
}

/// What the server sends first.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Greeting {
    magic: [u8; 16],
    _flags: U16,
}

/// Our flags, and the option that picks the export with no name.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Choice {
    flags: U32,
    magic: [u8; 8],
    option: U32,
    name_length: U32,
}

/// The server's answer to the choice, which ends the handshake.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Export {
    size: U64,
    _flags: U16,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Request {
    magic: U32,
    flags: U16,
    command: U16,
    cookie: U64,
    offset: U64,
    length: U32,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Reply {
    magic: U32,
    /// The protocol's numbers are Linux's. A full disk and a quota are both `ENOSPC`.
    error: U32,
    _cookie: U64,
}

/// A connection to a server that has one export.
pub(super) struct Client {
    stream: UnixStream,
    size: u64,
}

impl Client {
    pub(super) fn new(mut stream: UnixStream) -> io::Result<Self> {
        if read_message::<Greeting>(&mut stream)?.magic != GREETING {
            return Err(io::Error::other("it does not speak NBD"));
        }

        let choice = Choice {
            flags: (FLAG_FIXED_NEWSTYLE | FLAG_NO_ZEROES).into(),
            magic: OPTION_MAGIC,
            option: OPTION_EXPORT_NAME.into(),
            name_length: U32::ZERO,
        };
        stream.write_all(choice.as_bytes())?;

        let size = read_message::<Export>(&mut stream)?.size.get();
        Ok(Self { stream, size })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn read(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let offsets = (offset..).step_by(MAX_LENGTH);
        for (offset, part) in offsets.zip(buffer.chunks_mut(MAX_LENGTH)) {
            self.run(Command::Read, offset, part.len() as u64, &[])?;
            self.stream
                .read_exact(part)
                .map_err(|cause| self.give_up(&cause))?;
        }
        Ok(())
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let offsets = (offset..).step_by(MAX_LENGTH);
        for (offset, part) in offsets.zip(bytes.chunks(MAX_LENGTH)) {
            self.run(Command::Write, offset, part.len() as u64, part)?;
        }
        Ok(())
    }

    pub(super) fn write_zeros(&mut self, range: Range<u64>) -> io::Result<()> {
        self.run_over(Command::WriteZeroes, range)
    }

    pub(super) fn trim(&mut self, range: Range<u64>) -> io::Result<()> {
        self.run_over(Command::Trim, range)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.run(Command::Flush, 0, 0, &[])
    }

    pub(super) fn disconnect(&mut self) {
        // Sending can only fail if the server has gone already.
        let _ = self.send(Command::Disconnect, 0, 0, &[]);
    }

    /// Splits the range at multiples of a large size, as a server cannot free a cluster that it
    /// gets in two parts.
    fn run_over(&mut self, command: Command, mut range: Range<u64>) -> io::Result<()> {
        const STEP: u64 = 1 << 30;
        while !range.is_empty() {
            let end = (range.start + 1).next_multiple_of(STEP).min(range.end);
            self.run(command, range.start, end - range.start, &[])?;
            range.start = end;
        }
        Ok(())
    }

    fn run(&mut self, command: Command, offset: u64, length: u64, data: &[u8]) -> io::Result<()> {
        let sent = self.send(command, offset, length, data);
        sent.map_err(|cause| self.give_up(&cause))?;
        let reply = self.receive().map_err(|cause| self.give_up(&cause))?;

        match reply.error.get() {
            0 => Ok(()),
            number => Err(io::Error::from_raw_os_error(number.cast_signed())),
        }
    }

    fn send(&mut self, command: Command, offset: u64, length: u64, data: &[u8]) -> io::Result<()> {
        let request = Request {
            magic: REQUEST_MAGIC.into(),
            flags: U16::ZERO,
            command: (command as u16).into(),
            cookie: U64::ZERO,
            offset: offset.into(),
            length: u32::try_from(length).map_err(io::Error::other)?.into(),
        };
        self.stream.write_all(request.as_bytes())?;
        self.stream.write_all(data)
    }

    fn receive(&mut self) -> io::Result<Reply> {
        let reply = read_message::<Reply>(&mut self.stream)?;
        if reply.magic == REPLY_MAGIC {
            Ok(reply)
        } else {
            Err(ErrorKind::InvalidData.into())
        }
    }

    /// Closes the connection after a failure. The stream may have stopped within a message, so no
    /// later request must use it.
    fn give_up(&self, cause: &io::Error) -> io::Error {
        let _ = self.stream.shutdown(Shutdown::Both);
        io::Error::other(format!(
            "qemu-nbd, which serves it, is gone ({cause}). Start Despina again"
        ))
    }
}

fn read_message<T: FromBytes + IntoBytes>(stream: &mut UnixStream) -> io::Result<T> {
    let mut message = T::new_zeroed();
    stream.read_exact(message.as_mut_bytes())?;
    Ok(message)
}
