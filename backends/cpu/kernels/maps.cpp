// One loop for each scalar function and type.
#include "backends/cpu/kernels/special.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// How many vectors are computed before any is stored.
constexpr int interleaved = 4;

// A formula reads each array in bursts of a page, which the processor's prefetchers do not follow.
template <class T>
void prefetch_next_page(T* first) {
  constexpr int64_t line = 64 / sizeof(T);
  unroll<interleaved * vector_bytes / 64>(
      [&](int i) { prefetch(first, 4096 / sizeof(T) + i * line); });
}

// The elements of one row of an operand, or its one value again and again.
template <class T>
class RowReader {
 public:
  RowReader(const Plane& plane, int64_t row)
      : next_(static_cast<const T*>(plane.data) + row * plane.row_stride),
        step_(plane.column_stride * lanes<T>) {}

  // `spare` outlives the reader.
  void repeat_from(T* spare) {
    if (step_ != 0) return;
    store(spare, splat(*next_));
    next_ = spare;
  }
  void look_ahead() const { prefetch_next_page(next_); }
  Vector<T> read(int64_t count) { return load(std::exchange(next_, next_ + step_), count); }

 private:
  const T* next_;
  int64_t step_;
};

template <class T, class Function, class... Planes>
void map_rows(const Plane& out, int64_t rows, int64_t columns, Planes... operands) {
  const auto has_no_gaps = [&](const Plane& plane) {
    return plane.row_stride == plane.column_stride * columns;
  };
  if (has_no_gaps(out) && (has_no_gaps(operands) && ...)) columns *= std::exchange(rows, 1);

  const Matrix<T> results{static_cast<T*>(out.data), out.row_stride, 1};
  alignas(vector_bytes) std::array<std::array<T, lanes<T>>, sizeof...(Planes)> spares;
  const auto map_row = [&](T* to, auto... readers) {
    std::size_t spare = 0;
    (readers.repeat_from(spares[spare++].data()), ...);
    int64_t at = 0;
    for (; at + interleaved * lanes<T> <= columns; at += interleaved * lanes<T>) {
      (readers.look_ahead(), ...);
      prefetch_next_page(to + at);
      std::array<Vector<T>, interleaved> values;
      unroll<interleaved>([&](int i) { values[i] = Function()(readers.read(lanes<T>)...); });
      unroll<interleaved>([&](int i) { store(to + at + i * lanes<T>, values[i]); });
    }
    for (; at < columns; at += lanes<T>) {
      const int64_t count = std::min(lanes<T>, columns - at);
      store(to + at, Function()(readers.read(count)...), count);
    }
  };
  for (int64_t row = 0; row < rows; ++row) {
    map_row(results.at(row, 0), RowReader<T>(operands, row)...);
  }
}

template <class T, class Function>
[[gnu::flatten]] void map(const Plane& a, const Plane& b, const Plane& c, const Plane& out,
                          int64_t rows, int64_t columns) {
  using V = Vector<T>;
  if constexpr (std::is_invocable_v<Function, V>) {
    map_rows<T, Function>(out, rows, columns, a);
  } else if constexpr (std::is_invocable_v<Function, V, V>) {
    map_rows<T, Function>(out, rows, columns, a, b);
  } else {
    map_rows<T, Function>(out, rows, columns, a, b, c);
  }
}

template <class T, class Function>
[[gnu::flatten]] T map_one(T a, T b, T c) {
  using V = Vector<T>;
  if constexpr (std::is_invocable_v<Function, V>) {
    return Function()(splat(a))[0];
  } else if constexpr (std::is_invocable_v<Function, V, V>) {
    return Function()(splat(a), splat(b))[0];
  } else {
    return Function()(splat(a), splat(b), splat(c))[0];
  }
}

template <class T, class Function>
[[gnu::flatten]] void micro_scalars(const MicroOp& op, Bases bases) {
  const auto at = [&](Place place) { return *place.in<const T>(bases); };
  *op.out.in<T>(bases) = map_one<T, Function>(at(op.a), at(op.b), at(op.c));
}

enum class Spread : std::uint8_t { neither, a, b };

template <class T, class Function, Spread spread>
[[gnu::flatten]] void micro_vectors(const MicroOp& op, Bases bases) {
  using V = Vector<T>;
  const T* const a = op.a.in<const T>(bases);
  const T* const b = op.b.in<const T>(bases);
  const T* const c = op.c.in<const T>(bases);
  T* const out = op.out.in<T>(bases);
  const auto apply = [&](auto read) {
    const V x = spread == Spread::a ? splat(*a) : read(a);
    if constexpr (std::is_invocable_v<Function, V>) {
      return Function()(x);
    } else if constexpr (std::is_invocable_v<Function, V, V>) {
      return Function()(x, spread == Spread::b ? splat(*b) : read(b));
    } else {
      return Function()(x, read(b), read(c));
    }
  };
  const int64_t count = op.columns;
  int64_t at = 0;
#pragma GCC unroll 1
  for (; at + lanes<T> <= count; at += lanes<T>) {
    store(out + at, apply([&](const T* row) { return load(row + at); }));
  }
  if (at == count) return;
  store(out + at, apply([&](const T* row) { return load(row + at, count - at); }), op.depth - at);
}

template <class T, class Function>
MicroMaps micro_maps_of() {
  MicroMaps maps{micro_scalars<T, Function>, micro_vectors<T, Function, Spread::neither>, {}, {}};
  if constexpr (std::is_invocable_v<Function, Vector<T>, Vector<T>>) {
    maps.scalar_and_vector = micro_vectors<T, Function, Spread::a>;
    maps.vector_and_scalar = micro_vectors<T, Function, Spread::b>;
  }
  return maps;
}

template <class T, class Function>
MapKernel kernel_of(Function /*function*/) {
  return map<T, Function>;
}

template <class T>
struct Power {
  Vector<T> operator()(Vector<T> base, Vector<T> exponent) const { return pow(base, exponent); }
};

// The usual exponents skip the tests that `pow` makes of each vector, and give the same bits.
template <class T>
void map_power(const Plane& a, const Plane& b, const Plane& c, const Plane& out, int64_t rows,
               int64_t columns) {
  using V = Vector<T>;
  const T exponent = b.row_stride == 0 && b.column_stride == 0 ? *static_cast<const T*>(b.data) : 0;
  MapKernel kernel = map<T, Power<T>>;
  if (exponent == 3) kernel = kernel_of<T>([](V x) { return x * x * x; });
  if (exponent == 4) kernel = kernel_of<T>([](V x) { return (x * x) * (x * x); });
  if (exponent == -1) kernel = kernel_of<T>([](V x) { return 1 / x; });
  if (exponent == -2) kernel = kernel_of<T>([](V x) { return 1 / (x * x); });
  kernel(a, b, c, out, rows, columns);
}

template <class T>
void add_map_kernels(KernelsOf<T>& kernels) {
  using V = Vector<T>;
  const auto define = [&]<class Function>(Fn fn, Function /*function*/) {
    kernels.maps.functions[static_cast<std::size_t>(fn)] = map<T, Function>;
    kernels.scalars[static_cast<std::size_t>(fn)] = map_one<T, Function>;
    if constexpr (std::is_floating_point_v<T>) {
      kernels.micro_maps[static_cast<std::size_t>(fn)] = micro_maps_of<T, Function>();
    }
  };
  define(Fn::negate, [](V x) { return negate(x); });
  define(Fn::abs, [](V x) { return abs(x); });
  define(Fn::sign, [](V x) { return (x > 0 ? V{} + 1 : V{}) - (x < 0 ? V{} + 1 : V{}); });
  define(Fn::relu, [](V x) { return larger(V{}, x); });
  define(Fn::add, [](V a, V b) { return add(a, b); });
  define(Fn::subtract, [](V a, V b) { return subtract(a, b); });
  define(Fn::multiply, [](V a, V b) { return multiply(a, b); });
  define(Fn::pow, Power<T>());
  define(Fn::remainder, [](V a, V b) { return remainder(a, b); });
  define(Fn::maximum, [](V a, V b) { return maximum(a, b); });
  define(Fn::minimum, [](V a, V b) { return minimum(a, b); });
  define(Fn::less, [](V a, V b) { return a < b ? V{} + 1 : V{}; });
  define(Fn::less_equal, [](V a, V b) { return a <= b ? V{} + 1 : V{}; });
  define(Fn::equal, [](V a, V b) { return a == b ? V{} + 1 : V{}; });
  define(Fn::not_equal, [](V a, V b) { return a != b ? V{} + 1 : V{}; });
  define(Fn::where, [](V condition, V a, V b) { return condition != 0 ? a : b; });
  if constexpr (std::is_floating_point_v<T>) {
    kernels.maps.functions[static_cast<std::size_t>(Fn::pow)] = map_power<T>;
    define(Fn::exp, [](V x) { return exp(x); });
    define(Fn::log, [](V x) { return log(x); });
    define(Fn::sqrt, [](V x) { return sqrt(x); });
    define(Fn::sin, [](V x) { return sin(x); });
    define(Fn::cos, [](V x) { return cos(x); });
    define(Fn::tanh, [](V x) { return tanh(x); });
    define(Fn::sigmoid, [](V x) { return sigmoid(x); });
    define(Fn::erf, [](V x) { return erf(x); });
    define(Fn::log1p, [](V x) { return log1p(x); });
    define(Fn::expm1, [](V x) { return expm1(x); });
    define(Fn::lgamma, [](V x) { return lgamma(x); });
    define(Fn::polygamma, [](V order, V x) { return polygamma(order, x); });
    define(Fn::floor, [](V x) { return floor(x); });
    define(Fn::round, [](V x) { return round(x); });
    define(Fn::atan2, [](V a, V b) { return atan2(a, b); });
    define(Fn::divide, [](V a, V b) { return a / b; });
  }
  if constexpr (std::is_same_v<T, float>) {
    define(Fn::as_bfloat16, [](V x) { return as_bfloat16(x); });
    define(Fn::as_float16, [](V x) { return as_float16(x); });
  }
  kernels.maps.copy = kernel_of<T>([](V x) { return x; });
  kernels.maps.add_product = kernel_of<T>([](V a, V b, V c) { return add(a, multiply(b, c)); });
  kernels.maps.subtract_product =
      kernel_of<T>([](V a, V b, V c) { return subtract(a, multiply(b, c)); });
  kernels.maps.relu_of_sum = kernel_of<T>([](V a, V b) { return larger(V{}, add(a, b)); });
  kernels.maps.zero_if_at_most = kernel_of<T>([](V a, V b, V c) { return a <= b ? V{} : c; });
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_maps<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_map_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_map_kernels(kernels.float64);
  TAPEWIND_LEVEL::add_map_kernels(kernels.int64);
}

}  // namespace tapewind::detail::cpu_backend
