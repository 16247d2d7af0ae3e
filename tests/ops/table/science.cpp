// Special functions, geometry, subscripts, complex numbers and Fourier transforms.
#include <complex>
#include <numbers>

#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

Row function_within(const std::string& name, Tensor (*op)(const Tensor&), double (*scalar)(double),
                    double low, double high) {
  return {.name = name,
          .call = [op](const Tensors& in) { return op(in[0]); },
          .reference =
              [scalar](const Arrays& in) {
                return Array::build(in[0].shape,
                                    [&](const Index& i) { return scalar(in[0].at(i)); });
              },
          .samples = {{{{2, 3}, low, high}}, {{{}, low, high}}, {of({0, 3})}},
          .large = {{{{67, 131}, low, high}}}};
}

void add_special_functions(Rows& rows) {
  rows.push_back(function_within("tan", tan, std::tan, -1.3, 1.3));
  rows.push_back(function_within("asin", asin, std::asin, -0.95, 0.95));
  rows.push_back(function_within("acos", acos, std::acos, -0.95, 0.95));
  rows.push_back(function_within("atan", atan, std::atan, -4, 4));
  rows.push_back(function_within("sinh", sinh, std::sinh, -3, 3));
  rows.push_back(function_within("cosh", cosh, std::cosh, -3, 3));
  rows.push_back(function_within("lgamma", lgamma, std::lgamma, 0.2, 3.9));
  rows.back().samples.push_back({{{4}, -2.8, -2.2}});
  rows.push_back(
      {.name = "remainder",
       .call = [](const Tensors& in) { return remainder(in[0], in[1]); },
       .reference =
           [](const Arrays& in) {
             return Array::build(broadcast_shapes(in[0].shape, in[1].shape), [&](const Index& i) {
               return in[0].at(i) - in[1].at(i) * std::floor(in[0].at(i) / in[1].at(i));
             });
           },
       .samples = {{of({2, 3}), positive({2, 3})}, {of({2, 1}), {{3}, -1, -0.3}}},
       .bad = {{{of({2, 3}), of({2})}, "do not broadcast"}},
       .large = {{of({5, 131}), positive({131})}}});
  rows.push_back(function_within(
      "remainder_number", [](const Tensor& x) { return remainder(x, -0.75); },
      [](double x) { return x + 0.75 * std::floor(x / -0.75); }, -2, 2));
}

void add_vector_functions(Rows& rows) {
  rows.push_back({.name = "cumprod",
                  .call = [](const Tensors& in) { return cumprod(in[0], 1); },
                  .reference =
                      [](const Arrays& in) {
                        return Array::build(in[0].shape, [&](const Index& i) {
                          double product = 1;
                          for (int64_t k = 0; k <= i[1]; ++k)
                            product *= in[0].at(replaced(i, 1, k));
                          return product;
                        });
                      },
                  .samples = {{of({2, 4})}, {of({2, 3, 2})}, {of({3, 1})}, {of({2, 0})}},
                  .bad = {{{of({3})}, "axis 1 is out of range"}},
                  .large = {{{{3, 30, 70}, 0.8, 1.2}}, {{{90, 37}, 0.8, 1.2}}}});
  rows.push_back({.name = "cumprod_with_zeros",
                  .call = [](const Tensors& in) { return cumprod(where(in[1], in[0], 0), -1); },
                  .reference = nullptr,
                  .samples = {{of({4, 5}), {{4, 5}, 0.7, 2, Arg::Kind::mask}}}});
  rows.push_back({.name = "roll",
                  .call = [](const Tensors& in) { return roll(in[0], -5, 0); },
                  .reference =
                      [](const Arrays& in) {
                        return Array::build(in[0].shape, [&](const Index& i) {
                          return in[0].at(replaced(i, 0, (i[0] + 5) % in[0].shape[0]));
                        });
                      },
                  .samples = {{of({3, 2})}, {of({5})}, {of({7})}, {of({0, 2})}},
                  .large = {{of({67, 131})}}});
  rows.push_back(
      {.name = "cross",
       .call = [](const Tensors& in) { return cross(in[0], in[1]); },
       .reference =
           [](const Arrays& in) {
             return Array::build(broadcast_shapes(in[0].shape, in[1].shape), [&](const Index& i) {
               const auto at = [&](int input, int turn) {
                 return in[input].at(replaced(i, i.size() - 1, (i.back() + turn) % 3));
               };
               return at(0, 1) * at(1, 2) - at(0, 2) * at(1, 1);
             });
           },
       .samples = {{of({2, 3}), of({2, 3})}, {of({3}), of({2, 1, 3})}, {of({0, 3}), of({3})}},
       .bad = {{{of({2}), of({2})}, "must be [..., 3]"},
               {{of({2, 3}), of({4, 3})}, "do not broadcast"}},
       .large = {{of({500, 3}), of({500, 3})}}});
  rows.push_back({.name = "cdist",
                  .call = [](const Tensors& in) { return cdist(in[0], in[1]); },
                  .reference = nullptr,
                  .samples = {{of({3, 2}), of({4, 2})},
                              {of({2, 1, 2, 3}), of({2, 1, 3})},
                              {of({0, 2}), of({3, 2})},
                              {of({2, 0}), of({3, 0})}},
                  .bad = {{{of({3, 2}), of({3, 3})}, "[..., m, width] and [..., n, width]"},
                          {{of({2, 1, 2}), of({3, 1, 2})}, "do not broadcast"}},
                  .large = {{of({2, 67, 19}), of({70, 19})}}});
  rows.push_back({.name = "bool_operators",
                  .call = [](const Tensors& in) { return (in[0] & !in[1]) | in[2]; },
                  .reference = nullptr,
                  .samples = {{mask({4, 3}), mask({3}), mask({4, 1})}},
                  .bad = {{{of({2}), mask({2}), mask({2})}, "must be bool"}},
                  .differentiable = false});
}

// A write to a copy of the first input.
Row write_row(const std::string& name, void (*write)(Tensor& x, const Tensors& in),
              const Sample& sample, const Sample& large) {
  const auto call = [write](const Tensors& in) {
    Tensor x = in[0].to(in[0].dtype());
    write(x, in);
    return x;
  };
  return {.name = name, .call = call, .reference = nullptr, .samples = {sample}, .large = {large}};
}

// tests/peers/indexing_test.py has NumPy's word on many more.
void add_subscripts(Rows& rows) {
  rows.push_back({.name = "subscripts",
                  .call =
                      [](const Tensors& in) {
                        return in[0](-1, new_axis, Slice{.step = -2}, ellipsis, Slice{1});
                      },
                  .reference = nullptr,
                  .samples = {{of({2, 4, 3})}, {of({1, 3, 2, 2})}},
                  .bad = {{{of({2, 3})}, "indices are for 3 axes"},
                          {{of({0, 2, 2})}, "index -1 is out of range"}},
                  .large = {{of({3, 67, 131})}}});
  const auto signed_indices = [](const Index& shape, double size) {
    return Arg{shape, -size, size, Arg::Kind::index};
  };
  rows.push_back(
      {.name = "subscripts_of_tensors",
       .call = [](const Tensors& in) { return in[0](in[1], Slice{}, in[2]); },
       .reference = nullptr,
       .samples = {{of({3, 2, 4}), signed_indices({2, 1}, 3), signed_indices({3}, 4)}},
       .bad = {{{of({3, 2, 4}), indices({2}, 3), {{2}, 4, 5, Arg::Kind::index}},
                "index 4 is out of range for an axis of size 4"},
               {{of({3, 2, 4}), {{2}, -4, -3, Arg::Kind::index}, indices({2}, 4)},
                "index -4 is out of range"},
               {{of({3, 2, 4}), indices({2}, 3), indices({3}, 4)}, "do not broadcast"},
               {{of({3, 2, 4}), of({2}), indices({2}, 4)}, "must hold integers or bools"}},
       .large = {{of({30, 20, 40}), signed_indices({20, 1}, 30), signed_indices({33}, 40)}}});
  rows.push_back(write_row("at_slices",
                           [](Tensor& x, const Tensors& in) { x.at(Slice{.step = -2}, 1) = in[1]; },
                           {of({4, 3, 2}), of({2})}, {of({40, 3, 70}), of({70})}));
  rows.back().bad = {{{of({4, 3, 2}), of({3})}, "does not broadcast to [2, 2]"}};
  rows.push_back(write_row("at_mask", [](Tensor& x, const Tensors& in) { x.at(in[1]) = 0.5; },
                           {of({4, 3}), mask({4})}, {of({40, 70}), mask({40, 70})}));
  rows.back().bad = {{{of({4, 3}), mask({3})}, "a mask is [3]"}};
  rows.push_back(write_row("at_indices",
                           [](Tensor& x, const Tensors& in) {
                             x.at(Slice{}, arange(-1, 2, 1, {.device = in[0].device()})) *= in[1];
                           },
                           {of({2, 4}), of({2, 3})}, {of({40, 70}), of({40, 3})}));
}

Tensor stacked_parts(const Complex& z) { return stack({z.real, z.imag}); }

void add_complex_numbers(Rows& rows) {
  const Sample pair{of({2, 3}), of({2, 3})};
  const Sample pairs{of({2, 3}), of({2, 3}), positive({3}), of({3})};
  const auto add = [&](const std::string& name, const Call& call, const Sample& sample) {
    Sample unlike = sample;
    unlike[1] = of({3});
    rows.push_back({.name = name,
                    .call = call,
                    .reference = nullptr,
                    .samples = {sample},
                    .bad = {{unlike, "the real part is [2, 3] but the imaginary part is [3]"}}});
  };
  const auto of_two = [](auto op) -> Call {
    return [op](const Tensors& in) {
      return stacked_parts(op(Complex{in[0], in[1]}, Complex{in[2], in[3]}));
    };
  };
  add("complex_add", of_two(std::plus()), pairs);
  add("complex_subtract", of_two(std::minus()), pairs);
  add("complex_multiply", of_two(std::multiplies()), pairs);
  add("complex_divide", of_two(std::divides()), pairs);
  add(
      "complex_abs",
      [](const Tensors& in) {
        return abs(Complex{in[0], in[1]});
      },
      pair);
  add(
      "complex_angle",
      [](const Tensors& in) {
        return angle({in[0], in[1]});
      },
      pair);
  add(
      "complex_conj",
      [](const Tensors& in) {
        return stacked_parts(conj({in[0], in[1]}));
      },
      pair);
}

// By the definition, as [2, ...], along axis 0. With no second input the signal is real.
Array plain_transform(const Arrays& in, double sign) {
  const int64_t n = in[0].shape[0];
  const Index shape = replaced(in[0].shape, 0, in.size() == 1 ? n / 2 + 1 : n);
  return Array::build(inserted(shape, 0, 2), [&](const Index& i) {
    std::complex<double> total;
    for (int64_t j = 0; j < n; ++j) {
      const Index from = replaced(erased(i, 0), 0, j);
      total += std::complex(in[0].at(from), in.size() == 1 ? 0 : in[1].at(from)) *
               std::polar(1.0, sign * 2 * std::numbers::pi * static_cast<double>(j * i[1] % n) /
                                   static_cast<double>(n));
    }
    return (i[0] == 0 ? total.real() : total.imag()) / (sign > 0 ? static_cast<double>(n) : 1);
  });
}

void add_transforms(Rows& rows) {
  const auto twice = [](const Index& shape) { return Sample{of(shape), of(shape)}; };
  const std::vector signals{twice({4, 2}), twice({7}), twice({1, 2}), twice({3, 0})};
  rows.push_back({.name = "fft",
                  .call =
                      [](const Tensors& in) {
                        return stacked_parts(fft::fft({in[0], in[1]}, 0));
                      },
                  .reference = [](const Arrays& in) { return plain_transform(in, -1); },
                  .samples = signals,
                  .bad = {{twice({}), "has no axes"}, {twice({0, 2}), "axis 0 of [0, 2] is empty"}},
                  .large = {twice({60, 11}), twice({67})}});
  rows.push_back({.name = "ifft",
                  .call =
                      [](const Tensors& in) {
                        return stacked_parts(fft::ifft({in[0], in[1]}, 0));
                      },
                  .reference = [](const Arrays& in) { return plain_transform(in, 1); },
                  .samples = signals,
                  .large = {twice({64, 11}), twice({67})}});
  rows.push_back({.name = "rfft",
                  .call = [](const Tensors& in) { return stacked_parts(fft::rfft(in[0], 0)); },
                  .reference = [](const Arrays& in) { return plain_transform(in, -1); },
                  .samples = {{of({6, 2})}, {of({5})}, {of({2})}, {of({1})}, {of({4, 0})}},
                  .large = {{of({128, 11})}, {of({67, 3})}}});
  for (const int64_t length : {6, 5}) {
    rows.push_back({.name = length == 6 ? "irfft" : "irfft_odd",
                    .call =
                        [length](const Tensors& in) {
                          return fft::irfft({in[0], in[1]}, length);
                        },
                    .reference = nullptr,
                    .samples = {twice({2, 4}), twice({3}), twice({1, 2}), twice({0, 4})},
                    .large = {twice({70, 4})}});
  }
  rows.push_back({.name = "stft",
                  .call =
                      [](const Tensors& in) {
                        return stacked_parts(fft::stft(in[0], in[1], in[1].numel() / 2));
                      },
                  .reference = nullptr,
                  .samples = {{of({2, 7}), of({4})}, {of({6}), of({5})}, {of({0, 7}), of({4})}},
                  .bad = {{{of({2}), of({4})}, "with more than 2"},
                          {{of({8}), of({2, 2})}, "must have one axis"},
                          {{of({8}), of({1})}, "hop is 0"}},
                  .large = {{of({3, 200}), of({32})}}});
  rows.push_back(
      {.name = "istft",
       .call =
           [](const Tensors& in) {
             return fft::istft({in[0], in[1]}, in[2], in[2].numel() / 2, 2 * in[0].size(-1));
           },
       .reference = nullptr,
       .samples = {{of({2, 3, 4}), of({2, 3, 4}), positive({4})},
                   {of({3, 2}), of({3, 2}), positive({5})}},
       .bad = {{{of({4, 2}), of({4, 2}), positive({4})}, "needs [..., 3, frames]"}},
       .large = {{of({3, 17, 20}), of({3, 17, 20}), positive({32})}}});
}

}  // namespace

Rows science_rows() {
  Rows rows;
  for (const auto add : {add_special_functions, add_vector_functions, add_subscripts,
                         add_complex_numbers, add_transforms})
    add(rows);
  return rows;
}

}  // namespace tapewind::test
