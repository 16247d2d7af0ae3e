// What a device must offer: memory, copies, and running instructions.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/instructions/convolution.hpp"
#include "core/instructions/schedule.hpp"
#include "tapewind/device.hpp"
#include "tapewind/memory.hpp"

namespace tapewind::detail {

// An index that a kernel found out of range. Or a matrix that it could not use: `value` is then the
// item, and `limit` the position of the bad pivot.
struct Fault {
  using Kind = FaultKind;
  Kind kind = Kind::index;
  int64_t value = 0;
  int64_t limit = 0;
};
[[noreturn]] void throw_fault(const Fault& fault);
// In the whole process. Until this changes, no update is known to have been held back.
std::uint64_t faults_thrown();

// Brings host data to a device while the device works on something else. Calls come in the order
// prepare, send, receive, again and again; a transfer that was sent may be abandoned.
class UploadQueue {
 public:
  virtual ~UploadQueue() = default;
  // Pinned memory for the caller to fill.
  virtual std::span<std::byte> prepare(std::size_t bytes) = 0;
  // Starts the transfer, beside the device's other work.
  virtual void send() = 0;
  // Work submitted after this call finds the data at `destination`.
  virtual void receive(void* destination) = 0;
};

struct RecurrentSizes {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  bool has_input_weights = true;
  bool has_lengths = false;
};

// How fast such a device roughly is. These are constants, so that what is chosen by them is the
// same on every run.
struct Rates {
  // Whether copying this many elements costs less than starting an instruction.
  bool is_small(int64_t elements) const {
    return static_cast<double>(elements) <= launch_ns * elements_per_ns;
  }

  double launch_ns;
  double listing_ns;  // For each part of a Concat.
  double elements_per_ns;
  double multiplications_per_ns;
};

// One device. Any thread may call it. Work takes effect in the order of the calls, but may still
// be running when they return. Backends are never destroyed, since tensors may outlive `main`.
class Backend {
 public:
  virtual ~Backend() = default;

  // At least one byte, aligned to 64 or more. Running out throws OutOfMemory.
  virtual void* allocate(std::size_t bytes) = 0;
  // Work that was submitted earlier may still use the memory.
  virtual void release(void* memory, std::size_t bytes) noexcept = 0;
  // Gives the memory that it keeps for reuse back to the system.
  virtual void release_spare_memory() = 0;
  virtual MemoryUsage memory_usage() = 0;
  virtual void reset_peak_memory() = 0;

  // `host` may be reused as soon as this returns.
  virtual void upload(void* destination, const void* host, std::size_t bytes) = 0;
  // Waits, as `wait` does.
  virtual void download(void* host, const void* source, std::size_t bytes) = 0;
  // Null if the device shares the host's memory.
  virtual std::unique_ptr<UploadQueue> make_upload_queue() { return nullptr; }

  virtual void run(const Instruction& instruction) = 0;
  // Waits for all work. If a kernel has reported a fault, clears it and throws it. On the CPU, a
  // fault belongs to the thread that ran the instruction.
  virtual void wait() = 0;
  // Waits likewise, and leaves any fault for `wait` to throw.
  virtual void finish() noexcept {}
  // Says that others share its memory or its stream, and so can tell when work is submitted. From
  // now on, that is before the call returns.
  virtual void expose() {}
  // Gives a user's code a turn among the instructions, and the device's stream if it has one.
  virtual void run_foreign(const std::function<void(void* stream)>& work) { work(nullptr); }

  // The schedule is bound to its first turn, and outlives the result.
  virtual std::unique_ptr<Executable> compile(Schedule& schedule) = 0;

  virtual const Rates& rates() const = 0;
  // If so, its convolutions take 16-bit factors as they are, and its large products of them are a
  // library's, which can add a bias but runs no other epilogue.
  virtual bool has_tensor_cores() const { return false; }
  // The case is contiguous, and its operands have no addresses.
  virtual bool prefers_channels_last(const ConvolutionCase& work) = 0;
  // Whether Attention is to be one instruction, with heads at most this wide and so many scores.
  virtual bool attends(DType /*dtype*/, int64_t /*width*/, int64_t /*scores*/) { return true; }

  // How many elements (at least 1) of the compute type a Recurrent instruction keeps for its
  // backward pass; nothing if this device has no kernel for the case.
  virtual std::optional<int64_t> reserve_size(const Recurrent& /*layer*/, DType /*compute*/,
                                              const RecurrentSizes& /*sizes*/) {
    return std::nullopt;
  }
};

// Defined by backends/. A device that is not there is an Error that says why.
Backend& backend_for(Device device);

}  // namespace tapewind::detail
