//! Photographs on disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use walkdir::{DirEntry, WalkDir};

use super::{ahead, jpeg};

/// A small file can claim any size, so this is checked before decoding.
const MOST_MEGAPIXELS: u64 = 100;

/// Reads a photograph and turns it upright.
pub fn read(path: &Path) -> Result<RgbImage> {
    let photo = decode(path).map(DynamicImage::into_rgb8);
    photo.with_context(|| format!("cannot read {} as a JPEG, PNG, BMP, TIFF or WebP picture", path.display()))
}

/// Upright, with its own channels and bits.
pub fn decode(path: &Path) -> Result<DynamicImage> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    let is_torn = reader.format() == Some(ImageFormat::Jpeg) && !jpeg::is_whole(&std::fs::read(path)?);
    ensure!(!is_torn, "it was cut short: copy it again");
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        u64::from(width) * u64::from(height) <= MOST_MEGAPIXELS * 1_000_000,
        "it is {width}x{height}, over the limit of {MOST_MEGAPIXELS} megapixels: shrink it, or cut it into parts"
    );
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    Ok(photo)
}

/// Reads photographs on every core, and yields them in order.
pub fn read_each(paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = Result<RgbImage>> {
    ahead(paths, |path| read(&path))
}

/// Every photograph in a folder and below it, in the order of their names and numbers.
/// Hidden files and folders are left out. A dead link or a locked folder is listed, so that reading it
/// reports it and the rest are still read.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_photo = |path: &Path| ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled());
    let mut photos = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(visible) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_photo(entry.path()) => photos.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if error.depth() > 0 => {
                photos.extend(error.path().filter(|path| path.is_dir() || is_photo(path)).map(PathBuf::from));
            }
            Err(error) => bail!("cannot list {}: {error}", folder.display()),
        }
    }
    photos.sort_by_cached_key(|path| (counting_order(path), path.clone()));
    Ok(photos)
}

/// Puts `frame2` before `frame10`.
fn counting_order(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let runs = path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| (run.len(), run.to_vec())).collect()
}
