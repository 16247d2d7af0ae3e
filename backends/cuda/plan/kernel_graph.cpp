#include "backends/cuda/plan/segments.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr const char* activity = "building a graph";

// Every kernel waits for the one before by itself, so it may be started early.
cudaGraphEdgeData edge_for(const Target& target) {
  cudaGraphEdgeData edge{};
  if (target.architecture >= 90) {
    edge.from_port = cudaGraphKernelNodePortProgrammatic;
    edge.type = cudaGraphDependencyTypeProgrammatic;
  }
  return edge;
}

}  // namespace

KernelGraph::KernelGraph(Executor& executor, std::vector<KernelLaunch> launches)
    : executor_(executor), nodes_(launches.size()) {
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0), activity);
  graph_.reset(graph);

  const cudaGraphEdgeData edge = edge_for(executor.target());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    KernelLaunch& launch = launches[i];
    Node& node = nodes_[i];
    node.words = std::move(launch.words);
    node.bound.resize(node.words.size());
    node.read_words();
    void* parameter = node.bound.data();
    node.parameters = {.func = executor.kernels().of(launch.source).entry(),
                       .gridDim = static_cast<unsigned>(launch.blocks),
                       .blockDim = static_cast<unsigned>(launch.threads),
                       .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                       .kernelParams = &parameter,
                       .extra = nullptr};
    check(cudaGraphAddKernelNode(&node.handle, graph, nullptr, 0, &node.parameters), activity);
    if (i == 0) continue;
    check(cudaGraphAddDependencies(graph, &nodes_[i - 1].handle, &node.handle, &edge, 1), activity);
  }

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), activity);
  executable_.reset(executable);
}

void KernelGraph::launch() {
  for (Node& node : nodes_) {
    if (!node.read_words()) continue;
    void* parameter = node.bound.data();
    node.parameters.kernelParams = &parameter;
    check(cudaGraphExecKernelNodeSetParams(executable_.get(), node.handle, &node.parameters),
          "rebinding a graph");
  }
  check(cudaGraphLaunch(executable_.get(), executor_.stream().get()), "launching a graph");
}

bool KernelGraph::Node::read_words() {
  bool changed = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::uint64_t value = words[i].value();
    changed |= std::exchange(bound[i], value) != value;
  }
  return changed;
}

}  // namespace tapewind::detail::cuda_backend
