#include <thread>

#include "tests/io/files.hpp"
#include "tests/io/sample_run.hpp"

namespace tapewind::test {
namespace {

class Checkpoints : public PlacedTest {
 protected:
  // Every bit of a run's state.
  std::string bytes_of(const SampleRun& run) const {
    run.checkpoint.save(folder.path() / "now");
    return contents_of(folder.path() / "now");
  }

  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "run";
};
INSTANTIATE_TEST_SUITE_P(On, Checkpoints, ::testing::ValuesIn(all_devices()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Checkpoints, ResumeBitForBitFromAnyStep) {
  constexpr int steps = 60;
  // A new thread has no plans, as a new process has none.
  const auto on_new_thread = [&](std::uint64_t seed, const std::function<void(SampleRun&)>& work) {
    std::string bytes;
    std::thread([&] {
      manual_seed(seed);
      SampleRun run(device());
      work(run);
      bytes = bytes_of(run);
    }).join();
    return bytes;
  };
  for (const Fusion mode : {Fusion::off, Fusion::always}) {
    set_fusion(mode);
    const std::string uninterrupted = on_new_thread(1, [](SampleRun& run) { run.train(steps); });
    for (const int stop : {0, 1, 2, 3, 4, steps - 2}) {
      on_new_thread(1, [&](SampleRun& run) {
        run.train(stop);
        run.checkpoint.save(path);
      });
      const std::string resumed = on_new_thread(2, [&](SampleRun& run) {
        run.checkpoint.load(path);
        run.train(steps - stop);
      });
      EXPECT_TRUE(resumed == uninterrupted) << "stopped after " << stop;
    }
  }
}

TEST_P(Checkpoints, OfVersionOneStillLoad) {
  const std::filesystem::path sample = samples_folder() / "version1.checkpoint";
  SampleRun run(device());
  run.checkpoint.load(sample);
  EXPECT_TRUE(bytes_of(run) == contents_of(sample));
  EXPECT_EQ(run.epoch, 1);
  // Each input is the number of its row.
  const Tensor order = io::load_checkpoint_part(sample, "batches").at("order");
  EXPECT_TRUE(near(run.batches.begin()->inputs, slice(order, 0, 2, 4).to_vector<double>()));
}

TEST_P(Checkpoints, ThatDoNotFitChangeNothing) {
  SampleRun run(device());
  run.train(1);
  run.checkpoint.save(path);
  const StateDict good = io::load_safetensors(path);
  const io::Metadata version = io::load_safetensors_metadata(path);
  run.train(4);
  const std::string before = bytes_of(run);
  const auto is_refused = [&](const std::string& cause) {
    const auto result = refuses([&] { run.checkpoint.load(path); }, cause);
    return bytes_of(run) == before ? result : ::testing::AssertionFailure() << "the run changed";
  };

  const std::vector<std::tuple<std::string, Tensor, std::string>> changes{
      {"total_loss.value", zeros({2}), "run: its part \"total_loss\" does not fit"},
      {"model.0.bias", zeros({4}), "\"0.bias\" is [4], but must be [3]"},
      {"epoch.value", scalar(not_a_number), "nan does not fit in int64"},
      {"batches.rows", scalar(6), "rows was 6 when it was saved, but is now 5"},
      {"batches.batch_size", scalar(3), "batch_size was 3 when it was saved"},
      {"batches.served", scalar(4), "4 of 3 batches"},
      {"batches.order", tensor({0, 1, 2, 3, 3}, {5}), "does not name each row once"},
      {"batches.order", tensor({0, 1, 2, 3, 5}, {5}), "does not name each row once"},
      {"critic.w", scalar(1), "has the part \"critic\", which is not tracked"},
      {"epoch.value", Tensor(), "has no part \"epoch\""}};
  for (const auto& [key, value, cause] : changes) {
    StateDict changed = good;
    changed[key] = value;
    if (!value.defined()) changed.erase(key);
    io::save_safetensors(path, changed, version);
    EXPECT_TRUE(is_refused(cause)) << key;
  }
  io::save_safetensors(path, good);
  EXPECT_TRUE(is_refused("holds plain tensors, not a checkpoint"));
  io::save_safetensors(path, good, {{"tapewind.checkpoint", "2"}});
  EXPECT_TRUE(is_refused("is a checkpoint of version \"2\", and this tapewind reads version 1"));
  folder.write("run", before.substr(0, before.size() - 1));
  EXPECT_TRUE(is_refused("is cut short"));
  run.batches.begin();
  EXPECT_TRUE(near(run.batches.state_dict().at("served"), {1}));
}

TEST_P(Checkpoints, GiveOnePartByItself) {
  SampleRun trained(device());
  trained.train(2);
  trained.checkpoint.save(path);
  SampleRun fresh(cpu());
  fresh.model.load_state_dict(io::load_checkpoint_part(path, "model"));
  EXPECT_TRUE(matches(fresh.model.parameters()[0], trained.model.parameters()[0], 0));
  EXPECT_TRUE(refuses([&] { io::load_checkpoint_part(path, "critic"); }, "no part \"critic\""));
}

TEST_P(Checkpoints, KeepNumbersExactlyAndNamesApart) {
  double best = 0.1;
  int64_t seen = INT64_MAX;
  int patience = -3;
  nn::ReLU stateless;
  io::Checkpoint checkpoint;
  checkpoint.track("best", best).track("seen", seen).track("patience", patience);
  checkpoint.track("relu", stateless).save(path);
  std::tie(best, seen, patience) = std::tuple(0, 0, 0);
  checkpoint.load(path);
  EXPECT_EQ(std::tie(best, seen, patience), std::tuple(0.1, INT64_MAX, -3));
  EXPECT_TRUE(refuses([&] { checkpoint.track("best", best); }, "already a part named \"best\""));
  EXPECT_TRUE(refuses([&] { checkpoint.track("a.b", best); }, "has no dot"));
}

}  // namespace
}  // namespace tapewind::test
