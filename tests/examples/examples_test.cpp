// Runs the example programs as a user does.
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "tests/examples/run.hpp"

namespace tapewind::test {
namespace {

class Example : public PlacedTest {
 protected:
  Outcome run_here(const std::string& command, const char* cue = nullptr) const {
    return run(command + " --threads 1 --device " + to_string(device()), cue);
  }
};
INSTANTIATE_TEST_SUITE_P(On, Example, ::testing::ValuesIn(all_devices()),
                         [](const auto& test) { return name_of(test.param); });

// The first twenty numbers after a title line.
Tensor printed_matrix(std::string output, const std::string& title) {
  output.erase(0, output.find(title) + title.size());
  std::replace_if(
      output.begin(), output.end(), [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  std::istringstream words(output);
  std::vector<double> numbers(20, not_a_number);
  for (double& number : numbers) words >> number;
  return tensor(numbers, {5, 4});
}

TEST_P(Example, SoftmaxPrintsTheRightNumbers) {
  const Outcome outcome = run_here("softmax");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  std::vector<double> gradient(20, 0.05);
  for (const int row : {0, 1, 2, 3, 4}) gradient[4 * row + row % 4] = -0.15;
  EXPECT_TRUE(outcome.says("float64"));
  EXPECT_TRUE(near(printed_matrix(outcome.output, "input\n")[2], {3, 3, 3, 3}));
  EXPECT_TRUE(near(printed_matrix(outcome.output, "output\n"), std::vector(20, 0.25)));
  EXPECT_TRUE(near(printed_matrix(outcome.output, "gradient\n"), gradient));
}

TEST_P(Example, MnistLearnsAndFollowsItsSeed) {
  const StripesFolder data;
  const std::string command = "mnist --epochs 2 --lr 0.02" + data.flag();
  const Outcome outcome = run_here(command);
  EXPECT_GE(outcome.last_figure("test accuracy"), 0.99);
  EXPECT_TRUE(outcome.says("41 steps per epoch") && outcome.says("\nepoch 2/2 "));
  EXPECT_TRUE(outcome.says("\ntotal time ") && !outcome.says("\r"));

  const std::vector<double> losses = outcome.figures(" loss ");
  ASSERT_EQ(losses.size(), 4U);
  EXPECT_EQ(run_here(command).figures(" loss "), losses);
  EXPECT_NE(run_here(command + " --seed 1").figures(" loss "), losses);
  EXPECT_TRUE(near(values(run_here(command + " --eager").figures(" loss ")), losses, 1e-3));
}

TEST_P(Example, RnnLearnsAlikeAsALoopAndAsALayer) {
  const StripesFolder data;
  // Training an RNN is chaotic: after some twenty steps, rounding alone parts two runs.
  const std::string briefly = "rnn --epochs 1" + data.flag();
  const std::vector<double> losses = run_here(briefly).figures(" loss ");
  ASSERT_EQ(losses.size(), 2U);
  for (const char* flag : {" --layer", " --eager"}) {
    EXPECT_TRUE(near(values(run_here(briefly + flag).figures(" loss ")), losses, 1e-3)) << flag;
  }
  const std::string fully = "rnn --epochs 5 --batch-size 16" + data.flag();
  for (const char* flag : {"", " --layer"}) {
    EXPECT_GE(run_here(fully + flag).last_figure("test accuracy"), 0.99) << flag;
  }
}

TEST_P(Example, CharRnnLearnsAText) {
  const std::string phrase = "the tape winds back, señor. ";
  std::string text;
  while (text.size() < 4000) text += phrase;
  const TemporaryFolder folder;
  folder.write("text", text);
  const Outcome outcome = run_here("char-rnn --batch-size 4 --temperature 0.1 --text " +
                                   in_quotes(folder.path() / "text"));
  EXPECT_LT(outcome.last_figure("validation loss"), 0.1);
  EXPECT_TRUE(outcome.says(phrase + phrase)) << outcome.output;
}

TEST_P(Example, ARunStoppedByCtrlCResumesBitForBit) {
  const StripesFolder data;
  data.write("text", std::string(1200, 'a').append("bc").append(1200, 'd'));
  const std::string text =
      " --batch-size 2 --sample-length 5 --text " + in_quotes(data.path() / "text");
  // Each with what it prints early in its run.
  const std::vector<std::pair<std::string, const char*>> programs{
      {"mnist --epochs 20" + data.flag(), "\nepoch 1/"},
      {"rnn --epochs 10" + data.flag(), "\nepoch 1/"},
      {"cnn --epochs 3" + data.flag(), "\nepoch 1/"},
      {"char-rnn --epochs 4" + text, "\nepoch 1/"},
      {"gpt --epochs 10 --layers 1 --width 32 --context 16" + text, "\nepoch 1/"},
      {"pinn --viscosity 0.1 --batch-size 50 --epochs 20 --lbfgs-iterations 1000", "L-BFGS   250"},
      {"cartpole --rounds 15", "round 10/"}};
  const std::filesystem::path whole = data.path() / "whole";
  const std::filesystem::path parted = data.path() / "parted";
  for (const auto& [program, cue] : programs) {
    SCOPED_TRACE(program);
    const std::string saving = program + " --save " + in_quotes(parted);
    Outcome stopped;
    // On a busy machine, a run may end before the signal is sent.
    for (int tries = 0; tries < 5 && stopped.status == 0; ++tries) stopped = run_here(saving, cue);
    ASSERT_EQ(stopped.status, 128 + SIGINT) << stopped.output;
    const Outcome resumed = run_here(saving + " --seed 9 --resume " + in_quotes(parted));
    ASSERT_EQ(resumed.status, 0) << resumed.output;

    const Outcome uninterrupted = run_here(program + " --save " + in_quotes(whole));
    EXPECT_EQ((Outcome{0, stopped.output + resumed.output}).figures("loss "),
              uninterrupted.figures("loss "));
    EXPECT_TRUE(contents_of(parted) == contents_of(whole));
  }
}

#ifdef MPIRUN_HERE
TEST_P(Example, RanksReportWhatOneProcessWouldAndResumeAtAnotherSize) {
  const StripesFolder data;
  const std::string file = in_quotes(data.path() / "run");
  const std::string mnist = "mnist --batch-size 8 --device " + to_string(device()) + data.flag();
  const auto on = [](const char* ranks, const std::string& command, const char* cue = nullptr) {
    return run(command + " --distributed", cue, std::string(MPIRUN_HERE " ") + ranks);
  };
  const Outcome stopped = on("3", mnist + " --epochs 100000 --save " + file, "\nepoch 1/");
  ASSERT_TRUE(stopped.says("world of 3") && stopped.says("stopped and saved")) << stopped.output;

  const std::string epochs = " --epochs " + std::to_string(stopped.figures("\nepoch ").size() + 1);
  const Outcome resumed = on("2", mnist + epochs + " --resume " + file);
  const Outcome alone = run(mnist + epochs + " --distributed");
  EXPECT_EQ(resumed.last_figure("test accuracy"), alone.last_figure("test accuracy"));
  ASSERT_EQ(resumed.figures("  loss ").size(), 1U) << resumed.output;
  // Both are printed to four places.
  EXPECT_NEAR(stopped.figures("  loss ").at(0), alone.figures("  loss ").at(0), 1.5e-4);
  EXPECT_NEAR(resumed.figures("  loss ").at(0), alone.figures("  loss ").back(), 1.5e-4);
  EXPECT_TRUE(run(mnist, nullptr, MPIRUN_HERE " 2").says("--distributed was not given"));
}
#endif

TEST_P(Example, MnistTestsTheModelThatItSaved) {
  const StripesFolder data;
  const std::string file = in_quotes(data.path() / "run");
  const std::string command = "mnist --epochs 1 --lr 0.001" + data.flag();
  const double accuracy = run_here(command + " --save " + file).last_figure("test accuracy");
  io::save_safetensors(data.path() / "weights",
                       io::load_checkpoint_part(data.path() / "run", "model"));
  for (const std::string& flag :
       {" --load " + file, " --load " + in_quotes(data.path() / "weights"), " --resume " + file}) {
    const Outcome outcome = run_here(command + flag);
    EXPECT_EQ(outcome.last_figure("test accuracy"), accuracy);
    EXPECT_FALSE(outcome.says("epoch 1/"));
  }
  EXPECT_TRUE(fails_saying("rnn --resume " + file + data.flag(), "\"model\" does not fit"));
  EXPECT_TRUE(fails_saying(command + " --save " + file + "/run", "there is no folder"));
}

TEST_P(Example, GptLearnsATextWithAndWithoutRecomputing) {
  const std::string phrase = "the tape winds back. ";
  std::string text;
  while (text.size() < 4000) text += phrase;
  const TemporaryFolder folder;
  folder.write("text", text);
  const std::string command =
      "gpt --layers 1 --width 32 --context 16 --batch-size 4 --lr 0.01 --temperature 0.1 --text " +
      in_quotes(folder.path() / "text");
  const Outcome outcome = run_here(command);
  EXPECT_LT(outcome.last_figure("validation loss"), 0.15);
  EXPECT_TRUE(outcome.says(phrase + phrase)) << outcome.output;
  EXPECT_TRUE(near(values(run_here(command + " --recompute").figures(" loss ")),
                   outcome.figures(" loss "), 0.01));
  EXPECT_TRUE(fails_saying(command + " --heads 5", "cannot be shared among 5 heads"));
}

TEST_P(Example, CnnLearns) {
  const StripesFolder data;
  EXPECT_GE(run_here("cnn --epochs 1 --batch-size 16" + data.flag()).last_figure("test accuracy"),
            0.99);
}

TEST_P(Example, PinnSolvesAViscousFlowAndDrawsIt) {
  const TemporaryFolder folder;
  const Outcome outcome = run_here(
      "pinn --viscosity 0.1 --batch-size 300 --epochs 200 --lbfgs-iterations 500 --picture " +
      in_quotes(folder.path() / "u.svg"));
  EXPECT_LT(outcome.last_figure("relative error"), 0.01);
  EXPECT_GT(std::filesystem::file_size(folder.path() / "u.svg"), 8U * 256 * 4);  // Eight curves.
}

TEST_P(Example, CartpoleLearnsToBalance) {
  const Outcome outcome = run_here("cartpole");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GE(outcome.figures("mean episode length ").at(0), 475) << outcome.output;
}

TEST_P(Example, CraneLearnsToBringItsLoadToTheMark) {
  const Outcome outcome = run_here("crane");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LT(outcome.figures("from the mark ").at(0), 0.05) << outcome.output;
}

TEST_P(Example, SynthFindsThePitchAndTheTimbre) {
  const Outcome outcome = run_here("synth");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_NEAR(outcome.figures("pitch ").at(0), 220, 0.5) << outcome.output;
  EXPECT_LT(outcome.figures("loss ").back(), 1e-4) << outcome.output;
}

TEST_P(Example, GaussianProcessFindsTheNoiseAndTheCurve) {
  const Outcome outcome = run_here("gp");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_NEAR(outcome.figures("noise ").back(), 0.15, 0.03) << outcome.output;
  EXPECT_LT(outcome.figures("from the curve ").at(0), 0.08) << outcome.output;
}

TEST_P(Example, PedalLearnsItsSoundAndShipsItAsC) {
  const TemporaryFolder folder;
  const Outcome outcome = run_here("pedal --epochs 300 --out " + in_quotes(folder.path() / "a $b"));
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LT(outcome.figures("error to signal ").at(2), 0.01) << outcome.output;
  EXPECT_LT(outcome.figures("by at most ").at(0), 1e-5) << outcome.output;
}

TEST_P(Example, MnistLearnsRealDigitsInOneEpoch) {
  const char* folder = std::getenv("MNIST_DIR");
  if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "MNIST_DIR is not set";
  const Outcome outcome = run_here("mnist --epochs 1");
  EXPECT_TRUE(outcome.says("3750 steps per epoch"));
  EXPECT_GE(outcome.last_figure("test accuracy"), 0.89);
}

TEST(Examples, MnistLogsPlotsAndPredicts) {
  const StripesFolder data;
  const auto file = [&](const char* name) { return in_quotes(data.path() / name); };
  const std::string mnist = "mnist --threads 1 --lr 0.02" + data.flag();
  const std::string kept = " --log " + file("log") + " --plot " + file("plot");
  run(mnist + kept + " --epochs 1 --save " + file("run"));
  const Outcome resumed = run(mnist + kept + " --epochs 2 --resume " + file("run"));

  EXPECT_TRUE(contents_of(data.path() / "log")
                  .starts_with("epoch,loss,accuracy,validation_loss,validation_accuracy\n1,"));
  const Outcome log{0, contents_of(data.path() / "log")};
  EXPECT_TRUE(near(tensor(log.figures("\n2,"), {1}), {resumed.figures(" loss ").at(0)}, 1e-4));
  const Outcome plot{0, contents_of(data.path() / "plot")};
  EXPECT_TRUE(plot.says(">validation accuracy</text>") && plot.says("</svg>"));
  EXPECT_EQ(plot.figures("h0L").size(), 4U);  // Each curve has a second point.

  const std::string predict = mnist + " --load " + file("run") + " --predict ";
  const Outcome shown = run(predict + "0");
  EXPECT_EQ(std::count(shown.output.begin(), shown.output.end(), '\n'), 28 + 2);
  const std::vector<double> label{static_cast<double>(Stripes(100, 2).labels[0])};
  EXPECT_EQ(shown.figures("label "), label);
  EXPECT_EQ(shown.figures("prediction "), label);

  EXPECT_TRUE(fails_saying(predict + "100", "from 0 to 99"));
  EXPECT_TRUE(fails_saying(mnist + " --predict 0", "needs a model from --load"));
  EXPECT_TRUE(fails_saying(mnist + " --log " + file("absent/log"), "log: No such file"));
}

TEST(Examples, ThatDivergeFailAndLeaveTheLastSaveAlone) {
  const StripesFolder data;
  data.write("text", std::string(600, 'a').append(600, 'b'));
  const std::string text = " --batch-size 2 --text " + in_quotes(data.path() / "text");
  const std::string flags = " --threads 1 --lr 1e300 --save " + in_quotes(data.path() / "run");
  data.write("run", "an earlier save");
  for (const std::string& program :
       {"mnist" + data.flag(), "rnn" + data.flag(), "cnn" + data.flag(), "char-rnn" + text,
        "gpt --layers 1 --width 32 --context 16" + text,
        std::string("pinn --batch-size 50 --epochs 5"), std::string("cartpole --rounds 1")}) {
    EXPECT_TRUE(fails_saying(program + flags, "training has diverged")) << program;
  }
  // Stopped within an epoch, before any loss has been looked at.
  const Outcome stopped = run("cnn --batch-size 2" + data.flag() + flags, "steps per epoch\n");
  EXPECT_EQ(stopped.status, 1) << stopped.output;
  EXPECT_EQ(contents_of(data.path() / "run"), "an earlier save");
}

TEST(Examples, CharRnnReadsTheDocumentationByDefault) {
  // Guessing evenly among printable characters would give 4.55.
  EXPECT_LT(run("char-rnn --epochs 1 --threads 1 --batch-size 8").last_figure("validation loss"),
            4);
}

TEST(Examples, TheReadmesProgramLearns) {
  const StripesFolder data;
  const std::vector<double> losses = run("quickstart " + in_quotes(data.path())).figures("loss ");
  ASSERT_EQ(losses.size(), 3U);
  EXPECT_LT(losses.back(), losses.front() / 2);
}

TEST(Examples, SayWhatIsWrongWithTheirInput) {
  const StripesFolder data;
  EXPECT_TRUE(fails_saying("mnist --epochs 0" + data.flag(), "--epochs: must be a positive"));
  EXPECT_TRUE(fails_saying("mnist --lr nan" + data.flag(), "--lr: must be a positive"));
  EXPECT_TRUE(fails_saying("rnn --device tpu" + data.flag(), "\"tpu\" is not one of"));
  EXPECT_TRUE(fails_saying("softmax --device cuda:99", "cuda:99"));

  const std::string text_flag = "char-rnn --text " + in_quotes(data.path() / "text");
  EXPECT_TRUE(fails_saying(text_flag, "text: No such file"));
  data.write("text", "too short");
  EXPECT_TRUE(fails_saying(text_flag, "the text has 9 characters"));

  data.write("t10k-images-idx3-ubyte", Stripes(100, 2).idx_images().substr(0, 1000));
  EXPECT_TRUE(fails_saying("mnist" + data.flag(), "t10k-images-idx3-ubyte: is cut short"));
}

}  // namespace
}  // namespace tapewind::test
