//! Saves screenshots and textures as PNG files.

use std::path::Path;

use anyhow::Result;
use despina_renderer::{PixelFormat, Rows};

use super::files;

/// Writes 8-bit RGBA. A format with no alpha is opaque.
pub(crate) fn save_png(rows: Rows<'_>, path: &Path) -> Result<()> {
    let rgba = rows.to_picture(PixelFormat::R8G8B8A8);

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, rows.width, rows.height);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgba.rows().bytes)?;
    writer.finish()?;
    files::replace(path, &file)
}
