// safetensors and .npy. tests/peers checks them against the libraries that define them.
#include <fmt/format.h>

#include <csignal>

#include "core/platform/system.hpp"
#include "tests/io/files.hpp"

#if !defined(_WIN32)
#include <sys/resource.h>
#endif

namespace tapewind::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string with_length(const std::string& text, std::size_t length_bytes) {
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), length_bytes) + text;
}

std::string safetensors_of(const std::string& json, const std::string& data = "") {
  return with_length(json, 8) + data;
}

std::string entry_json(const std::string& name, const std::string& dtype, const std::string& shape,
                       const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

std::string one_tensor(const std::string& dtype, const std::string& shape,
                       const std::string& offsets, const std::string& data = "") {
  return safetensors_of(fmt::format("{{{}}}", entry_json("w", dtype, shape, offsets)), data);
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data = "",
                   const std::string& column_major = "False") {
  const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                                         type, column_major, shape);
  return "\x93NUMPY\x01\x00"s.append(with_length(header, 2)).append(data);
}

// Every type, and every way that a tensor can lie in memory.
StateDict assorted_tensors(Device device) {
  const Tensor matrix = randn({3, 5}, {.device = device});
  StateDict all{{"matrix", matrix},
                {"same", matrix},
                {"transposed", transpose(matrix, 0, 1)},
                {"sliced", slice(matrix, 1, 1, 5, 2)},
                {"row", matrix[2]},
                {"stretched", expand(matrix[0][1], {2, 2})},
                {"no axes", matrix[1][1]},
                {"empty", zeros({0, 3}, {.device = device})},
                {"long", randn({70001}, {.device = device}) > 0},
                {"", tensor({inf, -inf, not_a_number, 1e-40}, {4}, {.device = device})},
                {"a \"näme\"\n\\", ones({1, 1, 1, 1, 1, 1, 1, 2}, {.device = device})}};
  for (const DType dtype :
       {DType::uint8, DType::int32, DType::int64, DType::float16, DType::float64}) {
    all[to_string(dtype)] = (abs(matrix) * 50).to(dtype);
  }
  return all;
}

TAPEWIND_SUITE(TensorFiles, all_places());

TEST_P(TensorFiles, GiveBackWhatWasSaved) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  const StateDict saved = assorted_tensors(device());
  const io::Metadata metadata{{"format", "pt"}, {"note", "two\nlines, \"quoted\""}};
  io::save_safetensors(path, saved, metadata);
  const StateDict loaded = io::load_safetensors(path);
  EXPECT_EQ(io::load_safetensors_metadata(path), metadata);
  EXPECT_EQ(loaded.size(), saved.size());
  for (const auto& [name, tensor] : saved) {
    EXPECT_TRUE(matches(loaded.at(name), tensor, 0)) << name;
    io::save_npy(path, tensor);
    EXPECT_TRUE(matches(io::load_npy(path), tensor, 0)) << name;
  }
  io::save_safetensors(path, {});
  EXPECT_TRUE(io::load_safetensors(path).empty());
}

class FileOnDisk : public ::testing::Test {
 protected:
  const fs::path& holding(const std::string& bytes) const {
    folder.write("file", bytes);
    return path;
  }
  std::ptrdiff_t files_in_folder() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
};

TEST_F(FileOnDisk, OfATypeThatTensorsLackIsWidened) {
  const std::vector<std::tuple<std::string, std::string, std::string, Tensor>> cases{
      {"I8", "'|i1'", "\xFF\x7F", tensor({-1, 127}, {2}, {DType::int32})},
      {"I16", "'<i2'", "\xFE\xFF\x01\x01", tensor({-2, 257}, {2}, {DType::int32})},
      {"U16", "'<u2'", "\xFE\xFF\x01\x01", tensor({65534, 257}, {2}, {DType::int32})},
      {"U32", "'=u4'", "\xFF\xFF\xFF\xFF\1\0\0\0"s, tensor({int64_t{4294967295}, int64_t{1}}, {2})},
      {"U64", "'<u8'", "\7\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0"s, tensor({7, 256}, {2})},
      {"BOOL", "'|b1'", "\2\0"s, tensor({true, false}, {2})}};
  for (const auto& [name, type, data, expected] : cases) {
    holding(one_tensor(name, "2", fmt::format("0,{}", data.size()), data));
    EXPECT_TRUE(matches(io::load_safetensors(path).at("w") * 1, expected * 1, 0)) << name;
    EXPECT_TRUE(matches(io::load_npy(holding(npy_of(type, "(2,)", data))), expected, 0)) << name;
  }
}

TEST_F(FileOnDisk, InHalfPrecisionLoads) {
  const std::string halves = "\x00\x3C\x01\x00\xFF\xFB\x00\x7C\x00\x7E"s;
  const std::vector<double> expected{1, 0x1p-24, -65504, inf, not_a_number};
  EXPECT_TRUE(near(io::load_npy(holding(npy_of("'<f2'", "(5,)", halves))), expected, 0));
  holding(one_tensor("F16", "5", "0,10", halves));
  EXPECT_TRUE(near(io::load_safetensors(path).at("w"), expected, 0));
  holding(one_tensor("BF16", "2", "0,4", "\x80\x3F\x20\xC0"));
  EXPECT_TRUE(near(io::load_safetensors(path).at("w"), {1, -2.5}, 0));

  const Tensor brain = io::load_safetensors(path).at("w");
  io::save_safetensors(path, {{"w", brain}});
  EXPECT_TRUE(matches(io::load_safetensors(path).at("w"), brain, 0));
  EXPECT_TRUE(refuses([&] { io::save_npy(path, brain); }, "NumPy has no bfloat16"));
}

TEST_F(FileOnDisk, InAnyOrderOfBytesAxesOrKeysLoads) {
  EXPECT_TRUE(near(io::load_npy(holding(npy_of("'>f4'", "()", "\x3F\xC0\0\0"s))), {1.5}));
  EXPECT_TRUE(near(io::load_npy(holding(npy_of("'>i2'", "(1L,)", "\1\2"))), {258}));
  EXPECT_TRUE(matches(io::load_npy(holding(npy_of("'|u1'", "(2, 1, 3)", "\1\2\3\4\5\6", "True"))),
                      tensor({1, 3, 5, 2, 4, 6}, {2, 1, 3}, {DType::uint8}), 0));
  const std::string header = R"({"shape":(1,),"fortran_order":False,"descr":"u1"})";
  EXPECT_TRUE(near(io::load_npy(holding("\x93NUMPY\3\0"s + with_length(header, 4) + "\7")), {7}));

  holding(safetensors_of(R"({"a":{"data_offsets":[1,2],"shape":[],"dtype":"U8"}, "b": )"
                         R"({"dtype":"U8","shape":[1],"data_offsets":[0,1]},"__metadata__":null} )",
                         "\3\4"));
  EXPECT_TRUE(near(io::load_safetensors(path).at("a"), {4}));
}

TEST_F(FileOnDisk, MayHaveWhatTheReferenceReaderSkips) {
  holding(
      safetensors_of(" \n\t\r"
                     R"({"w":{"note":{"dtype":"X","shape":[-1.5,null,[true]]},"dtype":"U8",)"
                     R"("note":7,"shape":[1],"data_offsets":[0,1],"last":"x"},)"
                     R"("__metadata__":{"k":"new"}})",
                     "\3"));
  EXPECT_TRUE(near(io::load_safetensors(path).at("w"), {3}));
  EXPECT_EQ(io::load_safetensors_metadata(path).at("k"), "new");
}

TEST_F(FileOnDisk, InFloat8Widens) {
  const std::map<std::string, std::vector<double>> values{
      {"F8_E4M3", {0x1p-9, 384, 448, not_a_number, 0, -1}},
      {"F8_E4M3FNUZ", {0x1p-10, 192, 224, 240, not_a_number, -0.5}},
      {"F8_E5M2", {0x1p-16, inf, not_a_number, not_a_number, 0, -0.5}},
      {"F8_E5M2FNUZ", {0x1p-17, 32768, 49152, 57344, not_a_number, -0.25}},
      {"F8_E8M0", {0x1p-126, 0.125, 0.5, 1, 2, 0x1p57}}};
  for (const auto& [type, expected] : values) {
    holding(one_tensor(type, "6", "0,6", "\x01\x7C\x7E\x7F\x80\xB8"));
    const Tensor loaded = io::load_safetensors(path).at("w");
    EXPECT_EQ(loaded.dtype(), DType::float32);
    EXPECT_TRUE(near(loaded, expected, 0)) << type;
  }
}

TEST_F(FileOnDisk, WithABadSafetensorsHeaderIsRefused) {
  const auto two = [](const std::string& name, const std::string& offsets) {
    return safetensors_of(fmt::format("{{{},{}}}", entry_json("a", "U8", "2", "0,2"),
                                      entry_json(name, "U8", "2", offsets)),
                          "12345");
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"\x02\0\0"s, "does not start as a safetensors file does"},
      {"<!DOCTYPE html><html>", "is a web page"},
      {"PK\3\4 and so on", "is a zip archive"},
      {"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"},
      {"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}", "has a header of 18446744073709551615 bytes, above"},
      {"\0\0\1\0\0\0\0\0{}"s, "is cut short: 65536 bytes must follow, but 2 do"},
      {safetensors_of("{", "}"), "its header is not valid JSON"},
      {safetensors_of("{}\0x"s), "its header is not valid JSON"},
      {safetensors_of("{\"w\":"s.append(100000, '[')), "its header's entry \"w\" is not an object"},
      {safetensors_of(R"({"__metadata__":{"k":{}}})"), "its metadata \"k\" is not a string"},
      {safetensors_of(R"({"w":{"dtype":"U8"}})"), "tensor \"w\" lacks its dtype, shape or"},
      {safetensors_of(R"({"w":{"shape":[],"shape":[]}})"), "its header lists \"shape\" twice"},
      {safetensors_of(R"({"w":{"x":)"s.append(100000, '[')),
       "tensor \"w\" has a field that is nested"},
      {safetensors_of(" []"), "its header is not a JSON object"},
      {one_tensor("C64", "", "0,8"), "tensor \"w\" has the type \"C64\", which is not supported"},
      {one_tensor("U8", "-1", "0,1"), "tensor \"w\" has a malformed shape"},
      {one_tensor("U8", "[1]", "0,1"), "tensor \"w\" has a malformed shape"},
      {one_tensor("U8", "1", "1,0"), "tensor \"w\" has a malformed data_offsets"},
      {one_tensor("U8", "1", "0,1e0"), "tensor \"w\" has a malformed data_offsets"},
      {one_tensor("U8", "1,1,1,1,1,1,1,1,1", "0,1"), "tensor \"w\" has more than the limit of 8"},
      {one_tensor("F32", "4294967296,4294967296", "0,0"),
       "shape: [4294967296, 4294967296] has too"},
      {one_tensor("F32", "3", "0,4", "1234"), "tensor \"w\" is F32 [3], which takes 12 bytes, but"},
      {one_tensor("U8", "1000000000000", "0,1000000000000"), "is cut short: tensor \"w\" ends at"},
      {one_tensor("U64", "", "0,8", "1234567\x80"), "holds the unsigned integer"},
      {two("a", "2,4"), "its header lists \"a\" twice"},
      {two("b", "1,3"), "tensor \"b\" overlaps another"},
      {two("b", "3,5"), "tensor \"b\" follows a gap"},
      {two("b", "2,4"), "has 1 bytes that belong to no tensor"}};
  for (const auto& [bytes, cause] : cases) {
    holding(bytes);
    EXPECT_TRUE(refuses([&] { io::load_safetensors(path); }, path.string() + ": " + cause));
  }
}

TEST_F(FileOnDisk, WithABadNpyHeaderIsRefused) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,2,3", "does not start as an .npy file does"},
      {"PK\3\4", "is a zip archive"},
      {"\x93NUMPY\1", "is cut short"},
      {"\x93NUMPY\4\0\0\0"s, "is in version 4 of the format"},
      {"\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "has a header of 4294967295 bytes, above the limit"},
      {"\x93NUMPY\1\0\2\0{}"s, "its header lacks descr"},
      {npy_of("'|O'", "(1,)"), "has elements of type \"|O\""},
      {npy_of("'<'", "(1,)"), "has elements of type \"<\""},
      {npy_of("[('x', '<f4')]", "(1,)"), "holds records"},
      {npy_of("'<f4'", "(), 'shape': ()"), "its header has the unknown or repeated key \"shape\""},
      {npy_of("'<f4'", "((1,),)"), "its header is malformed at \"(1,),)"},
      {npy_of("'<f4'", "(99999999999999999999,)"), "its header is malformed"},
      {npy_of("'<f4'", "(-1,)"), "shape: [-1] has a negative size"},
      {npy_of("'<f4'", "(1000000000000,)", "1234"), "is cut short: its header gives the shape"},
      {npy_of("'<f4'", "(1,)", "12345"), "is too long"}};
  for (const auto& [bytes, cause] : cases) {
    holding(bytes);
    EXPECT_TRUE(refuses([&] { io::load_npy(path); }, path.string() + ": " + cause));
  }
}

TEST_F(FileOnDisk, ThatCannotBeOpenedIsNamed) {
  EXPECT_TRUE(refuses([&] { io::load_npy(path); }, "file: cannot be read: No such file"));
  EXPECT_TRUE(refuses([&] { io::load_safetensors(folder.path()); }, "is a folder"));
  EXPECT_TRUE(refuses([&] { io::save_npy(folder.path(), scalar(1)); }, "is a folder"));
  EXPECT_TRUE(refuses([&] { io::save_npy(path / "x", scalar(1)); }, "x: cannot be written: No"));
}

TEST_F(FileOnDisk, StaysWholeIfWhatShouldReplaceItCannotBeSaved) {
  io::save_safetensors(path, {{"old", scalar(1)}});
  const auto refuses_to_save = [&](const StateDict& tensors, const char* cause) {
    return refuses([&] { io::save_safetensors(path, tensors); }, cause);
  };
  EXPECT_TRUE(refuses_to_save({{"w", Tensor()}}, "\"w\", which is undefined"));
  EXPECT_TRUE(refuses_to_save({{"\xFF", scalar(1)}}, "not UTF-8"));
  EXPECT_TRUE(refuses_to_save({{"__metadata__", scalar(1)}}, "named __metadata__"));
  EXPECT_TRUE(io::load_safetensors(path).contains("old"));
}

#if !defined(_WIN32)
// A limit on the size of files stands in for a full disk, and its signal for a kill.
TEST_F(FileOnDisk, StaysWholeIfASaveRunsOutOfSpaceOrIsKilled) {
  GTEST_FLAG_SET(death_test_style, "fast");
  io::save_npy(path, scalar(1));
  const Tensor large = tensor(std::vector<float>(100000), {-1});
  const auto save_within_limit = [&](void (*on_excess)(int)) {
    std::signal(SIGXFSZ, on_excess);
    const rlimit limit{50000, 50000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::_Exit(refuses([&] { io::save_npy(path, large); }, "cannot be written") ? 0 : 1);
  };
  EXPECT_EXIT(save_within_limit(SIG_IGN), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(files_in_folder(), 1);
  EXPECT_EXIT(save_within_limit([](int /*signal*/) { std::raise(SIGKILL); }),
              ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(near(io::load_npy(path), {1}));

  if (!detail::platform::create_nameless(folder.path()))
    GTEST_SKIP() << "on this file system, a kill leaves the draft behind";
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(FileOnDisk, KeepsItsPermissionsAndLinksWhenReplaced) {
  const fs::path link = folder.path() / "link";
  fs::create_symlink("file", link);
  io::save_npy(link, scalar(1));
  constexpr fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, owner_only);
  io::save_npy(link, scalar(2));
  EXPECT_TRUE(near(io::load_npy(path), {2}));
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(path).permissions(), owner_only);
  EXPECT_EQ(files_in_folder(), 2);
}
#endif

}  // namespace
}  // namespace tapewind::test
