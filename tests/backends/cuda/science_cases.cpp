// Special functions, linear scans, distances and Fourier transforms.
#include "core/instructions/term.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

// Every kind. With an `offset`, its real samples are not aligned.
void add_transforms(Workload& w, DType dtype, int64_t items, int64_t length, int64_t offset = 0) {
  using detail::Fourier;
  const auto whole = [&] { return w.array({items, length}, dtype); };
  const auto half = [&] { return w.array({items, length / 2 + 1}, dtype); };
  const auto samples = [&] {
    return w.array({items + offset, length}, dtype).slice(0, offset, items);
  };
  const bool normalises = dtype == f32;
  w.add({Fourier{Fourier::Kind::forward, normalises}, dtype}, {whole(), whole()},
        {whole(), whole()});
  w.add({Fourier{Fourier::Kind::backward, true}, dtype}, {whole(), whole()}, {whole(), whole()});
  w.add({Fourier{Fourier::Kind::from_real, normalises}, dtype}, {samples()}, {half(), half()});
  w.add({Fourier{Fourier::Kind::to_real, normalises}, dtype}, {half(), half()}, {samples()});
}

}  // namespace

void add_science_cases(std::vector<Case>& cases) {
  using namespace detail;
  cases.push_back({"science_functions", [](Workload& w) {
                     const Formula& special = formula([](Term a, Term b) {
                       return std::array{lgamma(a + 2), polygamma(0, a / 4 - 0.5),
                                         polygamma(2, a + 2), remainder(a, b)};
                     });
                     for (const DType dtype : {f32, f64}) {
                       const auto array = [&] { return w.array({999}, dtype); };
                       w.add({Map{}, dtype, &special}, {array(), array()},
                             {array(), array(), array(), array()});
                     }
                     const auto whole = [&] { return w.array({999}, DType::int64, 9); };
                     w.add({Map{}, DType::int64,
                            &formula([](Term a, Term b) { return remainder(a - 4, b - 4); })},
                           {whole(), whole()}, {whole()});
                   }});
  cases.push_back({"science_linear_scans", [](Workload& w) {
                     const auto scan = [&](const Shape& shape, DType dtype, bool has_terms,
                                           bool reverse) {
                       w.add({LinearScan{reverse}, dtype},
                             {w.array(shape, dtype), has_terms ? w.array(shape, dtype) : View()},
                             {w.array(shape, dtype)});
                     };
                     scan({300, 7, 1}, f32, false, false);
                     scan({2, 9001, 1}, f32, true, true);
                     scan({2, 500, 40}, f64, true, false);
                     scan({3, 5000, 2}, DType::int64, true, false);
                   }});
  cases.push_back({"science_distances", [](Workload& w) {
                     const View points = w.array({2, 131, 19});
                     w.add({Distances{}, f32}, {points, points}, {w.array({2, 131, 131})});
                     w.add({Distances{}, f64}, {w.array({1, 3, 2}, f64), w.array({1, 70, 2}, f64)},
                           {w.array({1, 3, 70}, f64)});
                   }});
  cases.push_back({"science_small_transforms", [](Workload& w) {
                     add_transforms(w, f32, 5, 100);
                     add_transforms(w, f64, 37, 7);
                   }});
  cases.push_back({"science_cufft", [](Workload& w) {
                     add_transforms(w, f32, 3, 1031, 1);
                     add_transforms(w, f64, 2, 2048);
                   }});
}

}  // namespace tapewind::test
