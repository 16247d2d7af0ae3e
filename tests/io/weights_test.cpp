// load_weights. tests/peers checks it against all that PyTorch and NumPy write.
#include <fmt/format.h>

#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

using namespace std::string_literals;

class Weights : public ::testing::Test {
 protected:
  std::filesystem::path at(const std::string& name) const { return folder.path() / name; }
  void save(const std::string& file, const std::string& name, double value) const {
    io::save_safetensors(at(file), {{name, scalar(value)}});
  }
  double in_folder() const { return io::load_weights(folder.path()).at("w").item<double>(); }

  ::testing::AssertionResult refused(const std::string& bytes, std::string_view words) const {
    folder.write("file", bytes);
    return refuses([&] { io::load_weights(at("file")); }, words);
  }

  TemporaryFolder folder;
};

std::string pickled_text(const std::string& text) {
  return "U"s + static_cast<char>(text.size()) + text;
}

std::string pickled_integer(int64_t number) {
  return "\x8A\x08" + std::string(reinterpret_cast<const char*>(&number), sizeof(number));
}

// A vector in the storage "0", as PyTorch 0.3 wrote it.
std::string pickled_vector(int64_t offset, int64_t size, int64_t stride, int64_t count = 2) {
  return "ctorch._utils\n_rebuild_tensor\n((" + pickled_text("storage") + "ctorch\nByteStorage\n" +
         pickled_text("0") + pickled_text("cuda:0") + pickled_integer(count) + "NtQ" +
         pickled_integer(offset) + pickled_integer(size) + "\x85" + pickled_integer(stride) +
         "\x85tR";
}

// In the format before PyTorch 1.6. The storage "0" holds the bytes 7 and 9.
std::string legacy_file(const std::string& pickle) {
  return "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.M\xE9\x03.}." + pickle + ".]" +
         pickled_text("0") + "a.\2\0\0\0\0\0\0\0\7\x09"s;
}

TEST_F(Weights, ReadsTheSamples) {
  for (const char* sample : {"zipped.pt", "legacy.pt"}) {
    const StateDict state = io::load_weights(samples_folder() / sample);
    EXPECT_EQ(state.size(), 3U);
    EXPECT_EQ(state.at("model.weight").dtype(), DType::bfloat16);
    EXPECT_TRUE(near(state.at("model.weight"), {0, 1, 2, 3, 4, 5}));
    EXPECT_TRUE(near(state.at("model.column"), {1, 4}));
    EXPECT_TRUE(near(state.at("state.0.0"), {7}));
  }
  for (const char* sample : {"stored.npz", "deflated.npz"}) {
    const StateDict state = io::load_weights(samples_folder() / sample);
    EXPECT_EQ(state.size(), 1U);
    EXPECT_TRUE(near(state.at("w"), {0, 3, 1, 4, 2, 5}));
  }
}

TEST_F(Weights, ReadsAnOrderedDictOfPython2) {
  folder.write("old", legacy_file("ccollections\nOrderedDict\n]](" + pickled_text("w") +
                                  pickled_vector(0, 2, 1) + "ea\x85R"));
  EXPECT_TRUE(near(io::load_weights(at("old")).at("w"), {7, 9}));
}

TEST_F(Weights, KeepsEveryViewWithinItsStorage) {
  for (const auto& [offset, size, stride] : std::vector<std::array<int64_t, 3>>{
           {0, 3, 1}, {1, 2, 1}, {2, 1, 1}, {-1, 1, 1}, {1, 2, -1}, {0, 5, int64_t{1} << 62}}) {
    EXPECT_TRUE(refused(legacy_file(pickled_vector(offset, size, stride)), "outside its storage"));
  }
  EXPECT_TRUE(refused(legacy_file(pickled_vector(0, -1, 1)), "negative size"));
  EXPECT_TRUE(refused(legacy_file(pickled_vector(0, 1, 1, int64_t{1} << 40)), "is cut short"));

  folder.write("repeated", legacy_file(pickled_vector(1, int64_t{1} << 40, 0)));
  EXPECT_TRUE(near(io::load_weights(at("repeated")).at("")[-1], {9}));
}

TEST_F(Weights, RefusesPicklesPastTheLimits) {
  std::string doubling = "]";
  for (int level = 0; level < 60; ++level) doubling += "q\1h\1\x86";
  EXPECT_TRUE(refused(legacy_file(doubling), "limit of 10000000 values"));
  EXPECT_TRUE(refused(legacy_file(pickled_vector(0, 1, 1) + doubling.substr(1, 5 * 17)),
                      "limit of 100000 tensors"));
  EXPECT_TRUE(refused(legacy_file("N" + std::string(100'000, '\x85')), "64 within each other"));
  EXPECT_TRUE(refused(legacy_file(std::string(4'000'000, '(')), "limit of 4000000 opcodes"));
  EXPECT_TRUE(refused(legacy_file("X\xFF\xFF\xFF\x7F"), "longer than the limit"));
  EXPECT_TRUE(refused(legacy_file("(ios\nsystem\n"), "needs \"os.system\""));
}

TEST_F(Weights, NamesWhatAFileIsInstead) {
  const std::string zipped = contents_of(samples_folder() / "zipped.pt");
  for (const auto& [bytes, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "file: is empty"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {"<!DOCTYPE html>", "web page"},
           {zipped.substr(0, zipped.size() / 2), "cut short"},
           {gzipped(zipped), "gzipped"},
           {contents_of(samples_folder() / "matrix.npy"), "load_npy"},
           {"GGUF\3", "GGUF file"},
           {"some words", "does not start as"},
           {R"({"n_layer": 12})", "without a weight_map"},
           {R"({"weight_map": {"w": 1}})", "gives no file"},
           {R"({"weight_map": [{}]})", "does not map names to files"},
           {R"({"weight_map": )", "not valid JSON"},
           {R"({"a": )" + std::string(1000, '['), "nested deeper"}}) {
    EXPECT_TRUE(refused(bytes, words));
  }
  EXPECT_TRUE(refuses([&] { io::load_weights(at("absent")); }, "absent: cannot be read"));
}

TEST_F(Weights, ReadsSafetensorsWhoseLengthLooksLikeAnotherFormat) {
  for (const std::uint64_t length : {0x7B, 0x7B20, 0x0280, 0x8B1F}) {
    std::string header = R"({"w":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    header.resize(length, ' ');
    folder.write("w.bin", std::string(reinterpret_cast<const char*>(&length), 8) + header + "\7");
    EXPECT_EQ(in_folder(), 7);
  }
}

TEST_F(Weights, KeepsShardsWithinTheIndexsFolder) {
  std::filesystem::create_directories(at("model/parts"));
  save("outside", "w", 1);
  const auto load_from = [&](const std::string& shard) {
    folder.write("model/m.index.json", fmt::format(R"({{"weight_map": {{"w": "{}"}}}})", shard));
    return io::load_weights(at("model")).at("w").item<double>();
  };
  for (const std::string& shard :
       {"../outside"s, "parts/../../outside"s, at("outside").generic_string(), ""s, "a\\u0000"s}) {
    EXPECT_TRUE(refuses([&] { load_from(shard); }, "not within its folder")) << shard;
  }
  EXPECT_TRUE(refuses([&] { load_from("absent"); }, "shard \"absent\": cannot be read"));
  EXPECT_TRUE(refuses([&] { load_from("m.index.json"); }, "does not start as"));
  save("model/other", "v", 2);
  EXPECT_TRUE(refuses([&] { load_from("other"); }, "tensor \"w\" in \"other\", which lacks it"));
  save("model/parts/first", "w", 3);
  EXPECT_EQ(load_from("./parts/first"), 3);
#if !defined(_WIN32)
  std::filesystem::create_symlink("../outside", at("model/link"));  // As in the hub's cache.
  EXPECT_EQ(load_from("link"), 1);
#endif
}

TEST_F(Weights, ChoosesAFoldersFileOrSaysWhyItCannot) {
  const auto load = [&] { in_folder(); };
  folder.write("._a.safetensors", "what macOS leaves");
  EXPECT_TRUE(refuses(load, "has no file that ends in"));
  save("a.pth", "w", 1);
  EXPECT_EQ(in_folder(), 1);
  save("b.npz", "w", 2);
  EXPECT_TRUE(refuses(load, "has both \"a.pth\" and \"b.npz\""));
  save("m-00001-of-00002.safetensors", "w", 3);
  EXPECT_TRUE(refuses(load, "not the index"));
  folder.write("m.safetensors.index.json",
               "\xEF\xBB\xBF\r\n{\"weight_map\": {\"w\": \"m-00001-of-00002.safetensors\"}}");
  EXPECT_EQ(in_folder(), 3);
  save("model.safetensors", "w", 4);
  EXPECT_EQ(in_folder(), 4);
}

TEST_F(Weights, LoadingHoldsAtMostOneTensorBeyondTheModel) {
  constexpr int64_t width = 512, tensor_bytes = width * width * 4, layers = 8;
  const auto make = [] {
    nn::Sequential model;
    for (int i = 0; i < layers; ++i) model.push_back(nn::Linear(width, width, false));
    return model;
  };
  io::save_safetensors(at("model.safetensors"), make().state_dict());

  const int64_t before = memory_usage(cpu()).in_use;
  reset_peak_memory(cpu());
  const nn::Uninitialized blank;
  nn::Sequential model = make();
  EXPECT_TRUE(nn::load_matching(model, io::load_weights(folder.path())).missing.empty());
  EXPECT_LE(memory_usage(cpu()).peak - before, (layers + 1) * tensor_bytes);
}

}  // namespace
}  // namespace tapewind::test
