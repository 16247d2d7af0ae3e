// A merge sort, along merge paths (Odeh, Green, Mwassi, Shmueli and Birk, 2012). Elements become
// unsigned keys in the wanted order. With their positions they are all distinct, so it is stable.
#pragma once

#include "functions.cuh"

template <bool Wide>
struct SortEntry {
  static KERNEL SortEntry of(Word key, Size position) { return {key >> 32 << 32 | position}; }
  static KERNEL SortEntry padding() { return {~Word{0}}; }
  KERNEL Size position() const { return static_cast<unsigned>(bits); }
  KERNEL bool operator<(const SortEntry& other) const { return bits < other.bits; }

  Word bits;
};

template <>
struct alignas(16) SortEntry<true> {
  static KERNEL SortEntry of(Word key, Size position) { return {key, static_cast<Word>(position)}; }
  static KERNEL SortEntry padding() { return {~Word{0}, ~Word{0}}; }
  KERNEL Size position() const { return place; }
  KERNEL bool operator<(const SortEntry& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }

  Word key, place;
};

// Of an element of up to 32 bits, the upper half suffices.
template <class Element>
KERNEL Word sort_key(Element element) {
  constexpr Word top = Word{1} << 63;
  if constexpr (is_floating<Element> || is_half<Element>) {
    const auto x = element + 0.0F;  // Both zeros are one.
    const Word bits = sizeof x == 8 ? __double_as_longlong(x) : Word{__float_as_uint(x)} << 32;
    return x != x ? ~Word{0} : (bits & top) != 0 ? ~bits : bits | top;
  } else {
    return static_cast<Word>(static_cast<Size>(element)) << (sizeof element == 8 ? 0 : 32) ^ top;
  }
}

// A block's entries in shared memory, and a thread's in its registers.
template <class Entry>
struct SortTile {
  // The padding spreads the banks.
  static KERNEL Entry& at(int i) { return shared_memory<Entry>()[i + i / sort_depth]; }

  KERNEL void put() const {
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) at(threadIdx.x * sort_depth + i) = own[i];
  }

  KERNEL void take_and_sort() {
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) own[i] = at(threadIdx.x * sort_depth + i);
#pragma unroll
    for (int round = 0; round < sort_depth; ++round) {
#pragma unroll
      for (int i = round % 2; i + 1 < sort_depth; i += 2) {
        const Entry a = own[i], b = own[i + 1];
        own[i] = b < a ? b : a;
        own[i + 1] = b < a ? a : b;
      }
    }
  }

  // Takes the entries from `rank` on, of the merged runs [a, b) and [b, end).
  KERNEL void take_merged(int a, int b, int end, int rank) {
    int low = max(0, rank - (end - b)), high = min(rank, b - a);
    while (low < high) {
      const int middle = (low + high) / 2;
      if (at(a + middle) < at(b + rank - 1 - middle)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    int left = a + low, right = b + rank - low;
    Entry from_left = left < b ? at(left) : Entry::padding();
    Entry from_right = right < end ? at(right) : Entry::padding();
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) {
      const bool is_left = from_left < from_right;
      own[i] = is_left ? from_left : from_right;
      const int next = is_left ? ++left : ++right;
      const Entry following = next < (is_left ? b : end) ? at(next) : Entry::padding();
      from_left = is_left ? following : from_left;
      from_right = is_left ? from_right : following;
    }
  }

  Entry own[sort_depth];
};

// Either `positions` [lines, wanted] or `entries` [lines, pitch] is written.
template <class Entry>
struct SortOutput {
  Size* positions;
  Entry* entries;
  Size is_final, wanted, pitch;

  KERNEL void write(Size line, Size rank, const Entry& entry) const {
    if (!is_final) entries[line * pitch + rank] = entry;
    if (is_final && rank < wanted) positions[line * wanted + rank] = entry.position();
  }
};

// Sorts each `span` of each line, and keeps its first `kept` entries. Both are powers of two.
// Unless it `IsFirst`, the lines hold an earlier launch's entries.
template <class Element, bool Wide, bool Descending, bool IsFirst>
struct SortSpans {
  using Entry = SortEntry<Wide>;
  struct Arguments {
    const void* source;
    Size lines, length, span, kept;
    SortOutput<Entry> out;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const int span = a.span, spans_per_block = sort_tile >> log2(span);
    const unsigned spans = ceil_div(a.length, a.span);
    // A block has several lines, or one span of one.
    const Size first_line = Size{block / spans} * spans_per_block;
    const Size first = Size{block % spans} * span;
    SortTile<Entry> tile;
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) {
      const int place = i * default_threads + threadIdx.x;
      const Size line = first_line + (place >> log2(span)), position = first + (place & (span - 1));
      tile.own[i] =
          line < a.lines && position < a.length ? entry_at(a, line, position) : Entry::padding();
    }
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) tile.at(i * default_threads + threadIdx.x) = tile.own[i];
    __syncthreads();
    tile.take_and_sort();
    tile.put();
    __syncthreads();

    int run = sort_depth;
#pragma unroll 1
    for (int covered = 2 * sort_depth; covered <= span; covered *= 2) {
      const int merged = min(2 * run, int(a.kept));
      const int rank = threadIdx.x * sort_depth, pair = rank >> log2(merged);
      const bool has_pair = pair * covered < sort_tile;
      if (has_pair)
        tile.take_merged(2 * pair * run, (2 * pair + 1) * run, (2 * pair + 2) * run,
                         rank & (merged - 1));
      __syncthreads();
      if (has_pair) tile.put();
      __syncthreads();
      run = merged;
    }
    for (int place = threadIdx.x; place < spans_per_block * run; place += default_threads) {
      const Size line = first_line + (place >> log2(run));
      if (line < a.lines)
        a.out.write(line, Size{block % spans} * run + (place & (run - 1)), tile.at(place));
    }
  }

 private:
  static KERNEL int log2(int power) { return 31 - __clz(power); }

  static KERNEL Entry entry_at(const Arguments& a, Size line, Size position) {
    if constexpr (IsFirst) {
      const Word key = sort_key(static_cast<const Element*>(a.source)[line * a.length + position]);
      return Entry::of(Descending ? ~key : key, position);
    } else {
      return static_cast<const Entry*>(a.source)[line * a.length + position];
    }
  }
};

// Merges each two sorted runs of lines that are whole tiles long. A block makes one tile.
template <bool Wide>
struct MergeRuns {
  using Entry = SortEntry<Wide>;
  struct Arguments {
    const Entry* source;
    Size run;
    SortOutput<Entry> out;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned tiles = a.out.pitch / sort_tile;
    const Size line = block / tiles, first = Size{block % tiles} * sort_tile;
    const Size rank = first & (2 * a.run - 1), rest = a.out.pitch - (first - rank);
    const Size left_count = least(a.run, rest), right_count = least(a.run, rest - left_count);
    const Entry* const left = a.source + line * a.out.pitch + (first - rank);
    const Entry* const right = left + left_count;

    SortTile<Entry> tile;
    Size* const cuts = reinterpret_cast<Size*>(&tile.at(sort_tile));
    if (const unsigned warp = threadIdx.x / warp_size; warp < 2) {
      cuts[warp] = count_from_left(left, left_count, right, right_count, rank + warp * sort_tile);
    }
    __syncthreads();
    const Size cut = cuts[0];
    const int lefts = cuts[1] - cut;
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) {
      const int place = i * default_threads + threadIdx.x;
      tile.own[i] = place < lefts ? left[cut + place] : right[rank - cut + place - lefts];
    }
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) tile.at(i * default_threads + threadIdx.x) = tile.own[i];
    __syncthreads();
    tile.take_merged(0, lefts, sort_tile, threadIdx.x * sort_depth);
    __syncthreads();
    tile.put();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < sort_depth; ++i) {
      const int place = i * default_threads + threadIdx.x;
      a.out.write(line, first + place, tile.at(place));
    }
  }

 private:
  // How many of the first `rank` merged entries are the left run's. A warp probes 32 places at
  // once.
  static KERNEL Size count_from_left(const Entry* left, Size left_count, const Entry* right,
                                     Size right_count, Size rank) {
    Size low = rank - least(rank, right_count), high = least(rank, left_count);
    while (low < high) {
      const Size step = ceil_div<Size>(high - low, warp_size),
                 probe = low + threadIdx.x % warp_size * step;
      const int taken =
          __popc(__ballot_sync(full_mask, probe < high && left[probe] < right[rank - 1 - probe]));
      high = least(high, low + taken * step);
      if (taken > 0) low += (taken - 1) * step + 1;
    }
    return low;
  }
};
