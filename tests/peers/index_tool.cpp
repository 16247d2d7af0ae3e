// index_tool DEVICE eager|fused: tapewind's side of indexing_test.py, which gives the format.
#include <iostream>
#include <sstream>
#include <tapewind/tapewind.hpp>

namespace {

namespace tw = tapewind;
using Subscripts = std::vector<tw::detail::Subscript>;

std::vector<int64_t> read_list(std::istream& in) {
  std::size_t count = 0;
  in >> count;
  std::vector<int64_t> list(count);
  for (int64_t& element : list) in >> element;
  return list;
}

std::optional<int64_t> read_bound(std::istream& in) {
  std::string word;
  in >> word;
  return word == "None" ? std::nullopt : std::optional<int64_t>(std::stoll(word));
}

tw::detail::Subscript read_subscript(const std::string& kind, std::istream& in, tw::Device device) {
  if (kind == "integer") return read_bound(in).value_or(0);
  if (kind == "slice") return tw::Slice{read_bound(in), read_bound(in), read_bound(in).value_or(1)};
  if (kind == "new_axis") return tw::new_axis;
  if (kind == "ellipsis") return tw::ellipsis;
  const tw::Shape shape = read_list(in);
  return tw::tensor(read_list(in), shape,
                    {kind == "bool" ? tw::DType::boolean : tw::DType::int64, device});
}

// call(subscripts...)
template <class Call, class... Taken>
tw::Tensor spread(const Call& call, const Subscripts& subscripts, const Taken&... taken) {
  if constexpr (sizeof...(taken) < 6) {
    if (sizeof...(taken) < subscripts.size())
      return spread(call, subscripts, taken..., subscripts[sizeof...(taken)]);
  }
  return call(taken...);
}

// 1, 2, 3 and so on.
tw::Tensor counting(const tw::Shape& shape, tw::Device device) {
  const tw::Tensor ones = tw::ones(shape, {tw::DType::float64, device});
  return tw::reshape(tw::cumsum(tw::flatten(ones), 0), shape);
}

void answer(std::istream& in, tw::Device device, bool is_fused) {
  const tw::Tensor x = counting(read_list(in), device).set_requires_grad();
  const tw::Tensor value = 1000 * counting(read_list(in), device);
  Subscripts subscripts;
  for (std::string kind; in >> kind;) subscripts.push_back(read_subscript(kind, in, device));

  const auto print = [&](const auto& call) {
    const auto both = [&] {
      const tw::Tensor y = spread(call, subscripts);
      return tw::Tensors{y, tw::grad(tw::sum(y * counting(y.shape(), device)), {x})[0]};
    };
    try {
      const tw::Tensors results = is_fused ? tw::fused(both) : both();
      std::ostringstream line;
      line.precision(17);
      line << results[0].shape();
      for (const tw::Tensor& result : results) {
        for (const double element : result.to_vector<double>()) line << ' ' << element;
      }
      std::cout << line.str() << '\n';
    } catch (const tw::Error&) {
      std::cout << "error\n";
    }
  };
  print([&](const auto&... index) { return x(index...); });
  for (const bool adds : {false, true}) {
    print([&](const auto&... index) {
      tw::Tensor copy = x * 1;
      adds ? copy.at(index...) += value : copy.at(index...) = value;
      return copy;
    });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream in(line);
    answer(in, tw::device(argv[1]), std::string(argv[2]) == "fused");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
