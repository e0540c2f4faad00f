//! Acts on a child's events. The child may be hostile, so none of this waits, and all is bounded.
//!
//! The supervisor's thread takes events as they come. The device's control thread takes them too,
//! when it needs an export that may still be in the socket.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{io, thread};

use despina_renderer::{
    BlobId, ContextId, Error, Image, MAX_SIDE, PixelFormat, Rect, Storage, StoredTexture,
    guest_warn,
};

use super::cause::Cause;
use super::connection::Connection;
use super::texture::RemoteTexture;
use crate::protocol::{Event, ImageFacts, LoanId, Request};

/// More events than the socket holds.
const MAX_BATCH: usize = 4096;
const MAX_EXPORTS: usize = 1 << 16;
const MAX_DESCRIPTION_SIZE: usize = 256;

/// Acts on the events that have come so far.
pub(super) fn take_events(connection: &Arc<Connection>) {
    let Some(channel) = connection.channel() else {
        return;
    };
    for _ in 0..MAX_BATCH {
        let _in_order = connection.receiving.lock();
        let handled = match channel.try_receive() {
            Ok(Some((event, file))) => handle(connection, event, file),
            Ok(None) => return,
            Err(error) => Err(error),
        };
        if let Err(error) = handled {
            connection.fail(error.into());
            return;
        }
    }
}

fn handle(connection: &Arc<Connection>, event: Event, file: Option<File>) -> io::Result<()> {
    match event {
        Event::Started(_) => return Err(io::Error::other("it has started twice")),
        Event::Pong => connection.awaits_pong.store(false, Ordering::Relaxed),
        Event::Failed(failure) => connection.fail(Cause::Reported(failure)),
        Event::Answer(call, answer) => connection.end_call(call, answer, file),
        Event::Returned(loan) => connection.end_loan(loan),
        Event::Exported {
            context,
            blob,
            image,
        } => note_export(connection, context, blob, image)?,
        Event::Move { image, format } => start_move(connection, image, format)?,
    }
    Ok(())
}

fn note_export(
    connection: &Connection,
    context: ContextId,
    blob: BlobId,
    image: ImageFacts,
) -> io::Result<()> {
    let whole = Rect::of_size(image.width, image.height);
    if !whole.fits(MAX_SIDE, MAX_SIDE) || image.description.len() > MAX_DESCRIPTION_SIZE {
        return Err(io::Error::other("it exports an absurd image"));
    }
    let mut exports = connection.exports.lock();
    if exports.len() < MAX_EXPORTS {
        exports.insert((context, blob), image);
    }
    Ok(())
}

/// Takes the image that a context has offered as a blob.
pub(super) fn claim_export(
    connection: &Arc<Connection>,
    context: ContextId,
    blob: BlobId,
) -> Option<Image> {
    // The child sends an export before it tells the guest of it.
    take_events(connection);
    let facts = connection.exports.lock().remove(&(context, blob))?;

    let image = Image::of_new_texture(facts.width, facts.height, facts.format, |image| {
        Arc::new(RemoteTexture {
            connection: connection.clone(),
            image,
            format: facts.format,
        })
    });
    Some(image.with_description(facts.description))
}

/// Writes an image's pixels to the child's new texture, on a thread that can wait for that.
fn start_move(
    connection: &Arc<Connection>,
    loan: LoanId,
    format: Option<PixelFormat>,
) -> io::Result<()> {
    let Some(Storage::Image(image)) = connection.lent(loan) else {
        return Err(io::Error::other(
            "it asks for an image that it was not lent",
        ));
    };
    if connection.is_moving_image.swap(true, Ordering::SeqCst) {
        return Err(io::Error::other("it asks for two images at once"));
    }

    let connection = connection.clone();
    let work = move || {
        let moved = image.texture_or_move(|| {
            let texture = Arc::new(RemoteTexture {
                connection: connection.clone(),
                image: image.id(),
                format,
            });
            Ok::<_, Error>(StoredTexture { texture, format })
        });
        if let Err(error) = &moved {
            guest_warn!("an image cannot move to the renderer: {error}");
        }
        connection.is_moving_image.store(false, Ordering::SeqCst);
        connection.send(&Request::EndMove {
            has_moved: moved.is_ok(),
        });
    };
    thread::Builder::new()
        .name("image-move".to_owned())
        .spawn(work)?;
    Ok(())
}
