// Each rewrite on its own: what it does, what it must leave, and that the results stay.
#include "fusion/passes/passes.hpp"

#include <algorithm>

#include "fusion/run/program.hpp"
#include "tests/fusion/recording_sink.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

using detail::BufferAssignment;
using detail::Graph;
using detail::GraphNode;
using Pass = void (*)(Graph&);

// Records a body, and runs it as a plan that only the given passes have rewritten.
class Rewriter final : public RecordingSink {
 public:
  explicit Rewriter(std::vector<Pass> passes) : passes_(std::move(passes)) {}

  std::optional<Graph> graph;
  BufferAssignment memory;

 private:
  void run(const detail::Recording& recording) override {
    const detail::Trace& trace = recording.trace();
    const detail::Loop whole{{}, trace.extent};
    detail::Program program(trace);
    const detail::Cut cut = program.cut(trace, whole);
    graph.emplace(cut.block);
    for (const Pass pass : passes_) pass(*graph);
    detail::assign_stages(*graph);
    detail::place_parts(*graph);
    memory = detail::assign_buffers(*graph);
    program.add(trace, whole, cut, std::make_shared<detail::Plan>(cut.block, *graph, memory));
    program.finish(trace);
    detail::Storage storage;
    detail::Arena arena(detail::backend_for(cpu()));
    FusionCounters counters;
    program.run(recording, storage, arena, counters);
  }

  std::vector<Pass> passes_;
};

struct Rewritten {
  template <class Kind>
  std::ptrdiff_t count() const {
    return std::count_if(nodes.begin(), nodes.end(), std::mem_fn(&GraphNode::is<Kind>));
  }
  template <class Kind>
  const GraphNode& first() const {
    return nodes.at(std::find_if(nodes.begin(), nodes.end(), std::mem_fn(&GraphNode::is<Kind>)) -
                    nodes.begin());
  }
  std::size_t stages() const { return nodes.back().stage + 1; }
  std::ptrdiff_t results_in_place() const {
    return std::count_if(memory.placements.begin(), memory.placements.end(),
                         [](const BufferAssignment::Placement& placement) {
                           return placement.donor != detail::no_id;
                         });
  }

  detail::PooledVector<GraphNode> nodes;
  BufferAssignment memory;
};

struct Operands {
  Tensor x = randn({8, 8});
  Tensor y = randn({8, 8});
  Tensor w = randn({8, 8});
  Tensor rows = randint(0, 8, {8});
};

// Fails the test unless what `body` returns is what it returns eagerly.
Rewritten rewritten(const std::vector<Pass>& passes,
                    const std::function<Tensors(Operands&)>& body) {
  const auto run_through = [&](detail::Sink* sink) {
    manual_seed(1);
    Operands operands;
    detail::current_sink = sink;
    Tensors results = body(operands);
    detail::current_sink = nullptr;
    if (sink != nullptr) sink->flush();
    return results;
  };
  Rewriter rewriter(passes);
  const Tensors results = run_through(&rewriter);
  const Tensors expected = run_through(nullptr);
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(matches(results[i], expected[i], 1e-5)) << "result " << i;
  }
  return {rewriter.graph->nodes, rewriter.memory};
}

TEST(DeadCodeElimination, KeepsWhatIsHeldOrMayFault) {
  const Rewritten plan = rewritten({detail::eliminate_dead_code}, [](Operands& in) -> Tensors {
    exp(matmul(in.x, in.w));
    index_select(in.x + 1, 0, in.rows);
    return {sin(cos(in.y))};
  });
  EXPECT_EQ(plan.count<detail::Matmul>(), 0);
  EXPECT_EQ(plan.count<detail::Gather>(), 1);
  EXPECT_EQ(plan.count<detail::Map>(), 3);
}

TEST(OrderFaults, KeepsUpdatesOnTheirSideOfAStepThatMayFault) {
  const auto body = [](Operands& in) -> Tensors {
    in.y += 1;
    const Tensor picked = index_select(in.x, 0, in.rows);
    in.w += 1;
    return {picked, in.y, in.w};
  };
  EXPECT_EQ(rewritten({}, body).stages(), 1);
  const Rewritten plan = rewritten({detail::order_faults}, body);
  EXPECT_EQ(plan.stages(), 3);
  EXPECT_EQ(plan.first<detail::Gather>().stage, 1);
}

TEST(FoldConstants, PassesANumberOnlyWhereItMeansTheSame) {
  const auto steps_left = [](const std::function<Tensor(Operands&)>& body) {
    return rewritten({detail::fold_constants, detail::eliminate_dead_code},
                     [&](Operands& in) { return Tensors{body(in)}; })
        .nodes.size();
  };
  EXPECT_EQ(steps_left([](Operands& in) { return in.x * full({8}, 3); }), 1);
  EXPECT_EQ(steps_left([](Operands& in) { return matmul(in.x, full({8, 2}, 3)); }), 2);
  EXPECT_EQ(steps_left([](Operands& in) { return in.x * full({8}, 2.5, {DType::int32}); }), 2);
}

Tensors terms_and_total(int count, bool keep_terms, const std::function<Tensor(int)>& term) {
  Tensors results{term(0)};
  for (int i = 1; i < count; ++i) {
    results.push_back(term(i));
    results[0] = results[0] + results.back();
  }
  results.resize(keep_terms ? results.size() : 1);
  return results;
}

TEST(JoinSums, TurnsManyProductsThatOnlyTheSumUsesIntoOne) {
  const auto products_left = [](int count, bool keep_terms) {
    return rewritten({detail::join_sums, detail::eliminate_dead_code},
                     [&](Operands& in) {
                       return terms_and_total(count, keep_terms, [&](int i) {
                         return matmul(unsqueeze(in.x[i], 1), unsqueeze(in.y[i], 0));
                       });
                     })
        .count<detail::Matmul>();
  };
  EXPECT_EQ(products_left(8, false), 1);
  EXPECT_EQ(products_left(2, false), 2);
  EXPECT_EQ(products_left(8, true), 8);
}

TEST(JoinSums, TurnsManyColumnSumsIntoOneAndKeepsTheOtherTerms) {
  const Rewritten plan =
      rewritten({detail::join_sums, detail::eliminate_dead_code}, [](Operands& in) {
        return terms_and_total(
            7, false, [&](int i) { return i == 3 ? in.y[0] : sum(slice(in.x, 0, i, 8), 0); });
      });
  EXPECT_EQ(plan.count<detail::Reduce>(), 1);
  EXPECT_EQ(plan.count<detail::Map>(), 1);
}

TEST(CommonSubexpressionElimination, MergesTheSameWorkOnTheSameArraysOnly) {
  const auto steps_left = [](const std::function<Tensor(Operands&)>& twice) {
    return rewritten({detail::eliminate_common_subexpressions},
                     [&](Operands& in) { return Tensors{twice(in) + twice(in)}; })
        .nodes.size();
  };
  EXPECT_EQ(steps_left([](Operands& in) { return exp(sin(in.x)); }), 3);
  // Numbers, offsets and random streams may differ on the next step.
  EXPECT_EQ(steps_left([](Operands& in) { return in.x * 2; }), 3);
  EXPECT_EQ(steps_left([](Operands& in) { return exp(in.x[1]); }), 3);
  EXPECT_EQ(steps_left([](Operands& /*in*/) { return rand({4}); }), 3);

  const auto both_held = [](Operands& in) { return Tensors{exp(in.x), exp(in.x)}; };
  EXPECT_EQ(rewritten({detail::eliminate_common_subexpressions}, both_held).nodes.size(), 2);
}

TEST(BatchMatmuls, JoinsThoseOnALoopsInputsButNotThoseOnItsState) {
  const Rewritten plan = rewritten({detail::batch_matmuls}, [](Operands& in) -> Tensors {
    Tensor state = in.y[0];
    for (int t = 0; t < 8; ++t) state = tanh(linear(in.x[t], in.w) + linear(state, in.y));
    return {state};
  });
  EXPECT_EQ(plan.count<detail::Matmul>(), 1 + 8);
}

std::size_t steps_after_merging(const std::function<Tensors(Operands&)>& body) {
  return rewritten({detail::fuse_maps}, body).nodes.size();
}

TEST(FuseMaps, JoinsChainsWithEachOtherAndWithProductsAndReductions) {
  EXPECT_EQ(steps_after_merging([](Operands& in) -> Tensors {
              const Tensor held = exp(in.x) + in.y[0];
              return {held, where(held > 1, sin(in.w), held)};
            }),
            1);
  EXPECT_EQ(steps_after_merging([](Operands& in) -> Tensors {
              return {relu(reshape(linear(in.x, in.w, in.y[0]), {64}) * 2)};
            }),
            1);
  EXPECT_EQ(steps_after_merging([](Operands& in) { return Tensors{exp(mean(in.x, 1)) + 1}; }), 1);
}

TEST(FuseMaps, StopsWhereAnElementNeedsOthersOrChangesType) {
  EXPECT_EQ(steps_after_merging([](Operands& in) -> Tensors {
              const Tensor a = exp(in.x);
              return {a + transpose(a, 0, 1)};
            }),
            2);
  EXPECT_EQ(steps_after_merging([](Operands& in) -> Tensors {
              const Tensor a = exp(in.x);
              return {a / sum(a, 1, true)};
            }),
            3);
  EXPECT_EQ(steps_after_merging([](Operands& in) { return Tensors{in.x.to(DType::int32) * 1.0}; }),
            2);
}

TEST(FuseMaps, SplitsAChainThatNoFormulaCanHold) {
  const std::size_t nodes = steps_after_merging([](Operands& in) {
    for (int i = 0; i < 100; ++i) in.x = sin(in.x) + 0.01 * i;
    return Tensors{in.x};
  });
  EXPECT_GT(nodes, 200 / detail::Formula::max_nodes);
  EXPECT_LT(nodes, 10);
}

// The early sum joins a map that needs the whole chain.
TEST(FuseMaps, LetsNoChainOvertakeTheReadersOfItsLinks) {
  const auto arena_bytes = [](int links) {
    return rewritten({detail::fuse_maps},
                     [&](Operands& in) {
                       Tensor link = expand(in.x[0][0], {1024, 1024});
                       const Tensor early = sum(in.y);
                       Tensors results;
                       for (int i = 0; i < links; ++i) {
                         link = sin(transpose(link, 0, 1));
                         results.push_back(amax(link, 0));
                       }
                       results.push_back(early + link[0][0]);
                       return results;
                     })
        .memory.arena_bytes;
  };
  EXPECT_LT(arena_bytes(32), arena_bytes(16) * 5 / 4);
}

TEST(OrderUpdates, LetsAnUpdateOverwriteAValueThatOthersRead) {
  const auto body = [](Operands& in) -> Tensors {
    const Tensor product = matmul(in.x, in.w);
    in.w -= in.y;
    return {product, in.w};
  };
  EXPECT_EQ(rewritten({}, body).results_in_place(), 0);
  EXPECT_EQ(rewritten({detail::order_updates}, body).results_in_place(), 1);
}

TEST(OrderUpdates, LeavesAValueThatIsHeldOrReadAfterTheUpdate) {
  const auto in_place = [](bool hold_old) {
    return rewritten({detail::order_updates},
                     [&](Operands& in) -> Tensors {
                       const Tensor old = in.w.detach();
                       in.w *= 2;
                       return {in.w, hold_old ? old : matmul(old, in.w)};
                     })
        .results_in_place();
  };
  EXPECT_EQ(in_place(true), 0);
  EXPECT_EQ(in_place(false), 0);
}

TEST(AssignStages, RunsIndependentStepsTogetherAndUnreadOnesLast) {
  const Rewritten plan = rewritten({}, [](Operands& in) -> Tensors {
    return {sum(in.w), exp(sin(in.x)) + cos(sin(in.y))};
  });
  EXPECT_EQ(plan.stages(), 3);
  EXPECT_EQ(plan.first<detail::Reduce>().stage, 2);
}

TEST(AssignBuffers, ReusesTheArenaAlongAChain) {
  const auto arena_bytes = [](const Function& link) {
    return rewritten({},
                     [&](Operands& in) {
                       for (int i = 0; i < 10; ++i) in.x = link(in.x);
                       return Tensors{in.x};
                     })
        .memory.arena_bytes;
  };
  constexpr std::size_t matrix = std::size_t{8} * 8 * sizeof(float);
  EXPECT_EQ(arena_bytes([](const Tensor& x) { return sin(x); }), matrix);
  EXPECT_EQ(arena_bytes([](const Tensor& x) { return sin(transpose(x, 0, 1)); }), 2 * matrix);
  // So the gradient of x[t] in a loop costs no copy of x.
  EXPECT_EQ(arena_bytes(
                [part = ones({1, 8})](const Tensor& x) { return slice_scatter(x, part, 0, 2, 3); }),
            0U);
}

TEST(AssignBuffers, MakesThePartsOfAJoinedArrayInTheirPlaces) {
  const Rewritten plan = rewritten({}, [](Operands& in) -> Tensors {
    const Tensor first = sin(in.x);
    return {exp(cat({first, in.y, cos(first)}))};
  });
  EXPECT_EQ(plan.memory.arena_bytes, 3 * sizeof(float) * 8 * 8);
}

TEST(AssignBuffers, KeepsAJoinedArrayUntilItsPartsHaveBeenRead) {
  const Rewritten plan = rewritten({}, [](Operands& in) -> Tensors {
    const Tensor part = sin(in.x);
    const Tensor twice = exp(cat({part, part}));
    const Tensor turned = cos(cat({transpose(part, 0, 1), cos(part)}));
    return {matmul(tanh(twice + turned), part)};
  });
  EXPECT_EQ(plan.count<detail::Concat>(), 2);
}

}  // namespace
}  // namespace tapewind::test
