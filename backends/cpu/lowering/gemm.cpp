#include "backends/cpu/lowering/gemm.hpp"

#include <algorithm>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/sparse.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// What a block of b may take of the caches, in bytes.
constexpr int64_t l1_share = 16 * 1024;
constexpr int64_t l2_share = 256 * 1024;
// Sums are taken in pieces no longer than this, which also bounds their rounding error.
constexpr int64_t deepest_block = 1024;
// Rows come in multiples of every tile's height.
constexpr int64_t row_granule = 24;
// The most elements in a block of results that is handed to a consumer, and its greatest width.
// Its rows come in a multiple of the lanes too, so that the next block starts at a whole vector.
constexpr int64_t result_block = 16384;
constexpr int64_t result_row_granule = 2 * row_granule;
constexpr int64_t widest_result_block = 320;
static_assert(result_row_granule * widest_result_block <= result_block);

template <class T>
void multiply_tiles(const Gemm<T>& p, const T* b, int64_t row_stride, int64_t panel_stride) {
  kernels<T>().multiply_tiles({p.m, p.n, p.k, p.a, b, row_stride, panel_stride, p.c.data,
                               p.c.row_stride, p.scale, p.addend.data, p.addend.row_stride});
}

// Hands a block of plain sums to the consumer, or else scales it and adds it into place.
template <class T>
void deliver(const Gemm<T>& product, Consumer<T>* consumer, Range rows, Range columns,
             Matrix<T> sums) {
  if (consumer != nullptr) return consumer->consume(rows, columns, sums);
  Gemm<T> part = product.part(rows, columns);
  const MapKernels& maps = kernels<T>().maps;
  const Plane scale{&part.scale, 0, 0};
  if (part.addend.data != nullptr) {
    maps.add_product(plane_of(part.addend), plane_of(sums), scale, plane_of(part.c), part.m,
                     part.n);
  } else {
    maps.functions[static_cast<std::size_t>(Fn::multiply)](plane_of(sums), scale, scale,
                                                           plane_of(part.c), part.m, part.n);
  }
}

// Whether rows that are this many bytes apart fall into only a few cache sets.
constexpr bool crowds_the_cache(int64_t step) { return step % 256 == 0; }

// How the tile kernel is fed.
struct Blocking {
  bool packs_a;
  bool packs_b;
  int64_t height;
  int64_t width;
  int64_t depth;
};

template <class T>
Blocking blocking_for(const Gemm<T>& p, bool has_consumer) {
  constexpr auto bytes = static_cast<int64_t>(sizeof(T));
  const int64_t panel = kernels<T>().panel_width;
  const int64_t b_bytes = p.k * p.n * bytes;
  const int64_t b_step = p.b.row_stride * bytes;
  Blocking blocks{};
  int64_t most_terms = deepest_block;
  if (p.b.column_stride != 1) {
    blocks.packs_b = true;
  } else if (p.k > 16 && b_step > 512 && b_bytes > l1_share) {
    // Rows this far apart are beyond the prefetchers. Many rows of a repay packing them; for a few,
    // a large b is taken in bands, so that it is still read in order.
    blocks.packs_b = p.m > 2 * row_granule || (p.m > 8 && crowds_the_cache(b_step));
    if (p.m <= 2 * row_granule && b_bytes > l2_share) most_terms = blocks.packs_b ? 96 : 32;
  }
  if (const int64_t a_step = p.a.column_stride * bytes; a_step > bytes) {
    // Each term of a transposed a is in another cache line, and those must stay for the next tile.
    const bool is_crowded = crowds_the_cache(a_step) || a_step > 2048;
    blocks.packs_a = is_crowded && std::min(p.k, most_terms) > 64 && p.n > 2 * panel;
    most_terms = std::min<int64_t>(most_terms, blocks.packs_a ? 256 : 128);
  }
  blocks.depth = even_piece(p.k, most_terms);

  int64_t most_columns = std::max(panel, l2_share / bytes / blocks.depth);
  if (has_consumer) most_columns = std::min(most_columns, widest_result_block);
  blocks.width = even_piece(p.n, most_columns, panel);
  blocks.height = p.m;
  if (has_consumer && p.m * blocks.width > result_block) {
    blocks.height = result_block / blocks.width / result_row_granule * result_row_granule;
  }
  if (blocks.packs_a) blocks.height = std::min(blocks.height, 2 * row_granule);
  return blocks;
}

// A block of a is made anew for each block of b's columns, so those are wide and shallow.
template <class T>
Blocking blocking_for(const Gemm<T>& p, const Producer<T>& producer) {
  const int64_t depth = even_piece(p.k, producer.makes_columns ? 192 : 384, 16);
  const int64_t most_columns = 2 * l2_share / int64_t{sizeof(T)} / depth;
  return {.packs_a = true,
          .packs_b = true,
          .height = std::min(p.m, producer.makes_columns ? 4 * row_granule : row_granule),
          .width = even_piece(p.n, most_columns, kernels<T>().panel_width),
          .depth = depth};
}

// A product by the tile kernel, with the scratch that it needs.
template <class T>
class TiledGemm {
 public:
  TiledGemm(const Gemm<T>& product, Consumer<T>* consumer)
      : product_(product),
        consumer_(consumer),
        blocks_(blocking_for(product, consumer != nullptr)) {}
  TiledGemm(const Producer<T>& producer, const Gemm<T>& product)
      : product_(product), producer_(&producer), blocks_(blocking_for(product, producer)) {}

  void run();

 private:
  const Gemm<T>& product_;
  const Producer<T>* producer_ = nullptr;
  Consumer<T>* consumer_ = nullptr;
  Blocking blocks_;
  bool sums_in_pieces_ = blocks_.depth < product_.k;
  bool packs_columns_ = producer_ != nullptr && producer_->makes_columns;
  // Never a power of two.
  int64_t packed_stride_ = round_up(packs_columns_ ? blocks_.height : blocks_.depth, 32) + 16;
  int64_t kept_rows_ = sums_in_pieces_ ? product_.m : blocks_.height;
  Panels<T> panels_{blocks_.packs_b ? blocks_.depth : 0, blocks_.width};
  Scratch<T> packed_a_{
      blocks_.packs_a ? (packs_columns_ ? blocks_.depth : blocks_.height) * packed_stride_ : 0};
  Scratch<T> results_{consumer_ != nullptr ? kept_rows_ * blocks_.width : 0};
};

template <class T>
void TiledGemm<T>::run() {
  for_each_piece(product_.n, blocks_.width, [&](Range columns) {
    for_each_piece(product_.k, blocks_.depth, [&](Range terms) {
      const Matrix<const T> b = product_.b.from(terms.begin, columns.begin);
      if (blocks_.packs_b) panels_.pack(b, terms.size(), columns.size());
      for_each_piece(product_.m, blocks_.height, [&](Range rows) {
        Gemm<T> block = product_.part(rows, columns);
        block.k = terms.size();
        block.a = block.a.from(0, terms.begin);
        if (blocks_.packs_a) {
          Matrix<T> packed{packed_a_.data(), packed_stride_, 1};
          if (packs_columns_) packed = packed.transposed();
          producer_ != nullptr ? producer_->produce(rows, terms, packed)
                               : copy(block.a, packed, block.m, block.k);
          block.a = packed;
        }
        if (consumer_ != nullptr) {
          block.c =
              Matrix<T>{results_.data(), block.n, 1}.from(sums_in_pieces_ ? rows.begin : 0, 0);
        }
        if (terms.begin != 0) block.addend = block.c;
        if (blocks_.packs_b) {
          panels_.multiply(block);
        } else {
          multiply_tiles(block, b.data, b.row_stride, kernels<T>().panel_width);
        }
        if (consumer_ != nullptr && terms.end == product_.k)
          consumer_->consume(rows, columns, block.c);
      });
    });
  });
}

// For a few rows of a, when both they and b's columns lie in order in memory.
template <class T>
void multiply_by_dots(const Gemm<T>& p, Consumer<T>* consumer) {
  const KernelsOf<T>& table = kernels<T>();
  constexpr int64_t longest_dot = 8 * deepest_block;
  // Few enough of b's columns that they are still in the cache for a's next row.
  const int64_t cached_columns =
      p.m == 1 ? p.n : round_up(l1_share / int64_t{sizeof(T)} / p.k + 1, 4);
  const int64_t width = std::min({p.n, cached_columns, widest_result_block});
  const int64_t height = std::min(p.m, row_granule);
  const Scratch<T> results((height + 1) * width);
  const Matrix<T> sums{results.data(), width, 1};
  T* const further_sums = sums.at(height, 0);
  for_each_piece(p.m, height, [&](Range rows) {
    for_each_piece(p.n, width, [&](Range columns) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        for_each_piece(p.k, longest_dot, [&](Range terms) {
          table.dot_rows(p.b.at(terms.begin, columns.begin), p.b.column_stride, columns.size(),
                         terms.size(), p.a.at(rows.begin + row, terms.begin),
                         terms.begin == 0 ? sums.at(row, 0) : further_sums);
          if (terms.begin == 0) return;
          for (int64_t i = 0; i < columns.size(); ++i) *sums.at(row, i) += further_sums[i];
        });
      }
      deliver(p, consumer, rows, columns, sums);
    });
  });
}

// The better way to compute a product as it stands, and its cost in vector multiplications.
template <class T>
struct Method {
  static constexpr int64_t cost_to_transpose_a_vector = 5;
  // Packing waits for the memory, whereas the tile kernel reads a while it multiplies.
  static constexpr int64_t cost_to_transpose_uncached = 16;
  static constexpr int64_t cost_to_sum_lanes = 8;

  explicit Method(const Gemm<T>& p) {
    const int64_t lanes = kernels<T>().lanes;
    const bool is_cached = p.k * p.n * int64_t{sizeof(T)} <= 16 * l2_share;
    const int64_t to_transpose =
        is_cached ? cost_to_transpose_a_vector : cost_to_transpose_uncached;
    cost = (p.m + (p.b.column_stride != 1 ? to_transpose : 0)) * p.k * ceil_div(p.n, lanes);
    if (p.a.column_stride != 1 || p.b.row_stride != 1) return;
    const int64_t by_dots = p.m * p.n * (ceil_div(p.k, lanes) * 3 / 2 + cost_to_sum_lanes);
    if (by_dots >= cost) return;
    cost = by_dots;
    uses_dots = true;
  }

  bool uses_dots = false;
  int64_t cost;
};

// Turns blocks of (a b)^T into blocks of the product.
template <class T>
class Transposer final : public Consumer<T> {
 public:
  Transposer(const Gemm<T>& product, Consumer<T>* consumer)
      : product_(product), consumer_(consumer) {}

  void consume(Range their_rows, Range their_columns, Matrix<T> values) override {
    const Range rows = their_columns;
    const Range columns = their_rows;
    const Matrix<T> to = is_final_ ? product_.c.from(rows.begin, columns.begin)
                                   : Matrix<T>{turned_.data(), columns.size(), 1};
    copy<T>(values.transposed(), to, rows.size(), columns.size());
    if (!is_final_) deliver(product_, consumer_, rows, columns, to);
  }

 private:
  const Gemm<T>& product_;
  Consumer<T>* consumer_;
  bool is_final_ = consumer_ == nullptr && product_.addend.data == nullptr && product_.scale == 1;
  Scratch<T> turned_{is_final_ ? 0 : std::min(product_.m * product_.n, result_block)};
};

// Choosing a method and blocks would take longer than these products do.
template <class T>
bool multiply_if_tiny(const Gemm<T>& p) {
  constexpr int64_t most_copied = 128;
  if (p.m * p.n * p.k > 4096 || p.k > deepest_block) return false;
  const bool is_plain = p.addend.data == nullptr && p.scale == 1;
  if (p.n == 1 && p.k >= 16) {
    if (!is_plain || p.a.column_stride != 1 || p.b.row_stride != 1 || p.c.row_stride != 1)
      return false;
    kernels<T>().dot_rows(p.a.data, p.a.row_stride, p.m, p.k, p.b.data, p.c.data);
  } else if (p.n == 1 || p.b.column_stride == 1) {
    multiply_tiles(p, p.b.data, p.b.row_stride, kernels<T>().panel_width);
  } else {
    if (p.k * p.n > most_copied) return false;
    std::array<T, most_copied + pool::alignment> rows;
    for (int64_t row = 0; row < p.k; ++row) {
      for (int64_t column = 0; column < p.n; ++column)
        rows[row * p.n + column] = *p.b.at(row, column);
    }
    multiply_tiles(p, rows.data(), p.n, kernels<T>().panel_width);
  }
  return true;
}

}  // namespace

template <class T>
void Panels<T>::pack(Matrix<const T> b, int64_t k, int64_t n) {
  if (b.column_stride == 1) {
    return kernels<T>().pack_panels(b.data, b.row_stride, k, n, memory_.data());
  }
  const int64_t width = kernels<T>().panel_width;
  for_each_piece(n, width, [&](Range columns) {
    const Matrix<T> panel{memory_.data() + columns.begin * k, width, 1};
    copy(b.from(0, columns.begin), panel, k, columns.size());
  });
}

template <class T>
void Panels<T>::multiply(const Gemm<T>& product, int64_t first_column) const {
  const int64_t width = kernels<T>().panel_width;
  multiply_tiles(product, memory_.data() + first_column * product.k, width, product.k * width);
}

template <class T>
PackedFactor<T>::PackedFactor(Matrix<const T> b, int64_t k, int64_t n, int64_t usual_rows,
                              int64_t uses)
    : b_(b),
      k_(k),
      n_(n),
      is_packed_(usual_rows >= 4 && uses >= 4),
      panels_(is_packed_ ? k : 0, n) {
  if (is_packed_) panels_.pack(b, k, n);
}

template <class T>
void PackedFactor<T>::multiply(Gemm<T> product) const {
  product.k = k_;
  product.b = b_;
  if (!is_packed_) return cpu_backend::multiply(product);
  const int64_t panel = kernels<T>().panel_width;
  const int64_t width = round_up(l2_share / int64_t{sizeof(T)} / k_ + 1, panel);
  parallel_for(product.n, panel, product.work(), [&](Range part) {
    for (int64_t first = part.begin; first < part.end; first += width) {
      panels_.multiply(product.part({0, product.m}, {first, std::min(part.end, first + width)}),
                       first);
    }
  });
}

// The tile kernel reads a as it lies, but needs b's rows in order. When b is a large transposed
// weight, it is cheaper to compute b^T a^T, and to transpose the small a and the small result.
template <class T>
void multiply_here(const Gemm<T>& product, Consumer<T>* consumer) {
  if (consumer == nullptr && multiply_if_tiny(product)) return;
  Gemm<T> direct = product;
  // Any stride will do for an axis of size 1.
  if (direct.m == 1) direct.a.row_stride = 1;
  if (direct.n == 1) direct.b.column_stride = 1;
  const Gemm<T> mirrored{.m = direct.n,
                         .n = direct.m,
                         .k = direct.k,
                         .a = direct.b.transposed(),
                         .b = direct.a.transposed()};
  const Method<T> as_it_is(direct);
  const Method<T> in_mirror(mirrored);
  const int64_t cost_to_turn_result = (Method<T>::cost_to_transpose_a_vector + 1) * direct.n *
                                      ceil_div(direct.m, kernels<T>().lanes);
  const auto run = [&](const Method<T>& method, const Gemm<T>& work, Consumer<T>* to) {
    if (method.uses_dots) return multiply_by_dots(work, to);
    // Both routes take their scratch, so that new data never makes a warm step allocate.
    TiledGemm<T> dense(work, to);
    if (!multiply_if_sparse(product, consumer)) dense.run();
  };
  if (as_it_is.cost <= in_mirror.cost + cost_to_turn_result) return run(as_it_is, direct, consumer);
  Transposer<T> transposer(direct, consumer);
  run(in_mirror, mirrored, &transposer);
}

template <class T>
void multiply_here(const Producer<T>& producer, const Gemm<T>& product) {
  TiledGemm<T>(producer, product).run();
}

template class Panels<float>;
template class Panels<double>;
template class PackedFactor<float>;
template class PackedFactor<double>;
template void multiply_here(const Producer<float>&, const Gemm<float>&);
template void multiply_here(const Producer<double>&, const Gemm<double>&);
template void multiply_here(const Gemm<float>&, Consumer<float>*);
template void multiply_here(const Gemm<double>&, Consumer<double>*);

}  // namespace tapewind::detail::cpu_backend
