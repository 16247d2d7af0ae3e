#pragma once

#include <tapewind/tapewind.hpp>

namespace example {

// This rank's part of each batch, in a new order on each pass. All of the data goes to the device.
tapewind::Batches shuffled_batches(const tapewind::io::Examples& examples, int64_t size,
                                   tapewind::Device device);

// Draws one of the examples in the terminal, with its label and the model's answer.
void show_prediction(const tapewind::Function& model, const tapewind::io::Examples& examples,
                     int64_t index, tapewind::Device device);

}  // namespace example
