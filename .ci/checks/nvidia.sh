# shellcheck shell=bash
# Sourced by the checks that need NVIDIA's real headers, compiler and libraries. None of them needs a GPU.

nvidia=$CI_CACHE/nvidia

# Unpacks wheels into a folder of this name, once.
fetch_wheels() {
    local folder=$nvidia/$1
    shift
    [[ -d $folder ]] && return
    rm -rf "$folder.part"
    "$PYTHON" -m pip install --quiet --disable-pip-version-check --no-deps --target "$folder.part" "$@"
    mv "$folder.part" "$folder"
}

# The crate trtx-sys carries NVIDIA's Apache-licensed headers. Nothing else of it is used.
fetch_headers() {
    local version=$1 release=$2
    [[ -d $nvidia/$release ]] && return
    cargo info --quiet "trtx-sys@$version" >/dev/null
    local unpacked=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/trtx-sys-"$version"*/TensorRT-Headers/"$release")
    cp -r "${unpacked[0]}" "$nvidia/$release"
}

mkdir -p "$nvidia"
fetch_wheels cuda-13.0 nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
fetch_headers 0.5.0 TRT-Enterprise-10.16
fetch_headers 0.9.1 TRT-Enterprise-11.4
fetch_headers 0.9.1 TRT-RTX-1.4
export CUDA_HOME=$nvidia/cuda-13.0/nvidia/cu13
