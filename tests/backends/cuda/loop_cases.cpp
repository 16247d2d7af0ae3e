// Work that runs with barriers in place of launches. A loop's name says how it must be launched.
#include <fmt/format.h>

#include "core/instructions/term.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

using namespace detail;

// Another array on each turn.
View per_turn(Workload& w, Shape shape, DType dtype = f32, int64_t limit = 100) {
  shape.insert(0, w.turns);
  return w.array(shape, dtype, limit).row(0);
}

const Formula& damped_sum() {
  return formula([](Term x, Term y) { return tanh(x / 8 + y); });
}

// Each stage needs all of the one before, and each turn the last one's state.
void add_cell(Workload& w, int64_t batch, int64_t width) {
  w.turns = 20;
  const View states = w.array({w.turns + 1, batch, width});
  const View joined = w.array({batch, width + 3});
  const View hidden = per_turn(w, {batch, width});
  const View total = w.array({});
  w.add({Concat{1}, f32}, {states.row(0), per_turn(w, {batch, 3})}, {joined});
  w.next_stage();
  w.add({Matmul{}, f32, &damped_sum()}, {joined, w.array({width + 3, width}), w.array({width})},
        {hidden});
  w.next_stage();
  w.add({Matmul{}, f32, &damped_sum()},
        {hidden, w.array({width, width}).transposed(), per_turn(w, {width})}, {states.row(1)});
  w.next_stage();
  w.add({Reduce{Reduce::Kind::max, 3}, f32, &damped_sum()}, {states.row(1).slice(0, 0, 2), total},
        {total});
}

void add_small_products(std::vector<Case>& cases) {
  const std::vector<std::array<int64_t, 3>> sizes{
      {4, 4, 4}, {8, 32, 3}, {8, 1, 32}, {9, 33, 40}, {30, 1, 67}, {1, 2, 1000}, {17, 36, 24}};
  for (const auto& size : sizes) {
    const DType dtype = size[0] == 4 || size[0] == 30 ? f64 : f32;
    cases.push_back(
        {fmt::format("loop_of_products_{}_{}_{}", size[0], size[1], size[2]), [=](Workload& w) {
           const auto [m, n, k] = size;
           w.turns = 3;
           w.magnitude = 1 + static_cast<double>(k) / 200;
           const View sum = w.array({m, n}, dtype);
           w.add({Matmul{}, dtype},
                 {per_turn(w, {m, k}, dtype), w.array({n, k}, dtype).transposed()},
                 {per_turn(w, {m, n}, dtype)});
           w.add({Matmul{}, dtype}, {w.array({m, k}, dtype), per_turn(w, {k, n}, dtype)},
                 {per_turn(w, {m, n}, dtype)});
           w.next_stage();
           w.add({Matmul{}, dtype, &formula([](Term x, Term y) { return x + y; })},
                 {per_turn(w, {k, m}, dtype).transposed(), w.array({k, n}, dtype), sum}, {sum});
         }});
  }
  cases.push_back({"loop_of_batched_products", [](Workload& w) {
                     w.turns = 3;
                     w.add({Matmul{}, f32},
                           {per_turn(w, {3, 1, 5, 16}), w.array({1, 2, 12, 16}).transposed()},
                           {per_turn(w, {3, 2, 5, 12})});
                     w.add({Matmul{}, f32}, {per_turn(w, {7, 3, 3}), per_turn(w, {7, 3, 1})},
                           {per_turn(w, {7, 3, 1})});
                   }});
}

void add_small_reductions(Workload& w) {
  w.turns = 3;
  const View x = per_turn(w, {5, 70});
  const View ties = per_turn(w, {5, 70}, DType::int32, 9);
  w.magnitude = 4;
  w.add({Reduce{Reduce::Kind::sum, 1}, f32}, {x}, {per_turn(w, {70})});
  w.add({Reduce{Reduce::Kind::sum, 2}, f32}, {x}, {per_turn(w, {5})});
  w.add({Reduce{Reduce::Kind::sum, 3}, f32}, {x}, {per_turn(w, {})});
  w.add({Reduce{Reduce::Kind::sum, 1}, f64}, {per_turn(w, {200, 3}, f64)}, {per_turn(w, {3}, f64)});
  w.add({Reduce{Reduce::Kind::argmax, 2}, DType::int64}, {ties}, {per_turn(w, {5}, DType::int64)});
}

void add_other_kinds(Workload& w) {
  w.turns = 4;
  const View labels = per_turn(w, {6}, DType::int64, 10);
  const View indices = per_turn(w, {6, 1}, DType::int64, 7).expanded({6, 10});
  const View gathered = w.array({6, 10});
  const View softened = w.array({6, 10});
  const View table = w.array({7, 10});
  w.add({Gather{0}, f32}, {w.array({7, 10}), indices}, {gathered});
  w.add({Random{Random::Kind::uniform}, f32}, {1, 2}, {per_turn(w, {9})});
  w.next_stage();
  w.add({Softmax{.axis = 1}, f32}, {gathered}, {softened});
  w.add({CrossEntropy{}, f32}, {gathered, labels, -100}, {per_turn(w, {}), per_turn(w, {13})});
  w.next_stage();
  w.add({ScatterAdd{0}, f32}, {softened, indices, 0}, {table});
  w.add({Cumsum{1, false}, f32}, {softened}, {per_turn(w, {6, 10})});
  w.next_stage();
  const View whole = w.array({20, 10});
  w.add({SliceUpdate{0, true}, f32}, {whole, table, 3, 2}, {whole});
  w.add({Sort{true}, f32}, {gathered}, {per_turn(w, {6, 10}, DType::int64)});
}

void add_many_parts(Workload& w) {
  w.turns = 3;
  std::vector<View> alike;
  std::vector<View> unlike;
  for (int i = 0; i < 12; ++i) {
    alike.push_back(per_turn(w, {2, 1}));
    unlike.push_back(per_turn(w, {1 + i % 3, 2}).transposed());
  }
  w.add({Concat{1}, f32}, alike, {per_turn(w, {2, 12})});
  w.add({Concat{1}, f32}, unlike, {per_turn(w, {2, 24})});
}

void add_small_chain(Workload& w) {
  const View weight = w.array({8, 8});
  View state = w.array({4, 8});
  for (int step = 0; step < 20; ++step) {
    const View product = w.array({4, 8});
    const View sums = w.array({8});
    w.add({Matmul{}, f32}, {state, weight}, {product});
    w.next_stage();
    w.add({Reduce{Reduce::Kind::sum, 1}, f32}, {product}, {sums});
    w.next_stage();
    state = w.array({4, 8});
    w.add({Map{}, f32, &damped_sum()}, {sums, w.array({4, 8})}, {state});
    if (step != 19) w.next_stage();
  }
}

}  // namespace

void add_loop_cases(std::vector<Case>& cases) {
  cases.push_back({"loop_with_a_carried_state", [](Workload& w) { add_cell(w, 8, 32); }});
  cases.push_back({"loop_across_the_grid", [](Workload& w) { add_cell(w, 100, 64); }});
  cases.push_back({"loop_turn_by_turn", [](Workload& w) {
                     w.turns = 3;
                     const View states = w.array({w.turns + 1, 600'001});
                     w.add({Map{}, f32, &damped_sum()}, {states.row(0), 0.5}, {states.row(1)});
                   }});
  add_small_products(cases);
  cases.push_back({"loop_of_reductions", add_small_reductions});
  cases.push_back({"loop_of_other_kinds", add_other_kinds});
  cases.push_back({"loop_of_many_parts", add_many_parts});
  cases.push_back({"a_chain_of_small_stages", add_small_chain});
}

}  // namespace tapewind::test
