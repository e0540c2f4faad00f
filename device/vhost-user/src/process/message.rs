//! The messages for what vhost-user has no words for. Parent and child are one build, so the format
//! may change.
//!
//! A message is a header with its arguments, then a picture and a text, both of which may be empty.
//! The parent trusts none of it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use despina_gpu::{Picture, PixelFormat, Rect, Rows, Usage};
use despina_renderer::MAX_SIDE;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, TryFromBytes};

/// The room for a message's arguments, in bytes.
const ARGUMENTS_SIZE: usize = 32;

/// What a message is. The comment on each kind says what it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u32)]
pub(super) enum Kind {
    // The child's first message is one of these two.
    /// The text is the adapter's name.
    Ready,
    /// The text is the reason.
    Failed,

    // The parent's requests. The child replies to each with a message of the same kind.
    /// A [`Size`]. The reply is an [`EventsReply`].
    Resize,
    /// The bits of `events_clear`. The reply is an [`EventsReply`].
    ClearEvents,
    /// The reply is a [`UsageReply`].
    Usage,
    /// The reply has a picture, if there is one.
    BlueScreen,

    /// The driver has broken a queue. The child sends this unasked.
    NeedsReset,

    // The child's calls on the display. They have a socket of their own, on which the parent
    // acknowledges each with one byte.
    /// A [`FramePlace`] and a picture.
    Frame,
    TurnOff,
    Release,
    /// A [`HotSpot`] and a picture.
    CursorShape,
    /// A [`CursorPosition`].
    MoveCursor,
    HideCursor,
}

/// A resolution.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Size {
    pub(super) width: u32,
    pub(super) height: u32,
}

/// The state of the device's events after a request.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct EventsReply {
    pub(super) events_read: u32,
    /// Not zero if the request made the device signal a change of configuration.
    pub(super) config_changed: u32,
}

impl EventsReply {
    pub(super) fn wants_interrupt(&self) -> bool {
        self.config_changed != 0
    }
}

/// A [`Usage`], in a fixed layout.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct UsageReply {
    contexts: usize,
    resources: usize,
    mapped_blobs: usize,
    mapped_bytes: u64,
}

impl From<Usage> for UsageReply {
    fn from(usage: Usage) -> Self {
        Self {
            contexts: usage.contexts,
            resources: usage.resources,
            mapped_blobs: usage.mapped_blobs,
            mapped_bytes: usage.mapped_bytes,
        }
    }
}

impl From<UsageReply> for Usage {
    fn from(reply: UsageReply) -> Self {
        let mut usage = Self::default();
        usage.contexts = reply.contexts;
        usage.resources = reply.resources;
        usage.mapped_blobs = reply.mapped_blobs;
        usage.mapped_bytes = reply.mapped_bytes;
        usage
    }
}

/// The size of the screen, and where on it a frame's picture goes.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct FramePlace {
    pub(super) screen: Size,
    pub(super) x: u32,
    pub(super) y: u32,
}

/// The pixel of a cursor that points.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct HotSpot {
    pub(super) x: u32,
    pub(super) y: u32,
}

/// Where a cursor's top left corner is.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct CursorPosition {
    pub(super) x: i32,
    pub(super) y: i32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    kind: u32,
    arguments: [u8; ARGUMENTS_SIZE],
    picture_size: Size,
    picture_format: PixelFormat,
    text_length: u16,
    padding: u16,
}

/// A message that has been received.
pub(super) struct Message {
    pub(super) kind: Kind,
    arguments: [u8; ARGUMENTS_SIZE],
    pub(super) picture: Option<Picture>,
    pub(super) text: String,
}

impl Message {
    pub(super) fn receive(mut socket: &UnixStream) -> io::Result<Self> {
        let mut header = Header::new_zeroed();
        socket.read_exact(header.as_mut_bytes())?;
        let Ok(kind) = Kind::try_read_from_bytes(header.kind.as_bytes()) else {
            return Err(io::ErrorKind::InvalidData.into());
        };

        let picture = receive_picture(socket, &header)?;
        let mut text = vec![0; header.text_length.into()];
        socket.read_exact(&mut text)?;

        Ok(Self {
            kind,
            arguments: header.arguments,
            picture,
            text: String::from_utf8_lossy(&text).into_owned(),
        })
    }

    /// The arguments, in the layout that the message's kind calls for.
    pub(super) fn arguments<T: FromBytes>(&self) -> T {
        const { assert!(size_of::<T>() <= ARGUMENTS_SIZE) };
        match T::read_from_prefix(&self.arguments) {
            Ok((arguments, _)) => arguments,
            Err(_) => unreachable!("their size was checked at compile time"),
        }
    }
}

/// Reads the picture that a header announces. Its size is bounded before anything is allocated.
fn receive_picture(mut socket: &UnixStream, header: &Header) -> io::Result<Option<Picture>> {
    let Size { width, height } = header.picture_size;
    let format = header.picture_format;
    let Some(pixel_size) = format.bytes_per_pixel() else {
        return Ok(None);
    };
    let area = Rect::of_size(width, height);
    if area.is_empty() || !area.fits(MAX_SIDE, MAX_SIDE) {
        return Ok(None);
    }

    let mut pixels = vec![0; pixel_size * width as usize * height as usize];
    socket.read_exact(&mut pixels)?;
    Ok(Some(Picture::from_shared(
        format,
        width,
        height,
        Arc::new(pixels),
    )))
}

/// Sends a message that has no text.
pub(super) fn send<T: IntoBytes + Immutable>(
    mut socket: &UnixStream,
    kind: Kind,
    arguments: &T,
    picture: Option<Rows<'_>>,
) -> io::Result<()> {
    const { assert!(size_of::<T>() <= ARGUMENTS_SIZE) };
    let mut header = Header::new_zeroed();
    header.kind = kind as u32;
    header.arguments[..size_of::<T>()].copy_from_slice(arguments.as_bytes());
    let Some(rows) = picture else {
        return socket.write_all(header.as_bytes());
    };

    header.picture_size = Size {
        width: rows.width,
        height: rows.height,
    };
    header.picture_format = rows.format;
    socket.write_all(header.as_bytes())?;

    let row_size = rows.format.bytes_per_pixel().unwrap_or(0) * rows.width as usize;
    if rows.stride == row_size {
        socket.write_all(&rows.bytes[..row_size * rows.height as usize])
    } else {
        let packed = rows.to_picture(rows.format);
        socket.write_all(packed.rows().bytes)
    }
}

/// Sends a message that has only a text, which is cut short if it is very long.
pub(super) fn send_text(mut socket: &UnixStream, kind: Kind, text: &str) -> io::Result<()> {
    let mut header = Header::new_zeroed();
    header.kind = kind as u32;
    header.text_length = u16::try_from(text.len()).unwrap_or(u16::MAX);

    socket.write_all(header.as_bytes())?;
    socket.write_all(&text.as_bytes()[..header.text_length.into()])
}
