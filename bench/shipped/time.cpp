// The C of `save_c` beside the same models in Eigen's fixed-size types, one sample at a time.
#include <Eigen/Core>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

// The build writes their headers too late for the linter.
extern "C" {
void lstm(const float* x, const float* h, const float* c, float* y, float* next_h, float* next_c);
void mlp(const float* x, float* y);
void lstm_weights(float* all);
void mlp_weights(float* all);
}

namespace {

template <int size>
using Vector = Eigen::Matrix<float, size, 1>;

class Weights {
 public:
  explicit Weights(void (*fill)(float*)) { fill(all_.data()); }

  template <int rows, int columns>
  Eigen::Matrix<float, rows, columns> take() {
    const float* const first = std::exchange(next_, next_ + std::ptrdiff_t{rows} * columns);
    return Eigen::Map<const Eigen::Matrix<float, columns, rows>>(first).transpose();
  }

 private:
  std::vector<float> all_ = std::vector<float>(8192);
  const float* next_ = all_.data();
};

struct EigenLstm {
  explicit EigenLstm(Weights weights)
      : from_input(weights.take<64, 1>()),
        from_state(weights.take<64, 16>()),
        bias(weights.take<64, 1>()) {
    bias += weights.take<64, 1>();
    mix = weights.take<16, 1>();
    offset = weights.take<1, 1>()[0];
  }

  [[gnu::noinline]] float operator()(const float* x) {
    const Vector<64> gates = from_state.lazyProduct(h) + from_input * *x + bias;
    const auto gate = [&](Eigen::Index index) { return gates.segment<16>(16 * index).array(); };
    c = gate(1).logistic() * c.array() + gate(0).logistic() * gate(2).tanh();
    h = gate(3).logistic() * c.array().tanh();
    return mix.dot(h) + offset;
  }

  Vector<64> from_input;
  Eigen::Matrix<float, 64, 16> from_state;
  Vector<64> bias;
  Vector<16> mix, h = Vector<16>::Zero(), c = h;
  float offset;
};

template <int inputs, int outputs>
struct EigenLinear {
  explicit EigenLinear(Weights& weights)
      : weight(weights.take<outputs, inputs>()), bias(weights.take<outputs, 1>()) {}

  Vector<outputs> operator()(const Vector<inputs>& x) const {
    Vector<outputs> y = bias;
    y.noalias() += weight * x;
    return y;
  }

  Eigen::Matrix<float, outputs, inputs> weight;
  Vector<outputs> bias;
};

struct EigenMlp {
  explicit EigenMlp(Weights weights) : first(weights), second(weights), third(weights) {}

  [[gnu::noinline]] float operator()(const float* x) const {
    return third(second(first(Vector<8>(x)).cwiseMax(0)).cwiseMax(0)).sum();
  }

  EigenLinear<8, 64> first;
  EigenLinear<64, 64> second;
  EigenLinear<64, 4> third;
};

// Plays a signal through a model, and keeps its best time.
struct Player {
  template <class Model>
  void play(Model& model, const std::vector<float>& signal) {
    played.resize(signal.size() - 8);
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < played.size(); ++i) played[i] = model(&signal[i]);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    nanoseconds = std::min(nanoseconds, time.count() / static_cast<double>(played.size()));
  }

  std::vector<float> played;
  double nanoseconds = HUGE_VAL;
};

// Returns whether the two agree.
bool compare(const char* name, auto ours, auto theirs) {
  std::vector<float> signal(4096);
  for (std::size_t i = 0; i < signal.size(); ++i)
    signal[i] = std::sin(0.05F * static_cast<float>(i));
  Player c;
  Player eigen;
  for (int round = 0; round < 300; ++round) {
    c.play(ours, signal);
    eigen.play(theirs, signal);
  }
  std::printf("%-4s  save_c %6.1f ns  Eigen %6.1f ns  %.2f times\n", name, c.nanoseconds,
              eigen.nanoseconds, eigen.nanoseconds / c.nanoseconds);
  return std::ranges::equal(c.played, eigen.played,
                            [](float a, float b) { return std::abs(a - b) < 1e-5F; });
}

}  // namespace

int main() {
  const auto c_lstm = [h = Vector<16>::Zero().eval(),
                       c = Vector<16>::Zero().eval()](const float* x) mutable {
    float y = 0;
    lstm(x, h.data(), c.data(), &y, h.data(), c.data());
    return y;
  };
  const auto c_mlp = [](const float* x) {
    Vector<4> y;
    mlp(x, y.data());
    return y.sum();
  };
  if (compare("lstm", c_lstm, EigenLstm(Weights(lstm_weights))) &&
      compare("mlp", c_mlp, EigenMlp(Weights(mlp_weights))))
    return 0;
  std::puts("The results differ.");
  return 1;
}
