// A protocol buffer's message. It only views its bytes, and decodes the fields that are asked for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/onnx/schema.hpp"

namespace tapewind::detail::onnx::loading {

// Each member takes a field's number, and throws if the bytes are damaged. A field that is absent
// is 0 or empty.
class Message {
 public:
  explicit Message(std::string_view bytes = {}) : bytes_(bytes) {}

  std::size_t size() const { return bytes_.size(); }
  bool has(int field) const;
  int64_t integer(int field) const;
  std::string_view text(int field) const;
  Message message(int field) const { return Message(text(field)); }

  // Of repeated fields, whether they are packed or not.
  Integers integers(int field) const;
  std::vector<std::string_view> texts(int field) const;
  std::vector<Message> messages(int field) const;
  // The bytes of all its floats or doubles.
  std::string reals(int field) const;

 private:
  std::string_view bytes_;
};

}  // namespace tapewind::detail::onnx::loading
