#include "io/weights/shards.hpp"

#include <nlohmann/json.hpp>
#include <vector>

namespace tapewind::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t longest_index = 100'000'000;
constexpr int deepest_index = 128;

// Keeps only the weight map, and stops at once where that is not flat.
nlohmann::json parse_weight_map(const std::string& text) {
  using Event = nlohmann::json::parse_event_t;
  bool in_map = false;
  const auto keep = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth > deepest_index) fail("is nested deeper than the limit of {}", deepest_index);
    if (depth == 1 && event == Event::key) in_map = parsed == "weight_map";
    if (in_map && (event == Event::array_start || (event == Event::object_start && depth > 1))) {
      fail("its weight_map does not map names to files");
    }
    return in_map || depth == 0;
  };
  try {
    nlohmann::json index = nlohmann::json::parse(text, keep);
    return index.is_object() ? std::move(index["weight_map"]) : nlohmann::json();
  } catch (const nlohmann::json::parse_error& error) {
    fail("is not valid JSON at byte {}", error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    fail("has a number that is out of range");
  }
}

// A link is followed wherever it leads, since the model hub's cache is made of them.
fs::path shard_path(const std::string& name) {
  fs::path path = from_utf8(name).lexically_normal();
  if (path.empty() || path.has_root_path() || *path.begin() == ".." ||
      name.find('\0') != name.npos) {
    fail("names the shard {}, which is not within its folder", excerpt(name));
  }
  return path;
}

std::set<std::string> visible_names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); at != end(at); at.increment(error)) {
    if (std::string name = to_utf8(at->path().filename()); !name.starts_with('.'))
      names.insert(std::move(name));
  }
  if (error) fail("cannot be read: {}", error.message());
  return names;
}

}  // namespace

Shards read_shard_index(SizedInput& file) {
  if (file.remaining() > longest_index) {
    fail("is JSON of {} bytes, above the limit of {}", file.remaining(), longest_index);
  }
  const nlohmann::json map = parse_weight_map(file.read(file.remaining()));
  if (!map.is_object()) fail("is JSON without a weight_map, so not the index of a sharded model");
  Shards shards;
  for (const auto& [name, shard] : map.items()) {
    if (!shard.is_string()) fail("its weight_map gives no file for tensor {}", excerpt(name));
    shards[shard_path(shard.get<std::string>())].insert(name);
  }
  return shards;
}

fs::path weights_file_in(const fs::path& folder) {
  const std::set<std::string> names = visible_names_in(folder);
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json",
                            "pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (names.contains(usual)) return folder / usual;
  }
  using Endings = std::vector<std::string_view>;
  for (const Endings& endings :
       {Endings{".safetensors.index.json"}, Endings{".index.json"}, Endings{".safetensors"},
        Endings{".bin", ".ckpt", ".npz", ".pt", ".pth"}}) {
    std::vector<std::string> found;
    for (const std::string& name : names) {
      for (const std::string_view ending : endings) {
        if (name.ends_with(ending)) found.push_back(name);
      }
    }
    if (found.empty()) continue;
    if (found[0].find("-of-0") != std::string::npos) {
      fail("has the shard {}, but not the index that lists the shards", excerpt(found[0]));
    }
    if (found.size() > 1)
      fail("has both {} and {}; name one", excerpt(found[0]), excerpt(found[1]));
    return folder / found[0];
  }
  fail("has no file that ends in .safetensors, .index.json, .bin, .ckpt, .npz, .pt or .pth");
}

}  // namespace tapewind::detail
