#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {

void add_attention_cases(std::vector<Case>& cases) {
  using detail::Attention;
  struct Layer {
    const char* name;
    DType dtype;
    int64_t heads, shared_heads, queries, keys, width, value_width;
    Attention kind;
    int64_t offset = 0;
    std::optional<DType> mask{};
  };
  // The first is also compiled for the oldest GPU.
  const std::vector<Layer> layers{
      {"float32", f32, 4, 2, 70, 131, 24, 40, {.causal = true, .drops = true}, 61},
      {"float64", f64, 1, 1, 65, 9, 3, 5, {.causal = true}, -2, DType::boolean},
      {"bfloat16", DType::bfloat16, 2, 2, 200, 200, 64, 64, {.causal = true}},
      {"float16", DType::float16, 2, 1, 33, 150, 96, 128, {.drops = true}, 0, f32},
  };
  for (const Layer& layer : layers) {
    cases.push_back(
        {std::string("attention_") + layer.name, [layer](Workload& w) {
           const DType compute = detail::compute_type(layer.dtype);
           const std::array shapes{Shape{2, layer.heads, layer.queries, layer.width},
                                   Shape{2, layer.shared_heads, layer.keys, layer.width},
                                   Shape{2, layer.shared_heads, layer.keys, layer.value_width}};
           const Shape result_shape{2, layer.heads, layer.queries, layer.value_width};
           std::vector<View> inputs;
           std::vector<View> gradients;
           for (const Shape& shape : shapes) {
             inputs.push_back(w.array(shape, layer.dtype));
             gradients.push_back(w.rounded_array(shape, layer.dtype));
           }
           inputs.push_back(layer.mask ? w.array({2, 1, layer.queries, layer.keys}, *layer.mask, 2)
                                             .expanded({2, layer.heads, layer.queries, layer.keys})
                                       : View());
           inputs.insert(inputs.end(), {0.3, layer.offset, layer.kind.drops ? 0.25 : 0.0, 5, 6});
           const View result = w.rounded_array(result_shape, layer.dtype);
           View statistics = w.opaque_array(4 * layer.heads * layer.queries, compute);
           statistics.layout = detail::Layout({2, layer.heads, layer.queries, 2});
           w.add({layer.kind, compute}, inputs, {result, statistics});
           w.next_stage();
           inputs.insert(inputs.end(), {result, statistics, w.array(result_shape, layer.dtype)});
           w.add({detail::AttentionBackward{layer.kind}, compute}, inputs, gradients);
         }});
  }
}

}  // namespace tapewind::test
