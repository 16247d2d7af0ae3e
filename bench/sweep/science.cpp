#include "ops.hpp"

namespace bench {

std::map<std::string, Call> science_ops() {
  using namespace tapewind;
  // clang-format off
  return {
      UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan),
      UNARY(sinh), UNARY(cosh), UNARY(lgamma),
      BINARY(remainder), BINARY(cross), BINARY(cdist),
      // clang-format on
      OP(cumprod, cumprod(in[0], -1)),
      OP(cumprod_columns, cumprod(in[0], 0)),
      OP(roll, roll(in[0], 3, -1)),
      OP(subscript_slices, in[0](5, Slice{1, -1})),
      OP(subscript_rows, in[0](in[1])),
      OP(subscript_pairs, in[0](in[1], in[2])),
      OP(subscript_mask, in[0](in[1])),
      OP(fft, fft::fft({in[0], in[1]}).real),
      OP(rfft, fft::rfft(in[0]).real),
      OP(irfft, fft::irfft({in[0], in[1]}, 2 * in[0].size(-1) - 2)),
      OP(stft, abs(fft::stft(in[0], in[1], in[1].numel() / 4))),
      OP(istft, fft::istft({in[0], in[1]}, in[3], in[3].numel() / 4,
                           (in[0].size(-1) - 1) * in[3].numel() / 4)),
  };
}

}  // namespace bench
