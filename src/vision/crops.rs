//! A fruit as the classifier sees it, kept as a picture.

use std::path::Path;

use anyhow::Result;
use image::RgbImage;
use image::codecs::png::PngEncoder;

use crate::frame::{Frame, Placement, Rect, Resampler, Size};

/// Ends the name of a saved crop, which tells it from a photograph.
pub const SUFFIX: &str = ".crop.png";

pub fn is_saved_crop(path: &Path) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(SUFFIX)
}

/// Cuts each box from `photo` with the daemon's own margin and filter.
pub fn cut(photo: &RgbImage, boxes: impl IntoIterator<Item = Rect>, crop: Size) -> Result<Vec<RgbImage>> {
    let mut resampler = Resampler::default();
    resampler.load(&Frame::from(photo))?;
    boxes.into_iter().map(|fruit| resampler.picture(&Placement::crop(Size::of(photo), fruit, crop))).collect()
}

/// Lossless, so that a saved crop gives the same embedding as the fruit did.
pub fn to_png(crop: &RgbImage) -> Result<Vec<u8>> {
    let mut png = Vec::new();
    crop.write_with_encoder(PngEncoder::new(&mut png))?;
    Ok(png)
}
