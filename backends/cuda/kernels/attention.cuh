// Attention that never stores its scores, after Dao's FlashAttention-2 (2023). Each group of warps
// keeps one tile of queries, or of keys, and the tiles of the other kind stream past. The backward
// pass is a kernel of each sort, so no two blocks add to one gradient, and the bits never vary.
#pragma once

#include "core/instructions/philox.hpp"
#include "lines.cuh"
#include "tiles.cuh"

// [batch, heads, rows, columns], with dense rows.
template <class Element>
struct Heads {
  Element* first;
  Size example_stride, head_stride, row_stride, rows, columns;

  KERNEL Element* of(int example, int head) const {
    return first + example * example_stride + head * head_stride;
  }
};

// What all three kernels take. A block makes one of `parts` ranges of its results' columns.
template <class Element, class Mask>
struct AttentionInputs {
  Heads<const Element> query, key, value;
  const Mask* mask;
  Size mask_strides[4];
  double scale;
  Size offset;
  double dropout;
  Word seed, stream;
  Size batch, heads, group, heads_together;
};

// Tiles are padded to `Width` columns, and `Stages` pairs of them are on their way at once.
template <class Element, class T, class Mask, bool HasMask, bool Causal, bool Drops, bool Packed,
          Multiplier How, int Width, int Part, int Groups, int Stages>
struct AttentionBlock : AttentionTile {
  using Inputs = AttentionInputs<Element, Mask>;
  using Products = Tiles<How, Element, T, Width>;
  using Square = Patch<T, rows>;
  using Result = Patch<T, Part>;
  static constexpr bool drops = Drops;
  static constexpr int threads = Groups * group_threads, parts = Width / Part;
  static constexpr int tile_size = rows * pitch(How, Width, sizeof(Element));

  // Blocks take the `heads` in runs whose keys fit the cache, and within a run the busiest go
  // first.
  KERNEL AttentionBlock(const Inputs& in, unsigned block, int heads, int length,
                        bool is_last_busiest, int kept_tiles)
      : in(in),
        group(__shfl_sync(full_mask, threadIdx.x / group_threads, 0)),
        first_column(block % parts * Part) {
    const unsigned spans = ceil_div(length, Groups * rows);
    const unsigned together = in.heads_together;
    const unsigned first_head = block / parts / (together * spans) * together;
    const unsigned run = least<unsigned>(together, in.batch * heads - first_head);
    const unsigned within = block / parts % (together * spans);
    example = (first_head + within % run) / heads;
    head = (first_head + within % run) % heads;
    block_row = (is_last_busiest ? spans - 1 - within / run : within / run) * (Groups * rows);
    first_row = block_row + group * rows;
    has_rows = first_row + (How == Multiplier::warp_groups ? 0 : Square::row(0) / 16 * 16) < length;

    char* const memory = shared_memory<char>();
    kept = reinterpret_cast<Element*>(memory + -shared_address(memory) % alignment);
    streamed = kept + kept_tiles * Groups * tile_size;
  }

  KERNEL Element* kept_tile(int which, int of_group) const {
    return kept + (which * Groups + of_group) * tile_size;
  }
  KERNEL Element* streamed_tile(int which, int stage) const {
    return streamed + (2 * stage + which) * tile_size;
  }
  KERNEL T* statistics_at(int stage) const {
    return reinterpret_cast<T*>(streamed_tile(0, Stages)) + stage * statistics;
  }
  KERNEL unsigned* draws_at(int stage) const {
    return reinterpret_cast<unsigned*>(statistics_at(Stages)) + stage * threads +
           group * group_threads;
  }

  KERNEL int first_query_to_see(int key) const {
    return Causal && key > in.offset ? key - in.offset : 0;
  }

  // The whole block copies a tile. What the array lacks becomes 0.
  KERNEL void fetch(Element* tile, const Heads<const Element>& array, int of_head,
                    int first) const {
    constexpr int width = 16 / sizeof(Element), pieces = Width / width;
    const Element* const source = array.of(example, of_head);
#pragma unroll
    for (int turn = 0; turn < rows * pieces / threads; ++turn) {
      const unsigned piece = turn * threads + threadIdx.x;
      const int row = piece / pieces, column = piece % pieces * width;
      const Element* const from = source + (first + row) * array.row_stride + column;
      const int available = first + row < int(array.rows) ? int(array.columns) - column : 0;
      Element* const to = tile + Products::offset(row, column);
      if constexpr (Packed) {
        start_copy(to, available > 0 ? from : source, available > 0);
      } else {
#pragma unroll
        for (int i = 0; i < width; ++i) to[i] = i < available ? from[i] : Element(0);
      }
    }
  }
  KERNEL void keep(int which, const Heads<const Element>& array) const {
#pragma unroll
    for (int g = 0; g < Groups; ++g) fetch(kept_tile(which, g), array, head, block_row + g * rows);
  }

  // Calls `work(turn, stage)` once `prepare(turn, stage)` has taken effect, and all before it.
  template <class Prepare, class Work>
  static KERNEL void stream(int turns, Prepare prepare, Work work) {
    if (Stages > 1 && turns > 0) prepare(0, 0);
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      if constexpr (Stages == 1) {
        __syncthreads();
        prepare(turn, 0);
      }
      await_copies();
      __syncthreads();
      if (Stages > 1 && turn + 1 < turns) prepare(turn + 1, (turn + 1) % Stages);
      work(turn, turn % Stages);
    }
    await_copies();
  }

  // Streams the keys and values that the block's queries see, and calls `work(first key, stage)`.
  template <class Work>
  KERNEL void stream_keys(Work work) const {
    const int seen =
        Causal ? least<int>(in.key.rows,
                            least<int>(block_row + Groups * rows, in.query.rows) + in.offset)
               : in.key.rows;
    const auto is_seen = [&](int turn) {
      return !Causal || turn * rows < first_row + rows + int(in.offset);
    };
    stream(
        ceil_div(seen, rows),
        [&](int turn, int stage) {
          fetch(streamed_tile(0, stage), in.key, head / int(in.group), turn * rows);
          fetch(streamed_tile(1, stage), in.value, head / int(in.group), turn * rows);
          if (Drops && is_seen(turn)) draw(stage, head, first_row, turn * rows);
        },
        [&](int turn, int stage) {
          if (has_rows && is_seen(turn)) work(turn * rows, stage);
        });
  }

  // A group makes a bit for each of its weights, which says whether that stays.
  KERNEL void draw(int stage, int query_head, int first_query, int first_key) const {
    const int thread = threadIdx.x % group_threads;
    const Word first =
        ((example * in.heads + query_head) * in.query.rows + first_query + thread / 2) *
            in.key.rows +
        first_key + thread % 2 * 32;
    const unsigned bar = ceilf(static_cast<float>(in.dropout) * 0x1p24F);
    Word stay = 0;
#pragma unroll 2
    for (int i = 0; i < (in.key.rows % 4 == 0 ? 8 : 9); ++i) {
      const philox::Block bits = philox::block(in.seed, in.stream, first / 4 + i);
      const unsigned four = (bits.a >> 8 >= bar) | (bits.b >> 8 >= bar) << 1 |
                            (bits.c >> 8 >= bar) << 2 | (bits.d >> 8 >= bar) << 3;
      stay |= Word{four} << 4 * i;
    }
    draws_at(stage)[thread] = stay >> first % 4;
  }
  // Of a query and a key within the tiles.
  KERNEL T dropped(T weight, int stage, int query, int key) const {
    if constexpr (!Drops) return weight;
    const T gain = in.dropout < 1 ? 1 / (1 - in.dropout) : 0;
    return weight * ((draws_at(stage)[2 * query + key / 32] >> key % 32 & 1) != 0 ? gain : 0);
  }

  // Turns products into scores. With no mask those are in bits, which saves a multiplication.
  template <bool KeysAreRows>
  KERNEL void score(Square& scores, int query_head, int first_query, int first_key) const {
    const auto query = [&](int i) {
      return first_query + (KeysAreRows ? Square::column(i) : Square::row(i));
    };
    const auto key = [&](int i) {
      return first_key + (KeysAreRows ? Square::row(i) : Square::column(i));
    };
    const T scale = HasMask ? in.scale : in.scale * bits_per_nat;
    Square::for_each([&](int i) { scores[i] *= scale; });
    if constexpr (HasMask) {
      const Mask* const mask =
          in.mask + example * in.mask_strides[0] + query_head * in.mask_strides[1];
      Square::for_each([&](int i) {
        const Mask given = mask[least<int>(query(i), in.query.rows - 1) * in.mask_strides[2] +
                                least<int>(key(i), in.key.rows - 1) * in.mask_strides[3]];
        scores[i] += is_same<Mask, bool> ? (given ? 0 : -infinity<T>()) : convert<T>(given);
      });
    }
    if (first_key + rows > int(in.key.rows) ||
        (Causal && first_key + rows - 1 > first_query + int(in.offset))) {
      Square::for_each([&](int i) {
        if (key(i) >= int(in.key.rows) || (Causal && key(i) > query(i) + int(in.offset)))
          scores[i] = -infinity<T>();
      });
    }
  }
  // Of a difference of scores.
  static KERNEL T exponential(T x) {
    if constexpr (HasMask) x *= static_cast<T>(bits_per_nat);
    if constexpr (is_same<T, double>) {
      return exp2(x);
    } else {
      asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
      return x;
    }
  }

  // Each of its two rows times a factor.
  KERNEL void write(const Heads<Element>& array, const Result& result,
                    const T (&factors)[2]) const {
    Element* const target = array.of(example, head);
#pragma unroll
    for (int i = 0; i < Result::size; i += 2) {
      const int row = first_row + Result::row(i), column = first_column + Result::column(i);
      if (row >= int(array.rows)) continue;
      const Pack<Element, 2> pair{Element(result[i] * factors[Result::half(i)]),
                                  Element(result[i + 1] * factors[Result::half(i)])};
      Element* const to = target + row * array.row_stride + column;
      if constexpr (Packed) {
        if (column < int(array.columns)) store_pack(to, pair);
      } else {
        if (column < int(array.columns)) to[0] = pair[0];
        if (column + 1 < int(array.columns)) to[1] = pair[1];
      }
    }
  }

  static constexpr double bits_per_nat = 1.4426950408889634;
  const Inputs& in;
  int group, first_column;
  int example, head, block_row, first_row;
  bool has_rows;
  Element *kept, *streamed;
};

template <class Element, class T, class Mask, auto... Options>
struct Attention {
  using Block = AttentionBlock<Element, T, Mask, Options...>;
  using Products = typename Block::Products;
  using Square = typename Block::Square;
  struct Arguments {
    typename Block::Inputs in;
    Heads<Element> result;
    T* statistics;
  };

  static KERNEL void run(const Arguments& a, unsigned number) {
    const Block block(a.in, number, a.in.heads, a.in.query.rows, true, 1);
    block.keep(0, a.in.query);
    typename Block::Result result{};
    T greatest[] = {-infinity<T>(), -infinity<T>()}, sums[] = {0, 0};
    // A row that has seen nothing yet must add 0, not NaN.
    const auto shift = [&](int half) {
      return greatest[half] == -infinity<T>() ? 0 : greatest[half];
    };
    Square weights{};
    block.stream_keys([&](int first_key, int stage) {
      Products::multiply(block.kept_tile(0, block.group), block.streamed_tile(0, stage), weights);
      Products::template await<0>(weights);
      block.template score<false>(weights, block.head, block.first_row, first_key);
      T decays[] = {greatest[0], greatest[1]};
      Square::for_each(
          [&](int i) { greatest[Square::half(i)] = fmax(greatest[Square::half(i)], weights[i]); });
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        greatest[half] = across_row(greatest[half], lines::Greater());
        decays[half] = Block::exponential(decays[half] - shift(half));
        sums[half] *= decays[half];
      }
      Square::for_each([&](int i) {
        const T weight = Block::exponential(weights[i] - shift(Square::half(i)));
        sums[Square::half(i)] += weight;
        weights[i] = block.dropped(weight, stage, Square::row(i), Square::column(i));
      });
      result.for_each([&](int i) { result[i] *= decays[Square::half(i)]; });
      Products::accumulate(weights, block.streamed_tile(1, stage), block.first_column, result);
      Products::template await<0>(result);
    });

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T sum = across_row(sums[half], lines::Add());
      sums[half] = sum == 0 ? 0 : 1 / sum;
      const int row = block.first_row + Square::row(2 * half);
      if (row >= a.in.query.rows || threadIdx.x % 4 != 0 || block.first_column != 0) continue;
      T* const own =
          a.statistics + 2 * ((block.example * a.in.heads + block.head) * a.in.query.rows + row);
      own[0] = shift(half);
      own[1] = sums[half];
    }
    block.write(a.result, result, sums);
  }
};

// The gradient of the queries. It also leaves each tile of queries' statistics in `by_tile`.
template <class Element, class T, class Mask, auto... Options>
struct AttentionOfQueries {
  using Block = AttentionBlock<Element, T, Mask, Options...>;
  using Products = typename Block::Products;
  using Square = typename Block::Square;
  struct Arguments {
    typename Block::Inputs in;
    Heads<const Element> result, gradient;
    const T* statistics;
    T* by_tile;
    Heads<Element> for_queries;
  };

  static KERNEL void run(const Arguments& a, unsigned number) {
    const Block block(a.in, number, a.in.heads, a.in.query.rows, true, 2);
    const Element* const queries = block.kept_tile(0, block.group);
    const Element* const gradients = block.kept_tile(1, block.group);
    block.keep(0, a.in.query);
    block.keep(1, a.gradient);
    Square weights{}, slopes{};
    T greatest[2], scales[2], drifts[2];
    find_statistics(a, block, slopes, greatest, scales, drifts);

    typename Block::Result result{};
    block.stream_keys([&](int first_key, int stage) {
      Products::multiply(queries, block.streamed_tile(0, stage), weights);
      Products::multiply(gradients, block.streamed_tile(1, stage), slopes);
      Products::template await<1>(weights);
      block.template score<false>(weights, block.head, block.first_row, first_key);
      Square::for_each([&](int i) {
        weights[i] =
            Block::exponential(weights[i] - greatest[Square::half(i)]) * scales[Square::half(i)];
      });
      Products::template await<0>(slopes);
      Square::for_each([&](int i) {
        weights[i] *= block.dropped(slopes[i], stage, Square::row(i), Square::column(i)) -
                      drifts[Square::half(i)];
      });
      Products::accumulate(weights, block.streamed_tile(0, stage), block.first_column, result);
      Products::template await<0>(result);
    });
    block.write(a.for_queries, result, {T(a.in.scale), T(a.in.scale)});
  }

 private:
  // A drift is a result times its gradient. It is summed as the slopes are, so that the two cancel
  // exactly where one key has all the weight.
  static KERNEL void find_statistics(const Arguments& a, const Block& block, Square& products,
                                     T* greatest, T* scales, T* drifts) {
#pragma unroll
    for (int g = 0; g < Block::threads / Block::group_threads; ++g) {
      block.fetch(block.streamed_tile(g, 0), a.result, block.head,
                  block.block_row + g * Block::rows);
    }
    const Size head = block.example * a.in.heads + block.head;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = block.first_row + Square::row(2 * half);
      const T* const own = a.statistics + 2 * (head * a.in.query.rows + row);
      greatest[half] = row < a.in.query.rows ? own[0] : 0;
      scales[half] = row < a.in.query.rows ? own[1] : 0;
      drifts[half] = 0;
    }
    await_copies();
    __syncthreads();
    Products::multiply(block.kept_tile(1, block.group), block.streamed_tile(block.group, 0),
                       products);
    Products::template await<0>(products);
    Square::for_each([&](int i) {
      if (Square::row(i) == Square::column(i)) drifts[Square::half(i)] = products[i];
    });
    __syncthreads();
    const Size tiles = ceil_div<Size>(a.in.query.rows, Block::rows);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      drifts[half] = across_row(drifts[half], lines::Add());
      if (block.first_row >= a.in.query.rows || threadIdx.x % 4 != 0 || block.first_column != 0)
        continue;
      T* const own = a.by_tile +
                     (head * tiles + block.first_row / Block::rows) * Block::statistics +
                     Square::row(2 * half);
      own[0] = greatest[half];
      own[Block::rows] = scales[half];
      own[2 * Block::rows] = drifts[half];
    }
  }
};

// The gradients of keys and values, from the transposed scores.
template <class Element, class T, class Mask, auto... Options>
struct AttentionOfKeys {
  using Block = AttentionBlock<Element, T, Mask, Options...>;
  using Products = typename Block::Products;
  using Square = typename Block::Square;
  struct Arguments {
    typename Block::Inputs in;
    Heads<const Element> gradient;
    const T* by_tile;
    Heads<Element> for_keys, for_values;
  };

  static KERNEL void run(const Arguments& a, unsigned number) {
    constexpr int rows = Block::rows;
    const Block block(a.in, number, a.in.heads / a.in.group, a.in.key.rows, false, 2);
    block.keep(0, a.in.key);
    block.keep(1, a.in.value);
    const int tiles = ceil_div<int>(a.in.query.rows, rows);
    const int blind = least(block.first_query_to_see(block.block_row) / rows, tiles);
    const int each = tiles - blind;
    const auto head_of = [&](int turn) {
      return block.head * int(a.in.group) + (a.in.group > 1 ? turn / each : 0);
    };
    const auto tile_of = [&](int turn) { return blind + (a.in.group > 1 ? turn % each : turn); };
    const auto sees = [&](int turn) {
      return (tile_of(turn) + 1) * rows > block.first_query_to_see(block.first_row);
    };

    const auto prepare = [&](int turn, int stage) {
      constexpr int width = 16 / sizeof(T);
      block.fetch(block.streamed_tile(0, stage), a.in.query, head_of(turn), tile_of(turn) * rows);
      block.fetch(block.streamed_tile(1, stage), a.gradient, head_of(turn), tile_of(turn) * rows);
      const T* const own =
          a.by_tile + ((block.example * a.in.heads + head_of(turn)) * tiles + tile_of(turn)) *
                          Block::statistics;
      const int at = threadIdx.x * width;
      if (at < Block::statistics) start_copy(block.statistics_at(stage) + at, own + at, true);
      if (Block::drops && sees(turn))
        block.draw(stage, head_of(turn), tile_of(turn) * rows, block.first_row);
    };
    typename Block::Result for_keys{}, for_values{};
    Square weights{}, slopes{};
    Block::stream(each * int(a.in.group), prepare, [&](int turn, int stage) {
      if (!block.has_rows || !sees(turn)) return;
      const Element* const queries = block.streamed_tile(0, stage);
      const Element* const gradients = block.streamed_tile(1, stage);
      const auto statistic = [&](int which, int i) {
        return load_pack<2>(block.statistics_at(stage) + which * rows +
                            Square::column(i & ~1))[i % 2];
      };
      Products::multiply(block.kept_tile(0, block.group), queries, weights);
      Products::multiply(block.kept_tile(1, block.group), gradients, slopes);
      Products::template await<1>(weights);
      block.template score<true>(weights, head_of(turn), tile_of(turn) * rows, block.first_row);
      Square::for_each([&](int i) {
        weights[i] = Block::exponential(weights[i] - statistic(0, i)) * statistic(1, i);
      });
      Products::template await<0>(slopes);
      Square::for_each([&](int i) {
        const auto dropped = [&](T value) {
          return block.dropped(value, stage, Square::column(i), Square::row(i));
        };
        slopes[i] = weights[i] * (dropped(slopes[i]) - statistic(2, i));
        weights[i] = dropped(weights[i]);
      });
      Products::accumulate(weights, gradients, block.first_column, for_values);
      Products::accumulate(slopes, queries, block.first_column, for_keys);
      Products::template await<0>(for_values, for_keys);
    });
    block.write(a.for_keys, for_keys, {T(a.in.scale), T(a.in.scale)});
    block.write(a.for_values, for_values, {1, 1});
  }
};
