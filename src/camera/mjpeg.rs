//! Motion JPEG: decodes whole frames, with the quirks that cameras have, and no others.

use anyhow::{Result, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::Reading;
use crate::frame::Size;

/// Decodes a frame into `rgb`. A sound frame of another size is an error: every frame will be like it.
pub(super) fn decode(jpeg: &[u8], size: Size, rgb: &mut [u8]) -> Result<Reading> {
    let options = DecoderOptions::default().set_strict_mode(false).jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options);
    let Some(info) = decoder.decode_headers().ok().and_then(|()| decoder.info()) else { return Ok(Reading::Dropped) };
    let sent = Size::new(info.width.into(), info.height.into());
    ensure!(sent == size, "the camera sends {sent} frames, not {size}: set camera.width and camera.height to match");
    // Cameras pad their headers, so those are read leniently. Lenience here would paint a torn frame's end grey.
    decoder.set_options(options.set_strict_mode(true));
    Ok(if decoder.decode_into(rgb).is_ok() { Reading::Frame } else { Reading::Dropped })
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use image::codecs::jpeg::JpegEncoder;
    use image::{Rgb, RgbImage};

    use super::*;
    use crate::frame::jpeg::{END_OF_IMAGE, first_frame};

    const SIZE: Size = Size::new(64, 48);
    const HUFFMAN_TABLES: u8 = 0xC4;
    const START_OF_SCAN: u8 = 0xDA;

    fn encode(rows: Range<u32>) -> Vec<u8> {
        let pixel = |x: u32, y: u32| Rgb([x * 4, (y + rows.start) * 5, x * (y + rows.start) % 251].map(|v| v as u8));
        let mut jpeg = Vec::new();
        JpegEncoder::new(&mut jpeg).encode_image(&RgbImage::from_fn(SIZE.width, rows.len() as u32, pixel)).unwrap();
        jpeg
    }

    fn segment(jpeg: &[u8], marker: u8) -> Option<Range<usize>> {
        let at = memchr::memmem::find(jpeg, &[0xFF, marker])?;
        Some(at..at + 2 + usize::from(u16::from_be_bytes([jpeg[at + 2], jpeg[at + 3]])))
    }

    /// The same picture, with `stray` and a restart marker after each row of blocks.
    fn with_restarts(stray: &[u8]) -> Vec<u8> {
        let whole = encode(0..SIZE.height);
        let scan = segment(&whole, START_OF_SCAN).unwrap();
        let mut jpeg = [&whole[..scan.start], &[0xFF, 0xDD, 0, 4, 0, SIZE.width as u8 / 8], &whole[scan]].concat();
        for row in 0..SIZE.height / 8 {
            if row > 0 {
                jpeg.extend(stray);
                jpeg.extend([0xFF, 0xD0 + row as u8 - 1]);
            }
            let strip = encode(row * 8..row * 8 + 8);
            jpeg.extend(&strip[segment(&strip, START_OF_SCAN).unwrap().end..strip.len() - 2]);
        }
        [jpeg, vec![0xFF, END_OF_IMAGE]].concat()
    }

    fn pixels(jpeg: &[u8]) -> Option<Vec<u8>> {
        let mut rgb = vec![0; SIZE.pixels() * 3];
        (decode(jpeg, SIZE, &mut rgb).unwrap() == Reading::Frame).then_some(rgb)
    }

    #[test]
    fn the_quirks_of_cameras_give_the_same_pixels() {
        let clean = encode(0..SIZE.height);
        let expected = Some(pixels(&clean).unwrap());
        let mut bare = clean.clone();
        while let Some(tables) = segment(&bare, HUFFMAN_TABLES) {
            bare.drain(tables);
        }
        assert!(bare.len() < clean.len());
        assert!(pixels(&bare) == expected, "no Huffman tables");
        assert!(pixels(&[&clean[..], &[0; 99]].concat()) == expected, "padding at the end");
        for stray in [&[][..], &[0], &[0x12, 0x34], &[0xFF], &[0x55; 7], &[0; 40]] {
            assert!(pixels(&with_restarts(stray)) == expected, "{stray:?} before each restart marker");
        }
        let scan = segment(&clean, START_OF_SCAN).unwrap().start;
        assert!(pixels(&[&clean[..scan], &[0; 9], &clean[scan..]].concat()) == expected, "padding between headers");
    }

    #[test]
    fn a_frame_cut_anywhere_is_dropped() {
        for jpeg in [encode(0..SIZE.height), with_restarts(&[])] {
            for length in 0..jpeg.len() - 8 {
                assert!(pixels(&jpeg[..length]).is_none(), "cut at {length} of {}", jpeg.len());
                let closed = [&jpeg[..length], &[0xFF, END_OF_IMAGE]].concat();
                assert!(pixels(&closed).is_none(), "cut at {length} of {} and closed", jpeg.len());
            }
        }
    }

    #[test]
    fn frames_are_found_between_noise_thumbnails_and_torn_frames() {
        let plain = with_restarts(&[]);
        let thumbnail = encode(0..8);
        let length = (thumbnail.len() as u16 + 2).to_be_bytes();
        let nested = [&plain[..2], &[0xFF, 0xE1], &length, &thumbnail, &plain[2..]].concat();
        assert_eq!(first_frame(&[b"noise", &nested[..], &plain].concat()), Some(5..5 + nested.len()));
        assert!((0..nested.len()).all(|length| first_frame(&nested[..length]).is_none()));
        let cut = plain.len() * 8 / 10;
        assert_eq!(first_frame(&[&plain[..cut], &plain].concat()), Some(0..cut));
    }
}
