// NVIDIA's libraries. None is linked, so a program starts quickly, and where there are none.
#pragma once

#include <cuda_runtime_api.h>

#include "core/support/import.hpp"

namespace tapewind::detail::cuda_backend {

const LazyLibrary& cudart_library();
const LazyLibrary& nvrtc_library();
const LazyLibrary& cublas_lt_library();
const LazyLibrary& cublas_library();
const LazyLibrary& cudnn_library();
const LazyLibrary& cufft_library();
const LazyLibrary& cusolver_library();

TAPEWIND_IMPORT(cudart_library, cudaDeviceGetAttribute);
TAPEWIND_IMPORT(cudart_library, cudaDeviceGetStreamPriorityRange);
TAPEWIND_IMPORT(cudart_library, cudaEventCreateWithFlags);
TAPEWIND_IMPORT(cudart_library, cudaEventDestroy);
TAPEWIND_IMPORT(cudart_library, cudaEventRecord);
TAPEWIND_IMPORT(cudart_library, cudaEventSynchronize);
TAPEWIND_IMPORT(cudart_library, cudaFree);
TAPEWIND_IMPORT(cudart_library, cudaFreeHost);
TAPEWIND_IMPORT(cudart_library, cudaGetDevice);
TAPEWIND_IMPORT(cudart_library, cudaGetDeviceCount);
TAPEWIND_IMPORT(cudart_library, cudaGetDeviceProperties);
TAPEWIND_IMPORT(cudart_library, cudaGetDriverEntryPointByVersion);
TAPEWIND_IMPORT(cudart_library, cudaGetErrorString);
TAPEWIND_IMPORT(cudart_library, cudaGetLastError);
TAPEWIND_IMPORT(cudart_library, cudaGraphCreate);
TAPEWIND_IMPORT(cudart_library, cudaGraphDestroy);
TAPEWIND_IMPORT(cudart_library, cudaGraphExecDestroy);
TAPEWIND_IMPORT(cudart_library, cudaGraphInstantiate);
TAPEWIND_IMPORT(cudart_library, cudaGraphLaunch);
TAPEWIND_IMPORT(cudart_library, cudaHostAlloc);
TAPEWIND_IMPORT(cudart_library, cudaMalloc);
TAPEWIND_IMPORT(cudart_library, cudaMemGetInfo);
TAPEWIND_IMPORT(cudart_library, cudaMemcpyAsync);
TAPEWIND_IMPORT(cudart_library, cudaPeekAtLastError);
TAPEWIND_IMPORT(cudart_library, cudaSetDevice);
TAPEWIND_IMPORT(cudart_library, cudaStreamBeginCapture);
TAPEWIND_IMPORT(cudart_library, cudaStreamCreateWithFlags);
TAPEWIND_IMPORT(cudart_library, cudaStreamCreateWithPriority);
TAPEWIND_IMPORT(cudart_library, cudaStreamDestroy);
TAPEWIND_IMPORT(cudart_library, cudaStreamEndCapture);
TAPEWIND_IMPORT(cudart_library, cudaStreamIsCapturing);
TAPEWIND_IMPORT(cudart_library, cudaStreamSynchronize);
TAPEWIND_IMPORT(cudart_library, cudaStreamWaitEvent);
#if CUDART_VERSION >= 13000
TAPEWIND_IMPORT(cudart_library, cudaGraphAddDependencies);
#else
TAPEWIND_IMPORT(cudart_library, cudaGraphAddDependencies_v2);
inline constexpr auto cudaGraphAddDependencies = cudaGraphAddDependencies_v2;
#endif
#if CUDART_VERSION >= 12080
TAPEWIND_IMPORT(cudart_library, cudaGraphAddKernelNode);
TAPEWIND_IMPORT(cudart_library, cudaGraphExecKernelNodeSetParams);
TAPEWIND_IMPORT(cudart_library, cudaLaunchKernelExC);
#else
// Older runtimes take no kernel that they did not load, so old_runtime.cpp has the driver do these.
extern decltype(::cudaGraphAddKernelNode)* const cudaGraphAddKernelNode;
extern decltype(::cudaGraphExecKernelNodeSetParams)* const cudaGraphExecKernelNodeSetParams;
extern decltype(::cudaLaunchKernelExC)* const cudaLaunchKernelExC;
#endif

}  // namespace tapewind::detail::cuda_backend
