#include "io/onnx/load/message.hpp"

#include <protozero/pbf_reader.hpp>

#include "core/support/fail.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

using Encoding = protozero::pbf_wire_type;

[[noreturn]] void refuse_encoding() { fail("is damaged, is cut short, or is not an ONNX model"); }

// Calls `visit` with the reader at each occurrence of the field, which it must consume.
template <class Visit>
void each_field(std::string_view bytes, int field, Visit visit) try {
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next(field);) visit(reader);
} catch (const protozero::exception&) {
  refuse_encoding();
}

std::string_view delimited(protozero::pbf_reader& reader) {
  if (reader.wire_type() != Encoding::length_delimited) refuse_encoding();
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

}  // namespace

bool Message::has(int field) const {
  bool found = false;
  each_field(bytes_, field, [&](protozero::pbf_reader& reader) {
    found = true;
    reader.skip();
  });
  return found;
}

int64_t Message::integer(int field) const {
  const Integers all = integers(field);
  return all.empty() ? 0 : all.back();
}

std::string_view Message::text(int field) const {
  std::string_view last;
  each_field(bytes_, field, [&](protozero::pbf_reader& reader) { last = delimited(reader); });
  return last;
}

Integers Message::integers(int field) const {
  Integers all;
  each_field(bytes_, field, [&](protozero::pbf_reader& reader) {
    if (reader.wire_type() == Encoding::varint) return all.push_back(reader.get_int64());
    if (reader.wire_type() != Encoding::length_delimited) refuse_encoding();
    for (const int64_t number : reader.get_packed_int64()) all.push_back(number);
  });
  return all;
}

std::vector<std::string_view> Message::texts(int field) const {
  std::vector<std::string_view> all;
  each_field(bytes_, field,
             [&](protozero::pbf_reader& reader) { all.push_back(delimited(reader)); });
  return all;
}

std::vector<Message> Message::messages(int field) const {
  const std::vector<std::string_view> all = texts(field);
  return {all.begin(), all.end()};
}

std::string Message::reals(int field) const {
  std::string all;
  const auto append = [&](auto bits) {
    all.append(reinterpret_cast<const char*>(&bits), sizeof(bits));
  };
  each_field(bytes_, field, [&](protozero::pbf_reader& reader) {
    if (reader.wire_type() == Encoding::fixed32) return append(reader.get_fixed32());
    if (reader.wire_type() == Encoding::fixed64) return append(reader.get_fixed64());
    all += delimited(reader);
  });
  return all;
}

}  // namespace tapewind::detail::onnx::loading
