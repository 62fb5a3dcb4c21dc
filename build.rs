//! With the feature `tensorrt`, compiles the shim and the GPU kernels against this machine's headers.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "tensorrt")]
    tensorrt::compile();
}

#[cfg(feature = "tensorrt")]
mod tensorrt {
    use std::env;
    use std::path::{Path, PathBuf};
    use std::process::{Command, exit};

    const SHIM: &str = "src/engine/tensorrt/shim.cpp";
    const KERNELS: &str = "src/engine/tensorrt/kernels.cu";

    pub fn compile() {
        let multiarch = format!("/usr/include/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").unwrap());
        let headers = locate("TENSORRT_INCLUDE_DIR", &[&multiarch, "/usr/include"], "NvInfer.h");
        let cuda = locate("CUDA_HOME", &["/usr/local/cuda", "/usr"], "bin/nvcc");
        for source in [Path::new(SHIM), Path::new(KERNELS), &headers.join("NvInferVersion.h")] {
            println!("cargo::rerun-if-changed={}", source.display());
        }

        let mut shim = cc::Build::new();
        // As system headers, NVIDIA's own deprecations raise no warnings.
        for folder in [headers, cuda.join("include")].iter().filter(|folder| *folder != Path::new("/usr/include")) {
            shim.flag("-isystem").flag(folder);
        }
        shim.cpp(true).std("c++17").file(SHIM).compile("culler_tensorrt_shim");

        // The driver compiles PTX for whichever GPU it finds. CUDA 13 knows nothing older than 7.5.
        let ptx = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("kernels.ptx");
        let mut nvcc = Command::new(cuda.join("bin/nvcc"));
        let status = nvcc.args(["--ptx", "--gpu-architecture=compute_75", KERNELS, "-o"]).arg(ptx).status();
        assert!(status.as_ref().is_ok_and(|status| status.success()), "{nvcc:?} failed: {status:?}");
    }

    /// The folder that the variable names, or else the first of the usual ones that holds the file.
    fn locate(variable: &str, usual: &[&str], file: &str) -> PathBuf {
        println!("cargo::rerun-if-env-changed={variable}");
        let folders = env::var_os(variable)
            .map_or_else(|| usual.iter().map(PathBuf::from).collect(), |named| vec![PathBuf::from(named)]);
        folders.iter().find(|folder| folder.join(file).exists()).cloned().unwrap_or_else(|| {
            println!(
                "cargo::error=there is no {file} in {folders:?}: install TensorRT and CUDA with their headers \
                 (on a Jetson, `sudo apt install nvidia-jetpack`), or set {variable}"
            );
            exit(0)
        })
    }
}
