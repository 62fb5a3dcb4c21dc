//! Any pixel format to RGB, and RGB to what most cameras send.

use image::RgbImage;
use yuv::{
    YuvBiPlanarImage, YuvChromaSubsampling, YuvConversionMode, YuvError, YuvPackedImage, YuvPlanarImageMut, YuvRange,
    YuvStandardMatrix,
};

use super::{Frame, PixelFormat, Size};

const RANGE: YuvRange = YuvRange::Limited;
const MATRIX: YuvStandardMatrix = YuvStandardMatrix::Bt601;

pub(super) fn to_rgb(frame: &Frame, rgb: &mut [u8]) -> Result<(), YuvError> {
    let Size { width, height } = frame.size;
    let rgb_stride = width * 3;
    let packed = YuvPackedImage { yuy: frame.bytes, yuy_stride: width * 2, width, height };
    match frame.format {
        PixelFormat::Yuyv => yuv::yuyv422_to_rgb(&packed, rgb, rgb_stride, RANGE, MATRIX),
        PixelFormat::Uyvy => yuv::uyvy422_to_rgb(&packed, rgb, rgb_stride, RANGE, MATRIX),
        PixelFormat::Nv12 => {
            let (y_plane, uv_plane) = frame.bytes.split_at(frame.size.pixels());
            let planes = YuvBiPlanarImage { y_plane, y_stride: width, uv_plane, uv_stride: width, width, height };
            yuv::yuv_nv12_to_rgb(&planes, rgb, rgb_stride, RANGE, MATRIX, YuvConversionMode::Balanced)
        }
        PixelFormat::Bgr24 => yuv::bgr_to_rgb(frame.bytes, rgb_stride, rgb, rgb_stride, width, height),
        PixelFormat::Rgb24 => {
            rgb.copy_from_slice(frame.bytes);
            Ok(())
        }
    }
}

/// The picture's width must be even.
pub fn to_yuyv(picture: &RgbImage) -> Result<Vec<u8>, YuvError> {
    let mut planes = YuvPlanarImageMut::alloc(picture.width(), picture.height(), YuvChromaSubsampling::Yuv422);
    yuv::rgb_to_yuv422(&mut planes, picture, picture.width() * 3, RANGE, MATRIX, YuvConversionMode::Balanced)?;
    let pairs = planes.y_plane.borrow().chunks_exact(2).zip(planes.u_plane.borrow()).zip(planes.v_plane.borrow());
    Ok(pairs.flat_map(|((y, &u), &v)| [y[0], u, y[1], v]).collect())
}
