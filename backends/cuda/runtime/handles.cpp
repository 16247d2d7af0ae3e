#include "backends/cuda/runtime/handles.hpp"

#include <map>
#include <mutex>

#include "backends/cuda/runtime/driver.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

// The runtime's codes have the driver's numbers.
void check_driver(CUresult result, const char* activity = "choosing a GPU") {
  if (result != CUDA_SUCCESS)
    fail("cuda: {} failed: {}", activity, cudaGetErrorString(static_cast<cudaError_t>(result)));
}

// The contexts that the runtime uses, each made when it is first needed.
class PrimaryContexts {
 public:
  // Never destroyed, since tensors may outlive `main`.
  static PrimaryContexts& instance() {
    static PrimaryContexts& contexts = *new PrimaryContexts;
    return contexts;
  }

  void push(int device) { check_driver(push_(context_of(device))); }
  void pop() const noexcept {
    CUcontext popped = nullptr;
    static_cast<void>(pop_(&popped));
  }

 private:
  CUcontext context_of(int device) {
    const std::lock_guard lock(mutex_);
    CUcontext& context = contexts_[device];
    if (context == nullptr) {
      CUdevice handle = 0;
      check_driver(get_device_(&handle, device));
      check_driver(retain_(&context, handle));
    }
    return context;
  }

  decltype(&cuDeviceGet) get_device_ = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain_ =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuCtxPushCurrent) push_ =
      driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop_ = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
  std::mutex mutex_;
  std::map<int, CUcontext> contexts_;
};

}  // namespace

void throw_status(cudaError_t status, const char* activity) {
  // Or the host program would find it again, and take it for its own.
  static_cast<void>(cudaGetLastError());
  fail("cuda: {} failed: {}", activity, cudaGetErrorString(status));
}

int device_attribute(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "describing the GPU");
  return value;
}

int architecture_of(int device) {
  return 10 * device_attribute(device, cudaDevAttrComputeCapabilityMajor) +
         device_attribute(device, cudaDevAttrComputeCapabilityMinor);
}

// By the driver, since the runtime has these calls only from CUDA 12.8.
cudaKernel_t load_kernel(const std::string& code, int device, std::size_t shared_bytes) {
  static auto* const load = driver_function<decltype(cuLibraryLoadData)>("cuLibraryLoadData");
  static auto* const list =
      driver_function<decltype(cuLibraryEnumerateKernels)>("cuLibraryEnumerateKernels");
  static auto* const set = driver_function<decltype(cuKernelSetAttribute)>("cuKernelSetAttribute");
  constexpr const char* activity = "loading a kernel";
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check_driver(load(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), activity);
  check_driver(list(&kernel, 1, library), activity);
  check_driver(set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(shared_bytes),
                   kernel, device),
               activity);
  if (architecture_of(device) >= 90) {
    check_driver(set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, kernel, device),
                 activity);
  }
  return kernel;
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  return Event(event);
}

PinnedMemory make_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "allocating pinned host memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

// Not by cudaSetDevice, which would make a context on the device that it goes back to.
CurrentDevice::CurrentDevice(int device) : has_switched_(device != index()) {
  if (has_switched_) PrimaryContexts::instance().push(device);
}

CurrentDevice::~CurrentDevice() {
  if (has_switched_) PrimaryContexts::instance().pop();
}

int CurrentDevice::index() noexcept {
  int device = 0;
  // If this fails, so will the next call, which can say what it was for.
  static_cast<void>(cudaGetDevice(&device));
  return device;
}

}  // namespace tapewind::detail::cuda_backend
