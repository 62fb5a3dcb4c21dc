//! Agrees on the format, size and rate. A driver answers a request that it cannot meet by quietly
//! choosing something else, so every answer is checked.

use std::mem::zeroed;

use anyhow::{Result, bail, ensure};
use v4l::v4l_sys::{v4l2_fmtdesc, v4l2_format, v4l2_fract, v4l2_streamparm};
use v4l::v4l2::vidioc::{VIDIOC_ENUM_FMT, VIDIOC_S_FMT, VIDIOC_S_PARM};

use super::MOST_PLANES;
use super::device::{Device, explain};
use crate::config::{CameraConfig, CameraFormat};
use crate::frame::Size;

type FourCc = [u8; 4];

/// Rows are asked to start on a cache line, which suits capture hardware. A driver is free to choose otherwise.
const ROW_ALIGNMENT: u32 = 64;

const FORMATS: [(CameraFormat, &str, &[FourCc]); 6] = [
    (CameraFormat::Yuyv, "yuyv", &[*b"YUYV"]),
    (CameraFormat::Uyvy, "uyvy", &[*b"UYVY"]),
    (CameraFormat::Nv12, "nv12", &[*b"NM12", *b"NV12"]),
    (CameraFormat::Rgb24, "rgb24", &[*b"RGB3"]),
    (CameraFormat::Bgr24, "bgr24", &[*b"BGR3"]),
    (CameraFormat::Mjpeg, "mjpeg", &[*b"MJPG", *b"JPEG"]),
];

/// Returns the stride of each plane: zero for a plane that there is not.
pub(super) fn negotiate(device: &Device, config: &CameraConfig) -> Result<[usize; MOST_PLANES]> {
    let code = u32::from_le_bytes(choose(config.format, &offered(device))?);
    let wanted = config.size();
    let stride = match config.format {
        CameraFormat::Yuyv | CameraFormat::Uyvy => wanted.width * 2,
        CameraFormat::Rgb24 | CameraFormat::Bgr24 => wanted.width * 3,
        CameraFormat::Nv12 => wanted.width,
        CameraFormat::Mjpeg => 0,
    }
    .next_multiple_of(ROW_ALIGNMENT);
    // SAFETY: the request takes this structure. It is all integers, so zeros and either view of its union are valid.
    let (given_code, given, strides) = unsafe {
        let mut format = v4l2_format { type_: device.buffer_type(), ..zeroed() };
        // The single- and multi-planar structures begin with the same fields.
        let common = &mut format.fmt.pix;
        (common.width, common.height, common.pixelformat) = (wanted.width, wanted.height, code);
        match device.multi_planar {
            false => format.fmt.pix.bytesperline = stride,
            true => format.fmt.pix_mp.plane_fmt.iter_mut().for_each(|plane| plane.bytesperline = stride),
        }
        device.ioctl(VIDIOC_S_FMT, &mut format).map_err(explain)?;
        let (common, planar) = (format.fmt.pix, format.fmt.pix_mp);
        let strides = match (device.multi_planar, planar.num_planes) {
            (false, _) => [common.bytesperline, 0],
            (true, 1) => [planar.plane_fmt[0].bytesperline, 0],
            (true, _) => [planar.plane_fmt[0].bytesperline, planar.plane_fmt[1].bytesperline],
        };
        (common.pixelformat, Size::new(common.width, common.height), strides)
    };
    ensure!(given_code == code, "it lists camera.format but does not accept it at {wanted}: try another format");
    ensure!(
        given == wanted,
        "it cannot give {wanted}, and its nearest is {given}: set camera.width and camera.height to that, \
         or to another size from `v4l2-ctl --list-formats-ext`"
    );
    if let Some(fps) = set_rate(device, config.fps).filter(|fps| (fps / config.fps - 1.0).abs() > 0.05) {
        log::warn!("the camera gives {fps:.1} frames a second, not {}: try another format or size", config.fps);
    }
    Ok(strides.map(|stride| stride as usize))
}

fn offered(device: &Device) -> Vec<FourCc> {
    // SAFETY: the request takes this structure, for which zeros are valid.
    let nth = |index| unsafe {
        let mut description = v4l2_fmtdesc { index, type_: device.buffer_type(), ..zeroed() };
        device.ioctl(VIDIOC_ENUM_FMT, &mut description).ok().map(|()| description.pixelformat.to_le_bytes())
    };
    (0..).map_while(nth).collect()
}

fn choose(wanted: CameraFormat, offered: &[FourCc]) -> Result<FourCc> {
    let mut usable = Vec::new();
    for (format, name, codes) in FORMATS {
        match codes.iter().find(|code| offered.contains(code)) {
            Some(&code) if format == wanted => return Ok(code),
            Some(_) => usable.push(name),
            None => {}
        }
    }
    ensure!(usable.is_empty(), "it does not offer that format: set camera.format to one of {}", usable.join(", "));
    let codes: Vec<_> = offered.iter().map(|code| code.escape_ascii().to_string()).collect();
    bail!(
        "it offers only [{}], which culler cannot read. For a Bayer sensor, such as a Jetson CSI camera, set \
         camera.source = \"pipe\" with a GStreamer nvarguscamerasrc command: see docs/cameras.md",
        codes.join(", ")
    )
}

/// Returns the rate that the driver chose, unless it offers no choice.
fn set_rate(device: &Device, fps: f64) -> Option<f64> {
    // SAFETY: the request takes this structure. It is all integers, so zeros and any view of its union are valid.
    let period = unsafe {
        let mut parameters = v4l2_streamparm { type_: device.buffer_type(), ..zeroed() };
        parameters.parm.capture.timeperframe = v4l2_fract { numerator: 1000, denominator: (fps * 1000.0) as u32 };
        device.ioctl(VIDIOC_S_PARM, &mut parameters).ok()?;
        parameters.parm.capture.timeperframe
    };
    (period.numerator > 0).then(|| f64::from(period.denominator) / f64::from(period.numerator))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_that_is_not_offered_gets_its_remedy() {
        let refusal = |offered: &[FourCc]| choose(CameraFormat::Nv12, offered).unwrap_err().to_string();
        assert_eq!(choose(CameraFormat::Nv12, &[*b"YUYV", *b"NM12"]).unwrap(), *b"NM12");
        assert!(refusal(&[*b"MJPG", *b"H264", *b"YUYV"]).ends_with("set camera.format to one of yuyv, mjpeg"));
        let bayer = refusal(&[*b"RG10"]);
        assert!(bayer.contains("RG10") && bayer.contains("nvarguscamerasrc"), "{bayer}");
    }
}
