//! The CPU resampler: a triangle filter, widened when shrinking so that hairlines survive.

use anyhow::Result;
use fast_image_resize::images::{TypedCroppedImageMut, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::RgbImage;

use super::{Frame, PADDING_GREY, Placement, Size, Window, convert};

/// Holds one frame as RGB and cuts network inputs from it. Its buffers grow only for a larger frame.
#[derive(Default)]
pub struct Resampler {
    size: Size,
    rgb: Vec<u8>,
    scaled: Vec<u8>,
    resizer: Resizer,
}

impl Resampler {
    pub fn load(&mut self, frame: &Frame) -> Result<()> {
        self.size = frame.size();
        self.rgb.resize(self.size.pixels() * 3, 0);
        Ok(convert::to_rgb(frame, &mut self.rgb)?)
    }

    /// Writes a network's input: a red, a green and a blue plane, from 0 to 1.
    pub fn write_planes(&mut self, placement: &Placement, planes: &mut [f32]) -> Result<()> {
        self.scale(placement)?;
        let (pixels, _) = self.scaled.as_chunks::<3>();
        let (red, rest) = planes.split_at_mut(pixels.len());
        let (green, blue) = rest.split_at_mut(pixels.len());
        for (((pixel, red), green), blue) in pixels.iter().zip(red).zip(green).zip(blue) {
            [*red, *green, *blue] = pixel.map(|level| f32::from(level) * (1.0 / 255.0));
        }
        Ok(())
    }

    /// The picture that a network sees, for training and for people.
    pub fn picture(&mut self, placement: &Placement) -> Result<RgbImage> {
        self.scale(placement)?;
        let mut picture = RgbImage::new(placement.input.width, placement.input.height);
        picture.copy_from_slice(&self.scaled);
        Ok(picture)
    }

    fn scale(&mut self, placement: &Placement) -> Result<()> {
        let Placement { source, window: Window { left, top, size }, input } = *placement;
        self.scaled.clear();
        self.scaled.resize(input.pixels() * 3, PADDING_GREY);
        let frame = TypedImageRef::<U8x3>::from_buffer(self.size.width, self.size.height, &self.rgb)?;
        let scaled = TypedImage::<U8x3>::from_buffer(input.width, input.height, &mut self.scaled)?;
        let mut window = TypedCroppedImageMut::new(scaled, left, top, size.width, size.height)?;
        let (min, max) = (source.min.as_dvec2(), source.max.as_dvec2());
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).crop(
            min.x,
            min.y,
            max.x - min.x,
            max.y - min.y,
        );
        Ok(self.resizer.resize_typed(&frame, &mut window, &options)?)
    }
}
