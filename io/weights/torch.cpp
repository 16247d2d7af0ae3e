#include "io/weights/torch.hpp"

#include "io/weights/pickle.hpp"
#include "io/weights/torch_pickle.hpp"
#include "ops/common/common.hpp"

namespace tapewind::detail {
namespace {

// Reads a storage, and adds its views to `tensors`.
void read_storage(SizedInput& input, const TorchStorage& storage, bool big_endian,
                  StateDict& tensors) {
  const ElementFormat& format = storage.views.empty() ? format_of(DType::uint8) : *storage.format;
  if (storage.bytes % format.bytes != 0) fail("has a storage that ends within an element");
  const auto count = static_cast<int64_t>(storage.bytes / format.bytes);
  const Tensor elements = read_elements(input, {count}, format, big_endian);
  for (const auto& [name, layout, offset] : storage.views) {
    ValueRef view = view_of(value_of("load_weights", elements), layout, offset);
    // A model would copy all that is transposed or channels-last at once, on top of the originals.
    if (storage.views.size() == 1 && layout.numel <= count) view = contiguous(*view);
    tensors.emplace(name, make_tensor(std::move(view)));
  }
}

// With its slash. It is named after the file as that was first saved.
std::optional<std::string> torch_folder(const ZipArchive& archive) {
  for (const auto& [name, entry] : archive.entries()) {
    const std::size_t length = name.find('/') + 1;
    if (name.substr(length) == "data.pkl") return name.substr(0, length);
  }
  return std::nullopt;
}

}  // namespace

bool is_torch_archive(const ZipArchive& archive) { return torch_folder(archive).has_value(); }

StateDict read_torch_archive(ZipArchive& archive) {
  const std::string folder = *torch_folder(archive);
  if (archive.entries().contains(folder + "constants.pkl")) {
    fail("is a TorchScript archive, which holds code; save torch.jit.load(file).state_dict()");
  }
  const TorchStorages storages = archive.read(folder + "data.pkl", [](SizedInput& member) {
    TorchStorages found = read_torch_pickle(member);
    if (member.remaining() > 0) fail("has {} bytes after its pickle", member.remaining());
    return found;
  });
  const bool big_endian = archive.entries().contains(folder + "byteorder") &&
                          archive.read(folder + "byteorder", [](SizedInput& member) {
                            const std::string order =
                                member.read(std::min<std::uint64_t>(member.remaining(), 16));
                            if (order != "big" && order != "little") fail("is {}", excerpt(order));
                            return order == "big";
                          });
  StateDict tensors;
  for (const TorchStorages::value_type& keyed : storages) {
    const TorchStorage& storage = keyed.second;
    if (storage.views.empty()) continue;
    archive.read(folder + "data/" + keyed.first, [&](SizedInput& member) {
      if (member.remaining() != storage.bytes) {
        fail("has {} bytes, but tensor {} needs {}", member.remaining(),
             excerpt(storage.views[0].name), storage.bytes);
      }
      read_storage(member, storage, big_endian, tensors);
    });
  }
  return tensors;
}

bool starts_legacy_torch(std::string_view start) {
  constexpr std::string_view pickled_magic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  return start.starts_with('\x80') && start.find(pickled_magic) != std::string_view::npos;
}

StateDict read_legacy_torch(SizedInput& file) {
  const auto plain_pickle = [&] {
    return read_pickle(file, [](std::string_view) { return false; });
  };
  plain_pickle();  // The magic number.
  if (const int64_t version = plain_pickle().root->as_integer(); version != 1001) {
    fail("is in version {} of PyTorch's old format; 1001 is read", version);
  }
  plain_pickle();  // The machine that wrote it. Storages are little-endian on any.
  TorchStorages storages = read_torch_pickle(file);
  const Pickle keys = plain_pickle();

  constexpr std::size_t count_bytes = 8;
  std::uint64_t needed = 0;
  for (const auto& [key, storage] : storages) {
    needed += count_bytes + storage.bytes;
    if (needed > file.remaining()) fail("is cut short within its storages");
  }
  StateDict tensors;
  for (const Pickled* key : keys.root->as_sequence()) {
    const auto storage = storages.extract(key->as_text());
    if (!storage) fail("lists the storage {}, which is unknown or came before", excerpt(key->text));
    if (from_little_endian(file.read(count_bytes)) != storage.mapped().count) {
      fail("gives two sizes for the storage {}", excerpt(key->text));
    }
    read_storage(file, storage.mapped(), false, tensors);
  }
  if (!storages.empty()) fail("lacks the storage {}", excerpt(storages.begin()->first));
  return tensors;
}

}  // namespace tapewind::detail
