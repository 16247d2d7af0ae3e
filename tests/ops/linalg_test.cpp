// Linear algebra at the sizes of every algorithm, on hard matrices, and on those that will not do.
#include <cfloat>
#include <cmath>

#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

using namespace linalg;

constexpr DType f32 = DType::float32;
constexpr DType f64 = DType::float64;

Tensor exact(const Tensor& x) { return x.detach().to(cpu()).to(f64); }
Tensor exact_product(const Tensor& a, const Tensor& b) { return matmul(exact(a), exact(b)); }
Tensor identity_like(const Tensor& x) { return expand(eye(x.size(-1), {f64}), x.shape()); }

// What a stable algorithm may be off by, as a share of the greatest element.
double stable(const Tensor& a) {
  const auto side = static_cast<double>(std::max(a.size(-2), a.size(-1)));
  return (a.dtype() == f32 ? FLT_EPSILON : DBL_EPSILON) * 8 * (side + 2);
}

::testing::AssertionResult is_orthonormal(const Tensor& columns, double share) {
  const Tensor gram = exact_product(columns.mT(), columns);
  return is_close(gram, identity_like(gram), share);
}

bool is_ascending(const Tensor& x) {
  return all(slice(x, -1, 1, x.size(-1)) >= slice(x, -1, 0, -1)).item<bool>();
}

// n by n, with these eigenvalues.
Tensor with_spectrum(const Tensor& values) {
  const Tensor q = qr(randn({values.numel(), values.numel()}, {f64})).q;
  return matmul(q * values, q.mT());
}

// Symmetric ones that try the iterations and their deflation.
Tensors hard_matrices(int64_t n) {
  const Tensor steps = arange(n, {f64});
  const Tensor neighbours = eq(abs(steps - unsqueeze(steps, 1)), 1).to(f64);
  const Tensor low_rank = randn({n, n / 3 + 1}, {f64});
  return {zeros({n, n}, {f64}),
          eye(n, {f64}),
          ones({n, n}, {f64}),
          neighbours,
          neighbours + diag_embed(abs(steps - n / 2)),  // Wilkinson's
          1 / (steps + unsqueeze(steps, 1) + 1),        // Hilbert's
          matmul(low_rank, low_rank.mT()),
          with_spectrum(floor(steps * 3 / n) - 1),
          with_spectrum(1 + steps * 1e-7),
          with_spectrum(1 + steps * 1e-15),
          with_spectrum(pow(10, -20 * steps / n)),
          with_spectrum(steps) * 1e30,
          with_spectrum(steps) * 1e-30};
}

class Linalg : public Fixture, public ::testing::WithParamInterface<Place> {
 protected:
  void SetUp() override { enter(GetParam()); }

  // In both types, on the test's device.
  void for_each_of(const Tensors& matrices, const std::function<void(const Tensor&)>& check) const {
    for (std::size_t i = 0; i < matrices.size(); ++i) {
      for (const DType dtype : {f32, f64}) {
        SCOPED_TRACE("matrix " + std::to_string(i) + ", " + to_string(matrices[i].shape()) + " " +
                     to_string(dtype));
        check(matrices[i].to(dtype).to(device()));
      }
    }
  }
  static Tensors random(std::initializer_list<Shape> shapes) {
    Tensors matrices;
    for (const Shape& shape : shapes) matrices.push_back(randn(shape, {f64}));
    return matrices;
  }
  static Tensors squares() {
    return random({{600, 2, 2},
                   {3, 4, 4},
                   {9, 7, 7},
                   {19, 16, 16},
                   {13, 13},
                   {3, 33, 33},
                   {97, 97},
                   {2, 200, 200}});
  }
  static Tensors oblongs() {
    return random({{5, 4, 2}, {5, 3, 9}, {300, 1}, {1, 300}, {40, 37}, {2, 21, 50}, {530, 110}});
  }
};
INSTANTIATE_TEST_SUITE_P(On, Linalg, ::testing::ValuesIn(all_devices()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Linalg, CholeskyFactorsTheLowerTriangle) {
  for_each_of(squares(), [](const Tensor& x) {
    const Tensor a = matmul(x, x.mT()) + identity_like(x).to(x.dtype()).to(x.device());
    const Tensor l = cholesky(tril(a) + triu(full_like(a, not_a_number), 1));
    EXPECT_TRUE(matches(l, tril(l), 0));
    EXPECT_TRUE(is_close(exact_product(l, l.mT()), exact(a), stable(a)));
    const Tensor b = slice(x, -1, 0, 2);
    const Tensor solution = cholesky_solve(b, l + triu(full_like(a, not_a_number), 1));
    EXPECT_TRUE(is_close(exact_product(a, solution), exact(b), stable(a) * 8));
  });
}

TEST_P(Linalg, SolutionsLeaveSmallResiduals) {
  Tensors matrices = squares();
  matrices.push_back(with_spectrum(pow(10, -linspace(0, 5, 60, {f64}))));
  for_each_of(matrices, [](const Tensor& a) {
    const auto expect_solved = [&](const Tensor& matrix, const Tensor& x, const Tensor& b) {
      const Tensor scale = amax(exact_product(abs(matrix), abs(x)), {-2, -1}, true);
      const Tensor residual = (exact_product(matrix, x) - exact(b)) / scale;
      EXPECT_LT(max(abs(residual)).item<double>(), stable(a));
    };
    expect_solved(a, inv(a), identity_like(a));
    for (const int64_t columns : {1, 3, 150}) {
      Shape shape = a.shape();
      shape.back() = columns;
      const Tensor b = randn(shape, {a.dtype(), a.device()});
      expect_solved(a, solve(a, b), b);
      Tensor zero = zeros_like(b).set_requires_grad();
      solve(a, zero).backward(b);
      expect_solved(a.mT(), zero.grad(), b);
      const Tensor heavy = a + diag_embed(sign(diagonal(a)) * 8);
      for (const Tensor& t : {heavy, heavy.mT()}) {
        expect_solved(tril(t), solve_triangular(t, b), b);
        expect_solved(triu(t), solve_triangular(t, b, {.upper = true}), b);
      }
    }
  });
}

TEST_P(Linalg, DeterminantsAreTheProductsOfEigenvalues) {
  for (const int64_t n : {2, 9, 41, 150}) {
    const Tensor spectrum = exp(randn({n}, {f64}) / 4) * sign(randn({n}, {f64}));
    for_each_of({with_spectrum(spectrum)}, [&](const Tensor& a) {
      const Slogdet parts = slogdet(a);
      EXPECT_TRUE(is_close(det(a), prod(spectrum), stable(a)));
      EXPECT_TRUE(is_close(parts.sign * exp(parts.logabsdet), prod(spectrum), stable(a)));
    });
  }
  EXPECT_TRUE(near(slogdet(eye(200, on_device()) * 1e10).logabsdet, {200 * std::log(1e10)}));
}

TEST_P(Linalg, ASmallMatrixGivesTheSameBitsAloneAndInACrowd) {
  for_each_of(random({{37, 3, 3}, {37, 5, 5}}), [](const Tensor& a) {
    const Tensor gram = matmul(a, a.mT()) + eye(a.size(-1), {a.dtype(), a.device()});
    const Tensor b = slice(a, -1, 0, 2);
    for (const int64_t i : {0, 20, 36}) {
      EXPECT_TRUE(matches(cholesky(gram)[i], cholesky(gram[i]), 0));
      EXPECT_TRUE(matches(inv(a)[i], inv(a[i]), 0));
      EXPECT_TRUE(matches(solve(a.mT(), b)[i], solve(a[i].mT(), b[i]), 0));
    }
  });
}

TEST_P(Linalg, QrHasOrthonormalColumns) {
  for (const Tensors& matrices : {squares(), oblongs(), hard_matrices(6), hard_matrices(70)}) {
    for_each_of(matrices, [](const Tensor& a) {
      const auto [q, r] = qr(a);
      EXPECT_TRUE(is_orthonormal(q, stable(a)));
      EXPECT_TRUE(matches(r, triu(r), 0));
      EXPECT_TRUE(is_close(exact_product(q, r), exact(a), stable(a)));
    });
  }
}

TEST_P(Linalg, EighDiagonalisesTheLowerTriangle) {
  for (const Tensors& matrices :
       {squares(), hard_matrices(3), hard_matrices(11), hard_matrices(21), hard_matrices(130)}) {
    for_each_of(matrices, [](const Tensor& x) {
      const auto [values, vectors] = eigh(tril(x) + triu(full_like(x, not_a_number), 1));
      EXPECT_TRUE(is_ascending(values));
      EXPECT_TRUE(is_orthonormal(vectors, stable(x)));
      EXPECT_TRUE(is_close(exact_product(vectors * unsqueeze(values, -2), vectors.mT()),
                           exact(tril(x) + tril(x, -1).mT()), stable(x)));
      EXPECT_TRUE(all(amax(vectors, -2) >= 0.99 * amax(-vectors, -2)).item<bool>());
    });
  }
}

// What each reflection leaves of these is a rounding of the last, until that underflows.
TEST_P(Linalg, EighOfFewDistinctElementsHasOrthonormalVectors) {
  Tensors matrices;
  for (const int64_t n : {51, 55, 66, 72, 89, 100}) {
    const Tensor side = arange(n) < n / 2;
    matrices.insert(matrices.end(), {ones({n, n}, {f64}), full({n, n}, 0.7, {f64}),
                                     ne(side, unsqueeze(side, 1)).to(f64)});
  }
  for_each_of(matrices,
              [](const Tensor& x) { EXPECT_TRUE(is_orthonormal(eigh(x).vectors, stable(x))); });
}

TEST_P(Linalg, SvdHasOrthonormalFactors) {
  const Tensors lopsided{triu(ones({50, 50}, {f64}), 1), ones({90, 20}, {f64}),
                         zeros({5, 3}, {f64})};
  for (const Tensors& matrices : {squares(), oblongs(), lopsided, hard_matrices(3),
                                  hard_matrices(11), hard_matrices(21), hard_matrices(130)}) {
    for_each_of(matrices, [](const Tensor& a) {
      const auto [u, s, vh] = svd(a);
      EXPECT_TRUE(is_ascending(-s) && all(s >= 0).item<bool>());
      EXPECT_TRUE(is_orthonormal(u, stable(a)));
      EXPECT_TRUE(is_orthonormal(vh.mT(), stable(a)));
      EXPECT_TRUE(is_close(exact_product(u * unsqueeze(s, -2), vh), exact(a), stable(a)));
    });
  }
}

TEST_P(Linalg, LeastSquaresAreShortestWhereTheRankIsShort) {
  for (const auto& [m, n, rank] : {std::array{5, 3, 2}, {3, 6, 1}, {90, 40, 17}, {30, 70, 30}}) {
    const Tensor u = qr(randn({m, rank}, {f64})).q;
    const Tensor v = qr(randn({n, rank}, {f64})).q;
    const Tensor s = 1 + rand({rank}, {f64});
    const Tensor truth = matmul(v / s, u.mT());
    const Tensor b = randn({m}, {f64});
    for_each_of({matmul(u * s, v.mT())}, [&](const Tensor& a) {
      EXPECT_TRUE(is_close(pinv(a), truth, stable(a)));
      EXPECT_TRUE(
          is_close(lstsq(a, b.to(a.dtype()).to(device())), matmul(truth, b), 4 * stable(a)));
    });
  }
  EXPECT_TRUE(near(pinv(zeros({1, 2}, on_device())), {0, 0}));
}

TEST_P(Linalg, RankDeficientMatricesHaveDerivativesThatKeepTheRank) {
  const Tensors parts{randn({4, 2}, on_device(f64)).set_requires_grad(),
                      randn({2, 3}, on_device(f64)).set_requires_grad(),
                      randn({4}, on_device(f64)).set_requires_grad()};
  const auto both = [](const Tensors& in) {
    const Tensor a = matmul(in[0], in[1]);
    return cat({lstsq(a, in[2]), flatten(pinv(a)), flatten(pinv(a.mT()))});
  };
  EXPECT_NO_THROW(gradcheck(both, parts, {.order = 2}));
}

TEST_P(Linalg, AllFactorsAtOnceHaveThirdDerivatives) {
  const auto everything = [](const Tensors& in) {
    const Tensor gram = matmul(in[0].mT(), in[0]);
    const Qr orthogonal = qr(in[0].mT());
    const Svd singular = svd(in[0]);
    const Eigh symmetric = eigh(gram);
    const Tensor total = sum(matmul(orthogonal.q, sin(orthogonal.r))) +
                         sum(matmul(singular.u * sin(singular.s), singular.vh)) +
                         sum(symmetric.vectors * sin(symmetric.values)) + det(gram) +
                         sum(cholesky_solve(sin(gram), cholesky(gram))) + sum(matrix_exp(-gram));
    return grad(total, in, {.create_graph = true})[0];
  };
  EXPECT_NO_THROW(
      gradcheck(everything, {leaf({1, 0.3, -0.2, 0.6, 0.5, 0.1}, {3, 2}, f64)}, {.order = 2}));
}

TEST_P(Linalg, TheExponentialFollowsTheSpectrum) {
  for (const int64_t n : {2, 6, 70}) {
    const Tensor q = qr(randn({3, n, n}, {f64})).q;
    // Each needs another number of squarings.
    const Tensor spectra =
        (rand({3, 1, n}, {f64}) - 0.5) * tensor({0.1, 3.0, 9.0}, {3, 1, 1}, {f64});
    for_each_of({matmul(q * spectra, q.mT())}, [&](const Tensor& a) {
      const Tensor found = matrix_exp(a);
      for (int i = 0; i < 3; ++i) {
        EXPECT_TRUE(is_close(found[i], matmul(q[i] * exp(spectra[i]), q[i].mT()), 2 * stable(a)));
      }
    });
  }
  EXPECT_TRUE(near(matrix_exp(values({0, 1e6, 0, 0}, {2, 2})), {1, 1e6, 0, 1}));
  EXPECT_TRUE(near(matrix_exp(values({-1e12, 0, -1e20}, {3, 1, 1})), {0, 1, not_a_number}));
}

TEST_P(Linalg, SingularMatricesHaveCofactors) {
  for (const DType dtype : {f32, f64}) {
    const Tensor a = leaf({1, 2, 2, 4, 0, 0, 0, 0, 0, 1, 0, 0}, {3, 2, 2}, dtype);
    EXPECT_TRUE(near(det(a), {0, 0, 0}, 0));
    EXPECT_TRUE(near(grad(sum(det(a)), {a})[0], {4, -2, -2, 1, 0, 0, 0, 0, 0, 0, -1, 0}));
    EXPECT_TRUE(near(slogdet(a).sign, {0, 0, 0}, 0));
    EXPECT_TRUE(near(slogdet(a).logabsdet, {-inf, -inf, -inf}));
  }
}

TEST_P(Linalg, EqualEigenvaluesLeaveOnlyTheValuesAGradient) {
  const Tensor a = leaf({2, 0, 0, 2}, {2, 2});
  EXPECT_TRUE(near(grad(sum(log(eigh(a).values)), {a})[0], {0.5, 0, 0, 0.5}));
  EXPECT_TRUE(near(grad(sum(svd(a).s), {a})[0], {1, 0, 0, 1}));
  EXPECT_FALSE(all(isfinite(grad(sum(eigh(a).vectors), {a})[0])).item<bool>());
}

TEST_P(Linalg, GradientsThroughOneTriangleAreSymmetric) {
  const Tensor a = leaf({4, 100, 2, 5}, {2, 2});
  EXPECT_TRUE(near(grad(cholesky(a)[1][0], {a})[0], {-0.125, 0.25, 0.25, 0}));
  const Tensor b = leaf({1, 100, 2, 1}, {2, 2});
  EXPECT_TRUE(near(grad(eigh(b).values[1], {b})[0], {0.5, 0.5, 0.5, 0.5}));
}

TEST_P(Linalg, WhatIsNotFiniteSpoilsOnlyItsOwnMatrix) {
  for (const int64_t n : {3, 9, 150}) {
    for (const double bad : {not_a_number, inf}) {
      const Tensor good = eye(n, on_device());
      const Tensor a = stack({good + tril(full_like(good, bad), 1 - n), good});
      for (const Tensor& result :
           {eigh(a).values, eigh(a).vectors, svd(a).s, svd(a).u, pinv(a), matrix_exp(a)}) {
        EXPECT_TRUE(all(isnan(result[0])).item<bool>());
        EXPECT_TRUE(all(isfinite(result[1])).item<bool>());
      }
      EXPECT_FALSE(all(isfinite(qr(a).r[0])).item<bool>());
      EXPECT_TRUE(near(det(a)[1], {1}));
    }
  }
}

TEST_P(Linalg, AMatrixThatWillNotDoIsNamed) {
  for (const int64_t n : {2, 9, 40, 300}) {
    const Tensor good = eye(n, on_device());
    const Tensor a = stack({good, good, diag_embed(ne(arange(n, on_device()), 1).to(f32))});
    const Tensor b = ones({n}, on_device());
    const auto expect_refusal = [](const std::string& words, const std::function<Tensor()>& call) {
      EXPECT_TRUE(refuses([&] { call().to_vector<float>(); }, words));
    };
    const std::string singular = ": the matrix at batch index 2 is singular; pivot 1 is zero";
    expect_refusal(
        "cholesky: the matrix at batch index 2 is not positive definite; its leading 2 by 2",
        [&] { return cholesky(a); });
    expect_refusal("not positive definite", [&] { return cholesky(good * not_a_number); });
    expect_refusal("inv" + singular, [&] { return inv(a); });
    expect_refusal("solve" + singular, [&] { return solve(a, b); });
    expect_refusal("solve_triangular" + singular, [&] { return solve_triangular(a, b); });
    expect_refusal("cholesky_solve" + singular, [&] { return cholesky_solve(b, a); });
  }
}

TEST_P(Linalg, WeightsSurviveAFaultInAFusedStep) {
  Tensor weight = leaf({2, 0, 0, 2}, {2, 2});
  optim::SGD optimizer({weight}, {.lr = 0.01});
  const auto step = [&](double shift) {
    fused([&] { optimizer.minimize(sum(cholesky(weight + shift * eye(2, on_device())))); });
    synchronize(device());
  };
  for (int i = 0; i < 4; ++i) step(1);
  const std::vector<double> before = weight.to_vector<double>();
  EXPECT_TRUE(refuses([&] { step(-5); }, "not positive definite"));
  EXPECT_TRUE(near(weight, before, 0));
  step(1);
  EXPECT_FALSE(near(weight, before, 0));
}

TEST_P(Linalg, AKalmanFilterIsTheSameInsideFused) {
  const Tensor motion = (eye(4, on_device()) + randn({4, 4}, on_device()) / 20).set_requires_grad();
  const Tensor sensor = randn({2, 4}, on_device());
  const Tensor seen = randn({60, 2}, on_device());
  const auto gradient = [&] {
    Tensor state = zeros({4}, on_device());
    Tensor spread = eye(4, on_device());
    Tensor loss = zeros({}, on_device());
    for (int64_t t = 0; t < seen.size(0); ++t) {
      state = matmul(motion, state);
      spread = matmul(matmul(motion, spread), motion.mT()) + eye(4, on_device());
      const Tensor shared = matmul(sensor, spread);
      const Tensor l = cholesky(matmul(shared, sensor.mT()) + eye(2, on_device()));
      const Tensor miss = seen[t] - matmul(sensor, state);
      const Tensor weighted = cholesky_solve(miss, l);
      loss = loss + sum(miss * weighted) / 2 + sum(log(diagonal(l)));
      state = state + matmul(shared.mT(), weighted);
      spread = spread - matmul(shared.mT(), cholesky_solve(shared, l));
    }
    return grad(loss, {motion})[0];
  };
  const Tensor eager = exact(gradient());
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(is_close(fused(gradient), eager, 1e-4));
}

TEST_P(Linalg, AutocastLeavesItAlone) {
  const Tensor a = randn({3, 3}, on_device()).set_requires_grad();
  const auto outcome = [&] {
    const Tensor total = sum(matrix_exp(a)) + sum(pinv(a)) + sum(lstsq(a, a[0])) + sum(inv(a));
    return grad(total, {a})[0] + total.detach();
  };
  const Tensor plain = outcome();
  const Autocast autocast(DType::bfloat16);
  EXPECT_TRUE(matches(outcome(), plain, 0));
}

}  // namespace
}  // namespace tapewind::test
