#include "tests/backends/cuda/fake_runtime.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace tapewind::test::fake {

int gpu_count = 2;
std::array<std::atomic<bool>, 2> has_context{};
std::atomic<int> graph_launches = 0;
std::atomic<int> kernel_launches = 0;
std::atomic<const void*> last_kernel = nullptr;
std::atomic<int> launches_to_refuse = 0;

}  // namespace tapewind::test::fake

namespace {

namespace fake = tapewind::test::fake;

thread_local std::array<int, 8> device_stack{};
thread_local std::size_t top = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t use_context() {
  fake::has_context.at(device_stack.at(top)) = true;
  return cudaSuccess;
}

template <class Handle>
cudaError_t make(Handle* handle) {
  *handle = reinterpret_cast<Handle>(&fake::gpu_count);
  return use_context();
}

cudaError_t allocate(void** memory, std::size_t bytes) {
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return use_context();
}

cudaError_t release(void* memory) {
  std::free(memory);
  return use_context();
}

CUresult get_device(CUdevice* device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}

CUresult retain(CUcontext* context, CUdevice device) {
  fake::has_context.at(device) = true;
  *context = std::bit_cast<CUcontext>(std::intptr_t{device} + 1);
  return CUDA_SUCCESS;
}

CUresult push(CUcontext context) {
  device_stack.at(++top) = static_cast<int>(std::bit_cast<std::intptr_t>(context) - 1);
  return CUDA_SUCCESS;
}

CUresult pop(CUcontext* /*context*/) {
  --top;
  return CUDA_SUCCESS;
}

CUresult load_library(CUlibrary* library, const void* /*code*/, CUjit_option* /*options*/,
                      void** /*values*/, unsigned /*count*/, CUlibraryOption* /*own_options*/,
                      void** /*own_values*/, unsigned /*own_count*/) {
  make(library);
  return CUDA_SUCCESS;
}

CUresult list_kernels(CUkernel* kernel, unsigned /*most*/, CUlibrary /*library*/) {
  static std::atomic<std::uintptr_t> count = 0;
  *kernel = std::bit_cast<CUkernel>(++count);
  return CUDA_SUCCESS;
}

CUresult set_attribute(CUfunction_attribute /*attribute*/, int /*value*/, CUkernel /*kernel*/,
                       CUdevice /*device*/) {
  return CUDA_SUCCESS;
}

// For a runtime before 12.8.
CUresult launch(const CUlaunchConfig* /*config*/, CUfunction kernel, void** parameters,
                void** /*extra*/) {
  return static_cast<CUresult>(cudaLaunchKernelExC(nullptr, kernel, parameters));
}

CUresult add_node(CUgraphNode* node, CUgraph /*graph*/, const CUgraphNode* /*earlier*/,
                  std::size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS* /*kernel*/) {
  return static_cast<CUresult>(make(node));
}

CUresult rebind_node(CUgraphExec /*graph*/, CUgraphNode /*node*/,
                     const CUDA_KERNEL_NODE_PARAMS* /*kernel*/) {
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchOutOfResources ? "too many resources requested for launch"
                                                : "unknown";
}
cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = fake::gpu_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = device_stack.at(top);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device >= fake::gpu_count) return last_error = cudaErrorInvalidDevice;
  device_stack.at(top) = device;
  return use_context();
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (attribute == cudaDevAttrComputeCapabilityMajor) *value = device == 0 ? 3 : 7;
  if (attribute == cudaDevAttrComputeCapabilityMinor) *value = 5;
  if (attribute == cudaDevAttrMultiProcessorCount) *value = 40;
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) *value = 64 * 1024;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  const std::string_view name = symbol;
  if (name == "cuDeviceGet") *function = reinterpret_cast<void*>(get_device);
  if (name == "cuDevicePrimaryCtxRetain") *function = reinterpret_cast<void*>(retain);
  if (name == "cuCtxPushCurrent") *function = reinterpret_cast<void*>(push);
  if (name == "cuCtxPopCurrent") *function = reinterpret_cast<void*>(pop);
  if (name == "cuLibraryLoadData") *function = reinterpret_cast<void*>(load_library);
  if (name == "cuLibraryEnumerateKernels") *function = reinterpret_cast<void*>(list_kernels);
  if (name == "cuKernelSetAttribute") *function = reinterpret_cast<void*>(set_attribute);
  if (name == "cuLaunchKernelEx") *function = reinterpret_cast<void*>(launch);
  if (name == "cuGraphAddKernelNode") *function = reinterpret_cast<void*>(add_node);
  if (name == "cuGraphExecKernelNodeSetParams") *function = reinterpret_cast<void*>(rebind_node);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = std::size_t{16} << 30U;
  return use_context();
}
cudaError_t cudaMalloc(void** memory, size_t bytes) { return allocate(memory, bytes); }
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned) { return allocate(memory, bytes); }
cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  std::memcpy(to, from, bytes);
  return use_context();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return make(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return use_context(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make(event); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return use_context(); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return use_context(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return use_context(); }

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void* kernel, void**) {
  if (fake::launches_to_refuse > 0) {
    --fake::launches_to_refuse;
    return last_error = cudaErrorLaunchOutOfResources;
  }
  ++fake::kernel_launches;
  fake::last_kernel = kernel;
  return use_context();
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) { return make(graph); }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return use_context(); }
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t, const cudaGraphNode_t*,
                                   size_t, const cudaKernelNodeParams*) {
  return make(node);
}
#if CUDART_VERSION < 13000
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#endif
cudaError_t cudaGraphAddDependencies(cudaGraph_t, const cudaGraphNode_t*, const cudaGraphNode_t*,
                                     const cudaGraphEdgeData*, size_t) {
  return use_context();
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t, unsigned long long) {
  return make(executable);
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return use_context(); }
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t, cudaGraphNode_t,
                                             const cudaKernelNodeParams*) {
  return use_context();
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) {
  ++fake::graph_launches;
  return use_context();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
