// Forward mode. As each op joins the tape, its gradient rule is transposed to give the tangents of
// its results. The entry has then done its work, and is *cut* from its inputs, so that no tape
// builds up.
#pragma once

#include "core/tape/record.hpp"

namespace tapewind::detail {

// While it lives, this thread's ops carry the tangents that follow from that of x.
class ForwardPass final : TangentSource {
 public:
  // What `require_uncut` throws. The pass must be begun again, and keep its tape. It is no
  // std::exception, so that the user's handlers let it through.
  struct NeedsTape {};

  struct Options {
    bool is_differentiable;  // Whether the tangents may be differentiated in turn.
    bool keeps_tape;
  };

  // x is the only result of an entry of its own.
  ForwardPass(const Tensor& x, const Tensor& tangent, Options options);
  ForwardPass(const ForwardPass&) = delete;
  ForwardPass& operator=(const ForwardPass&) = delete;
  ~ForwardPass();

  // Undefined for zeros.
  Tensor tangent_of(const Edge& edge) const;
  bool needs_tape() const { return needs_tape_; }

  // For a backward pass that has reached an entry with these notes.
  static void require_uncut(const Notes& notes);

 private:
  class Transposition;

  void push_forward(Entry& entry, std::span<const Tensor> results) override;
  const Notes::Tangent* find(const Edge& edge) const;
  bool is_needed(const Edge& edge) const;
  void note(Entry& entry, std::span<const Tensor> tangents, bool is_needed);
  bool may_cut(const Entry& entry);

  std::uint64_t id_;
  Options options_;
  ForwardPass* outer_;
  bool has_inner_ = false;
  bool needs_tape_ = false;
  std::size_t uncut_bytes_ = 0;
  // Those that outlast the pass. A recorded tangent may hold its own entry.
  PooledVector<Ref<Entry>> needed_;
};

}  // namespace tapewind::detail
