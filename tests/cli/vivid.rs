//! The V4L2 camera on a real kernel, with its `vivid` test driver. `scripts/vm/run.py` runs these in a VM.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use culler::camera::{self, Camera, Capture, Reading};
use culler::config::{CameraConfig, CameraFormat};
use culler::frame::{Placement, Resampler};

const PATIENCE: Duration = Duration::from_secs(60);
/// Two HDMI inputs that scale to any size, and a webcam that does not.
const SINGLE_PLANAR: &str = "/dev/video0";
const MULTI_PLANAR: &str = "/dev/video1";
const WEBCAM: &str = "/dev/video2";
const DRIVER: &str = "/sys/bus/platform/drivers/vivid";

/// Colour bars with no text on them, at a width whose rows are padded in every format.
fn bars(device: &str, format: CameraFormat) -> CameraConfig {
    assert!(fs::exists(DRIVER).unwrap(), "these tests are for the VM of scripts/vm/run.py");
    let controls = [("osd_text_mode".into(), 2), ("timestamp_source".into(), 1)].into();
    CameraConfig { device: device.into(), format, width: 848, height: 480, controls, ..CameraConfig::default() }
}

fn v4l2_ctl(device: &str, option: &str) -> String {
    let output = Command::new("v4l2-ctl").args(["-d", device, option]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct Open(Box<dyn Camera>, Capture);

impl Open {
    fn new(config: &CameraConfig) -> Self {
        let mut open = Self(camera::open(config).unwrap(), Capture::for_config(config));
        open.until(Reading::Frame);
        open
    }

    fn until(&mut self, wanted: Reading) {
        let deadline = Instant::now() + PATIENCE;
        while self.0.read(&mut self.1, Duration::from_millis(300)).unwrap() != wanted {
            assert!(Instant::now() < deadline, "no {wanted:?}");
        }
    }

    fn error(&mut self) -> String {
        format!("{:#}", (0..100).find_map(|_| self.0.read(&mut self.1, PATIENCE).err()).unwrap())
    }
}

#[test]
#[ignore = "needs the VM of scripts/vm/run.py"]
fn bars_stay_vertical_and_in_colour_in_every_padded_format() {
    use CameraFormat::*;
    for device in [SINGLE_PLANAR, MULTI_PLANAR] {
        for (format, stride) in [(Yuyv, 1728), (Uyvy, 1728), (Nv12, 896), (Rgb24, 2560), (Bgr24, 2560)] {
            let (config, mut resampler) = (bars(device, format), Resampler::default());
            let open = Open::new(&config);
            let agreed = v4l2_ctl(device, "--get-fmt-video");
            assert!(agreed.contains(&format!(": {stride}\n")), "{agreed}");
            assert_eq!(agreed.contains("Number of planes  : 2"), (device, format) == (MULTI_PLANAR, Nv12), "{agreed}");
            resampler.load(&open.1.frame()).unwrap();
            let picture = resampler.picture(&Placement::letterbox(config.size(), config.size())).unwrap();
            assert!(picture.enumerate_pixels().all(|(x, _, pixel)| *pixel == picture[(x, 0)]), "{device} {format:?}");
            let lit = |bar: u32| picture[(bar * 106 + 53, 0)].0.map(|level| u8::from(level > 100));
            let expected = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]];
            assert_eq!((0..8).map(lit).collect::<Vec<_>>(), expected, "{device} {format:?}");
        }
    }
}

#[test]
#[ignore = "needs the VM of scripts/vm/run.py"]
fn a_frame_that_is_read_late_keeps_its_time() {
    let mut open = Open::new(&bars(SINGLE_PLANAR, CameraFormat::Yuyv));
    // The driver's stamps are trusted from the first frame that comes promptly.
    (0..10).for_each(|_| open.until(Reading::Frame));
    std::thread::sleep(Duration::from_secs(3));
    open.until(Reading::Frame);
    assert!(open.1.exposed_at.elapsed() > Duration::from_secs(2));
}

#[test]
#[ignore = "needs the VM of scripts/vm/run.py"]
fn the_stream_outlives_a_bad_buffer_and_a_silence() {
    for device in [SINGLE_PLANAR, MULTI_PLANAR] {
        let mut open = Open::new(&bars(device, CameraFormat::Nv12));
        v4l2_ctl(device, "--set-ctrl=inject_v4l2_buf_flag_error=1");
        open.until(Reading::Dropped);
        v4l2_ctl(device, "--set-ctrl=percentage_of_dropped_buffers=100");
        (0..2).for_each(|_| open.until(Reading::Timeout));
        v4l2_ctl(device, "--set-ctrl=percentage_of_dropped_buffers=0");
        open.until(Reading::Frame);
        v4l2_ctl(device, "--set-ctrl=inject_fatal_streaming_error=1");
        assert!(open.error().contains("check its cable"));
    }
}

#[test]
#[ignore = "needs the VM of scripts/vm/run.py"]
fn what_the_camera_cannot_do_gets_its_remedy() {
    let refusal = |config: CameraConfig| format!("{:#}", camera::open(&config).err().unwrap());
    let with = |name: &str, value| CameraConfig {
        controls: [(name.into(), value)].into(),
        ..bars(SINGLE_PLANAR, CameraFormat::Yuyv)
    };
    for (message, expected) in [
        (refusal(bars(WEBCAM, CameraFormat::Yuyv)), "cannot give 848x480, and its nearest is 640x480"),
        (refusal(bars(WEBCAM, CameraFormat::Mjpeg)), "one of yuyv, uyvy, nv12, rgb24, bgr24"),
        (refusal(with("shutter", 1)), "brightness"),
        (refusal(with("brightness", 999)), "from 0 to 255"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    let _first = Open::new(&with("brightness", 128));
    assert!(refusal(with("brightness", 128)).contains("another program"));
}

#[test]
#[ignore = "needs the VM of scripts/vm/run.py"]
fn an_unplugged_camera_fails_and_comes_back_with_its_controls() {
    let mut config = bars(SINGLE_PLANAR, CameraFormat::Yuyv);
    config.controls.extend([("gain".into(), 77), ("gain_automatic".into(), 0), ("Integer 64 Bits".into(), 1 << 40)]);
    let mut open = Open::new(&config);
    fs::write(format!("{DRIVER}/unbind"), "vivid.0").unwrap();
    assert!(open.error().contains("unplugged"));
    drop(open);
    assert!(camera::open(&config).is_err());
    fs::write(format!("{DRIVER}/bind"), "vivid.0").unwrap();
    assert_eq!(v4l2_ctl(SINGLE_PLANAR, "--get-ctrl=integer_64_bits"), "integer_64_bits: 0\n");
    let _open = Open::new(&config);
    assert_eq!(
        v4l2_ctl(SINGLE_PLANAR, "--get-ctrl=gain,integer_64_bits"),
        "gain: 77\ninteger_64_bits: 1099511627776\n"
    );
}
