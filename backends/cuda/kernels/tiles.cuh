// Tiles of 64 rows in shared memory, and their products. Whatever multiplies them, a thread has its
// results where tensor cores put them: in two rows 8 apart, two neighbours of every 8 columns.
#pragma once

#include "functions.cuh"

// One thread's share of a group's [64, Columns] matrix.
template <class T, int Columns>
struct Patch {
  static constexpr int size = Columns / 2;
  // Within the group's tile.
  static KERNEL int row(int i) {
    return threadIdx.x % AttentionTile::group_threads / warp_size * 16 +
           threadIdx.x % warp_size / 4 + half(i) * 8;
  }
  static KERNEL int column(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }
  static constexpr int half(int i) { return i / 2 % 2; }

  template <class Visit>
  static KERNEL void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < size; ++i) visit(i);
  }
  KERNEL T& operator[](int i) { return values[i]; }
  KERNEL const T& operator[](int i) const { return values[i]; }

  T values[size];
};

// Over the four threads that share a row.
template <class T, class Join>
KERNEL T across_row(T value, Join join) {
  value = join(value, __shfl_xor_sync(full_mask, value, 1));
  return join(value, __shfl_xor_sync(full_mask, value, 2));
}

KERNEL unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// 16 bytes into shared memory, or zeros. They are there after `await_copies` and a barrier.
template <class Element>
KERNEL void start_copy(Element* to, const Element* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0)
               : "memory");
#else
  constexpr int width = 16 / sizeof(Element);
  store_pack(to, exists ? load_pack<width>(from) : Pack<Element, width>{});
#endif
}

KERNEL void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // For Hopper's tensor cores.
#endif
}

// Each has `multiply(a, b, result)` for a b^T, and `accumulate(weights, b, first, result)`, which
// adds weights times b's columns from `first` on. Results may be read only after `await`, which
// leaves the latest `Pending` products running.
template <Multiplier, class Element, class T, int Width>
struct Tiles;

template <class Element, class T, int Width>
struct Tiles<Multiplier::threads, Element, T, Width> {
  static constexpr int pitch = AttentionTile::pitch(Multiplier::threads, Width, sizeof(Element));
  using Square = Patch<T, 64>;

  static KERNEL int offset(int row, int column) { return row * pitch + column; }

  static KERNEL void multiply(const Element* a, const Element* b, Square& result) {
    constexpr int depth = 16 / sizeof(T);
    result = {};
#pragma unroll 1
    for (int k = 0; k < Width; k += depth) {
      const auto terms = [&](const Element* tile, int row) {
        return convert_pack<T>(load_pack<depth>(tile + offset(row, k)));
      };
      const Pack<T, depth> left[] = {terms(a, Square::row(0)), terms(a, Square::row(2))};
      Square::for_each([&](int i) {
        const Pack<T, depth> right = terms(b, Square::column(i));
#pragma unroll
        for (int j = 0; j < depth; ++j)
          result[i] = fma(left[Square::half(i)][j], right[j], result[i]);
      });
    }
  }

  template <int Columns>
  static KERNEL void accumulate(const Square& weights, const Element* b, int first,
                                Patch<T, Columns>& result) {
#pragma unroll 1
    for (int owner = 0; owner < 4; ++owner) {
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        const int held = j / 2 * 4 + j % 2;
        const T left[] = {__shfl_sync(full_mask, weights[held], owner, 4),
                          __shfl_sync(full_mask, weights[held + 2], owner, 4)};
        const Element* const row = b + offset(j / 2 * 8 + owner * 2 + j % 2, first);
        result.for_each([&](int i) {
          const T right = load_pack<2>(row + Square::column(i & ~1))[i % 2];
          result[i] = fma(left[Square::half(i)], right, result[i]);
        });
      }
    }
  }

  template <int Pending>
  static KERNEL void await(auto&...) {}
};

// What both kinds of tensor core read: slabs of 64 columns, whose rows' 16-byte pieces are
// swizzled.
template <class Element>
struct SwizzledTiles {
  static constexpr bool is_bfloat16 = is_same<Element, BFloat16>;
  using Square = Patch<float, 64>;

  static KERNEL int offset(int row, int column) {
    return column / 64 * 64 * 64 + row * 64 + ((column % 64) ^ (row % 8 * 8));
  }

  // As left-hand factors, of 16 terms each.
  struct Narrowed {
    KERNEL Narrowed(const Square& weights) {
#pragma unroll
      for (int i = 0; i < Square::size; i += 2) {
        unsigned& pair = steps[i / 8][i / 2 % 4];
        if constexpr (is_bfloat16) {
          asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(weights[i + 1]), "f"(weights[i]));
        } else {
          asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(weights[i + 1]), "f"(weights[i]));
        }
      }
    }
    Pack<unsigned, 4> steps[4];
  };
};

// An instruction whose factors' type is part of its name.
#define FOR_FACTORS(before, after, ...)                    \
  if constexpr (Base::is_bfloat16) {                       \
    asm volatile(before ".bf16.bf16" after : __VA_ARGS__); \
  } else {                                                 \
    asm volatile(before ".f16.f16" after : __VA_ARGS__);   \
  }

template <class Element, int Width>
struct Tiles<Multiplier::warps, Element, float, Width> : SwizzledTiles<Element> {
  using Base = SwizzledTiles<Element>;
  using Square = typename Base::Square;

  static KERNEL void multiply(const Element* a, const Element* b, Square& result) {
    const int lane = threadIdx.x % warp_size;
    result = {};
#pragma unroll
    for (int k = 0; k < Width; k += 16) {
      const auto left = load<false>(a, Square::row(0) / 16 * 16 + lane % 16, k + lane / 16 * 8);
#pragma unroll
      for (int n = 0; n < 64; n += 16) {
        multiply_add(left, load<false>(b, n + lane % 8 + lane / 16 * 8, k + lane / 8 % 2 * 8),
                     &result[n / 2]);
      }
    }
  }

  template <int Columns>
  static KERNEL void accumulate(const Square& weights, const Element* b, int first,
                                Patch<float, Columns>& result) {
    const int lane = threadIdx.x % warp_size;
    const typename Base::Narrowed left(weights);
#pragma unroll
    for (int k = 0; k < 64; k += 16) {
#pragma unroll
      for (int n = 0; n < Columns; n += 16) {
        multiply_add(left.steps[k / 16], load<true>(b, k + lane % 16, first + n + lane / 16 * 8),
                     &result[n / 2]);
      }
    }
  }

  template <int Pending>
  static KERNEL void await(auto&...) {}

 private:
  // Four squares of 8 by 8, of which each lane names one row.
  template <bool Transposed>
  static KERNEL Pack<unsigned, 4> load(const Element* tile, int row, int column) {
    const unsigned address = shared_address(tile + Base::offset(row, column));
    Pack<unsigned, 4> r;
    if constexpr (Transposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(address)
                   : "memory");
    }
    return r;
  }

  // Of 16 by 16 times 16 by 16.
  static KERNEL void multiply_add(const Pack<unsigned, 4>& a, const Pack<unsigned, 4>& b,
                                  float* sums) {
#pragma unroll
    for (int half = 0; half < 2; ++half, sums += 4) {
      FOR_FACTORS("mma.sync.aligned.m16n8k16.row.col.f32",
                  ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};",
                  "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                  : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]),
                    "r"(b[2 * half + 1]))
    }
  }
};

#define EIGHT_SUMS(s, i)                                                                      \
  "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), \
      "+f"(s[i + 6]), "+f"(s[i + 7])
#define SQUARE_SUMS(s) EIGHT_SUMS(s, 0), EIGHT_SUMS(s, 8), EIGHT_SUMS(s, 16), EIGHT_SUMS(s, 24)
#define SQUARE_REGISTERS                                                                         \
  " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
  "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "

template <class Element, int Width>
struct Tiles<Multiplier::warp_groups, Element, float, Width> : SwizzledTiles<Element> {
  using Base = SwizzledTiles<Element>;
  using Square = typename Base::Square;

  static KERNEL void multiply(const Element* a, const Element* b, Square& result) {
    const Word left = descriptor(a), right = descriptor(b);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < Width; k += 16) {
      FOR_FACTORS(
          "{ .reg .pred adds; setp.ne.b32 adds, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32",
          SQUARE_REGISTERS "%32, %33, adds, 1, 1, 0, 0; }", SQUARE_SUMS(result)
          : "l"(left + distance(0, k)), "l"(right + distance(0, k)), "r"(k))
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int Columns>
  static KERNEL void accumulate(const Square& weights, const Element* b, int first,
                                Patch<float, Columns>& result) {
    typename Base::Narrowed left(weights);
    const Word right = descriptor(b + first * 64);
    pin(result);
#pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : "+r"(left.steps[i / 4][i % 4])::"memory");
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 64; k += 16) {
#pragma unroll
      for (int n = 0; n < Columns; n += 64) {
        const Pack<unsigned, 4>& a = left.steps[k / 16];
        float* const sums = &result[n / 2];
        FOR_FACTORS("wgmma.mma_async.sync.aligned.m64n64k16.f32",
                    SQUARE_REGISTERS "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;", SQUARE_SUMS(sums)
                    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(right + distance(k, n)))
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int Pending>
  static KERNEL void await(auto&... results) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
    (pin(results), ...);
  }

 private:
  // Keeps the compiler from moving work on these registers across this point.
  static KERNEL void pin(auto& patch) {
    patch.for_each([&](int i) { asm volatile("" : "+f"(patch[i])::"memory"); });
  }

  // Its address, 1024 bytes from each 8 rows to the next, and 128-byte swizzling.
  static KERNEL Word descriptor(const Element* tile) {
    return (shared_address(tile) & 0x3FFFF) >> 4 | Word{64} << 16 | Word{64} << 32 | Word{1} << 62;
  }
  // What to add to that, for a row that is a multiple of 8.
  static constexpr int distance(int row, int column) {
    return (column / 64 * 64 * 64 + row * 64 + column % 64) / 8;
  }
};

#undef SQUARE_REGISTERS
#undef SQUARE_SUMS
#undef EIGHT_SUMS
#undef FOR_FACTORS
