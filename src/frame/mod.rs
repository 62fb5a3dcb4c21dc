//! Pictures: pixel formats, boxes, and the one resampler for letterbox and crop.

mod ahead;
pub mod annotate;
mod convert;
mod geometry;
pub mod jpeg;
pub mod photo;
mod placement;
mod resample;

pub use ahead::ahead;
pub use convert::to_yuyv;
pub use geometry::{Rect, Size};
pub use placement::{PADDING_GREY, Placement, Window};
pub use resample::Resampler;

use anyhow::{Result, ensure};
use image::RgbImage;

/// How a raw frame's bytes hold its pixels. YUV is BT.601 in the limited range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    Yuyv,
    Uyvy,
    Nv12,
    Rgb24,
    Bgr24,
}

impl PixelFormat {
    pub const ALL: [Self; 5] = [Self::Yuyv, Self::Uyvy, Self::Nv12, Self::Rgb24, Self::Bgr24];

    /// The length of a frame with no padding between its rows.
    pub fn frame_bytes(self, size: Size) -> usize {
        match self {
            Self::Yuyv | Self::Uyvy => size.pixels() * 2,
            Self::Nv12 => size.pixels() * 3 / 2,
            Self::Rgb24 | Self::Bgr24 => size.pixels() * 3,
        }
    }

    /// Whether the size divides into the blocks of pixels that share a colour sample.
    pub fn fits(self, size: Size) -> bool {
        let (across, down) = match self {
            Self::Yuyv | Self::Uyvy => (2, 1),
            Self::Nv12 => (2, 2),
            Self::Rgb24 | Self::Bgr24 => (1, 1),
        };
        size.pixels() > 0 && size.width.is_multiple_of(across) && size.height.is_multiple_of(down)
    }
}

/// A borrowed raw picture with no padding between its rows.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    format: PixelFormat,
    size: Size,
    bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn new(format: PixelFormat, size: Size, bytes: &'a [u8]) -> Result<Self> {
        ensure!(format.fits(size), "a {format:?} frame cannot be {size}: use an even width and height");
        let expected = format.frame_bytes(size);
        ensure!(bytes.len() == expected, "a {size} {format:?} frame has {expected} bytes, not {}", bytes.len());
        Ok(Self { format, size, bytes })
    }

    pub fn format(&self) -> PixelFormat {
        self.format
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl<'a> From<&'a RgbImage> for Frame<'a> {
    fn from(image: &'a RgbImage) -> Self {
        Self { format: PixelFormat::Rgb24, size: Size::of(image), bytes: image }
    }
}
