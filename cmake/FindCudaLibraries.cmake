# Finds CUDA's libraries and cuDNN 9. The library loads them on first use, and so takes only
# tapewind::cuda_headers. Tests that call CUDA themselves link tapewind::cuda_libraries.
#
# CMake's own FindCUDAToolkit wants nvcc, knows no cuDNN, and makes NVRTC link the driver, without
# which a program then cannot start. Hints: CUDAToolkit_ROOT, CUDA_HOME, CUDA_PATH, CUDNN_ROOT.
# NVIDIA's Python wheels are searched last; they hold libraries under versioned names only.

set(CudaLibraries_NAMES cudart cublas cublasLt cufft cusolver nvrtc cudnn)
list(TRANSFORM CudaLibraries_NAMES PREPEND CudaLibraries_ OUTPUT_VARIABLE CudaLibraries_FILES)
set(CudaLibraries_HEADERS cuda_runtime_api cublas_v2 cufft cusolverDn nvrtc cudnn)
list(TRANSFORM CudaLibraries_HEADERS REPLACE .+ CudaLibraries_\\0_DIR)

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

# Sets CudaLibraries_VERSION too, which decides the libraries' names.
function(tapewind_find_cuda_parts)
  set(roots ${CudaLibraries_HINTS} ${CudaLibraries_CUDNN_HINTS} /usr/local/cuda /opt/cuda)
  # CUDA 12's wheels have a folder each.
  set(folders . cu13 cuda_runtime cublas cufft cusolver cuda_nvrtc cudnn)
  list(TRANSFORM folders APPEND /include OUTPUT_VARIABLE includes)
  list(TRANSFORM folders APPEND /lib OUTPUT_VARIABLE libs)
  foreach(header cuda_runtime_api cublas_v2 cufft cusolverDn nvrtc)
    find_path(CudaLibraries_${header}_DIR ${header}.h HINTS ${roots} PATHS ${ARGN}
      PATH_SUFFIXES ${includes})
  endforeach()
  if(NOT CudaLibraries_cuda_runtime_api_DIR)
    return()
  endif()
  file(STRINGS ${CudaLibraries_cuda_runtime_api_DIR}/cuda_runtime_api.h line
    REGEX "^#define CUDART_VERSION")
  string(REGEX MATCH " ([0-9]+)0([0-9])0$" line "${line}")
  set(major ${CMAKE_MATCH_1})
  set(CudaLibraries_VERSION ${major}.${CMAKE_MATCH_2} PARENT_SCOPE)

  math(EXPR behind "${major} - 1")
  foreach(file cudart.so.${major} cublas.so.${major} cublasLt.so.${major} nvrtc.so.${major}
      cufft.so.${behind} cusolver.so.${behind})
    get_filename_component(name ${file} NAME_WE)
    find_library(CudaLibraries_${name} lib${file} HINTS ${roots} PATHS ${ARGN}
      PATH_SUFFIXES lib64 ${libs})
  endforeach()
  list(PREPEND roots ${CudaLibraries_CUDNN_HINTS})
  find_path(CudaLibraries_cudnn_DIR cudnn.h HINTS ${roots} PATHS ${ARGN} PATH_SUFFIXES ${includes})
  find_library(CudaLibraries_cudnn libcudnn.so.9 HINTS ${roots} PATHS ${ARGN}
    PATH_SUFFIXES lib64 ${libs})
endfunction()

# Sets `objection` to why the cuDNN that was found will not do, or to nothing.
function(tapewind_check_cudnn objection)
  set(oldest 9.3) # The first that was built for CUDA 12.6, and for 13.
  if(CudaLibraries_VERSION VERSION_GREATER_EQUAL 13)
    set(oldest 9.12)
  endif()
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
    tapewind_find_cuda_parts(${CudaLibraries_wheels})
  endif()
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
  add_library(tapewind::cuda_headers INTERFACE IMPORTED)
  foreach(part IN LISTS CudaLibraries_HEADERS)
    target_include_directories(tapewind::cuda_headers INTERFACE ${${part}})
  endforeach()
  # CUDA 12's wheels keep some that those include in folders of their own.
  foreach(wheel cuda_cccl cuda_nvcc cusparse nvtx)
    if(EXISTS ${CudaLibraries_cuda_runtime_api_DIR}/../../${wheel}/include)
      target_include_directories(tapewind::cuda_headers INTERFACE
        ${CudaLibraries_cuda_runtime_api_DIR}/../../${wheel}/include)
    endif()
  endforeach()
  add_library(tapewind::cuda_libraries INTERFACE IMPORTED)
  target_link_libraries(tapewind::cuda_libraries INTERFACE
    tapewind::cuda_headers ${CudaLibraries_cudart} ${CudaLibraries_nvrtc})
endif()
