//! The safe face of `shim.cpp`, and the libraries behind it.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;
use log::Level;

use super::cuda::{Gpu, Precision};

/// A factory function of TensorRT's, which only the shim calls.
type Factory = unsafe extern "C" fn();

#[repr(C)]
struct Headers {
    major: i32,
    minor: i32,
    rtx: bool,
}

#[repr(C)]
struct RawRecipe {
    onnx: *const u8,
    onnx_length: usize,
    shapes: [[i64; 4]; 3],
    compute_capability: i32,
}

#[repr(C)]
#[derive(Default)]
struct RawTensor {
    shape: [i64; 8],
    rank: i32,
    data_type: i32,
    is_linear: bool,
}

unsafe extern "C" {
    fn culler_trt_start(log: unsafe extern "C" fn(i32, *const c_char)) -> Headers;
    fn culler_trt_build(
        create_builder: Factory,
        create_parser: Factory,
        recipe: &RawRecipe,
        report: unsafe extern "C" fn(*const c_void, *const c_char, i32, i32),
        listener: *const c_void,
        store: unsafe extern "C" fn(*mut c_void, *const u8, usize),
        destination: *mut c_void,
    ) -> bool;
    fn culler_trt_runtime(create_runtime: Factory) -> Option<NonNull<c_void>>;
    fn culler_trt_runtime_free(runtime: NonNull<c_void>);
    fn culler_trt_network(runtime: NonNull<c_void>, plan: *const u8, length: usize) -> Option<NonNull<c_void>>;
    fn culler_trt_network_free(network: NonNull<c_void>);
    fn culler_trt_tensor_count(network: NonNull<c_void>) -> i32;
    fn culler_trt_is_input(network: NonNull<c_void>, index: i32) -> bool;
    fn culler_trt_tensor(network: NonNull<c_void>, index: i32, tensor: &mut RawTensor) -> bool;
    fn culler_trt_reshape(network: NonNull<c_void>, index: i32, shape: &[i64; 4]) -> bool;
    fn culler_trt_bind(network: NonNull<c_void>, index: i32, address: u64) -> bool;
    fn culler_trt_enqueue(network: NonNull<c_void>, stream: *mut c_void) -> bool;
}

thread_local! {
    /// The first error that TensorRT logged in this thread's present call: the later ones follow from it.
    static COMPLAINT: RefCell<Option<String>> = const { RefCell::new(None) };
}

unsafe extern "C" fn forward_log(severity: i32, message: *const c_char) {
    // SAFETY: TensorRT passes a C string that lasts for the call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let level = match severity {
        ..=1 => Level::Error,
        2 => Level::Warn,
        3 => Level::Debug,
        _ => Level::Trace,
    };
    log::log!(level, "TensorRT: {}", message.trim_end());
    if level == Level::Error {
        // The slot is gone only while its thread ends, when nobody would read it.
        let _ = COMPLAINT.try_with(|first| _ = first.borrow_mut().get_or_insert_with(|| message.trim_end().into()));
    }
}

/// A logged error is a failure whatever is returned: with no driver, TensorRT returns a wild pointer.
fn checked<T>(call: impl FnOnce() -> Option<T>) -> Result<T> {
    COMPLAINT.take();
    match (call(), COMPLAINT.take()) {
        (Some(result), None) => Ok(result),
        (_, Some(complaint)) => bail!(complaint),
        (None, None) => bail!("TensorRT gave no reason"),
    }
}

fn succeeds(call: impl FnOnce() -> bool) -> Result<()> {
    checked(|| call().then_some(()))
}

/// The TensorRT library. It is loaded once, and stays for the life of the process.
pub struct TensorRt {
    library: Library,
    parser: LazyLock<Result<Library>, Box<dyn FnOnce() -> Result<Library> + Send>>,
    /// Such as `TensorRT 10.3.0.30`.
    pub version: String,
}

/// The input shapes that an engine takes, as `[batch, 3, height, width]`.
#[derive(Clone, Copy, Debug)]
pub struct Shapes {
    pub smallest: [usize; 4],
    pub usual: [usize; 4],
    pub largest: [usize; 4],
}

/// Hears a build's phase, and how many of how many steps of it are done.
pub type Listener<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);

fn open_library(name: &str) -> Result<Library> {
    // SAFETY: NVIDIA's libraries run nothing at load that depends on their caller.
    Ok(unsafe { Library::new(name) }?)
}

fn factory(library: &Library, name: &str) -> Result<Factory> {
    // SAFETY: the pointer is only passed on, and the libraries are never unloaded.
    Ok(*unsafe { library.get::<Factory>(name) }?)
}

impl TensorRt {
    pub fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<TensorRt>> = LazyLock::new(TensorRt::load);
        LOADED.as_ref().map_err(|cause| anyhow!("{cause:#}"))
    }

    fn load() -> Result<Self> {
        // SAFETY: this runs once, before anything can log.
        let Headers { major, minor, rtx } = unsafe { culler_trt_start(forward_log) };
        let (product, stem, parser) = match rtx {
            true => ("TensorRT-RTX", "libtensorrt_rtx", "libtensorrt_onnxparser_rtx"),
            false => ("TensorRT", "libnvinfer", "libnvonnxparser"),
        };
        // The name with no version finds another major version, so that the message can name it.
        let library = open_library(&format!("{stem}.so.{major}"))
            .or_else(|cause| open_library(&format!("{stem}_lean.so.{major}")).map_err(|_| cause))
            .or_else(|cause| open_library(&format!("{stem}.so")).map_err(|_| cause))
            .with_context(|| {
                format!(
                    "cannot load {product} {major}: install it (on a Jetson, `sudo apt install nvidia-jetpack`), \
                     or set engine.backend = \"builtin\" to run on the CPU"
                )
            })?;
        let number = |part: &str| -> Result<i32> {
            // SAFETY: every release from 10.0 on declares these so.
            Ok(unsafe { library.get::<extern "C" fn() -> i32>(format!("getInferLib{part}Version")) }?())
        };
        let (found_major, found_minor) = (number("Major")?, number("Minor")?);
        ensure!(
            found_major == major,
            "this culler was compiled for {product} {major}.{minor}, but {found_major}.{found_minor} is installed: \
             compile culler again on this machine"
        );
        let version = format!("{product} {major}.{found_minor}.{}.{}", number("Patch")?, number("Build")?);
        let parser = format!("{parser}.so.{major}");
        Ok(Self { library, parser: LazyLock::new(Box::new(move || open_library(&parser))), version })
    }

    /// Builds a plan: for this machine's GPU, or else for one of the given compute capability.
    pub fn build(&self, onnx: &[u8], shapes: Shapes, capability: Option<u16>, listener: Listener) -> Result<Vec<u8>> {
        unsafe extern "C" fn report(listener: *const c_void, phase: *const c_char, done: i32, steps: i32) {
            // SAFETY: the shim hands back `listener` below, and a C string, both within the build.
            let (listener, phase) = unsafe { (*listener.cast::<Listener>(), CStr::from_ptr(phase)) };
            listener(&phase.to_string_lossy(), done.max(0) as u64, steps.max(0) as u64);
        }
        unsafe extern "C" fn store(plan: *mut c_void, bytes: *const u8, length: usize) {
            // SAFETY: the shim hands back `plan` below, and bytes that last for the call.
            unsafe { (*plan.cast::<Vec<u8>>()).extend_from_slice(std::slice::from_raw_parts(bytes, length)) }
        }

        let remedy = "building needs the whole of TensorRT with its ONNX parser, not only a runtime: install it";
        let create_builder = factory(&self.library, "createInferBuilder_INTERNAL").context(remedy)?;
        let parser = self.parser.as_ref().map_err(|cause| anyhow!("{remedy}: {cause:#}"))?;
        let create_parser = factory(parser, "createNvOnnxParser_INTERNAL")?;
        let recipe = RawRecipe {
            onnx: onnx.as_ptr(),
            onnx_length: onnx.len(),
            shapes: [shapes.smallest, shapes.usual, shapes.largest].map(|shape| shape.map(|axis| axis as i64)),
            compute_capability: capability.map_or(0, i32::from),
        };
        let mut plan = Vec::new();
        let (listener, destination) = ((&raw const listener).cast(), (&raw mut plan).cast());
        succeeds(|| {
            // SAFETY: every pointer outlives the call, and the factories are the ones that the shim expects.
            let built = unsafe {
                culler_trt_build(create_builder, create_parser, &recipe, report, listener, store, destination)
            };
            if built {
                // The builder also logs an error for each method that it tries and gives up.
                COMPLAINT.take();
            }
            built
        })?;
        Ok(plan)
    }
}

struct Runtime(NonNull<c_void>);

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: its one network is gone.
        unsafe { culler_trt_runtime_free(self.0) }
    }
}

/// An input or output of an engine.
pub struct Tensor {
    /// `None` for anything but plain rows of FP32 or FP16.
    pub precision: Option<Precision>,
    axes: [usize; 8],
    rank: usize,
}

impl Tensor {
    pub fn shape(&self) -> &[usize] {
        &self.axes[..self.rank]
    }

    pub fn values(&self) -> usize {
        self.shape().iter().product()
    }
}

/// An engine with its one execution context.
pub struct Network {
    raw: NonNull<c_void>,
    _runtime: Runtime,
    gpu: Gpu,
}

// SAFETY: TensorRT lets any thread use a context, one at a time, which `&mut self` ensures.
unsafe impl Send for Network {}

impl Network {
    pub fn load(gpu: &Gpu, plan: &[u8]) -> Result<Self> {
        let create_runtime = factory(&TensorRt::get()?.library, "createInferRuntime_INTERNAL")?;
        gpu.bind()?;
        // SAFETY: the factory is the one that the shim expects. After a complaint the pointer is never touched.
        let runtime = checked(|| unsafe { culler_trt_runtime(create_runtime) })
            .map(Runtime)
            .context("TensorRT cannot start: check that the NVIDIA driver is recent enough for it")?;
        checked(|| {
            // SAFETY: the runtime outlives the network, which keeps no pointer into the plan.
            let raw = unsafe { culler_trt_network(runtime.0, plan.as_ptr(), plan.len()) }?;
            Some(Self { raw, _runtime: runtime, gpu: gpu.clone() })
        })
    }

    pub fn tensor_count(&self) -> usize {
        // SAFETY: the network is alive.
        unsafe { culler_trt_tensor_count(self.raw) }.max(0) as usize
    }

    pub fn is_input(&self, index: usize) -> bool {
        // SAFETY: the network is alive, and the shim checks the index.
        unsafe { culler_trt_is_input(self.raw, index as i32) }
    }

    /// An input at its usual shape, or an output at the shape that the last `reshape` gave it.
    pub fn tensor(&self, index: usize) -> Result<Tensor> {
        let mut raw = RawTensor::default();
        // SAFETY: the network is alive, and the shim checks the index.
        succeeds(|| unsafe { culler_trt_tensor(self.raw, index as i32, &mut raw) })?;
        ensure!(
            raw.shape.iter().all(|&axis| axis >= 0),
            "the size of its output depends on the picture: export it with a fixed number of boxes"
        );
        let precision = match (raw.is_linear, raw.data_type) {
            (true, 0) => Some(Precision::Single),
            (true, 1) => Some(Precision::Half),
            _ => None,
        };
        let axes = raw.shape.map(|axis| axis as usize);
        Ok(Tensor { precision, axes, rank: raw.rank as usize })
    }

    pub fn reshape(&mut self, index: usize, shape: [usize; 4]) -> Result<()> {
        // SAFETY: the network is alive, and the shim checks the index.
        succeeds(|| unsafe { culler_trt_reshape(self.raw, index as i32, &shape.map(|axis| axis as i64)) })
    }

    pub fn bind(&mut self, index: usize, address: u64) -> Result<()> {
        // SAFETY: the network is alive, the shim checks the index, and the address is only stored.
        succeeds(|| unsafe { culler_trt_bind(self.raw, index as i32, address) })
    }

    /// # Safety
    /// Each tensor must be bound to GPU memory that holds it at its present shape, until the stream has run.
    pub unsafe fn enqueue(&mut self) -> Result<()> {
        // SAFETY: as the caller promises.
        succeeds(|| unsafe { culler_trt_enqueue(self.raw, self.gpu.raw_stream().cast()) })
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.gpu.settle();
        // SAFETY: nothing of it is still running, and the runtime is dropped after this.
        unsafe { culler_trt_network_free(self.raw) }
    }
}
