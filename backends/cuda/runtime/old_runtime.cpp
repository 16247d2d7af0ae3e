// What CUDA's runtime does from 12.8 on, by the driver. Their attributes and codes are the same.
#include "backends/cuda/runtime/driver.hpp"

#if CUDART_VERSION < 12080
namespace tapewind::detail::cuda_backend {
namespace {

// Unlike the runtime, the driver does not give a new thread its context.
template <class Function, class... Arguments>
cudaError_t call_in_context(Function* function, Arguments... arguments) {
  const cudaError_t status = cudaSetDevice(CurrentDevice::index());
  return status != cudaSuccess ? status : static_cast<cudaError_t>(function(arguments...));
}

CUDA_KERNEL_NODE_PARAMS for_driver(const cudaKernelNodeParams& node) {
  return {.func = nullptr,
          .gridDimX = node.gridDim.x,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = node.blockDim.x,
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = node.sharedMemBytes,
          .kernelParams = node.kernelParams,
          .extra = nullptr,
          .kern = static_cast<CUkernel>(node.func),
          .ctx = nullptr};
}

cudaError_t add_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* earlier,
                     std::size_t count, const cudaKernelNodeParams* kernel) {
  static auto* const add = driver_function<decltype(cuGraphAddKernelNode)>("cuGraphAddKernelNode");
  const CUDA_KERNEL_NODE_PARAMS parameters = for_driver(*kernel);
  return call_in_context(add, node, graph, earlier, count, &parameters);
}

cudaError_t rebind_node(cudaGraphExec_t graph, cudaGraphNode_t node,
                        const cudaKernelNodeParams* kernel) {
  static auto* const set =
      driver_function<decltype(cuGraphExecKernelNodeSetParams)>("cuGraphExecKernelNodeSetParams");
  const CUDA_KERNEL_NODE_PARAMS parameters = for_driver(*kernel);
  return call_in_context(set, graph, node, &parameters);
}

cudaError_t launch_by_driver(const cudaLaunchConfig_t* how, const void* kernel, void** parameters) {
  static auto* const launch = driver_function<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx");
  const CUlaunchConfig config{.gridDimX = how->gridDim.x,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = how->blockDim.x,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(how->dynamicSmemBytes),
                              .hStream = how->stream,
                              .attrs = reinterpret_cast<CUlaunchAttribute*>(how->attrs),
                              .numAttrs = how->numAttrs};
  return call_in_context(launch, &config, static_cast<CUfunction>(const_cast<void*>(kernel)),
                         parameters, nullptr);
}

}  // namespace

constinit decltype(cudaGraphAddKernelNode) cudaGraphAddKernelNode = add_node;
constinit decltype(cudaGraphExecKernelNodeSetParams) cudaGraphExecKernelNodeSetParams = rebind_node;
constinit decltype(cudaLaunchKernelExC) cudaLaunchKernelExC = launch_by_driver;

}  // namespace tapewind::detail::cuda_backend
#endif
