# Finds the CUDA runtime, cuBLAS, NVRTC and cuDNN 9, as the target tapewind::cuda_libraries.
# Of cuFFT and cuSOLVER it needs only the headers, since those libraries are loaded on first use.
#
# CMake's own FindCUDAToolkit wants nvcc, knows no cuDNN, and makes NVRTC link the driver, without
# which a program then cannot start. Hints: CUDAToolkit_ROOT, CUDA_HOME, CUDA_PATH, CUDNN_ROOT.
# NVIDIA's Python wheels are searched last; they hold libraries under versioned names only.

set(CudaLibraries_HEADERS CudaLibraries_cuda_runtime_api_DIR CudaLibraries_cublas_v2_DIR
  CudaLibraries_cufft_DIR CudaLibraries_cusolverDn_DIR CudaLibraries_nvrtc_DIR CudaLibraries_cudnn_DIR)
set(CudaLibraries_FILES CudaLibraries_cudart CudaLibraries_cublas CudaLibraries_cublasLt
  CudaLibraries_nvrtc CudaLibraries_cudnn)

# Drops the cached paths that are named last if the hints have changed, or if one of them has gone.
function(tapewind_forget_stale_paths name hints)
  set(is_stale OFF)
  if(DEFINED CACHE{${name}_SEARCHED} AND NOT "$CACHE{${name}_SEARCHED}" STREQUAL "${hints}")
    set(is_stale ON)
  endif()
  foreach(part IN LISTS ARGN)
    if(${part} AND NOT EXISTS "${${part}}")
      set(is_stale ON)
    endif()
  endforeach()
  if(is_stale)
    foreach(part IN LISTS ARGN)
      unset(${part} CACHE)
    endforeach()
  endif()
  set(${name}_SEARCHED "${hints}" CACHE INTERNAL "The hints of the last search")
endfunction()

# Sets `hints` to the CMake variable `first`, then the environment's values of all the variables.
# Those are kept until it has others, since a build may rerun CMake from another shell.
function(tapewind_read_hints hints first)
  set(from_environment "")
  foreach(variable ${first} ${ARGN})
    list(APPEND from_environment $ENV{${variable}})
  endforeach()
  if(from_environment)
    set(${hints}_FROM_ENVIRONMENT "${from_environment}" CACHE INTERNAL "")
  endif()
  set(${hints} ${${first}} ${${hints}_FROM_ENVIRONMENT} PARENT_SCOPE)
endfunction()

function(tapewind_find_cuda_parts)
  set(roots ${CudaLibraries_HINTS} ${CudaLibraries_CUDNN_HINTS} /usr/local/cuda /opt/cuda)
  foreach(header cuda_runtime_api cublas_v2 cufft cusolverDn nvrtc)
    find_path(CudaLibraries_${header}_DIR ${header}.h HINTS ${roots} PATHS ${ARGN}
      PATH_SUFFIXES include)
  endforeach()
  foreach(name cudart cublas cublasLt nvrtc)
    find_library(CudaLibraries_${name} NAMES lib${name}.so.13 ${name} NAMES_PER_DIR HINTS ${roots}
      PATHS ${ARGN} PATH_SUFFIXES lib64 lib)
  endforeach()
  list(PREPEND roots ${CudaLibraries_CUDNN_HINTS})
  find_path(CudaLibraries_cudnn_DIR cudnn.h HINTS ${roots} PATHS ${ARGN} PATH_SUFFIXES include)
  find_library(CudaLibraries_cudnn NAMES libcudnn.so.9 cudnn NAMES_PER_DIR HINTS ${roots}
    PATHS ${ARGN} PATH_SUFFIXES lib64 lib)
endfunction()

# Sets `objection` to why the cuDNN that was found will not do, or to nothing.
function(tapewind_check_cudnn objection)
  set(oldest 9.12) # The first that was built for CUDA 13.
  set(${objection} "" PARENT_SCOPE)
  file(GLOB headers ${CudaLibraries_cudnn_DIR}/cudnn.h ${CudaLibraries_cudnn_DIR}/cudnn_version.h)
  set(version "")
  foreach(header IN LISTS headers)
    file(STRINGS ${header} lines REGEX "^#define CUDNN_(MAJOR|MINOR) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(APPEND version ${numbers})
  endforeach()
  list(JOIN version . version)
  if(version VERSION_LESS oldest)
    set(${objection} "cuDNN ${version} in ${CudaLibraries_cudnn_DIR} is too old: \
CUDA ${CudaLibraries_VERSION} needs cuDNN ${oldest} or newer" PARENT_SCOPE)
    return()
  endif()

  # Only the library knows which CUDA it was built for. Asking it needs no GPU.
  if(CMAKE_CROSSCOMPILING OR NOT CudaLibraries_cudnn)
    return()
  endif()
  set(probe ${CMAKE_BINARY_DIR}/CMakeFiles/cudnn_probe.cpp)
  file(WRITE ${probe} [[
    extern "C" int printf(const char*, ...);
    extern "C" unsigned long cudnnGetCudartVersion();
    int main() {
      printf("%lu.%lu", cudnnGetCudartVersion() / 1000, cudnnGetCudartVersion() / 10 % 100);
    }
  ]])
  try_run(CudaLibraries_PROBE_STATUS CudaLibraries_PROBE_LINKS ${CMAKE_BINARY_DIR} ${probe}
    LINK_LIBRARIES ${CudaLibraries_cudnn} RUN_OUTPUT_VARIABLE built_for)
  string(REGEX MATCH "^[0-9]+" major "${CudaLibraries_VERSION}")
  if(built_for MATCHES "^([0-9]+)\\.[0-9]+$" AND NOT CMAKE_MATCH_1 EQUAL major)
    set(${objection} "cuDNN ${version} in ${CudaLibraries_cudnn} was built for CUDA ${built_for}, \
but the toolkit is CUDA ${CudaLibraries_VERSION}" PARENT_SCOPE)
  endif()
endfunction()

tapewind_read_hints(CudaLibraries_HINTS CUDAToolkit_ROOT CUDA_HOME CUDA_PATH)
tapewind_read_hints(CudaLibraries_CUDNN_HINTS CUDNN_ROOT)
tapewind_forget_stale_paths(CudaLibraries "${CudaLibraries_HINTS};${CudaLibraries_CUDNN_HINTS}"
  ${CudaLibraries_HEADERS} ${CudaLibraries_FILES})
tapewind_find_cuda_parts()
if(NOT (CudaLibraries_cudart AND CudaLibraries_cublas AND CudaLibraries_nvrtc
        AND CudaLibraries_cudnn))
  execute_process(COMMAND python3 -c "import nvidia; print(list(nvidia.__path__)[0])"
    OUTPUT_VARIABLE CudaLibraries_wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(CudaLibraries_wheels)
    tapewind_find_cuda_parts(${CudaLibraries_wheels}/cu13 ${CudaLibraries_wheels}/cudnn)
  endif()
endif()

if(CudaLibraries_cuda_runtime_api_DIR)
  file(STRINGS ${CudaLibraries_cuda_runtime_api_DIR}/cuda_runtime_api.h CudaLibraries_VERSION
    REGEX "^#define CUDART_VERSION")
  string(REGEX REPLACE ".* ([0-9]+)0([0-9])0$" "\\1.\\2" CudaLibraries_VERSION
    "${CudaLibraries_VERSION}")
endif()

mark_as_advanced(${CudaLibraries_HEADERS} ${CudaLibraries_FILES})

set(CudaLibraries_SUITABLE_CUDNN ON)
set(CudaLibraries_OBJECTION "")
if(CudaLibraries_VERSION AND CudaLibraries_cudnn_DIR)
  tapewind_check_cudnn(CudaLibraries_OBJECTION)
endif()
if(CudaLibraries_OBJECTION)
  set(CudaLibraries_SUITABLE_CUDNN OFF)
  string(APPEND CudaLibraries_OBJECTION ". Set CUDNN_ROOT to another.")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CudaLibraries
  REQUIRED_VARS ${CudaLibraries_FILES} ${CudaLibraries_HEADERS} CudaLibraries_SUITABLE_CUDNN
  VERSION_VAR CudaLibraries_VERSION REASON_FAILURE_MESSAGE "${CudaLibraries_OBJECTION}")

if(CudaLibraries_FOUND AND NOT TARGET tapewind::cuda_libraries)
  add_library(tapewind::cuda_libraries INTERFACE IMPORTED)
  foreach(part IN LISTS CudaLibraries_HEADERS)
    target_include_directories(tapewind::cuda_libraries INTERFACE ${${part}})
  endforeach()
  foreach(part IN LISTS CudaLibraries_FILES)
    target_link_libraries(tapewind::cuda_libraries INTERFACE ${${part}})
  endforeach()
endif()
