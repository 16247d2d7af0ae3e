/// Data parallelism: processes that each train a replica of one model on a part of every batch.
/// Link to tapewind::distributed, and start the program with `mpirun`.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "tapewind/batches.hpp"
#include "tapewind/nn/module.hpp"

namespace tapewind {
namespace detail {
struct Membership;
}

namespace distributed {

struct WorldOptions {
  /// Gradients leave as soon as this many bytes of them are complete, or a sixteenth of all if
  /// that is more. Smaller buckets overlap more of the backward pass, and fuse less of it.
  std::size_t bucket_bytes = std::size_t{4} << 20;
  /// Off, GPU tensors go through the host even where NCCL could carry them.
  bool nccl = true;
};

/// How a device's tensors reach the other ranks.
enum class Transport {
  none,  ///< The program was started on its own.
  mpi,   ///< From a GPU, that is through the host.
  nccl,
};

/// This process's place among those that `mpirun` started; without `mpirun`, a world of one.
///
///     tw::distributed::World world;
///     auto optimizer = world.wrap(model, tw::optim::SGD(model.parameters()));
///     for (auto [x, y] : tw::Batches(images, labels, {.size = 64, .shard = world.shard()}))
///       optimizer.minimize(tw::cross_entropy(model(x), y));
///
/// Whatever involves the other ranks must be called by all of them, in the same order. Ranks that
/// fall out of step get an Error that says what each was doing, and the job cannot go on.
class World {
 public:
  /// One may exist at a time. It starts MPI unless the program has, and divides the processors
  /// among the ranks that may run on them, unless OMP_NUM_THREADS is set.
  explicit World(WorldOptions options = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// Waits for the other ranks. During an exception it does not, and the end of this process then
  /// ends theirs.
  ~World();

  int rank() const;
  int size() const;
  /// Among the ranks on this machine.
  int local_rank() const;
  /// Whether this is rank 0, which by custom prints and saves.
  bool is_first() const { return rank() == 0; }
  /// As `tapewind::device`, but "auto" and "cuda" are the GPU of the local rank, or with too few
  /// GPUs, one that ranks share. It becomes this thread's current GPU.
  Device device(std::string_view name = "auto") const;
  /// For `BatchOptions`. Shuffling then follows rank 0, whatever the others' seeds.
  Shard shard() const;
  /// Says that this rank's next backward pass stands for so many examples. Otherwise that is the
  /// size of the batch in this thread's innermost loop over sharded `Batches`, and outside any, 1.
  void weigh(double examples);

  // All that follows involves the other ranks.

  /// Replicates the model and the optimizer's parameters, and gives the optimizer rank 0's state.
  template <class Optimizer>
  Optimizer wrap(nn::Module& model, Optimizer optimizer) {
    replicate(model);
    replicate(optimizer.parameters());
    optimizer.load_state_dict(broadcast(optimizer.state_dict()));
    return optimizer;
  }

  /// Gives parameters and buffers rank 0's values, and clears the gradients. From then on, a
  /// `backward` that reaches any replicated parameter involves the other ranks, and adds to each
  /// `grad()` the weighted mean of theirs. A rank that did not use a parameter counts as zero, and
  /// one that no rank used gets no gradient. Models that differ are an Error that says where.
  void replicate(nn::Module& model);
  /// The same for loose leaves. Those that are replicated already stay as they are.
  void replicate(const std::vector<Tensor>& parameters);
  /// In place of `backward`, for a rank that has no examples: it only receives the others' mean.
  void abstain();

  /// Element by element, in the tensor's type. All these results are off the tape.
  Tensor sum(const Tensor& tensor) const;
  double sum(double number) const;
  /// Weighted. A rank of weight 0 has no effect, even if it brings NaN.
  Tensor mean(const Tensor& tensor, double weight = 1) const;
  /// Whether it holds on any rank.
  bool any(bool condition) const;
  /// Returns once all ranks have called it.
  void barrier() const;

  /// Rank 0's. The others must bring the same names, shapes and types.
  Tensor broadcast(const Tensor& tensor) const;
  StateDict broadcast(const StateDict& state) const;
  /// Buffers, such as a batch norm's statistics, follow each rank's own data until this is called.
  void broadcast(nn::Module& model) const { model.load_state_dict(broadcast(model.state_dict())); }

  Transport transport(Device device) const;

 private:
  std::unique_ptr<detail::Membership> membership_;
};

}  // namespace distributed
}  // namespace tapewind
