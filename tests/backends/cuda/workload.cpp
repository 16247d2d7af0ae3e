#include "tests/backends/cuda/workload.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cpu/lowering/convert.hpp"

namespace tapewind::test {

using detail::Layout;

View View::transposed() const {
  const std::size_t last = layout.rank() - 1;
  View view = *this;
  std::swap(view.layout.shape[last - 1], view.layout.shape[last]);
  std::swap(view.layout.strides[last - 1], view.layout.strides[last]);
  view.layout = Layout(view.layout.shape, view.layout.strides);
  return view;
}

View View::slice(std::size_t axis, int64_t start, int64_t length, int64_t step) const {
  View view = *this;
  view.offset += start * layout.strides[axis];
  view.layout.shape[axis] = length;
  view.layout.strides[axis] *= step;
  view.layout = Layout(view.layout.shape, view.layout.strides);
  return view;
}

View View::expanded(const Shape& shape) const {
  View view = *this;
  view.layout = Layout(shape, broadcast_strides(layout, shape.size()));
  return view;
}

View View::row(int64_t first) const {
  View view = *this;
  view.first_row = first;
  view.row_length = layout.strides[0];
  view.layout.shape.erase(0);
  std::shift_left(view.layout.strides.begin(), view.layout.strides.end(), 1);
  view.layout = Layout(view.layout.shape, view.layout.strides);
  return view;
}

View Workload::array(const Shape& shape, DType dtype, int64_t limit) {
  View view;
  view.buffer = buffers_.size();
  view.dtype = dtype;
  view.layout = Layout(shape);
  const auto count = static_cast<std::size_t>(view.layout.numel);
  buffers_.push_back({dtype, std::vector<std::byte>(count * size_of(dtype))});
  for (int64_t element = 0; element < view.layout.numel; ++element) {
    const double unit = static_cast<double>(random_() >> 11U) * 0x1p-53;
    const double real = draws_sixteenths ? std::floor(32 * unit) / 16 - 1 : 2 * unit - 1;
    set(view, element, is_floating(dtype) ? real : std::floor(unit * static_cast<double>(limit)));
  }
  return view;
}

View Workload::opaque_array(int64_t count, DType dtype) {
  View view = array({count}, dtype);
  buffers_.back().is_opaque = true;
  return view;
}

View Workload::rounded_array(const Shape& shape, DType dtype) {
  View view = array(shape, dtype);
  if (detail::is_half(dtype))
    buffers_.back().coarseness = dtype == DType::bfloat16 ? 0x1p-6 : 0x1p-9;
  return view;
}

void Workload::set(const View& array, int64_t element, double value) {
  const std::size_t at = static_cast<std::size_t>(element) * size_of(array.dtype);
  detail::cpu_backend::write_as(&buffers_[array.buffer.value()].bytes[at], array.dtype, value);
}

void Workload::add(const detail::Action& action, std::vector<View> inputs,
                   std::vector<View> outputs) {
  const std::size_t input_count = inputs.size();
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  stages_.back().push_back({action, std::move(inputs), input_count});
}

std::unique_ptr<detail::Schedule> Workload::schedule() const {
  auto schedule = std::make_unique<detail::Schedule>();
  schedule->is_loop = turns > 1;
  // Each number has a port, and so has each buffer or row of one.
  std::map<std::pair<std::size_t, int64_t>, detail::Port> ports;
  const auto port_of = [&](const View& view) {
    auto port = static_cast<detail::Port>(schedule->port_count());
    if (view.buffer) port = ports.try_emplace({*view.buffer, view.first_row}, port).first->second;
    if (port == schedule->port_count()) schedule->is_invariant.push_back(false);
    return port;
  };
  for (const auto& stage : stages_) {
    for (const Item& item : stage) {
      for (const View& view : item.operands) {
        detail::Operand& operand = schedule->operands.emplace_back(
            view.buffer ? detail::Operand::array(nullptr, view.layout, view.dtype) : view.number);
        const auto bytes = [&](int64_t elements) {
          return static_cast<std::size_t>(elements) * size_of(view.dtype);
        };
        operand.keeps_alignment = bytes(view.row_length) % detail::Schedule::vector_alignment == 0;
        schedule->bindings.push_back({.port = port_of(view), .shift = bytes(view.offset)});
      }
    }
  }
  std::span<const detail::Operand> rest = schedule->operands;
  for (const auto& stage : stages_) {
    auto& instructions = schedule->stages.emplace_back();
    for (const Item& item : stage) {
      const auto own = rest.first(item.operands.size());
      instructions.push_back(
          {item.action, own.first(item.input_count), own.subspan(item.input_count)});
      rest = rest.subspan(own.size());
    }
  }
  return schedule;
}

std::vector<std::uint64_t> words_of(const detail::Schedule& schedule) {
  std::vector<std::uint64_t> words(schedule.port_count());
  for (const detail::Operand& operand : schedule.operands) {
    const detail::Schedule::Binding& binding = schedule.binding_of(operand);
    words[binding.port] = operand.word - binding.shift;
  }
  return words;
}

void Workload::bind(detail::Schedule& schedule, std::span<void* const> buffers,
                    int64_t turn) const {
  auto operand = schedule.operands.begin();
  for (const auto& stage : stages_) {
    for (const Item& item : stage) {
      for (const View& view : item.operands) {
        if (view.buffer) {
          const int64_t element = (view.first_row + turn) * view.row_length + view.offset;
          operand->word = std::bit_cast<std::uint64_t>(buffers[*view.buffer]) +
                          static_cast<std::size_t>(element) * size_of(view.dtype);
        }
        ++operand;
      }
    }
  }
}

std::vector<std::uint64_t> Workload::words(detail::Schedule& schedule,
                                           std::span<void* const> buffers) const {
  std::vector<std::uint64_t> all;
  for (int64_t turn = 0; turn < turns; ++turn) {
    bind(schedule, buffers, turn);
    for (const std::uint64_t word : words_of(schedule)) all.push_back(word);
  }
  return all;
}

Placement::Placement(const Workload& workload, Device device)
    : workload_(workload), backend_(detail::backend_for(device)) {
  for (const auto& buffer : workload.buffers()) {
    addresses_.push_back(backend_.allocate(buffer.bytes.size()));
  }
  reset();
}

Placement::~Placement() {
  for (std::size_t i = 0; i < addresses_.size(); ++i) {
    backend_.release(addresses_[i], workload_.buffers()[i].bytes.size());
  }
}

void Placement::reset() {
  for (std::size_t i = 0; i < addresses_.size(); ++i) {
    const auto& bytes = workload_.buffers()[i].bytes;
    backend_.upload(addresses_[i], bytes.data(), bytes.size());
  }
}

Workload::Buffers Placement::download() const {
  Workload::Buffers buffers = workload_.buffers();
  for (std::size_t i = 0; i < addresses_.size(); ++i) {
    backend_.download(buffers[i].bytes.data(), addresses_[i], buffers[i].bytes.size());
  }
  return buffers;
}

Workload::Buffers run_eagerly(const Workload& workload, Device device) {
  const Placement placement(workload, device);
  const auto schedule = workload.schedule();
  for (int64_t turn = 0; turn < workload.turns; ++turn) {
    workload.bind(*schedule, placement.addresses(), turn);
    for (const auto& stage : schedule->stages) {
      for (const auto& instruction : stage) detail::backend_for(device).run(instruction);
    }
  }
  return placement.download();
}

::testing::AssertionResult agree(const Workload::Buffers& actual, const Workload::Buffers& expected,
                                 double roundings) {
  using detail::cpu_backend::read_as;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& [dtype, bytes, is_opaque, coarseness] = expected[i];
    if (is_opaque) continue;
    if (std::memcmp(actual[i].bytes.data(), bytes.data(), bytes.size()) == 0) continue;
    const double tolerance =
        is_floating(dtype) ? roundings * std::max(rounding_of(dtype), coarseness) : 0;
    for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
      if (std::memcmp(&actual[i].bytes[at], &bytes[at], size_of(dtype)) == 0) continue;
      const auto got = read_as<double>(&actual[i].bytes[at], dtype);
      const auto wanted = read_as<double>(&bytes[at], dtype);
      const bool is_near = std::abs(got - wanted) < tolerance * std::max(1.0, std::abs(wanted));
      if (is_near || (std::isnan(got) && std::isnan(wanted))) continue;
      return ::testing::AssertionFailure() << "buffer " << i << ", element " << at / size_of(dtype)
                                           << " is " << got << ", not " << wanted;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tapewind::test
