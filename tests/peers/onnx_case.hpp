// A model in ONNX with what it should give, for onnx_test.py to check.
#pragma once

#include <string>
#include <tapewind/tapewind.hpp>

namespace tapewind::test {

// Writes <stem>.onnx, and <stem>.safetensors with "<probe>.in.<index>" and "<probe>.out.<index>".
inline void save_onnx_case(const std::string& stem, const io::Forward& forward,
                           const std::vector<io::OnnxInput>& examples,
                           const std::vector<std::vector<Tensor>>& probes,
                           const io::OnnxOptions& options = {}) {
  io::save_onnx(stem + ".onnx", forward, examples, options);
  StateDict expected;
  for (std::size_t probe = 0; probe < probes.size(); ++probe) {
    const auto keep = [&](const char* side, const std::vector<Tensor>& tensors) {
      for (std::size_t index = 0; index < tensors.size(); ++index) {
        expected[std::to_string(probe).append(side).append(std::to_string(index))] = tensors[index];
      }
    };
    keep(".in.", probes[probe]);
    keep(".out.", forward(probes[probe]));
  }
  io::save_safetensors(stem + ".safetensors", expected);
}

}  // namespace tapewind::test
