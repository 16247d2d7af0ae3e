/// Reading data sets. A file that cannot be used is an Error that names it and says why.
#pragma once

#include <filesystem>

#include "tapewind/tensor.hpp"

namespace tapewind::io {

/// Both are on the CPU.
struct Examples {
  Tensor images;  ///< float32 [n, 784], from 0 to 1
  Tensor labels;  ///< int64 [n], from 0 to 9
};

struct Mnist {
  Examples train, test;
};

/// Reads MNIST, or a data set in its format, from a folder that holds either
///  - the four IDX files, named like `train-images-idx3-ubyte` or `train-images.idx3-ubyte`, or
///  - `mnist_train.csv` and `mnist_test.csv`, with or without a header: in each row the label,
///    then 784 pixels from 0 to 255.
///
/// Any of them may be gzipped, with `.gz` added to its name or not, and unpack to at most 2 GiB.
Mnist load_mnist(const std::filesystem::path& folder);

}  // namespace tapewind::io
