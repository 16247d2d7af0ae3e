// Stands in for the importer and the exporter in a build without protozero.
#include "core/support/fail.hpp"
#include "tapewind/onnx.hpp"

namespace tapewind::io {
namespace {

[[noreturn]] void refuse_absent(const char* op) {
  detail::fail(
      "{}: this tapewind was built without ONNX; install protozero (Debian's libprotozero-dev), "
      "and configure with -DTAPEWIND_ONNX=ON",
      op);
}

}  // namespace

Tensors OnnxModel::operator()(const Tensors& /*inputs*/) const { refuse_absent("OnnxModel"); }
std::vector<std::string> OnnxModel::input_names() const { refuse_absent("OnnxModel"); }
std::vector<std::string> OnnxModel::output_names() const { refuse_absent("OnnxModel"); }
void OnnxModel::visit(nn::Visitor& /*visitor*/) {}

OnnxModel load_onnx(const std::filesystem::path& /*path*/) { refuse_absent("load_onnx"); }

void save_onnx(const std::filesystem::path& /*path*/, const Forward& /*forward*/,
               const std::vector<OnnxInput>& /*inputs*/, const OnnxOptions& /*options*/) {
  refuse_absent("save_onnx");
}

}  // namespace tapewind::io
