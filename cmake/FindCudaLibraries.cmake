# Finds the CUDA runtime, cuBLAS, NVRTC and cuDNN 9, as the target tapewind::cuda_libraries.
#
# CMake's own FindCUDAToolkit wants nvcc, knows no cuDNN, and makes NVRTC link the driver, without
# which a program then cannot start. Hints: CUDAToolkit_ROOT, CUDA_HOME, CUDA_PATH, CUDNN_ROOT.
# NVIDIA's Python wheels are searched last; they hold libraries under versioned names only.

function(tapewind_find_cuda_parts)
  set(roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH}
    ${CUDNN_ROOT} $ENV{CUDNN_ROOT} /usr/local/cuda /opt/cuda)
  foreach(header cuda_runtime_api cublas_v2 nvrtc cudnn)
    find_path(CudaLibraries_${header}_DIR ${header}.h HINTS ${roots} PATHS ${ARGN}
      PATH_SUFFIXES include)
  endforeach()
  foreach(file libcudart.so.13 libcublas.so.13 libnvrtc.so.13 libcudnn.so.9)
    string(REGEX REPLACE "^lib([a-z]+).*" "\\1" name ${file})
    find_library(CudaLibraries_${name} NAMES ${file} ${name} NAMES_PER_DIR HINTS ${roots}
      PATHS ${ARGN} PATH_SUFFIXES lib64 lib)
  endforeach()
endfunction()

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

set(CudaLibraries_HEADERS CudaLibraries_cuda_runtime_api_DIR CudaLibraries_cublas_v2_DIR
  CudaLibraries_nvrtc_DIR CudaLibraries_cudnn_DIR)
set(CudaLibraries_FILES CudaLibraries_cudart CudaLibraries_cublas CudaLibraries_nvrtc
  CudaLibraries_cudnn)
mark_as_advanced(${CudaLibraries_HEADERS} ${CudaLibraries_FILES})

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CudaLibraries
  REQUIRED_VARS ${CudaLibraries_FILES} ${CudaLibraries_HEADERS} VERSION_VAR CudaLibraries_VERSION)

if(CudaLibraries_FOUND AND NOT TARGET tapewind::cuda_libraries)
  add_library(tapewind::cuda_libraries INTERFACE IMPORTED)
  foreach(part IN LISTS CudaLibraries_HEADERS)
    target_include_directories(tapewind::cuda_libraries INTERFACE ${${part}})
  endforeach()
  foreach(part IN LISTS CudaLibraries_FILES)
    target_link_libraries(tapewind::cuda_libraries INTERFACE ${${part}})
  endforeach()
endif()
