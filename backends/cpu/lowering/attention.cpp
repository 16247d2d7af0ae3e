// Attention and its gradient, a block of one head's queries at a time. A block has the scores of
// all keys that it sees, so the backward pass just finds its weights again, and needs no
// statistics.
#include <algorithm>
#include <limits>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/gemm.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// One head of an array [batch, heads, rows, columns].
struct Head {
  Plane from(int64_t row) const {
    const Strides& strides = array.layout->strides;
    return plane_at(array, example * strides[0] + head * strides[1] + row * strides[2], strides[2],
                    columns() > 1 ? strides[3] : 1);
  }
  int64_t columns() const { return array.shape()[3]; }

  template <class T>
  Matrix<T> read(Range rows, T* room) const {
    const Plane source = from(rows.begin);
    converter(array.dtype, dtype_of<T>())(source, source, source, {room, columns(), 1}, rows.size(),
                                          columns());
    return {room, columns(), 1};
  }
  template <class T>
  void write(Range rows, T* values) const {
    const Plane source{values, columns(), 1};
    converter(dtype_of<T>(), array.dtype)(source, source, source, from(rows.begin), rows.size(),
                                          columns());
  }

  const Operand& array;
  int64_t example, head;
};

struct AttentionSizes : Attention {
  AttentionSizes(Attention kind, const Instruction& instruction)
      : Attention(kind), inputs(instruction.inputs), outputs(instruction.outputs) {}

  std::span<const Operand> inputs, outputs;
  int64_t batch = inputs[query].shape()[0];
  int64_t heads = inputs[query].shape()[1];
  int64_t shared_heads = inputs[key].shape()[1];
  int64_t queries = inputs[query].shape()[2];
  int64_t keys = inputs[key].shape()[2];
  int64_t width = inputs[key].shape()[3];
  int64_t value_width = inputs[value].shape()[3];
  int64_t group = heads / shared_heads;
  // Of a block. Under `causal`, a short one wastes less on keys that only its last queries see.
  int64_t height = std::min<int64_t>(queries, causal&& queries < 1024 ? 48 : 96);
  int64_t blocks = ceil_div(queries, height);
  int64_t work = batch * heads * queries * keys * (width + value_width + 32) / 4;
};

// One thread's work on one head of keys and values, and on the queries that share it.
template <class T>
class SharedHead {
 public:
  // Such heads are counted through the batch.
  SharedHead(const AttentionSizes& sizes, int64_t number)
      : sizes_(sizes), example_(number / sizes.shared_heads), head_(number % sizes.shared_heads) {}

  // Blocks are counted through the group.
  void attend(Range blocks) const {
    const Scratch<T> result(sizes_.height * sizes_.value_width);
    for (int64_t number = blocks.begin; number < blocks.end; ++number) {
      const Block block = weigh(number);
      if (sizes_.drops) drop(block, weights_.data());
      product({.m = block.rows.size(),
               .n = sizes_.value_width,
               .k = block.seen,
               .a = block.matrix(weights_),
               .b = values_,
               .c = {result.data(), sizes_.value_width, 1}});
      Head{sizes_.outputs[Attention::result], example_, block.head}.write(block.rows,
                                                                          result.data());
    }
  }

  void find_gradients() const {
    const int64_t width = sizes_.width;
    const int64_t value_width = sizes_.value_width;
    const PackedFactor<T> turned_values = packed(values_, value_width);
    const Scratch<T> slopes(sizes_.height * sizes_.keys);
    const Scratch<T> rows(sizes_.height * std::max(width, value_width));
    const Scratch<T> sums(sizes_.keys * (width + value_width));
    std::fill_n(sums.data(), sizes_.keys * (width + value_width), T{0});
    const Matrix<T> for_keys{sums.data(), width, 1};
    const Matrix<T> for_values{for_keys.at(sizes_.keys, 0), value_width, 1};

    for (int64_t number = 0; number < sizes_.group * sizes_.blocks; ++number) {
      const Block block = weigh(number);
      const int64_t height = block.rows.size();
      const Matrix<T> gradient =
          Head{sizes_.inputs[AttentionBackward::gradient], example_, block.head}.read(block.rows,
                                                                                      rows.data());
      if (block.seen > 0) {
        turned_values.multiply(
            {.m = height, .n = block.seen, .a = gradient, .c = block.matrix(slopes)});
        if (sizes_.drops) drop(block, slopes.data());
        softmax(block, slopes.data(), slopes.data());
        if (sizes_.drops) drop(block, weights_.data());
        multiply<T>({.m = block.seen,
                     .n = value_width,
                     .k = height,
                     .a = block.matrix(weights_).transposed(),
                     .b = gradient,
                     .c = for_values,
                     .addend = for_values});
        multiply<T>({.m = block.seen,
                     .n = width,
                     .k = height,
                     .a = block.matrix(slopes).transposed(),
                     .b = block.queries,
                     .c = for_keys,
                     .scale = scale_,
                     .addend = for_keys});
      }
      product({.m = height,
               .n = width,
               .k = block.seen,
               .a = block.matrix(slopes),
               .b = keys_,
               .c = {rows.data(), width, 1},
               .scale = scale_});
      Head{sizes_.outputs[Attention::query], example_, block.head}.write(block.rows, rows.data());
    }
    Head{sizes_.outputs[Attention::key], example_, head_}.write({0, sizes_.keys}, for_keys.data);
    Head{sizes_.outputs[Attention::value], example_, head_}.write({0, sizes_.keys},
                                                                  for_values.data);
  }

 private:
  static constexpr T unseen = -std::numeric_limits<T>::infinity();

  struct Block {
    Matrix<T> matrix(const Scratch<T>& room) const { return {room.data(), seen, 1}; }

    int64_t head;
    Range rows;
    int64_t seen = 0;  // Keys, by its last query.
    Matrix<T> queries{};
  };

  // Leaves the block's weights in `weights_`, and its draws in `draws_`.
  Block weigh(int64_t number) const {
    const int64_t first = number % sizes_.blocks * sizes_.height;
    Block block{.head = head_ * sizes_.group + number / sizes_.blocks,
                .rows = {first, std::min(first + sizes_.height, sizes_.queries)}};
    const int64_t height = block.rows.size();
    block.seen = seen_by(block.rows.end - 1);
    if (block.seen == 0) return block;
    block.queries = Head{sizes_.inputs[Attention::query], example_, block.head}.read(
        block.rows, queries_.data());
    const Matrix<T> scores = block.matrix(weights_);
    const bool has_mask = sizes_.inputs[Attention::mask].is_array();
    if (has_mask) read_mask(block, scores);
    turned_keys_.multiply({.m = height,
                           .n = block.seen,
                           .a = block.queries,
                           .c = scores,
                           .scale = scale_,
                           .addend = has_mask ? scores : Matrix<T>{}});
    for (int64_t row = 0; row < height && sizes_.causal; ++row) {
      std::fill(scores.at(row, seen_by(first + row)), scores.at(row, block.seen), unseen);
    }
    const bool may_see_nothing = has_mask || seen_by(first) == 0;
    std::array<T, 96> greatest;
    if (may_see_nothing)
      kernels<T>().max.rows(scores.data, block.seen, height, block.seen, greatest.data());
    softmax(block, nullptr, scores.data);
    for (int64_t row = 0; row < height && may_see_nothing; ++row) {
      if (greatest[row] == unseen) std::fill_n(scores.at(row, 0), block.seen, T{0});
    }
    if (sizes_.drops) {
      draw_uniform(number_at<std::uint64_t>(Attention::seed),
                   number_at<std::uint64_t>(Attention::stream),
                   ((example_ * sizes_.heads + block.head) * sizes_.queries + first) * sizes_.keys,
                   height * sizes_.keys, draws_.data());
    }
    return block;
  }

  int64_t seen_by(int64_t query) const {
    if (!sizes_.causal) return sizes_.keys;
    return std::clamp<int64_t>(query + number_at<int64_t>(Attention::offset) + 1, 0, sizes_.keys);
  }

  // As what it adds to the scores.
  void read_mask(const Block& block, Matrix<T> to) const {
    const Operand& mask = sizes_.inputs[Attention::mask];
    const Plane from = Head{mask, example_, block.head}.from(block.rows.begin);
    converter(mask.dtype, dtype_of<T>())(from, from, from, plane_of(to), block.rows.size(),
                                         block.seen);
    if (mask.dtype != DType::boolean) return;
    std::array<T, 2> choices{0, unseen};
    kernels<T>().maps.functions[static_cast<std::size_t>(Fn::where)](
        plane_of(to), {&choices[0], 0, 0}, {&choices[1], 0, 0}, plane_of(to), block.rows.size(),
        block.seen);
  }

  // Of the scores in `weights_`; or with a gradient, its backward pass from the weights there.
  void softmax(const Block& block, const T* gradient, T* out) const {
    kernels<T>().softmax_rows({weights_.data(), gradient, out, block.seen, block.rows.size(),
                               block.seen, false, nullptr, nullptr});
  }

  void drop(const Block& block, T* values) const {
    const auto share = number_at<double>(Attention::dropout);
    const auto least = static_cast<float>(share);
    const auto gain = static_cast<T>(share < 1 ? 1 / (1 - share) : 0);
    for (int64_t row = 0; row < block.rows.size(); ++row, values += block.seen) {
      const float* const draws = draws_.data() + row * sizes_.keys;
      for (int64_t i = 0; i < block.seen; ++i) values[i] *= draws[i] >= least ? gain : 0;
    }
  }

  // Into a dense c, with perhaps no terms.
  static void product(const Gemm<T>& work) {
    work.k > 0 ? multiply(work) : void(std::fill_n(work.c.data, work.m * work.n, T{0}));
  }

  // The rows of a head may lie far apart. Unless they are read only once, they are brought
  // together.
  bool is_copied() const {
    return sizes_.inputs[Attention::key].dtype != dtype_of<T>() ||
           sizes_.queries * sizes_.group > 8;
  }
  Matrix<const T> rows_of(Attention::Input input, const Scratch<T>& room) const {
    const Head head{sizes_.inputs[input], example_, head_};
    if (is_copied()) return head.read({0, sizes_.keys}, room.data());
    const Plane plane = head.from(0);
    return {static_cast<const T*>(plane.data), plane.row_stride, 1};
  }
  PackedFactor<T> packed(Matrix<const T> rows, int64_t width) const {
    return {rows.transposed(), width, sizes_.keys, sizes_.height,
            sizes_.queries * sizes_.group / 4};
  }
  template <class Number>
  Number number_at(Attention::Input input) const {
    return sizes_.inputs[input].template as<Number>();
  }

  const AttentionSizes& sizes_;
  int64_t example_, head_;
  T scale_ = number_at<T>(Attention::scale);
  Scratch<T> key_room_{is_copied() ? sizes_.keys * sizes_.width : 0};
  Scratch<T> value_room_{is_copied() ? sizes_.keys * sizes_.value_width : 0};
  Matrix<const T> keys_ = rows_of(Attention::key, key_room_);
  Matrix<const T> values_ = rows_of(Attention::value, value_room_);
  PackedFactor<T> turned_keys_ = packed(keys_, sizes_.width);
  Scratch<T> queries_{sizes_.height * sizes_.width};
  Scratch<T> weights_{sizes_.height * sizes_.keys};
  Scratch<float> draws_{sizes_.drops ? sizes_.height * sizes_.keys : 0};
};

}  // namespace

void execute(const Attention& attention, const Instruction& instruction) {
  const AttentionSizes sizes(attention, instruction);
  const int64_t each = sizes.group * sizes.blocks;
  with_floating_type(instruction.compute, [&]<class T>(T) {
    parallel_for(sizes.batch * sizes.shared_heads * each, 1, sizes.work, [&](Range part) {
      for (int64_t head = part.begin / each; head * each < part.end; ++head) {
        SharedHead<T>(sizes, head)
            .attend({std::max<int64_t>(part.begin - head * each, 0),
                     std::min(part.end - head * each, each)});
      }
    });
  });
}

void execute(const AttentionBackward& backward, const Instruction& instruction) {
  const AttentionSizes sizes(backward.forward, instruction);
  with_floating_type(instruction.compute, [&]<class T>(T) {
    parallel_for(sizes.batch * sizes.shared_heads, 1, 3 * sizes.work, [&](Range heads) {
      for (int64_t head = heads.begin; head < heads.end; ++head)
        SharedHead<T>(sizes, head).find_gradients();
    });
  });
}

}  // namespace tapewind::detail::cpu_backend
