//! ONNX Runtime, loaded at run time so that a build never needs it.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use ort::environment::Environment;
use ort::session::Session;
use ort::value::TensorRef;

use super::cpu::Network;
use super::{Answer, Model};

const PATH_VARIABLE: &str = "ORT_DYLIB_PATH";

/// The library is loaded once a process, however many engines are opened.
static ENVIRONMENT: LazyLock<Result<Environment, String>> = LazyLock::new(|| {
    let start = |path: PathBuf| -> Result<Environment> { Ok(ort::init_from(path)?.with_telemetry(false).build()?) };
    let started = match named_library() {
        Some(path) => start(path),
        // Microsoft's packages install the versioned name; the bare one comes with the headers.
        None => start("libonnxruntime.so.1".into()).or_else(|_| start("libonnxruntime.so".into())),
    };
    started.map_err(|cause| cause.to_string())
});

fn named_library() -> Option<PathBuf> {
    std::env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// A library that the user named counts as present, so that a wrong path is reported.
pub(super) fn is_present() -> bool {
    named_library().is_some() || ENVIRONMENT.is_ok()
}

pub(super) fn loader(threads: usize) -> Result<impl Fn(&Model) -> Result<Session>> {
    let environment = ENVIRONMENT.as_ref().map_err(|cause| {
        anyhow!(
            "cannot load ONNX Runtime ({cause}): set {PATH_VARIABLE} to its libonnxruntime.so, \
             or set engine.backend = \"builtin\""
        )
    })?;
    let open = move |onnx: &[u8]| -> ort::Result<Session> {
        Session::builder(environment)?
            .with_intra_threads(threads)?
            // Workers that spin on between frames would starve the other network and the valve timing.
            .with_config_entry("session.force_spinning_stop", "1")?
            .commit_from_memory(onnx)
    };
    Ok(move |model: &Model| Ok(open(model.onnx()?)?))
}

impl Network for Session {
    fn run(&mut self, shape: [usize; 4], input: &[f32], answer: &mut Answer) -> Result<()> {
        let outputs = Session::run(self, ort::inputs![TensorRef::from_array_view((shape, input))?])?;
        let (shape, values) = outputs[0].try_extract_tensor::<f32>()?;
        answer.store(shape.iter().map(|&length| length as usize), values);
        Ok(())
    }
}
