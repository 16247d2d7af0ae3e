// What can be shown with no GPU.
#include "backends/cuda/jit/compiler.hpp"

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/lowering/attention.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/lowering/recurrent.hpp"
#include "backends/cuda/plan/launches.hpp"
#include "core/instructions/term.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

using namespace detail;
using namespace detail::cuda_backend;
namespace fs = std::filesystem;

const Target h100{.route = Route::own};
const Target h100_stand_ins{.route = Route::own, .wants_stand_ins = true};

// They are compiled and never run, so they need no working space.
void* no_memory(std::size_t /*bytes*/) { return nullptr; }

std::optional<KernelLaunch> loop_for(const Workload& workload, const Target& target) {
  return loop_of(*workload.schedule(), target, no_memory);
}

std::vector<AnyLaunch> launches_for(const Workload& workload, const Target& target) {
  if (auto loop = loop_for(workload, target)) return {*std::move(loop)};
  return launches_of(*workload.schedule(), target, no_memory);
}

Workload workload_named(std::string_view name) {
  Workload workload;
  for (const Case& one : instruction_cases()) {
    if (one.name == name) one.build(workload);
  }
  return workload;
}

bool compiles(const std::string& source, int architecture = 90) {
  return compile(source, architecture).starts_with("\177ELF");
}

class CallCollector final : public Launcher {
 public:
  explicit CallCollector(const Target& target) : Launcher(target, nullptr) {}
  void issue(const Call& call, Order /*order*/) override { calls.push_back(call); }
  void* scratch(std::size_t /*bytes*/) override { return this; }
  std::vector<Call> calls;
};

// Their words that follow operands must not be read.
std::vector<Call> calls_of(const Workload& workload, const Target& target) {
  const auto schedule = workload.schedule();
  CallCollector collector(target);
  for (const auto& stage : schedule->stages) {
    for (const Instruction& instruction : stage) lower(instruction, collector);
  }
  return collector.calls;
}

TEST(KernelCompiler, CompilesEveryCaseAsAPlan) {
  std::set<std::string> sources;
  for (const Case& one : instruction_cases()) {
    Workload workload;
    one.build(workload);
    for (const AnyLaunch& launch : launches_for(workload, h100)) {
      if (one.name == "science_cufft" && !std::holds_alternative<KernelLaunch>(launch)) continue;
      const std::string& source = std::get<KernelLaunch>(launch).source;
      EXPECT_TRUE(!sources.insert(source).second || compiles(source)) << one.name;
    }
  }
}

TEST(KernelCompiler, CompilesEveryKernelForAnySizeAndTheOldestGpu) {
  std::set<std::string> kernels;
  for (const Case& one : instruction_cases()) {
    Workload workload;
    one.build(workload);
    for (const Target& target : {h100, h100_stand_ins}) {
      for (const Call& call : calls_of(workload, target)) {
        EXPECT_TRUE(!kernels.insert(call.body.kernel->name).second ||
                    compiles(general_source(call), 75));
      }
    }
  }
  for (const char* name : {"Map",
                           "Reduce",
                           "Matmul",
                           "MatmulStandIn",
                           "SoftmaxStandIn",
                           "CrossEntropyStandIn",
                           "Concat",
                           "SliceUpdate",
                           "Gather",
                           "ScatterAdd",
                           "Random",
                           "Softmax",
                           "StagedSoftmax",
                           "CrossEntropy",
                           "CrossEntropyTotal",
                           "CrossEntropyBackward",
                           "Recurrence",
                           "RecurrenceBackward",
                           "WriteLengths",
                           "TrimSequences",
                           "SumMiddle",
                           "Iota",
                           "Scan",
                           "LinearScan",
                           "Distances",
                           "DirectFourier",
                           "Interleave",
                           "SortSpans",
                           "Scatter",
                           "ScatterFixedPoint",
                           "AddFixedPoint",
                           "ScatterByThread",
                           "ScatterByBlock",
                           "SmallMatmul",
                           "MapReduce",
                           "RowNorm",
                           "RowNormBackward",
                           "Attention",
                           "AttentionOfQueries",
                           "AttentionOfKeys",
                           "Depthwise",
                           "DepthwiseFilters",
                           "MergeRuns",
                           "Convolution",
                           "MaxPool"}) {
    EXPECT_TRUE(kernels.contains(name)) << name;
  }
}

TEST(KernelCompiler, CompilesWhatSurroundsCusolver) {
  std::set<std::string> sources;
  for (const char* name : {"large_systems", "large_spectra"}) {
    for (const Call& call : calls_of(workload_named(name), Target{}))
      sources.insert(general_source(call));
  }
  EXPECT_EQ(sources.size(), 6U);
  for (const std::string& source : sources) EXPECT_TRUE(compiles(source, 75));
}

TEST(KernelCompiler, KeepsSmallSolvesInTheKernelOfTheirLoop) {
  EXPECT_TRUE(loop_for(workload_named("a_loop_of_solves"), Target{}).has_value());
}

// A classifier's instructions, and attention's, over `size` rows.
std::set<std::string> kernels_for_size(int64_t size, const Target& target) {
  Workload w;
  const View x = w.array({size, 24});
  const View scores = w.array({size, size});
  const View labels = w.array({size}, DType::int64, 24);
  const View statistics = w.array({2 * size + 1});
  const Formula& sum = formula([](Term a, Term b) { return a + b; });
  w.add({Matmul{}, f32}, {x, x.transposed()}, {scores});
  w.add({Matmul{}, f32, &sum}, {scores.transposed(), x, w.array({24})}, {x});
  w.add({Map{}, f32, &sum}, {scores, w.array({size})}, {scores});
  w.add({Reduce{Reduce::Kind::sum, 1}, f32}, {x}, {w.array({24})});
  w.add({Softmax{Softmax::Kind::accurate, 1}, f32}, {scores}, {scores});
  w.add({SoftmaxBackward{{Softmax::Kind::accurate, 1}}, f32}, {scores, scores}, {scores});
  w.add({CrossEntropy{}, f32}, {x, labels, -100}, {w.array({}), statistics});
  w.add({CrossEntropyBackward{}, f32}, {x, labels, -100, statistics, 1}, {x});
  w.add({Concat{0}, f32}, std::vector(static_cast<std::size_t>(size), w.array({1, 24})), {x});
  std::set<std::string> sources;
  for (const Call& call : calls_of(w, target)) sources.insert(general_source(call));
  return sources;
}

TEST(StandIns, ServeEverySize) {
  const std::set<std::string> first = kernels_for_size(2, h100_stand_ins);
  for (const int64_t size : {3, 8, 33, 100, 256, 601}) {
    EXPECT_EQ(kernels_for_size(size, h100_stand_ins), first) << size;
    EXPECT_NE(kernels_for_size(size, h100), kernels_for_size(2, h100)) << size;
  }
}

TEST(Concatenation, IsOneLaunchOfOneOfThreeKernels) {
  std::set<std::string> sources;
  for (const int64_t count : {2, 5, 17, 100, 480, 1000, 4000}) {
    for (const int64_t lengths : {1, 2}) {
      if (lengths == 2 && count > 1000) continue;
      Workload w;
      std::vector<View> parts;
      int64_t rows = 0;
      for (int64_t i = 0; i < count; ++i) {
        parts.push_back(w.array({1 + i % lengths, 3}));
        rows += 1 + i % lengths;
      }
      w.add({Concat{0}, f32}, parts, {w.array({rows, 3})});
      const std::vector<Call> calls = calls_of(w, h100);
      ASSERT_EQ(calls.size(), 1) << count;
      sources.insert(general_source(calls[0]));
    }
  }
  EXPECT_EQ(sources.size(), 3);
}

// The CPU has no kernels to compare these with; tests/ops does so through the ops.
TEST(KernelCompiler, CompilesProductsAndConvolutionsOfHalves) {
  for (const DType half : {DType::bfloat16, DType::float16}) {
    Workload w;
    w.add({Matmul{}, f32}, {w.array({16, 64}, half), w.array({64, 32}, half)},
          {w.array({16, 32}, half)});
    w.add({Convolution{}, f32}, {w.array({2, 3, 5, 5}, half), w.array({4, 3, 2, 2}, half)},
          {w.array({2, 4, 4, 4}, half)});
    for (const AnyLaunch& launch : launches_for(w, h100)) {
      EXPECT_TRUE(compiles(std::get<KernelLaunch>(launch).source));
    }
  }
}

const std::array smaller_cards{
    Target{.architecture = 75, .sm_count = 40, .shared_bytes = 64 << 10, .route = Route::own},
    Target{.architecture = 86, .sm_count = 28, .shared_bytes = 99 << 10, .route = Route::own},
    Target{.architecture = 120, .sm_count = 36, .shared_bytes = 99 << 10, .route = Route::own}};

// The calls of a layer's two passes, over arrays that are never touched.
std::vector<Call> calls_of(const RecurrentCase& work, RecurrentTiling tiling,
                           const Target& target) {
  const std::vector<Operand> absent(RecurrentBackward::array_count);
  const std::span operands(absent);
  CallCollector collector(target);
  own_route::forward(work, tiling, {{}, operands.first(Recurrent::array_count), operands},
                     collector);
  own_route::backward(work, tiling, {{}, operands, operands}, collector);
  return collector.calls;
}

TEST(SmallerCards, HaveRoomForEveryRecurrenceThatOurKernelTakes) {
  for (const Target& card : smaller_cards) {
    const Target roomy{.architecture = card.architecture, .sm_count = card.sm_count};
    for (const CellType cell : {CellType::tanh, CellType::gru, CellType::lstm}) {
      for (const DType dtype : {f32, f64}) {
        for (const int64_t batch : {1, 20, 100, 300, 5000}) {
          for (int64_t hidden = 8; hidden <= 512; hidden += 8) {
            const RecurrentCase work{{3, batch, hidden, hidden, false}, {cell}, dtype};
            const auto tiling = own_route::choose_tiling(work, card);
            ASSERT_EQ(tiling.has_value(), own_route::choose_tiling(work, roomy).has_value());
            if (!tiling) continue;
            for (const Call& call : calls_of(work, *tiling, card)) {
              ASSERT_LE(call.shared_bytes, card.shared_bytes);
            }
          }
        }
      }
    }
  }
}

TEST(SmallerCards, CompileAFloat64LstmOfManySequences) {
  for (const Target& card : smaller_cards) {
    const RecurrentCase work{{3, 5000, 32, 32, false}, {CellType::lstm}, f64};
    const auto tiling = own_route::choose_tiling(work, card).value();
    for (const Call& call : calls_of(work, tiling, card)) {
      EXPECT_TRUE(compiles(general_source(call), card.architecture));
    }
  }
}

// Heads that are too wide for a card's kernels are left to the op's composition.
bool is_asked_of(const Target& card, const detail::Schedule& schedule) {
  const detail::Instruction& first = schedule.stages[0][0];
  if (!std::holds_alternative<detail::Attention>(first.operation)) return true;
  const int64_t width = std::max(first.inputs[1].shape().back(), first.inputs[2].shape().back());
  return fits_attention_kernels(first.inputs[0].dtype, width, card);
}

TEST(SmallerCards, TakeEveryOtherCase) {
  for (const Case& one : instruction_cases()) {
    if (one.name.starts_with("recurrent")) continue;  // Some are cuDNN's there, which needs a GPU.
    Workload workload;
    one.build(workload);
    for (const Target& card : smaller_cards) {
      if (!is_asked_of(card, *workload.schedule())) continue;
      EXPECT_NO_THROW(launches_for(workload, card)) << one.name;
    }
  }
}

TEST(SmallerCards, RefuseALaunchPastTheirLimits) {
  const auto launch = [](BlockShape block, std::size_t shared_bytes) {
    static constexpr Kernel kernel{"map.cuh", "Map"};
    Call call(kernel);
    call.body.block = block;
    call.shared_bytes = shared_bytes;
    CallCollector(smaller_cards[0]).launch(call);
  };
  EXPECT_NO_THROW(launch({.threads = 1024}, 65536));
  EXPECT_TRUE(refuses([&] { launch({}, 65537); },
                      "needs 65537 bytes of shared memory, but this GPU allows 65536"));
  EXPECT_TRUE(refuses([&] { launch({.cluster = 2}, 0); }, "needs 2 blocks to a cluster"));
  EXPECT_TRUE(refuses([&] { launch({.threads = 2048}, 0); }, "needs 2048 threads"));
}

TEST(KernelCompiler, SaysWhyItCouldNotCompile) {
  EXPECT_TRUE(refuses([] { compile("int x = no_such_name;", 90); }, "no_such_name"));
  EXPECT_TRUE(refuses([] { compile("", 52); }, "compute capability 5.2"));
}

TEST(PlanLaunches, AreNamedAfterEachKindOfKernelInThem) {
  const auto first_name = [](const char* workload) {
    const std::string source =
        std::get<KernelLaunch>(launches_for(workload_named(workload), {})[0]).source;
    const std::size_t start = source.rfind("tapewind_");
    return source.substr(start, source.find('(', start) - start);
  };
  EXPECT_EQ(first_name("product_16_300_784_float32"), "tapewind_Product");
  // A scatter begins with a map that clears its result.
  EXPECT_EQ(first_name("gather_and_scatter_rows"), "tapewind_Gather_Map");
}

std::size_t distinct_sources(const std::vector<AnyLaunch>& launches) {
  std::set<std::string> sources;
  for (const AnyLaunch& launch : launches) sources.insert(std::get<KernelLaunch>(launch).source);
  return sources.size();
}

TEST(PlanLaunches, AStageIsOneKernelAndLikeStagesShareIt) {
  EXPECT_EQ(launches_for(workload_named("product_16_300_784_float32"), {}).size(), 1);

  const auto chain = launches_for(workload_named("a_chain_whose_stages_share_kernels"), {});
  EXPECT_EQ(chain.size(), 41);
  EXPECT_EQ(distinct_sources(chain), 2);
}

TEST(PlanLaunches, SmallStagesShareABlockAndLikeRunsOfThemItsCode) {
  const auto chain = launches_for(workload_named("a_chain_of_small_stages"), {});
  EXPECT_EQ(chain.size(), 4);
  EXPECT_EQ(distinct_sources(chain), 1);
}

TEST(PlanLaunches, ALoopIsOneKernelForAnyNumberOfTurns) {
  for (const Case& one : instruction_cases()) {
    if (!one.name.starts_with("loop_")) continue;
    Workload workload;
    one.build(workload);
    const auto loop = loop_for(workload, {});
    ASSERT_EQ(loop.has_value(), !one.name.starts_with("loop_turn_by_turn")) << one.name;
    if (!loop) continue;
    EXPECT_EQ(loop->blocks > 1, one.name.starts_with("loop_across_the_grid")) << one.name;
    workload.turns += 1000;
    EXPECT_EQ(loop_for(workload, {}).value().source, loop->source) << one.name;
  }
}

TEST(SmallerCards, CompileLoops) {
  for (const char* name : {"loop_with_a_carried_state", "loop_across_the_grid"}) {
    const Target& card = smaller_cards[0];
    EXPECT_TRUE(compiles(loop_for(workload_named(name), card).value().source, card.architecture));
  }
}

TEST(PlanLaunches, TheRouteDecidesWhoTakesAProduct) {
  const auto goes_to_vendor = [](std::string_view name, Route route) {
    const auto launches = launches_for(workload_named(name), {.route = route});
    return std::holds_alternative<VendorLaunch>(launches.front());
  };
  EXPECT_FALSE(goes_to_vendor("product_16_100_10_float32", parse_route("auto")));
  EXPECT_TRUE(goes_to_vendor("product_16_100_10_float32", parse_route("vendor")));
  EXPECT_TRUE(goes_to_vendor("product_too_large_for_our_kernel", parse_route("")));
  EXPECT_FALSE(goes_to_vendor("product_too_large_for_our_kernel", parse_route("own")));
  EXPECT_TRUE(refuses([] { parse_route("fast"); }, "must be auto, vendor or own"));
}

TEST(Compilation, IsInTheBackgroundUnlessToldToWait) {
  EXPECT_EQ(parse_compilation(""), Compilation::background);
  EXPECT_EQ(parse_compilation("wait"), Compilation::wait);
  EXPECT_TRUE(refuses([] { parse_compilation("later"); }, "must be background or wait"));
}

class KernelFolder : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder_); }
  fs::path only_file() const { return fs::directory_iterator(folder_)->path(); }

  fs::path folder_ =
      fs::temp_directory_path() / ("tapewind-" + std::to_string(std::random_device()()));
  DiskCache cache_{folder_};
};

TEST_F(KernelFolder, KeepsWhatWasCompiled) {
  const std::string source = "__global__ void nothing() {}";
  const std::string code = compile(source, 90, cache_);
  const auto long_ago = fs::last_write_time(only_file()) - std::chrono::hours(1);
  fs::last_write_time(only_file(), long_ago);
  EXPECT_EQ(compile(source, 90, cache_), code);
  EXPECT_EQ(fs::last_write_time(only_file()), long_ago);
  EXPECT_NE(compile(source, 80, cache_), code);
}

TEST_F(KernelFolder, DoesNotFindDamagedEntries) {
  for (const std::uintmax_t size : {0, 10, 40, 100}) {
    cache_.store("key", "some content");
    ASSERT_EQ(cache_.find("key"), "some content");
    fs::resize_file(only_file(), size);
    EXPECT_FALSE(cache_.find("key")) << size;
  }
  cache_.store("key", "some content");
  std::fstream(only_file()).seekp(-2, std::ios::end).put('?');
  EXPECT_FALSE(cache_.find("key"));
}

TEST_F(KernelFolder, GivesAWholeEntryWhileOthersWriteIt) {
  const auto write_and_read = [&](char letter) {
    for (int turn = 0; turn < 100; ++turn) {
      cache_.store("key", std::string(static_cast<std::size_t>(letter) * 1000, letter));
      const std::string found = cache_.find("key").value_or("?");
      ASSERT_TRUE(found == std::string(static_cast<std::size_t>(found[0]) * 1000, found[0]));
    }
  };
  {
    std::vector<std::jthread> writers;
    for (const char letter : {'a', 'b', 'c', 'd'}) writers.emplace_back(write_and_read, letter);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(KernelFolder, MayHoldAFolderInPlaceOfAnEntry) {
  cache_.store("key", "content");
  const fs::path entry = only_file();
  fs::remove(entry);
  fs::create_directories(entry / "more");
  cache_.store("key", "content");
  EXPECT_FALSE(cache_.find("key"));
}

TEST_F(KernelFolder, MayBeUnwritable) {
  std::ofstream(folder_) << "a file where the folder should be";
  cache_.store("key", "content");
  EXPECT_FALSE(cache_.find("key"));
}

TEST(MissingGpu, IsAnErrorThatSaysWhy) {
  EXPECT_TRUE(refuses(
      [] {
        zeros({1}, {DType::float32, cuda(4096)});
      },
      cuda_available() ? "there is no cuda:4096" : "cuda:4096 is not available: "));
}

}  // namespace
}  // namespace tapewind::test
