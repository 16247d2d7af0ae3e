// Factorisations by a thread, a warp and a block, and those that are large enough for cuSOLVER.
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

using namespace detail;

// With a diagonal that outweighs the rest, and keeps the eigenvalues and singular values apart. If
// it is `shifted` by a row, elimination has rows to swap.
View dominant_matrices(Workload& w, const Shape& shape, DType dtype, bool shifted = false) {
  const View a = w.array(shape, dtype);
  const int64_t rows = shape[1];
  const int64_t columns = shape[2];
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (int64_t i = 0; i < std::min(rows, columns); ++i) {
      const int64_t row = (i + (shifted ? 1 : 0)) % rows;
      w.set(a, (item * rows + row) * columns + i, static_cast<double>(rows + 4 * i + 2));
    }
  }
  return a;
}

void add_systems(Workload& w, int64_t items, int64_t n, int64_t columns, DType dtype) {
  const Shape square{items, n, n};
  const View a = dominant_matrices(w, square, dtype);
  const View l = w.array(square, dtype);
  const View lu = w.array(square, dtype);
  const View order = w.array({items, n}, DType::int32);
  w.add({Cholesky{}, dtype}, {a.transposed()}, {l});
  w.add({Lu{}, dtype}, {dominant_matrices(w, square, dtype, true)},
        {lu, order, w.array({items}, dtype)});
  w.next_stage();
  const View b = w.array({items, columns, n}, dtype).transposed();
  const auto solve = [&](Factored factored, const View& matrix, const View& side,
                         const View& rows) {
    w.add({Solve{factored, FaultKind::solve}, dtype}, {matrix, side, rows},
          {w.array({items, n, side.buffer ? columns : n}, dtype)});
  };
  solve(Factored::lower, a, b, {});
  solve(Factored::upper, a.transposed(), b, {});
  solve(Factored::cholesky, l, b, {});
  solve(Factored::lu, lu, {}, order);
  solve(Factored::lu_transposed, lu, b, order);
}

void add_spectra(Workload& w, int64_t items, int64_t m, int64_t n, DType dtype) {
  w.magnitude = 1 + static_cast<double>(m) / 2;
  const View tall = dominant_matrices(w, {items, m, n}, dtype);
  const auto array = [&](int64_t rows, int64_t columns) {
    return w.array({items, rows, columns}, dtype);
  };
  w.add({Qr{}, dtype}, {tall}, {array(m, n), array(n, n)});
  w.add({Qr{}, dtype}, {tall.transposed()}, {array(n, n), array(n, m)});
  w.add({Eigh{}, dtype}, {tall.slice(1, 0, n)}, {w.array({items, n}, dtype), array(n, n)});
  w.add({Svd{}, dtype}, {tall}, {w.array({items, n}, dtype), array(n, n), array(n, m)});
}

}  // namespace

void add_linalg_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, auto build, auto... sizes) {
    cases.push_back({name, [=](Workload& w) { build(w, sizes...); }});
  };
  add("systems_by_threads", add_systems, 300, 3, 2, f32);
  add("systems_by_warps", add_systems, 11, 7, 1, f64);
  add("systems_by_blocks", add_systems, 2, 45, 19, f32);
  add("large_systems", add_systems, 2, 180, 1, f64);
  add("spectra_by_threads", add_spectra, 300, 4, 3, f64);
  add("spectra_by_warps", add_spectra, 11, 9, 7, f32);
  add("spectra_by_blocks", add_spectra, 2, 40, 30, f32);
  add("large_spectra", add_spectra, 2, 150, 130, f64);
  cases.push_back({"squarings", [](Workload& w) {
                     w.magnitude = 1000;
                     for (const int64_t n : {3, 20, 70}) {
                       const View counts = w.array({3, 1, 1}, f64);
                       for (const int count : {0, 1, 2}) w.set(counts, count, count);
                       w.add({Squarings{}, f64}, {w.array({3, n, n}, f64).transposed(), counts},
                             {w.array({3, n, n}, f64)});
                     }
                   }});
  cases.push_back(
      {"a_loop_of_solves", [](Workload& w) {
         w.turns = 9;
         for (const int64_t n : {3, 6}) {
           if (n != 3) w.next_stage();
           View a = dominant_matrices(w, {9, n, n}, f32);
           a.layout = Layout({9, 1, n, n});
           const View x = w.array({9, 1, n, 1});
           const View l = w.array({1, n, n});
           w.add({Cholesky{}, f32}, {a.row(0)}, {l});
           w.next_stage();
           w.add({Solve{Factored::cholesky}, f32}, {l, w.array({1, n, 1}), {}}, {x.row(0)});
         }
       }});
}

}  // namespace tapewind::test
