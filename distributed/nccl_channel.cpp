#include <nccl.h>

#include <algorithm>

#include "backends/cuda/gpu.hpp"
#include "core/values/submit.hpp"
#include "distributed/channel.hpp"

namespace tapewind::detail {
namespace {

using cuda_backend::check, cuda_backend::cudaDeviceGetStreamPriorityRange,
    cuda_backend::cudaEventRecord, cuda_backend::cudaGetDeviceProperties,
    cuda_backend::cudaGetLastError, cuda_backend::cudaPeekAtLastError,
    cuda_backend::cudaStreamCreateWithPriority, cuda_backend::cudaStreamSynchronize,
    cuda_backend::cudaStreamWaitEvent;

constexpr const char* ordering = "ordering a transfer between GPUs";

const LazyLibrary& nccl_library() {
  static const LazyLibrary& library = *new LazyLibrary("NCCL", TAPEWIND_NCCL_FILE);
  return library;
}
TAPEWIND_IMPORT(nccl_library, ncclAllReduce);
TAPEWIND_IMPORT(nccl_library, ncclBroadcast);
TAPEWIND_IMPORT(nccl_library, ncclCommDestroy);
TAPEWIND_IMPORT(nccl_library, ncclCommInitRank);
TAPEWIND_IMPORT(nccl_library, ncclGetErrorString);
TAPEWIND_IMPORT(nccl_library, ncclGetUniqueId);

template <class Function, class... Arguments>
void call_nccl(Function* function, Arguments... arguments) {
  // NCCL probes for features that may be missing. An error from before is the program's to find.
  const bool was_clear = cudaPeekAtLastError() == cudaSuccess;
  const ncclResult_t status = function(arguments...);
  if (was_clear) static_cast<void>(cudaGetLastError());
  if (status == ncclSuccess) return;
  fail("distributed: NCCL failed: {}; NCCL_DEBUG=WARN has it say more", ncclGetErrorString(status));
}

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == DType::float32) return ncclFloat32;
  return dtype == DType::float64 ? ncclFloat64 : ncclInt64;
}

// Its kernels go ahead of the backward pass's, since other GPUs are waiting for them.
cuda_backend::Stream make_urgent_stream() {
  int lowest = 0;
  int highest = 0;
  cudaStream_t stream = nullptr;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "making a stream");
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), "making a stream");
  return cuda_backend::Stream(stream);
}

// Transfers run on a stream of their own, and the host never waits for them.
class NcclChannel final : public Channel {
 public:
  // The GPU must be the current one.
  NcclChannel(ProcessGroup& group, Device gpu)
      : group_(group), main_(static_cast<cuda_backend::Gpu&>(backend_for(gpu)).stream()) {
    ncclUniqueId id{};
    if (group.rank() == 0) call_nccl(ncclGetUniqueId, &id);
    id = group.all_gather({"starting NCCL"}, id).front();
    call_nccl(ncclCommInitRank, &communicator_, group.size(), id, group.rank());
  }

  ~NcclChannel() override {
    cuda_backend::clean_up_on(main_.device(), [&] {
      static_cast<void>(cudaStreamSynchronize(stream_.get()));
      call_nccl(ncclCommDestroy, communicator_);
    });
  }

  void start(const Activity& activity, Collective how, ValueRef array,
             Overlap /*overlap*/) override {
    require_submitted(*array);
    group_.rendezvous(activity);
    if (array->numel() == 0) return;
    const Transfer& transfer = transfers_.emplace_back(Transfer{how, std::move(array)});
    const cuda_backend::SharedStream::Lock lock(main_);
    follow(main_.get(), stream_.get());
    enqueue(transfer);
  }

  void finish() override {
    if (transfers_.empty()) return;
    const cuda_backend::SharedStream::Lock lock(main_);
    follow(stream_.get(), main_.get());
    transfers_.clear();
  }

 private:
  struct Transfer {
    Collective how;
    ValueRef array;
  };

  // Makes `follower` wait for what `leader` has been given so far.
  void follow(cudaStream_t leader, cudaStream_t follower) const {
    check(cudaEventRecord(event_.get(), leader), ordering);
    check(cudaStreamWaitEvent(follower, event_.get(), 0), ordering);
  }

  void enqueue(const Transfer& transfer) const {
    const Value& array = *transfer.array;
    const auto count = static_cast<std::size_t>(array.numel());
    if (transfer.how == Collective::broadcast) {
      return call_nccl(ncclBroadcast, array.data(), array.data(), count * size_of(array.dtype),
                       ncclUint8, 0, communicator_, stream_.get());
    }
    call_nccl(ncclAllReduce, array.data(), array.data(), count, nccl_type(array.dtype),
              transfer.how == Collective::sum ? ncclSum : ncclMax, communicator_, stream_.get());
  }

  ProcessGroup& group_;
  cuda_backend::SharedStream& main_;
  cuda_backend::Stream stream_ = make_urgent_stream();
  cuda_backend::Event event_ = cuda_backend::make_event();
  ncclComm_t communicator_ = nullptr;
  std::vector<Transfer> transfers_;
};

// A GPU's number will not do: each rank may have been shown other GPUs.
using GpuIdentity = std::array<char, sizeof(cudaUUID_t)>;

GpuIdentity identify(Device gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu.index), "describing the GPU");
  return std::bit_cast<GpuIdentity>(properties.uuid);
}

}  // namespace

std::unique_ptr<Channel> make_nccl_channel(ProcessGroup& group, Device gpu) {
  std::vector<GpuIdentity> gpus = group.all_gather({"comparing GPUs"}, identify(gpu));
  std::sort(gpus.begin(), gpus.end());
  if (std::adjacent_find(gpus.begin(), gpus.end()) != gpus.end()) return nullptr;

  if (group.rendezvous({"looking for NCCL"}, nccl_library().is_available() ? 0 : 1) != 0)
    return nullptr;
  const cuda_backend::CurrentDevice current(gpu.index);
  return std::make_unique<NcclChannel>(group, gpu);
}

}  // namespace tapewind::detail
