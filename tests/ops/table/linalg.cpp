// Factorisations and systems. Each row first gives its matrices a good condition at every scale.
#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

using namespace linalg;

// Weights that favour the diagonal, and keep its elements apart.
Tensor dominant(const Tensor& x) {
  if (x.ndim() < 2) return x;
  const Tensor rows = unsqueeze(arange(x.size(-2), {.device = x.device()}), 1);
  const Tensor columns = arange(x.size(-1), {.device = x.device()});
  const double rest = 1.0 / static_cast<double>(x.size(-2) + x.size(-1) + 1);
  return x *
         where(eq(rows, columns), rows + 1, where(rows < columns, rest, -2 * rest)).to(x.dtype());
}

// With rows to swap.
Tensor regular(const Tensor& x) { return x.ndim() < 2 ? x : flip(dominant(x), -2); }

Tensor symmetric(const Tensor& x) {
  const Tensor y = dominant(x);
  return x.ndim() < 2 || x.size(-1) != x.size(-2) ? y : y + y.mT();
}

// Rounding must not decide which way a vector points, nor PyTorch's conventions.
Tensor up_to_sign(const Tensor& x) { return x * x; }

Arg about_1(const Index& shape) { return {shape, 0.95, 1.05}; }

std::vector<Sample> alone(std::initializer_list<Index> shapes) {
  std::vector<Sample> samples;
  for (const Index& shape : shapes) samples.push_back({about_1(shape)});
  return samples;
}

}  // namespace

// A row's call, in which `in` names the inputs.
#define LINALG(...) [](const Tensors& in) -> Tensor { return __VA_ARGS__; }

Rows linalg_rows() {
  Rows rows;
  std::vector<Sample> small;
  std::vector<Sample> large;
  std::vector<BadSample> bad;
  const auto add = [&](const char* name, const Call& call) {
    rows.push_back({name, call, nullptr, small, bad, large});
    if (!rows.back().name.starts_with("linalg_")) return;
    for (const char* orthogonal : {"eigh", "qr", "svd", "pinv", "lstsq"}) {
      if (rows.back().name.find(orthogonal) == std::string::npos) continue;
      rows.back().onnx_refusal = "has no ONNX form";
    }
    rows.back().takes_halves = false;
  };

  small = {{of({2, 3, 4})}, {of({3, 2})}, {of({0, 2})}};
  large = {{of({3, 67, 31})}};
  bad = {{{of({3})}, "needs two axes"}};
  add("mT", LINALG(in[0].mT()));
  add("diagonal", LINALG(diagonal(in[0])));
  bad = {{{of({})}, "has no axes"}};
  large = {{of({5, 31})}};
  add("diag_embed", LINALG(diag_embed(in[0])));

  small = alone({{2, 3, 3}, {1, 1}, {2, 1, 2, 2}, {5, 5}, {0, 2, 2}, {2, 0, 0}});
  large = alone({{70, 4, 4}, {2, 23, 23}});
  bad = {{{of({3})}, "needs two axes"}, {{of({2, 3})}, "must be square"}};
  add("linalg_cholesky", LINALG(cholesky(symmetric(in[0]))));
  add("linalg_inv", LINALG(inv(regular(in[0]))));
  add("linalg_slogdet", LINALG([](const Slogdet& parts) {
        return parts.sign * parts.logabsdet;
      }(slogdet(regular(in[0])))));
  add("linalg_eigh_values", LINALG(eigh(symmetric(in[0])).values));
  large = alone({{70, 4, 4}, {2, 13, 13}});
  add("linalg_eigh_vectors", LINALG(up_to_sign(eigh(symmetric(in[0])).vectors)));
  large = alone({{70, 4, 4}});
  add("linalg_det", LINALG(det(regular(in[0]))));
  small = {{of({2, 2, 2})}, {of({3, 3})}, {of({1, 1})}, {of({0, 2, 2})}, {of({0, 0})}};
  large = {{Arg{{70, 4, 4}, -0.5, 0.5}}, {Arg{{23, 23}, -0.2, 0.2}}};
  add("linalg_matrix_exp", LINALG(matrix_exp(in[0])));

  small = alone({{2, 3, 2}, {2, 4}, {3, 3}, {1, 1}, {0, 2, 3}, {3, 0}});
  large = alone({{70, 4, 3}, {19, 13}, {13, 19}});
  bad = {{{of({3})}, "needs two axes"}};
  add("linalg_qr_q", LINALG(qr(dominant(in[0])).q));
  add("linalg_qr_r", LINALG(qr(dominant(in[0])).r));
  add("linalg_svd_u", LINALG(up_to_sign(svd(dominant(in[0])).u)));
  add("linalg_svd_s", LINALG(svd(dominant(in[0])).s));
  add("linalg_svd_vh", LINALG(up_to_sign(svd(dominant(in[0])).vh)));
  add("linalg_pinv", LINALG(pinv(dominant(in[0]))));

  small = {{about_1({2, 3, 3}), of({2, 3, 2})},    {about_1({3, 3}), of({3})},
           {about_1({2, 3, 3}), of({2, 3})},       {about_1({2, 2}), of({3, 2, 1})},
           {about_1({2, 1, 2, 2}), of({3, 2, 2})}, {about_1({2, 2, 2}), of({2})},
           {about_1({0, 0}), of({0, 2})},          {about_1({2, 2}), of({2, 0})}};
  large = {{about_1({70, 4, 4}), of({4, 5})},
           {about_1({37, 37}), of({37, 3})},
           {about_1({2, 37, 37}), of({37})}};
  bad = {{{of({2, 3}), of({2})}, "must be square"},
         {{of({3, 3}), of({2, 3})}, "b must be [..., 3, k] or [3]"},
         {{of({2, 3, 3}), of({4, 3, 1})}, "do not broadcast"},
         {{of({3, 3}), indices({3}, 2)}, "int64"}};
  add("linalg_solve", LINALG(solve(regular(in[0]), in[1])));
  add("linalg_solve_lower", LINALG(solve_triangular(dominant(in[0]), in[1])));
  add("linalg_solve_upper", LINALG(solve_triangular(dominant(in[0]), in[1], {.upper = true})));
  add("linalg_cholesky_solve", LINALG(cholesky_solve(in[1], dominant(in[0]))));
  small.insert(small.begin(), {{about_1({2, 4, 2}), of({2, 4, 3})}, {about_1({2, 3}), of({2})}});
  large = {{about_1({70, 4, 3}), of({4, 5})}, {about_1({37, 11}), of({37, 3})}};
  bad.erase(bad.begin());
  add("linalg_lstsq", LINALG(lstsq(dominant(in[0]), in[1])));
  return rows;
}

}  // namespace tapewind::test
