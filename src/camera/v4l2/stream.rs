//! The driver's queue of memory-mapped buffers.

use std::io;
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags};
use v4l::Memory;
use v4l::buffer::Flags;
use v4l::v4l_sys::{v4l2_buffer, v4l2_plane, v4l2_requestbuffers};
use v4l::v4l2::vidioc::{_IOC_TYPE, VIDIOC_DQBUF, VIDIOC_QBUF, VIDIOC_QUERYBUF, VIDIOC_REQBUFS, VIDIOC_STREAMON};

use super::MOST_PLANES;
use super::device::{Device, explain};
use crate::camera::poll_until;

/// Enough to ride out a late reader, and few enough that no frame waits long.
const BUFFERS: u32 = 4;

/// Unmapping the buffers and closing the device stops the stream, even after an unplug.
pub(super) struct Stream {
    buffers: Vec<Vec<Mapping>>,
    device: Device,
}

/// A buffer that the driver has filled.
pub(super) struct Filled<'a> {
    pub(super) planes: [&'a [u8]; MOST_PLANES],
    pub(super) stamp: Duration,
    pub(super) corrupt: bool,
}

impl Stream {
    pub(super) fn start(device: Device) -> Result<Self> {
        // SAFETY: the request takes this structure, for which zeros are valid.
        let count = unsafe {
            let (type_, memory) = (device.buffer_type(), Memory::Mmap as u32);
            let mut request = v4l2_requestbuffers { count: BUFFERS, type_, memory, ..zeroed() };
            device.ioctl(VIDIOC_REQBUFS, &mut request).map_err(explain)?;
            request.count
        };
        let mut buffers = Vec::new();
        for index in 0..count {
            let (_, planes) = exchange(&device, VIDIOC_QUERYBUF, index).map_err(explain)?;
            let used = planes.iter().filter(|plane| plane.length > 0);
            buffers.push(used.map(|plane| Mapping::new(&device, plane)).collect::<io::Result<_>>().map_err(explain)?);
            exchange(&device, VIDIOC_QBUF, index).map_err(explain)?;
        }
        // SAFETY: the request takes the buffer type.
        unsafe { device.ioctl(VIDIOC_STREAMON, &mut device.buffer_type()) }.map_err(explain)?;
        Ok(Self { buffers, device })
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    /// Lends the next buffer to `read`, then returns it to the driver. `None` if none comes by `deadline`.
    pub(super) fn next<T>(&mut self, deadline: Instant, read: impl FnOnce(Filled) -> Result<T>) -> Result<Option<T>> {
        let mut file = [PollFd::new(&self.device.file, PollFlags::IN)];
        if !poll_until(&mut file, deadline)? {
            return Ok(None);
        }
        let (buffer, planes) = match exchange(&self.device, VIDIOC_DQBUF, 0) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                ensure!(!file[0].revents().contains(PollFlags::ERR), "it stopped streaming: check its cable");
                return Ok(None);
            }
            dequeued => dequeued.map_err(explain)?,
        };
        let mut filled = Filled {
            planes: [&[]; MOST_PLANES],
            stamp: Duration::from_secs(buffer.timestamp.tv_sec.try_into().unwrap_or(0))
                + Duration::from_micros(buffer.timestamp.tv_usec.try_into().unwrap_or(0)),
            corrupt: Flags::from(buffer.flags).contains(Flags::ERROR),
        };
        for ((bytes, mapping), plane) in filled.planes.iter_mut().zip(&self.buffers[buffer.index as usize]).zip(planes)
        {
            // SAFETY: the mapping is live, and the driver does not write to a buffer until it is queued again.
            let whole = unsafe { std::slice::from_raw_parts(mapping.start, mapping.length) };
            *bytes = whole.get(plane.data_offset as usize..plane.bytesused as usize).unwrap_or_default();
        }
        let answer = read(filled);
        exchange(&self.device, VIDIOC_QBUF, buffer.index).map_err(explain)?;
        answer.map(Some)
    }
}

/// Queries, queues or dequeues a buffer. A single-planar one is described as one plane, so that callers see one shape.
fn exchange(device: &Device, request: _IOC_TYPE, index: u32) -> io::Result<(v4l2_buffer, [v4l2_plane; MOST_PLANES])> {
    // SAFETY: these requests take this structure, for which zeros are valid. `planes` outlives the call.
    unsafe {
        let mut planes: [v4l2_plane; MOST_PLANES] = zeroed();
        let mut buffer = v4l2_buffer { index, type_: device.buffer_type(), memory: Memory::Mmap as u32, ..zeroed() };
        if device.multi_planar {
            (buffer.m.planes, buffer.length) = (planes.as_mut_ptr(), MOST_PLANES as u32);
        }
        device.ioctl(request, &mut buffer)?;
        if !device.multi_planar {
            let plane = &mut planes[0];
            (plane.bytesused, plane.length, plane.m.mem_offset) = (buffer.bytesused, buffer.length, buffer.m.offset);
        }
        Ok((buffer, planes))
    }
}

struct Mapping {
    start: *mut u8,
    length: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(device: &Device, plane: &v4l2_plane) -> io::Result<Self> {
        let (length, file) = (plane.length as usize, device.file.as_raw_fd());
        // SAFETY: the kernel chooses the address, and the plane of a memory-mapped buffer holds an offset.
        let start = unsafe {
            v4l::v4l2::mmap(null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, file, plane.m.mem_offset.into())?
        };
        Ok(Self { start: start.cast(), length })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and nothing borrows it any more.
        let _ = unsafe { v4l::v4l2::munmap(self.start.cast(), self.length) };
    }
}
