//! What parent and child tell each other that vhost-user has no words for. Both are one build, so
//! this may change.
//!
//! The parent trusts none of it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use despina_gpu::{Picture, PixelFormat, Rect, Rows};
use despina_renderer::MAX_SIDE;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, TryFromBytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u64)]
pub(super) enum Kind {
    /// The child's first. The text is the adapter's name.
    Ready,
    /// Or this, with the reason.
    Failed,

    // Questions to the child, each answered by a note of its kind.
    /// Width and height.
    Resize,
    /// The answer has contexts, resources, blobs and bytes.
    Usage,
    /// The answer has a picture, if there is one.
    BlueScreen,

    ConfigChanged,
    NeedsReset,

    // Calls on the display. The parent acknowledges each on a socket of their own.
    /// The screen's width and height, and where the picture goes.
    Frame,
    TurnOff,
    Release,
    /// The hot spot, and a picture.
    CursorShape,
    /// Whether it is visible, and where.
    CursorPosition,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    kind: [u8; 8],
    numbers: [u64; 4],
    /// Of the picture that follows, which may be empty.
    size: [u32; 2],
    format: PixelFormat,
    /// Of the text that follows that.
    text_length: u32,
}

pub(super) struct Note {
    pub(super) kind: Kind,
    pub(super) numbers: [u64; 4],
    pub(super) picture: Option<Picture>,
    pub(super) text: String,
}

impl Note {
    /// Its numbers, where they are meant to be small.
    pub(super) fn words(&self) -> [u32; 4] {
        self.numbers
            .map(|number| number.try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn receive(mut socket: &UnixStream) -> io::Result<Self> {
        let mut header = Header::new_zeroed();
        socket.read_exact(header.as_mut_bytes())?;
        let Header {
            kind,
            numbers,
            size: [width, height],
            format,
            text_length,
        } = header;
        let kind = Kind::try_read_from_bytes(&kind).map_err(|_| io::ErrorKind::InvalidData)?;
        let area = Rect::of_size(width, height);
        let pixel_size = format
            .bytes_per_pixel()
            .filter(|_| !area.is_empty() && area.fits(MAX_SIDE, MAX_SIDE));
        let mut pixels =
            vec![0; pixel_size.map_or(0, |size| size * width as usize * height as usize)];
        let mut text = vec![0; usize::from(u16::try_from(text_length).map_err(io::Error::other)?)];
        socket
            .read_exact(&mut pixels)
            .and_then(|()| socket.read_exact(&mut text))?;
        let picture = pixel_size
            .map(|_| Picture::from_shared(format, width, height, std::sync::Arc::new(pixels)));
        Ok(Self {
            kind,
            numbers,
            picture,
            text: String::from_utf8_lossy(&text).into_owned(),
        })
    }
}

pub(super) fn send(
    mut socket: &UnixStream,
    kind: Kind,
    numbers: [u64; 4],
    picture: Option<Rows<'_>>,
    text: &str,
) -> io::Result<()> {
    let rows = picture.unwrap_or(Rows::packed(PixelFormat::B8G8R8X8, 0, 0, &[]));
    let text_length = u16::try_from(text.len()).unwrap_or(u16::MAX);
    let (kind, size) = (zerocopy::transmute!(kind), [rows.width, rows.height]);
    socket.write_all(
        Header {
            kind,
            numbers,
            size,
            format: rows.format,
            text_length: text_length.into(),
        }
        .as_bytes(),
    )?;
    let row_size = Rows::packed(rows.format, rows.width, 1, &[]).stride;
    if rows.stride == row_size {
        socket.write_all(&rows.bytes[..row_size * rows.height as usize])?;
    } else {
        socket.write_all(rows.to_picture(rows.format).rows().bytes)?;
    }
    socket.write_all(&text.as_bytes()[..text_length.into()])
}
