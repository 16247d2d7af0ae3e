#!/usr/bin/env bash
# cmake/FindCudaLibraries.cmake, on made-up toolkits.
#   find_cuda_test.sh CMAKE COMPILER
set -euo pipefail
cmake=$1 compiler=$2
modules=$(realpath "$(dirname "$0")/../../../cmake")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
unset CUDAToolkit_ROOT CUDA_HOME CUDA_PATH CUDNN_ROOT CMAKE_PREFIX_PATH

# make_toolkit FOLDER VERSION
make_toolkit() {
  mkdir -p "$1"/{include,lib}
  touch "$1"/include/{cublas_v2,cufft,cusolverDn,nvrtc}.h "$1"/lib/lib{cudart,cublas,cublasLt,nvrtc}.so."${2:0:2}"
  touch "$1"/lib/lib{cufft,cusolver}.so.$((${2:0:2} - 1))
  echo "#define CUDART_VERSION $2" >"$1/include/cuda_runtime_api.h"
}

# make_cudnn FOLDER MAJOR MINOR CUDA_VERSION
make_cudnn() {
  mkdir -p "$1"/{include,lib}
  touch "$1/include/cudnn.h"
  printf '#define CUDNN_MAJOR %s\n#define CUDNN_MINOR %s\n' "$2" "$3" >"$1/include/cudnn_version.h"
  echo "unsigned long cudnnGetCudartVersion(void) { return $4; }" |
    "$compiler" -x c -shared -fPIC -Wl,-soname,"libcudnn.so.$2" -o "$1/lib/libcudnn.so.$2" -
}

# expect passes|fails PATTERN [CMAKE_ARGUMENTS]
expect() {
  local report verdict=passes
  report=$("$cmake" -S . -B build -DCMAKE_CXX_COMPILER="$compiler" "${@:3}" 2>&1) || verdict=fails
  if [[ $verdict != "$1" ]] || ! tr -s ' \n' ' ' <<<"$report" | grep -E "$2" >/dev/null; then
    printf 'This should be a configure that %s, with "%s":\n%s\n' "$1" "$2" "$report" >&2
    exit 1
  fi
}

cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(user CXX)
list(APPEND CMAKE_MODULE_PATH "$modules")
find_package(CudaLibraries 12.6 REQUIRED)
message(STATUS "Uses \${CudaLibraries_VERSION} \${CudaLibraries_nvrtc} \${CudaLibraries_cudnn}")
END
make_toolkit first 13000
make_cudnn first 9 14 13000
make_toolkit second 13010
make_cudnn second 9 19 13010
make_toolkit twelve 12060
make_cudnn twelve 9 3 12060
make_toolkit older 12040
make_cudnn older 9 3 12040
make_cudnn old 8 9 12020
make_cudnn other 9 19 12090

CUDA_HOME=$scratch/first expect passes 'Uses 13.0 \S*/first/\S* \S*/first/'
CUDA_HOME=$scratch/second expect passes 'Uses 13.1 \S*/second/\S* \S*/second/'
expect passes 'Uses 13.1 \S*/second/'
expect fails 'cuDNN 8.9 .* CUDA 13.1 needs cuDNN 9.12' -DCUDNN_ROOT="$scratch/old"
expect fails 'built for CUDA 12.9, but the toolkit is CUDA 13.1' -DCUDNN_ROOT="$scratch/other"
expect passes 'Uses 13.0 \S*/first/\S* \S*/first/' -DCUDNN_ROOT= -DCUDAToolkit_ROOT="$scratch/first"
expect passes 'Uses 12.6 \S*/twelve/\S*nvrtc.so.12 ' -DCUDAToolkit_ROOT="$scratch/twelve"
expect fails 'unsuitable version "12.4"' -DCUDAToolkit_ROOT="$scratch/older"
expect passes 'Uses 13.0' -DCUDAToolkit_ROOT="$scratch/first"
rm -r first
expect passes 'Uses 13.1 \S*/second/\S* \S*/second/'
