#include <algorithm>
#include <limits>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The inputs that both passes start with.
template <class T>
struct Examples {
  explicit Examples(const Instruction& instruction)
      : logits(instruction.inputs[0]),
        labels(instruction.inputs[1].data<const int64_t>()),
        ignored_label(instruction.inputs[2].as<int64_t>()),
        count(instruction.inputs[0].shape()[0]),
        classes(instruction.inputs[0].shape()[1]) {}

  bool is_ignored(int64_t row) const { return labels[row] == ignored_label; }
  bool is_in_range(int64_t row) const { return labels[row] >= 0 && labels[row] < classes; }

  template <class Body>
  void share_out(const Body& body) const {
    constexpr int64_t work_per_logit = 8;
    parallel_for(count, 1, count * classes * work_per_logit, body);
  }

  const Operand& logits;
  const int64_t* labels;
  int64_t ignored_label;
  int64_t count;
  int64_t classes;
};

template <class T>
void forward(CrossEntropy::Total total, const Examples<T>& examples, T* loss, T* statistics) {
  examples.share_out([&](Range rows) {
    const int64_t height = rows_to_stage(examples.classes);
    const Staged<T> logits(examples.logits, height * examples.classes);
    for (int64_t row = rows.begin; row < rows.end; row += height) {
      const int64_t count = std::min(height, rows.end - row);
      kernels<T>().log_sum_exp(logits.read(row * examples.classes, count * examples.classes), count,
                               examples.classes, statistics + 2 * row);
    }
  });

  double sum = 0;
  int64_t counted = 0;
  for (int64_t row = 0; row < examples.count; ++row) {
    T row_loss = 0;
    if (!examples.is_ignored(row)) {
      ++counted;
      if (examples.is_in_range(row)) {
        const Plane place =
            plane_at(examples.logits, row * examples.classes + examples.labels[row]);
        const T logit = read_as<T>(place.data, examples.logits.dtype);
        row_loss = statistics[2 * row + 1] - (logit - statistics[2 * row]);
      } else {
        report({Fault::Kind::label, examples.labels[row], examples.classes});
        row_loss = std::numeric_limits<T>::quiet_NaN();
      }
    }
    sum += row_loss;
    if (total == CrossEntropy::Total::none) loss[row] = row_loss;
  }
  statistics[2 * examples.count] = static_cast<T>(counted);
  if (total == CrossEntropy::Total::mean) sum /= static_cast<double>(counted);
  if (total != CrossEntropy::Total::none) *loss = static_cast<T>(sum);
}

template <class T>
void write_gradient(CrossEntropy::Total total, const Examples<T>& examples, const T* statistics,
                    const Operand& upstream, const Operand& gradient) {
  const auto scaled_softmax = kernels<T>().scaled_softmax;
  const T divisor = total == CrossEntropy::Total::mean ? statistics[2 * examples.count] : 1;
  const int64_t classes = examples.classes;
  examples.share_out([&](Range rows) {
    const Staged<T> logits(examples.logits, classes);
    const Staged<T> results(gradient, classes);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      T* const out = results.place_for(row * classes);
      if (examples.is_ignored(row) || !examples.is_in_range(row)) {
        std::fill_n(out, classes, T{0});
      } else {
        const T weight = upstream.is_number()
                             ? upstream.as<T>()
                             : upstream.data<const T>()[row * upstream.layout->strides[0]];
        scaled_softmax(logits.read(row * classes, classes), classes, statistics + 2 * row,
                       weight / divisor, out);
        out[examples.labels[row]] -= weight / divisor;
      }
      results.write(row * classes, classes);
    }
  });
}

}  // namespace

void execute(const CrossEntropy& loss, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    forward(loss.total, Examples<T>(instruction), instruction.outputs[0].data<T>(),
            instruction.outputs[1].data<T>());
  });
}

void execute(const CrossEntropyBackward& backward, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    write_gradient(backward.forward.total, Examples<T>(instruction),
                   instruction.inputs[3].data<const T>(), instruction.inputs[4],
                   instruction.outputs[0]);
  });
}

}  // namespace tapewind::detail::cpu_backend
