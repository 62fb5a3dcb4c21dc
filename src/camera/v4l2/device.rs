//! An open device, and its ioctls.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use v4l::buffer::Type;
use v4l::capability::Flags;
use v4l::v4l_sys::v4l2_capability;
use v4l::v4l2::vidioc::{_IOC_TYPE, VIDIOC_QUERYCAP};

const CHOOSE_ANOTHER: &str = "set camera.device to one of those in /dev/v4l/by-id that end in index0";

pub(super) struct Device {
    pub(super) file: File,
    pub(super) multi_planar: bool,
}

impl Device {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
        let mut device = Self { file: file.map_err(explain)?, multi_planar: false };
        // SAFETY: the request takes this structure, for which zeros are valid.
        let abilities = unsafe {
            let mut capability: v4l2_capability = std::mem::zeroed();
            device.ioctl(VIDIOC_QUERYCAP, &mut capability).map(|()| Flags::from(capability.device_caps))
        };
        let abilities = abilities.with_context(|| format!("it is not a V4L2 device: {CHOOSE_ANOTHER}"))?;
        if !abilities.intersects(Flags::VIDEO_CAPTURE | Flags::VIDEO_CAPTURE_MPLANE) {
            bail!("it does not capture video: {CHOOSE_ANOTHER}");
        }
        device.multi_planar = !abilities.contains(Flags::VIDEO_CAPTURE);
        Ok(device)
    }

    pub(super) fn buffer_type(&self) -> u32 {
        (if self.multi_planar { Type::VideoCaptureMplane } else { Type::VideoCapture }) as u32
    }

    /// # Safety
    /// `T` is the type that `request` takes, and any pointer in it is valid for the request.
    pub(super) unsafe fn ioctl<T>(&self, request: _IOC_TYPE, argument: &mut T) -> io::Result<()> {
        loop {
            // SAFETY: by the caller's promise.
            match unsafe { v4l::v4l2::ioctl(self.file.as_raw_fd(), request, std::ptr::from_mut(argument).cast()) } {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

/// Adds the remedy to an error of the device.
pub(super) fn explain(error: io::Error) -> anyhow::Error {
    let remedy = match error.raw_os_error() {
        Some(libc::ENOENT) => format!("it is not there: plug it in, or {CHOOSE_ANOTHER}"),
        Some(libc::EACCES | libc::EPERM) => "this user may not open it: add the user to the video group".into(),
        Some(libc::EBUSY) => "another program is using it: stop that one, which may be the culler service".into(),
        Some(libc::ENODEV | libc::ENXIO) => "it was unplugged: check its cable".into(),
        Some(libc::ENOSPC) => "its USB bus is full: use another port, a lower rate or camera.format = \"mjpeg\"".into(),
        _ => "its driver failed: check its cable, and see `dmesg`".into(),
    };
    anyhow!("{remedy} ({error})")
}
