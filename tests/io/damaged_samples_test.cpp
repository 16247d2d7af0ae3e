// The fuzz targets, on inputs that need no fuzzer.
#include "tests/fuzz/targets.hpp"
#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

TEST(Samples, AreReadOrRefusedWhereverTheyAreCutOrChanged) {
  const TemporaryFolder folder;
  for (const std::filesystem::path& sample :
       std::filesystem::directory_iterator(samples_folder())) {
    if (sample.extension() == ".onnx" && !BUILT_WITH_ONNX) continue;
    const FuzzTarget read = fuzz_targets().at(sample.extension().string().substr(1));
    const auto is_refused = [&](const std::string& bytes) {
      std::filesystem::remove(folder.path() / "damaged");  // Overwriting would wait for the disk.
      folder.write("damaged", bytes);
      return refuses([&] { read(folder.path() / "damaged"); }, "") ? 1U : 0U;
    };
    const std::string whole = contents_of(sample);
    std::size_t refused_cuts = 0;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      refused_cuts += is_refused(whole.substr(0, at));
      for (const char byte : {'\xFF', '9'}) is_refused(std::string(whole).replace(at, 1, 1, byte));
    }
    // Text may end anywhere.
    if (sample.extension() == ".csv") continue;
    EXPECT_FALSE(is_refused(whole)) << sample;
    EXPECT_EQ(refused_cuts, whole.size()) << sample;
  }
}

}  // namespace
}  // namespace tapewind::test
