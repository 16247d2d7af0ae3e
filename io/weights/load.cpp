// A file's first bytes say what it is, since endings such as .bin and .ckpt do not.
#include <array>

#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "io/weights/shards.hpp"
#include "io/weights/torch.hpp"
#include "tapewind/io.hpp"

namespace tapewind {
namespace detail {
namespace {

// An .npz file is a zip archive of .npy files.
StateDict read_npz(ZipArchive& archive) {
  constexpr std::string_view ending = ".npy";
  StateDict tensors;
  for (const auto& [name, entry] : archive.entries()) {
    if (!name.ends_with(ending)) continue;
    if (const std::optional<Tensor> array = archive.read(name, read_npy_unless_text)) {
      tensors.emplace(name.substr(0, name.size() - ending.size()), *array);
    }
  }
  if (tensors.empty()) fail("is a zip archive with neither NumPy's arrays nor PyTorch's data.pkl");
  return tensors;
}

// The length of its header may begin like anything else, but ends in zeros.
bool starts_safetensors(std::string_view start) {
  return start.find('\0', 7) == 7 && start.find_first_of("{ \t\r\n", 8) == 8;
}

bool starts_json(std::string_view start) {
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return !starts_safetensors(start) && first != start.npos && start[first] == '{';
}

[[noreturn]] void refuse_as_weights(std::string_view start) {
  refuse_if_mistaken(start, "a file of weights");
  constexpr std::array<std::array<std::string_view, 2>, 7> others{{
      {npy_magic, "a single array; read it with load_npy"},
      {"\x80", "a pickle that torch.save did not write"},
      {"././@PaxHeader", "a tar archive, as PyTorch 0.1 wrote; load and save it with a later one"},
      {"PK\x05\x06", "an empty zip archive"},
      {"\x1F\x8B", "gzipped; unpack it first"},
      {"\x89HDF", "an HDF5 file, which is not read"},
      {"GGUF", "a GGUF file, which is not read"},
  }};
  for (const auto& [magic, what] : others) {
    if (start.starts_with(magic)) fail("is {}", what);
  }
  fail("does not start as a safetensors, .npz or torch.save file does, nor as a JSON index");
}

StateDict read_single_file(const std::filesystem::path& path) {
  SizedFile file(path);
  if (file.start().starts_with("PK\x03\x04")) {
    ZipArchive archive(path);
    return is_torch_archive(archive) ? read_torch_archive(archive) : read_npz(archive);
  }
  if (starts_safetensors(file.start())) return SafetensorsFile(path).tensors();
  if (starts_legacy_torch(file.start())) return read_legacy_torch(file);
  refuse_as_weights(file.start());
}

StateDict read_shards(const std::filesystem::path& folder, const Shards& shards) {
  const auto with_shard = [&](const std::filesystem::path& shard, auto work) {
    return naming_file(from_utf8("shard " + excerpt(to_utf8(shard))),
                       [&] { return work(folder / shard); });
  };
  // A download that was cut off is found before gigabytes are read.
  for (const auto& [shard, names] : shards) {
    with_shard(shard, [](const std::filesystem::path& path) {
      if (starts_safetensors(SizedFile(path).start())) SafetensorsFile{path};
    });
  }
  StateDict tensors;
  for (const auto& [shard, names] : shards) {
    StateDict found = with_shard(shard, read_single_file);
    for (const std::string& name : names) {
      if (!found.contains(name)) {
        fail("lists tensor {} in {}, which lacks it", excerpt(name), excerpt(to_utf8(shard)));
      }
      tensors[name] = found[name];
    }
    tensors.merge(found);  // Those that the index forgot.
  }
  return tensors;
}

}  // namespace
}  // namespace detail

StateDict io::load_weights(const std::filesystem::path& path) {
  using namespace detail;
  std::error_code left_to_the_reader;
  const std::filesystem::path chosen =
      is_directory(path, left_to_the_reader)
          ? naming_file(path, [&] { return weights_file_in(path); })
          : path;
  return naming_file(chosen, [&] {
    SizedFile file(chosen);
    return starts_json(file.start()) ? read_shards(chosen.parent_path(), read_shard_index(file))
                                     : read_single_file(chosen);
  });
}

}  // namespace tapewind
