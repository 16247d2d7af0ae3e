// Convolution and pooling.
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {

void add_image_cases(std::vector<Case>& cases) {
  using detail::Convolution;
  struct Layer {
    const char* name;
    DType dtype;
    Shape x, filters, y;
    detail::Sliding down, across;
    bool channels_last = false;
  };
  const std::vector<Layer> layers{
      {"of_digits",
       DType::float32,
       {16, 16, 14, 14},
       {32, 16, 5, 5},
       {16, 32, 14, 14},
       {1, 2, 1},
       {1, 2, 1}},
      {"in_groups",
       DType::float64,
       {3, 6, 11, 20},
       {134, 3, 2, 3},
       {3, 134, 6, 6},
       {2, 1, 1},
       {3, 0, 2}},
      {"of_pixels",
       DType::float32,
       {3, 8, 9, 7},
       {10, 4, 3, 2},
       {3, 10, 5, 6},
       {2, 1, 1},
       {1, 0, 1},
       true},
      {"depthwise",
       DType::float32,
       {3, 5, 11, 20},
       {5, 1, 5, 3},
       {3, 5, 6, 18},
       {2, 2, 1},
       {1, 1, 2}},
      {"depthwise_pixels",
       DType::float64,
       {2, 40, 7, 7},
       {40, 1, 3, 3},
       {2, 40, 7, 4},
       {1, 1, 1},
       {2, 1, 1},
       true},
  };
  for (const Layer& layer : layers) {
    cases.push_back(
        {std::string("convolution_") + layer.name, [layer](Workload& w) {
           w.draws_sixteenths = true;
           for (const auto result : {Convolution::x, Convolution::filters, Convolution::y}) {
             std::vector<View> arrays;
             for (const Shape& shape : {layer.x, layer.filters, layer.y}) {
               detail::Layout& layout = arrays.emplace_back(w.array(shape, layer.dtype)).layout;
               if (layer.channels_last)
                 layout = with_channels_second(detail::Layout(with_channels_last(layout).shape));
             }
             const View output = arrays[result];
             arrays.erase(arrays.begin() + result);
             w.add({Convolution{result, layer.down, layer.across, false, layer.channels_last},
                    layer.dtype},
                   arrays, {output});
           }
         }});
  }
  cases.push_back({"max_pool", [](Workload& w) {
                     w.draws_sixteenths = true;  // So there are ties.
                     const View x = w.array({3, 5, 11, 20});
                     w.set(x, 42, not_a_number);
                     w.add({detail::MaxPool{3, 2, {2, 1, 1}, {1, 0, 1}}, DType::float32}, {x},
                           {w.array({3, 5, 6, 19}), w.array({3, 5, 6, 19}, DType::int64)});
                   }});
}

}  // namespace tapewind::test
