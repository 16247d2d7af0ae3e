#include <fmt/format.h>

#include <cmath>

#include "core/instructions/term.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

using namespace detail;
using Cases = std::vector<Case>;

constexpr DType i64 = DType::int64;

const Formula& bias_and_relu() {
  return formula([](Term x, Term bias) { return relu(x + bias); });
}
const Formula& descent() {
  return formula([](Term grad, Term old, Term rate) { return commit(old - rate * grad, old); });
}

void add_maps(Cases& cases) {
  for (const DType dtype : {f32, f64}) {
    cases.push_back({"map_every_function_" + to_string(dtype), [=](Workload& w) {
                       const Formula& all = formula([](Term a, Term b) {
                         return std::array{exp(a) + log(abs(b)) * sqrt(abs(a)),
                                           sin(a) - cos(b) / 3,
                                           tanh(a) + sigmoid(b) + erf(-a),
                                           pow(abs(a), b) * sign(b),
                                           where(a < b, maximum(a, 0.5), minimum(b, relu(a))),
                                           (a <= b) + eq(a, b) + ne(a, a),
                                           log1p(abs(a)) + expm1(b) + atan2(a, b),
                                           floor(4 * a) + round(8 * b)};
                       });
                       std::vector<View> results;
                       for (std::size_t i = 0; i < all.results().size(); ++i)
                         results.push_back(w.array({999}, dtype));
                       const View a = w.array({999}, dtype);
                       w.set(a, 5, not_a_number);
                       w.add({Map{}, dtype, &all}, {a, w.array({999}, dtype)}, results);
                     }});
  }
  cases.push_back(
      {"map_every_kind_of_access", [](Workload& w) {
         const Formula& mix = formula([](Term a, Term b, Term c, Term d, Term e, Term f) {
           return std::array{a * b + c - d * e + f, a < c};
         });
         const View target = w.array({3, 110, 104});
         w.add({Map{}, f32, &mix},
               {target, w.array({110, 1}, DType::uint8), w.array({104, 110}).transposed(),
                w.array({105}, f64).slice(0, 1, 104), w.array({104}, DType::boolean, 2), 0.5},
               {target, w.array({3, 110, 104}, DType::boolean)});
       }});
  cases.push_back(
      {"map_of_rows_that_share_inputs", [](Workload& w) {
         const Formula& norm = formula([](Term x, Term mean, Term scale, Term shift, Term by_row) {
           return (x - mean) * scale + shift * by_row;
         });
         const View x = w.array({13108, 84});
         w.add({Map{}, f32, &norm},
               {x, w.array({84}), w.array({85}).slice(0, 1, 84), 0.5, w.array({13108, 1})}, {x});
       }});
  cases.push_back(
      {"map_integers", [](Workload& w) {
         const Formula& wraps =
             formula([](Term a, Term b) { return pow(a - 3, b - 2) * abs(-a) + sign(b); });
         w.add({Map{}, i64, &wraps}, {w.array({40001}, DType::int32, 9), w.array({40001}, i64)},
               {w.array({40001}, i64)});
       }});
  cases.push_back(
      {"map_reals_that_no_integer_holds", [](Workload& w) {
         const View x = w.array({5});
         for (int64_t i = 0; const double value : {not_a_number, inf, -3e9, 300.5, -1.5})
           w.set(x, i++, value);
         w.add({Map{}, f32, &formula([](Term a) {
                  return std::array{a, a, a};
                })},
               {x}, {w.array({5}, i64), w.array({5}, DType::int32), w.array({5}, DType::uint8)});
       }});
}

void add_reductions(Cases& cases) {
  struct Size {
    Shape shape;
    std::uint8_t axes;
    Shape kept;
  };
  const std::vector<Size> sizes{{{300001}, 1, {}},         {{5000, 37}, 1, {37}},
                                {{1001, 10}, 2, {1001}},   {{3, 70001}, 2, {3}},
                                {{7, 2050, 5}, 2, {7, 5}}, {{33, 9, 701}, 5, {9}},
                                {{6, 5}, 0, {6, 5}}};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    cases.push_back(
        {fmt::format("reduce_{}", i), [size = sizes[i]](Workload& w) {
           const View x = w.array(size.shape);
           const View updated = w.array(size.kept);
           w.magnitude = 10;
           w.add({Reduce{Reduce::Kind::sum, size.axes}, f32, &descent()}, {x, updated, 0.25},
                 {updated});
           w.add({Reduce{Reduce::Kind::sum, size.axes}, f64}, {x}, {w.array(size.kept, f64)});
           // Few distinct values, so that the greatest comes many times.
           const View ties = w.array(size.shape, DType::int32, 2000);
           w.add({Reduce{Reduce::Kind::max, size.axes}, i64}, {ties},
                 {w.array(size.kept, DType::int32)});
           if (!std::has_single_bit(size.axes)) return;
           w.add({Reduce{Reduce::Kind::argmax, size.axes}, i64}, {ties}, {w.array(size.kept, i64)});
         }});
  }
  cases.push_back(
      {"reduce_finds_nan", [](Workload& w) {
         const View x = w.array({50000, 2}, f64);
         for (const int64_t element : {61001, 90001}) w.set(x, element, not_a_number);
         w.add({Reduce{Reduce::Kind::max, 2}, f64}, {x.transposed()}, {w.array({2}, f64)});
         w.add({Reduce{Reduce::Kind::argmax, 1}, f64}, {x}, {w.array({2}, i64)});
       }});
}

void add_products(Cases& cases) {
  const std::vector<std::array<int64_t, 3>> sizes{{16, 300, 784}, {300, 100, 16}, {256, 100, 300},
                                                  {16, 100, 10},  {67, 131, 259}, {1, 513, 64},
                                                  {130, 1, 1},    {4, 4, 5000},   {510, 404, 64}};
  for (const auto& size : sizes) {
    for (const DType dtype : {f32, f64}) {
      if (dtype == f64 && size[0] != 67 && size[0] != 256) continue;
      cases.push_back(
          {fmt::format("product_{}_{}_{}_{}", size[0], size[1], size[2], to_string(dtype)),
           [=](Workload& w) {
             const auto [m, n, k] = size;
             const View updated = w.array({m, n}, dtype);
             w.magnitude = 1 + std::sqrt(static_cast<double>(k)) / 16;
             w.add(
                 {Matmul{}, dtype, &bias_and_relu()},
                 {w.array({m, k}, dtype), w.array({n, k}, dtype).transposed(), w.array({n}, dtype)},
                 {w.array({m, n}, dtype)});
             w.add({Matmul{}, dtype}, {w.array({m, k}, dtype), w.array({k, n}, dtype)},
                   {w.array({m, n}, dtype)});
             w.add({Matmul{}, dtype, &descent()},
                   {w.array({k, m}, dtype).transposed(), w.array({k, n}, dtype), updated, 0.5},
                   {updated});
           }});
    }
  }
  cases.push_back(
      {"product_of_batches_and_views", [](Workload& w) {
         w.add({Matmul{}, f32}, {w.array({3, 1, 20, 24}), w.array({1, 5, 24, 12})},
               {w.array({3, 5, 20, 12})});
         w.add({Matmul{}, f32}, {w.array({3, 5, 9, 16}), w.array({1, 1, 16, 8})},
               {w.array({3, 5, 9, 8})});
         w.add({Matmul{}, f32},
               {w.array({16, 36}).slice(1, 1, 32), w.array({32, 40}).slice(1, 0, 20, 2)},
               {w.array({16, 20})});
         w.add({Matmul{}, f32}, {w.array({32}).expanded({8, 32}), w.array({}).expanded({32, 8})},
               {w.array({8, 8})});
       }});
  cases.push_back({"product_too_large_for_our_kernel", [](Workload& w) {
                     w.draws_sixteenths = true;
                     w.add({Matmul{}, f32, &bias_and_relu()},
                           {w.array({520, 1028}), w.array({1028, 516}), w.array({516})},
                           {w.array({520, 516})});
                   }});
}

void add_copies(Cases& cases) {
  cases.push_back({"concat_many_parts", [](Workload& w) {
                     std::vector<View> parts;
                     parts.reserve(34);
                     for (int i = 0; i < 33; ++i) parts.push_back(w.array({3, 1 + i % 2, 50}));
                     parts.push_back(w.array({3, 50, 7}).transposed());
                     w.add({Concat{1}, f32}, parts, {w.array({3, 56, 50})});
                   }});
  for (const int64_t count : {3, 400, 4500}) {
    cases.push_back(
        {fmt::format("concat_{}_parts", count), [=](Workload& w) {
           std::vector<View> alike;
           std::vector<View> unlike;
           for (int64_t i = 0; i < count; ++i) {
             alike.push_back(w.array({2, 5}, f64).transposed());
             unlike.push_back(w.array({8}, i64).slice(0, 1, 1 + i % 3, 1 + i % 2));
           }
           w.add({Concat{1}, f64}, alike, {w.array({5, 2 * count}, f64)});
           w.add({Concat{0}, i64}, unlike, {w.array({2 * count - (count % 3 != 0 ? 1 : 0)}, i64)});
         }});
  }
  cases.push_back({"concat_large_and_small", [](Workload& w) {
                     w.add({Concat{0}, i64},
                           {w.array({3}, DType::uint8), w.array({1 << 19}, DType::uint8),
                            w.array({2}, DType::uint8), w.array({4}, DType::uint8)},
                           {w.array({(1 << 19) + 9}, DType::uint8)});
                   }});
  cases.push_back(
      {"patch", [](Workload& w) {
         const View base = w.array({5, 40, 9});
         w.add({SliceUpdate{1, true}, f32}, {base, w.array({5, 9, 12}).transposed(), 2, 3}, {base});
         w.add({SliceUpdate{0, false}, f64}, {0, w.array({1, 300}, f64), 6, 1},
               {w.array({8, 300}, f64)});
       }});
  cases.push_back(
      {"gather_and_scatter_rows", [](Workload& w) {
         const View rows = w.array({1500, 1}, i64, 65).expanded({1500, 70});
         w.add({Gather{0}, f32}, {w.array({65, 70}), rows}, {w.array({1500, 70})});
         w.add({ScatterAdd{0}, f32}, {w.array({1500, 70}), rows, 0}, {w.array({65, 70})});
       }});
  cases.push_back(
      {"gather_and_scatter_elements", [](Workload& w) {
         const View indices = w.array({6, 5, 300}, i64, 11).transposed();
         w.add({Gather{1}, i64}, {w.array({7, 11, 8}, i64), indices}, {w.array({6, 300, 5}, i64)});
         w.add({ScatterAdd{1}, f64}, {w.array({6, 300, 5}, f64), indices, w.array({7, 11, 8}, f64)},
               {w.array({7, 11, 8}, f64)});
         w.add({Scatter{1}, i64}, {w.array({6, 300, 5}, i64), indices, w.array({7, 11, 8}, i64)},
               {w.array({7, 11, 8}, i64)});
       }});
  cases.push_back(
      {"scatter_many_lines", [](Workload& w) {
         w.draws_sixteenths = true;
         for (const auto& [shape, result] : {std::pair<Shape, Shape>{{40000, 3}, {40001, 5}},
                                             {{2, 9, 20000}, {2, 4, 20000}},
                                             {{150, 700}, {151, 333}}}) {
           const View indices = w.array(shape, i64, result[1]);
           for (const DType dtype : {f32, f64}) {
             const View values = w.array(shape, dtype);
             for (int64_t i = 0; const double odd : {inf, -inf, not_a_number})
               w.set(values, i++, odd);
             w.add({ScatterAdd{1}, dtype}, {values, indices, w.array(result, dtype)},
                   {w.array(result, dtype)});
           }
           w.add({Scatter{1}, i64}, {w.array(shape, i64), indices, 7}, {w.array(result, i64)});
         }
       }});
  cases.push_back(
      {"many_tiny_products", [](Workload& w) {
         w.add({Matmul{}, f32}, {w.array({700, 4, 4}), w.array({700, 4, 4})},
               {w.array({700, 4, 4})});
         w.add({Matmul{}, f64}, {w.array({513, 3, 3}, f64).transposed(), w.array({513, 3, 1}, f64)},
               {w.array({513, 3, 1}, f64)});
         w.add({Matmul{}, f32, &bias_and_relu()},
               {w.array({30, 20, 5, 50}), w.array({1, 20, 7, 50}).transposed(), w.array({7})},
               {w.array({30, 20, 5, 7})});
       }});
  cases.push_back({"gather_and_scatter_long_lists", [](Workload& w) {
                     w.draws_sixteenths = true;
                     const View rows = w.array({5000, 1}, i64, 30).expanded({5000, 8});
                     w.add({Gather{0}, f32}, {w.array({30, 8}), rows}, {w.array({5000, 8})});
                     for (const DType dtype : {f32, f64}) {
                       const View values = w.array({5000, 8}, dtype);
                       for (int64_t i = 0; const double odd : {inf, -inf, not_a_number})
                         w.set(values, i++, odd);
                       w.add({ScatterAdd{0}, dtype}, {values, rows, 0}, {w.array({31, 8}, dtype)});
                     }
                   }});
  cases.push_back(
      {"random", [](Workload& w) {
         w.add({Random{Random::Kind::uniform}, f32}, {1, 2}, {w.array({4099})});
         w.add({Random{Random::Kind::bernoulli}, f32}, {1, 2, 0.3},
               {w.array({4099}, DType::boolean, 2)});
         w.add({Random{Random::Kind::normal}, f32}, {1, 3}, {w.array({1026})});
         w.add({Random{Random::Kind::normal}, f64}, {-1, 4}, {w.array({1025}, f64)});
         w.add({Random{Random::Kind::integer}, i64}, {1, 5, -3, 9}, {w.array({777}, i64)});
       }});
}

void add_halves(Cases& cases) {
  for (const DType half : {DType::bfloat16, DType::float16}) {
    cases.push_back(
        {"arrays_of_" + to_string(half), [=](Workload& w) {
           const View reals = w.array({40'000});
           for (int64_t i = 0;
                const double value : {not_a_number, -inf, 65'520.0, 3.4e38, 0x1.8p-24}) {
             w.set(reals, i++, value);
           }
           w.add({Map{}, f32, &bias_and_relu()}, {reals, w.array({40'000}, half)},
                 {w.array({40'000}, half)});
           w.draws_sixteenths = true;
           w.add({Reduce{Reduce::Kind::sum, 1}, f32}, {w.array({3000, 40}, half)},
                 {w.array({40}, half)});
           w.add({Concat{0}, f32}, {w.array({3}, half), w.array({5}, half)}, {w.array({8}, half)});
           w.add({SliceUpdate{0, true}, f32}, {w.array({9}, half), w.array({4}, half), 1, 2},
                 {w.array({9}, half)});
           w.add({Gather{0}, f32}, {w.array({7}, half), w.array({20}, i64, 7)},
                 {w.array({20}, half)});
         }});
  }
}

void add_orderings(Cases& cases) {
  cases.push_back(
      {"count_and_scan", [](Workload& w) {
         w.draws_sixteenths = true;
         w.add({Iota{}, i64}, {}, {w.array({1000}, i64)});
         w.add({Cumsum{0, false}, f32}, {w.array({70001})}, {w.array({70001})});
         w.add({Cumsum{1, true}, f64}, {w.array({3, 700, 5}, f64)}, {w.array({3, 700, 5}, f64)});
         w.add({Cumsum{1, false}, i64}, {w.array({300, 7}, i64)}, {w.array({300, 7}, i64)});
         w.add({Cumsum{1, true}, f32}, {w.array({2, 40000})}, {w.array({2, 40000})});
         w.add({Cumsum{0, false}, f32}, {w.array({999, 40}, DType::bfloat16)},
               {w.array({999, 40})});
         const View sparse = w.array({7, 3000}, DType::uint8, 1);
         for (const int64_t element : {0, 2999, 3000, 12345, 20999}) w.set(sparse, element, 3);
         w.add({Nonzero{}, i64}, {sparse}, {w.array({5, 2}, i64)});
       }});
  cases.push_back(
      {"sort", [](Workload& w) {
         const View x = w.array({3, 5000});
         for (const int64_t element : {17, 4000}) w.set(x, element, not_a_number);
         w.add({Sort{false}, f32}, {x}, {w.array({3, 5000}, i64)});
         w.add({Sort{true}, f32}, {x}, {w.array({3, 5000}, i64)});
         w.add({Sort{true}, i64}, {w.array({50, 33}, i64, 5)}, {w.array({50, 33}, i64)});
         w.add({Sort{false}, f64}, {w.array({9, 1}, f64)}, {w.array({9, 1}, i64)});
         w.add({Sort{true}, f32}, {x}, {w.array({3, 40}, i64)});
         w.add({Sort{false}, f64}, {w.array({20000}, f64)}, {w.array({700}, i64)});
         w.add({Sort{true}, f32}, {w.array({20000}, DType::bfloat16)}, {w.array({300}, i64)});
       }});
}

void add_schedules(Cases& cases) {
  cases.push_back(
      {"a_chain_whose_stages_share_kernels", [](Workload& w) {
         const View weight = w.array({32, 32});
         View state = w.array({16, 32});
         for (int step = 0; step < 40; ++step) {
           const View next = w.array({16, 32});
           w.add({Matmul{}, f32, &formula([](Term x, Term y) { return tanh(x / 8 + y); })},
                 {state, weight.transposed(), w.array({16, 32})}, {next});
           state = next;
           w.next_stage();
         }
         w.add({Reduce{Reduce::Kind::sum, 3}, f32}, {state}, {w.array({})});
       }});
  cases.push_back(
      {"a_stage_too_wide_for_one_launch", [](Workload& w) {
         for (int i = 0; i < 300; ++i) {
           const Shape shape{i < 20 ? 250 + i : 300};
           w.add({Map{}, f32, &bias_and_relu()}, {w.array(shape), i / 300.0}, {w.array(shape)});
         }
       }});
}

}  // namespace

Cases instruction_cases() {
  Cases cases;
  for (const auto add :
       {add_maps, add_reductions, add_products, add_copies, add_halves, add_orderings,
        add_attention_cases, add_image_cases, add_line_cases, add_norm_cases, add_loop_cases,
        add_recurrent_cases, add_science_cases, add_linalg_cases, add_schedules})
    add(cases);
  return cases;
}

}  // namespace tapewind::test
