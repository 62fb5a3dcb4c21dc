//! A V4L2 capture device. `v4l`'s own stream cannot recover from a timeout or read multi-planar
//! buffers, so this works over that crate's raw ioctls.

mod controls;
mod device;
mod finder;
mod format;
mod stream;

pub(super) use controls::read_controls;
pub(super) use finder::Finder;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

use super::stamps::Stamps;
use super::{Camera, Capture, Layout, Reading, mjpeg};
use crate::config::{CameraConfig, CameraFormat};
use crate::frame::PixelFormat;
use device::Device;
use stream::Stream;

/// NV12 may keep its colour apart from its brightness. No format that we take has more planes.
const MOST_PLANES: usize = 2;

pub(super) struct V4l2 {
    stream: Stream,
    name: String,
    layout: Layout,
    compressed: bool,
    strides: [usize; MOST_PLANES],
    stamps: Stamps,
}

impl V4l2 {
    pub(super) fn open(config: &CameraConfig) -> Result<Self> {
        let name = format!("camera {}", config.device.display());
        let start = || -> Result<_> {
            let device = Device::open(&config.device)?;
            let strides = format::negotiate(&device, config)?;
            let controls = controls::set(&device, &config.controls)?;
            let stream = Stream::start(device)?;
            // Some cameras reset their controls as they start.
            controls.iter().try_for_each(|control| control.read_back(stream.device()))?;
            Ok((stream, strides))
        };
        let (stream, strides) = start().context(name.clone())?;
        Ok(Self {
            stream,
            name,
            layout: Layout::of(config),
            compressed: config.format == CameraFormat::Mjpeg,
            strides,
            stamps: Stamps::new(super::latency(config)),
        })
    }
}

impl Camera for V4l2 {
    fn read(&mut self, into: &mut Capture, timeout: Duration) -> Result<Reading> {
        let reading = self.stream.next(Instant::now() + timeout, |buffer| {
            let (now, monotonic) = (Instant::now(), Duration::try_from(clock_gettime(ClockId::Monotonic))?);
            into.exposed_at = now - self.stamps.age(buffer.stamp, monotonic);
            let bytes = into.reshape(self.layout);
            if buffer.corrupt {
                Ok(Reading::Dropped)
            } else if self.compressed {
                mjpeg::decode(buffer.planes[0], self.layout.size, bytes)
            } else {
                Ok(unpad(self.layout, buffer.planes, self.strides, bytes).map_or(Reading::Dropped, |()| Reading::Frame))
            }
        });
        Ok(reading.with_context(|| self.name.clone())?.unwrap_or(Reading::Timeout))
    }
}

/// Copies a frame without the padding after its rows. `None` if part of it is missing.
/// A stride of zero stands for a plane that the driver does not keep apart.
fn unpad(layout: Layout, planes: [&[u8]; MOST_PLANES], strides: [usize; MOST_PLANES], to: &mut [u8]) -> Option<()> {
    let (width, height) = (layout.size.width as usize, layout.size.height as usize);
    if layout.format != PixelFormat::Nv12 {
        return copy_rows(planes[0], strides[0], to.len() / height, to);
    }
    let (brightness, colour) = to.split_at_mut(width * height);
    copy_rows(planes[0], strides[0], width, brightness)?;
    match strides {
        [stride, 0] => copy_rows(planes[0].get(stride.max(width) * height..)?, stride, width, colour),
        [_, stride] => copy_rows(planes[1], stride, width, colour),
    }
}

fn copy_rows(from: &[u8], stride: usize, row_bytes: usize, to: &mut [u8]) -> Option<()> {
    for (index, row) in to.chunks_exact_mut(row_bytes).enumerate() {
        row.copy_from_slice(from.get(index * stride.max(row_bytes)..)?.get(..row_bytes)?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Size;

    fn padded(bytes: &[u8], row_bytes: usize, stride: usize) -> Vec<u8> {
        bytes.chunks(row_bytes).flat_map(|row| [row, &vec![0xEE; stride - row_bytes]].concat()).collect()
    }

    fn picture(format: PixelFormat) -> (Layout, Vec<u8>) {
        let layout = Layout { format, size: Size::new(848, 6) };
        (layout, (0..layout.bytes()).map(|index| (index % 233) as u8).collect())
    }

    fn unpadded(layout: Layout, planes: [&[u8]; 2], strides: [usize; 2]) -> Option<Vec<u8>> {
        let mut bytes = vec![0; layout.bytes()];
        unpad(layout, planes, strides, &mut bytes).map(|()| bytes)
    }

    #[test]
    fn padding_is_removed_from_every_format() {
        let rows = [(PixelFormat::Yuyv, 1696, 1728), (PixelFormat::Bgr24, 2544, 2560), (PixelFormat::Nv12, 848, 896)];
        for (format, row_bytes, stride) in rows {
            let (layout, bytes) = picture(format);
            let buffer = padded(&bytes, row_bytes, stride);
            // The last row need not be padded, but it must be whole.
            let whole = &buffer[..buffer.len() - (stride - row_bytes)];
            assert!(unpadded(layout, [whole, &[]], [stride, 0]) == Some(bytes), "{format:?}");
            assert!(unpadded(layout, [&whole[1..], &[]], [stride, 0]).is_none(), "{format:?}");
            assert!(unpadded(layout, [&[], &[]], [stride, 0]).is_none(), "{format:?}");
        }
    }

    #[test]
    fn each_plane_has_its_own_stride() {
        let (layout, bytes) = picture(PixelFormat::Nv12);
        let (brightness, colour) = bytes.split_at(layout.size.pixels());
        let planes = [padded(brightness, 848, 896), padded(colour, 848, 1024)];
        assert!(unpadded(layout, [&planes[0], &planes[1]], [896, 1024]) == Some(bytes));
    }
}
