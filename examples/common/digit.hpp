#pragma once

#include <tapewind/tapewind.hpp>

namespace example {

// Draws one of the examples in the terminal, with its label and the model's answer.
void show_prediction(const tapewind::Function& model, const tapewind::io::Examples& examples,
                     int64_t index, tapewind::Device device);

}  // namespace example
