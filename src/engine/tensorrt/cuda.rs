//! The GPU: its one stream, its memory and its graphs.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use cudarc::driver::sys::{self, CUdevice_attribute, CUdeviceptr, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaGraph, CudaStream, DriverError, result};
use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

use crate::frame::Size;

/// A block's threads: a warp wide, so that a warp reads along one row.
const BLOCK: (u32, u32) = (32, 8);

trait Explain<T> {
    fn explain(self) -> Result<T>;
}

impl<T> Explain<T> for Result<T, DriverError> {
    fn explain(self) -> Result<T> {
        self.map_err(|error| anyhow!("{:?}: {}", error.0, error.error_string().unwrap_or(c"unknown").to_string_lossy()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Precision {
    #[serde(rename = "FP32")]
    Single,
    #[serde(rename = "FP16")]
    Half,
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::Single => 4,
            Self::Half => 2,
        }
    }
}

/// The first GPU, with a stream of its own. Clones share the stream.
#[derive(Clone)]
pub struct Gpu {
    stream: Arc<CudaStream>,
    /// Whether it reads the host's memory in place. An integrated GPU has no other.
    pub maps_memory: bool,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        let open = || -> Result<Self> {
            // SAFETY: loading the driver depends on nothing of ours. Asking first keeps cudarc from panicking.
            ensure!(unsafe { sys::is_culib_present() }, "there is no NVIDIA driver (libcuda.so.1)");
            let context = CudaContext::new(0).explain()?;
            let integrated = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED).explain()?;
            Ok(Self { stream: context.new_stream().explain()?, maps_memory: integrated != 0 })
        };
        open().context(
            "cannot use the GPU: check the NVIDIA driver, and on a Jetson that this user is in the groups video and \
             render; or set engine.backend = \"builtin\" to run on the CPU",
        )
    }

    /// Such as `Orin (sm_87, 8 multiprocessors)`. Every Orin has the same name, but not the same engines.
    pub fn name(&self) -> Result<String> {
        let context = self.stream.context();
        let (major, minor) = context.compute_capability().explain()?;
        let units = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).explain()?;
        Ok(format!("{} (sm_{major}{minor}, {units} multiprocessors)", context.name().explain()?))
    }

    /// By every process, and on an integrated GPU by the whole system.
    pub fn used_bytes(&self) -> Result<usize> {
        let (free, total) = self.stream.context().mem_get_info().explain()?;
        Ok(total - free)
    }

    pub(super) fn bind(&self) -> Result<()> {
        self.stream.context().bind_to_thread().explain()
    }

    pub(super) fn raw_stream(&self) -> sys::CUstream {
        self.stream.cu_stream()
    }

    /// Binds the GPU to this thread, and waits for all that is on the stream.
    pub(super) fn wait(&self) -> Result<()> {
        self.stream.synchronize().explain()
    }

    /// Before anything is freed. A GPU that has failed runs nothing more, and its error has been reported.
    pub(super) fn settle(&self) {
        let _ = self.wait();
    }

    /// Records what `enqueue` puts on the stream, without running it.
    pub(super) fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).explain()?;
        let enqueued = enqueue();
        let graph = self.stream.end_capture(sys::CUgraphInstantiate_flags(0));
        enqueued?;
        Ok(Graph(graph.explain()?.context("nothing was captured")?))
    }
}

pub(super) struct Graph(CudaGraph);

// SAFETY: CUDA lets any thread use a graph, one at a time, and this type is not `Sync`.
unsafe impl Send for Graph {}

impl Graph {
    /// # Safety
    /// All that the captured work uses must be as it was.
    pub(super) unsafe fn launch(&self) -> Result<()> {
        self.0.launch().explain()
    }
}

/// Memory that only the GPU touches.
pub(super) struct DeviceBuffer {
    gpu: Gpu,
    pub(super) address: CUdeviceptr,
    pub(super) bytes: usize,
}

impl DeviceBuffer {
    pub(super) fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        gpu.bind()?;
        // SAFETY: the host never reads it.
        let address = unsafe { result::malloc_sync(bytes.max(1)) }.explain()?;
        Ok(Self { gpu: gpu.clone(), address, bytes })
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        self.gpu.settle();
        // SAFETY: the stream is idle, and this is the one owner.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Pinned memory that the GPU sees too: in place where it maps memory, and otherwise through a copy.
pub(super) struct SharedBuffer {
    gpu: Gpu,
    host: NonNull<u8>,
    copy: Option<DeviceBuffer>,
    pub(super) address: CUdeviceptr,
    pub(super) bytes: usize,
}

// SAFETY: it owns its memory.
unsafe impl Send for SharedBuffer {}

impl SharedBuffer {
    pub(super) fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        gpu.bind()?;
        let copy = (!gpu.maps_memory).then(|| DeviceBuffer::new(gpu, bytes)).transpose()?;
        let flags = if gpu.maps_memory { sys::CU_MEMHOSTALLOC_DEVICEMAP } else { 0 };
        // SAFETY: it is zeroed below, before anything reads it.
        let host = unsafe { result::malloc_host(bytes.max(1), flags) }.explain()?;
        let host = NonNull::new(host.cast::<u8>()).context("CUDA gave no pinned memory")?;
        // SAFETY: the allocation is this long.
        unsafe { host.write_bytes(0, bytes) };
        let address = copy.as_ref().map_or(0, |copy| copy.address);
        let mut buffer = Self { gpu: gpu.clone(), host, copy, address, bytes };
        if gpu.maps_memory {
            // SAFETY: it was allocated as mapped.
            unsafe { sys::cuMemHostGetDevicePointer_v2(&mut buffer.address, host.as_ptr().cast(), 0) }
                .result()
                .explain()?;
        }
        Ok(buffer)
    }

    /// The host's side, once the GPU has done with it.
    ///
    /// # Safety
    /// Every bit pattern must be a valid `T`.
    unsafe fn host<T>(&mut self) -> Result<&mut [T]> {
        self.gpu.wait()?;
        // SAFETY: the memory is initialised and aligned for any type, and the stream is idle.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.host.as_ptr().cast(), self.bytes / size_of::<T>()) })
    }

    /// Waits for the GPU, then fills the start of the host's side.
    pub(super) fn write<T: Copy>(&mut self, values: &[T]) -> Result<()> {
        // SAFETY: any bits are a valid `MaybeUninit`.
        unsafe { self.host::<std::mem::MaybeUninit<T>>() }?[..values.len()].write_copy_of_slice(values);
        Ok(())
    }

    /// Waits for the GPU, then fills `values` from the start of the host's side.
    pub(super) fn read(&mut self, precision: Precision, values: &mut [f32]) -> Result<()> {
        // SAFETY: any bits are a valid float.
        match precision {
            Precision::Single => values.copy_from_slice(&unsafe { self.host::<f32>() }?[..values.len()]),
            Precision::Half => unsafe { self.host::<f16>() }?[..values.len()].convert_to_f32_slice(values),
        }
        Ok(())
    }

    /// Enqueues whatever the GPU needs to see the first bytes of the host's side.
    pub(super) fn send(&self, bytes: usize) -> Result<()> {
        assert!(bytes <= self.bytes);
        let Some(copy) = &self.copy else { return Ok(()) };
        // SAFETY: both sides are long enough, and neither is touched or freed until the stream is idle.
        let sent = unsafe { sys::cuMemcpyHtoDAsync_v2(copy.address, self.raw_host(), bytes, self.gpu.raw_stream()) };
        sent.result().explain()
    }

    /// Enqueues whatever the host needs to see the first bytes of the GPU's side.
    pub(super) fn fetch(&self, bytes: usize) -> Result<()> {
        assert!(bytes <= self.bytes);
        let Some(copy) = &self.copy else { return Ok(()) };
        // SAFETY: as in `send`.
        let fetched = unsafe { sys::cuMemcpyDtoHAsync_v2(self.raw_host(), copy.address, bytes, self.gpu.raw_stream()) };
        fetched.result().explain()
    }

    fn raw_host(&self) -> *mut c_void {
        self.host.as_ptr().cast()
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        self.gpu.settle();
        // SAFETY: the stream is idle, and this is the one owner.
        let _ = unsafe { result::free_host(self.raw_host()) };
    }
}

/// Compiled kernels.
pub(super) struct Module {
    gpu: Gpu,
    raw: sys::CUmodule,
}

#[derive(Clone, Copy)]
pub(super) struct Kernel(sys::CUfunction);

// SAFETY: these are handles, which any thread may use.
unsafe impl Send for Module {}
unsafe impl Send for Kernel {}

impl Module {
    pub(super) fn load(gpu: &Gpu, ptx: &CStr) -> Result<Self> {
        gpu.bind()?;
        // SAFETY: PTX is a C string.
        let raw = unsafe { result::module::load_data(ptx.as_ptr().cast()) }.explain()?;
        Ok(Self { gpu: gpu.clone(), raw })
    }

    pub(super) fn kernel(&self, name: &CStr) -> Result<Kernel> {
        // SAFETY: the module is loaded.
        unsafe { result::module::get_function(self.raw, name.into()) }.explain().map(Kernel)
    }

    /// Enqueues a thread for each pixel of `layers` pictures.
    ///
    /// # Safety
    /// The kernel must be this module's, and the arguments must point to values fit for its parameters.
    pub(super) unsafe fn launch(
        &self,
        kernel: Kernel,
        size: Size,
        layers: usize,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let grid = (size.width.div_ceil(BLOCK.0), size.height.div_ceil(BLOCK.1), layers as u32);
        // SAFETY: as the caller promises.
        unsafe { result::launch_kernel(kernel.0, grid, (BLOCK.0, BLOCK.1, 1), 0, self.gpu.raw_stream(), arguments) }
            .explain()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.gpu.settle();
        // SAFETY: the stream is idle, and this is the one owner.
        let _ = unsafe { result::module::unload(self.raw) };
    }
}
