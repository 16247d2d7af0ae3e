// What the norm layers are made of.
#include "core/instructions/term.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {

void add_norm_cases(std::vector<Case>& cases) {
  using namespace detail;
  cases.push_back(
      {"row_norm", [](Workload& w) {
         const Formula& affine = formula([](Term z, Term a, Term b) { return z * a + b; });
         for (const auto& [dtype, rows, length] :
              {std::tuple(f32, 37, 768), {f64, 300, 7}, {DType::bfloat16, 3, 4096}}) {
           const DType compute = compute_type(dtype);
           const RowNorm norm{.centres = dtype != f64};
           const View x = w.array({rows, length}, dtype);
           const View weight = w.array({length}, compute);
           w.add({norm, compute, &affine}, {x, 0.5, 0.01, weight, 2},
                 {w.array({rows, length}, compute)});
           w.add({RowNormBackward{norm}, compute, &addition_formula()},
                 {x, 0.5, 0.01, w.array({rows, length}, dtype), dtype == f64 ? View() : weight, x},
                 {w.array({rows, length}, compute), w.array({length}, compute),
                  w.array({length}, compute)});
         }
       }});
  cases.push_back(
      {"map_reduce", [](Workload& w) {
         w.draws_sixteenths = true;
         const Formula& moments = formula([](Term x, Term mean) {
           return std::array{x - mean, (x - mean) * x};
         });
         const View planes = w.array({9, 12, 20, 22});
         View pixels = w.array({9, 20, 22, 12}, DType::bfloat16);
         pixels.layout = with_channels_second(pixels.layout);
         for (const View& images : {planes, pixels}) {
           w.add({MapReduce{{Reduce::Kind::sum, 0b1101}}, f64, &moments},
                 {images, w.array({12, 1, 1})}, {w.array({12}, f64), w.array({12}, f64)});
         }
         w.add({MapReduce{{Reduce::Kind::min, 0b10}}, f32, &moments}, {w.array({500, 33}), 0.5},
               {w.array({500}), w.array({500})});
         w.add({Reduce{Reduce::Kind::sum, 1}, f32, &addition_formula()},
               {w.array({4100, 256}, DType::float16), w.array({256})}, {w.array({256})});
         w.add({Reduce{Reduce::Kind::argmin, 1}, f32}, {w.array({9000, 3})},
               {w.array({3}, DType::int64)});
       }});
}

}  // namespace tapewind::test
