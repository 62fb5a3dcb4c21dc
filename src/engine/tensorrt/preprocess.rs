//! Colour conversion, letterbox and crop on the GPU, through `kernels.cu`.

use std::ffi::{CStr, c_void};

use anyhow::{Context, Result, ensure};

use super::cuda::{DeviceBuffer, Gpu, Kernel, Module, Precision, SharedBuffer};
use crate::frame::{Frame, PADDING_GREY, PixelFormat, Placement, Size};

const PTX: &[u8] = concat!(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")), "\0").as_bytes();

/// A placement as the kernel reads it. The frame is named here, so that a graph outlives a change of frame.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Cut {
    frame: u64,
    frame_size: [u32; 2],
    source: [f32; 4],
    window: [u32; 4],
}

/// What to cut from the frame for each row of a batch.
pub(super) struct Cuts {
    rows: Vec<Cut>,
    shared: SharedBuffer,
}

impl Cuts {
    pub(super) fn new(gpu: &Gpu, batch: usize) -> Result<Self> {
        Ok(Self { rows: vec![Cut::default(); batch], shared: SharedBuffer::new(gpu, batch * size_of::<Cut>())? })
    }
}

/// Holds one frame on the GPU. Its buffers grow only for a larger frame.
pub(super) struct Preprocessor {
    gpu: Gpu,
    module: Module,
    convert: Kernel,
    resample: Kernel,
    raw: SharedBuffer,
    /// Four bytes a pixel.
    rgb: DeviceBuffer,
    size: Size,
}

fn argument<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

impl Preprocessor {
    pub(super) fn new(gpu: &Gpu) -> Result<Self> {
        let module = Module::load(gpu, CStr::from_bytes_with_nul(PTX)?)
            .context("cannot load the GPU kernels: compile culler with a CUDA no newer than the driver")?;
        Ok(Self {
            gpu: gpu.clone(),
            convert: module.kernel(c"convert")?,
            resample: module.kernel(c"resample")?,
            module,
            raw: SharedBuffer::new(gpu, 0)?,
            rgb: DeviceBuffer::new(gpu, 0)?,
            size: Size::default(),
        })
    }

    pub(super) fn load(&mut self, frame: &Frame) -> Result<()> {
        let (size, bytes) = (frame.size(), frame.bytes());
        self.size = Size::default();
        if self.raw.bytes < bytes.len() {
            self.raw = SharedBuffer::new(&self.gpu, bytes.len())?;
        }
        if self.rgb.bytes < size.pixels() * 4 {
            self.rgb = DeviceBuffer::new(&self.gpu, size.pixels() * 4)?;
        }
        self.raw.write(bytes)?;
        self.raw.send(bytes.len())?;
        let format: u32 = match frame.format() {
            PixelFormat::Yuyv => 0,
            PixelFormat::Uyvy => 1,
            PixelFormat::Nv12 => 2,
            PixelFormat::Rgb24 => 3,
            PixelFormat::Bgr24 => 4,
        };
        let mut arguments = [
            argument(&self.raw.address),
            argument(&format),
            argument(&size.width),
            argument(&size.height),
            argument(&self.rgb.address),
        ];
        // SAFETY: a frame's length fits its format and size, and both buffers hold it.
        unsafe { self.module.launch(self.convert, size, 1, &mut arguments) }?;
        self.size = size;
        Ok(())
    }

    /// Sets what the next `resample` cuts from the loaded frame. Rows left over become padding.
    pub(super) fn aim(&self, placements: &[Placement], cuts: &mut Cuts) -> Result<()> {
        ensure!(placements.len() <= cuts.rows.len(), "{} crops are more than a batch", placements.len());
        cuts.rows.fill(Cut::default());
        for (Placement { source, window, .. }, row) in placements.iter().zip(&mut cuts.rows) {
            let inside = source.intersection(self.size.bounds()) == *source;
            ensure!(inside, "{source:?} is not inside the {} frame", self.size);
            *row = Cut {
                frame: self.rgb.address,
                frame_size: [self.size.width, self.size.height],
                source: [source.min.x, source.min.y, source.extent().x, source.extent().y],
                window: [window.left, window.top, window.size.width, window.size.height],
            };
        }
        cuts.shared.write(&cuts.rows)
    }

    /// Enqueues the writing of a network's input.
    ///
    /// # Safety
    /// `cuts` must have been aimed since the last `load`, and `planes` must hold a batch of that size and precision.
    pub(super) unsafe fn resample(&self, cuts: &Cuts, size: Size, precision: Precision, planes: u64) -> Result<()> {
        cuts.shared.send(cuts.shared.bytes)?;
        let (padding, as_half) = (i32::from(PADDING_GREY), i32::from(precision == Precision::Half));
        let mut arguments = [
            argument(&cuts.shared.address),
            argument(&size.width),
            argument(&size.height),
            argument(&padding),
            argument(&as_half),
            argument(&planes),
        ];
        // SAFETY: the kernel reads only inside the frame that each cut names; the rest is the caller's promise.
        unsafe { self.module.launch(self.resample, size, cuts.rows.len(), &mut arguments) }
    }

    /// The inputs that a network would get, one after another.
    pub(super) fn planes(&self, placements: &[Placement], precision: Precision) -> Result<Vec<f32>> {
        let size = placements[0].input;
        let mut values = vec![0.0; placements.len() * 3 * size.pixels()];
        let mut planes = SharedBuffer::new(&self.gpu, values.len() * precision.bytes())?;
        let mut cuts = Cuts::new(&self.gpu, placements.len())?;
        self.aim(placements, &mut cuts)?;
        // SAFETY: both were made for this batch just now.
        unsafe { self.resample(&cuts, size, precision, planes.address) }?;
        planes.fetch(planes.bytes)?;
        planes.read(precision, &mut values)?;
        Ok(values)
    }
}
