// A policy learns to balance a pole on a cart, by proximal policy optimisation (PPO).
#include <cmath>
#include <cstdio>
#include <numbers>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"

namespace tw = tapewind;
using tw::distributions::Categorical;

namespace {

// The task of Barto, Sutton and Anderson, with the constants of Gymnasium's CartPole-v1.
struct CartPole {
  static constexpr int longest_episode = 500;

  static CartPole at_rest() {
    const auto nudges = (0.1 * tw::rand({4}) - 0.05).to_vector<double>();
    return {nudges[0], nudges[1], nudges[2], nudges[3]};
  }

  void push(bool to_the_right) {
    constexpr double gravity = 9.8, pole_mass = 0.1, total_mass = 1.1, half_length = 0.5,
                     tick = 0.02;
    const double sine = std::sin(angle), cosine = std::cos(angle);
    const double drive =
        ((to_the_right ? 10 : -10) + pole_mass * half_length * spin * spin * sine) / total_mass;
    const double tipping = (gravity * sine - cosine * drive) /
                           (half_length * (4.0 / 3 - pole_mass * cosine * cosine / total_mass));
    position += tick * speed;
    speed += tick * (drive - pole_mass * half_length * tipping * cosine / total_mass);
    angle += tick * spin;
    spin += tick * tipping;
    ++steps;
  }

  bool has_failed() const {
    return std::abs(position) > 2.4 || std::abs(angle) > 12 * std::numbers::pi / 180;
  }
  bool is_over() const { return has_failed() || steps == longest_episode; }

  tw::StateDict state_dict() const {
    return {{"state",
             tw::tensor({position, speed, angle, spin, 1.0 * steps}, {5}, {tw::DType::float64})}};
  }
  void load_state_dict(const tw::StateDict& saved) {
    const tw::Tensor state = tw::reshape(saved.at("state"), {5});
    const auto numbers = state.to_vector<double>();
    *this = {numbers[0], numbers[1], numbers[2], numbers[3], state[4].item<int>()};
  }

  double position, speed, angle, spin;
  int steps = 0;
};

std::vector<CartPole> carts_at_rest(int count) {
  std::vector<CartPole> carts;
  while (std::ssize(carts) < count) carts.push_back(CartPole::at_rest());
  return carts;
}

tw::Tensor observe(const std::vector<CartPole>& carts, tw::Device device) {
  std::vector<double> numbers;
  for (const CartPole& cart : carts)
    numbers.insert(numbers.end(), {cart.position, cart.speed, cart.angle, cart.spin});
  return tw::tensor(numbers, {carts.size(), 4}, {tw::DType::float32, device});
}

tw::nn::Sequential perceptron(int64_t outputs, double last_gain) {
  tw::nn::Linear first(4, 64), second(64, 64), last(64, outputs);
  for (tw::nn::Linear* layer : {&first, &second, &last}) {
    tw::nn::init::orthogonal(layer->weight, layer == &last ? last_gain : std::numbers::sqrt2);
    tw::nn::init::constant(layer->bias, 0);
  }
  return tw::nn::Sequential(std::move(first), tw::nn::Tanh(), std::move(second), tw::nn::Tanh(),
                            std::move(last));
}

struct Agent : tw::nn::Module {
  tw::nn::Sequential actor = perceptron(2, 0.01), critic = perceptron(1, 1);

  Categorical policy(const tw::Tensor& states) const {
    return Categorical::from_logits(actor(states));
  }
  tw::Tensor value(const tw::Tensor& states) const { return tw::squeeze(critic(states), -1); }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("actor", actor);
    visitor("critic", critic);
  }
};

// A row for each step of each cart.
struct Experience {
  tw::Tensor states, actions, log_probs, advantages, returns;
};

// Runs the policy for a while, and judges its actions by generalised advantage estimation.
Experience play(const Agent& agent, std::vector<CartPole>& carts, tw::Device device) {
  constexpr int steps = 64;
  constexpr double reward = 0.1, discount = 0.99, trace_decay = 0.95;
  const tw::NoGrad no_grad;
  std::vector<tw::Tensor> states, actions, surprises, carries;
  for (int step = 0; step < steps; ++step) {
    states.push_back(observe(carts, device));
    actions.push_back(agent.policy(states.back()).sample());
    std::vector<float> stands, goes_on;
    for (auto cart = carts.begin(); const int action : actions.back().to_vector<int>()) {
      cart->push(action == 1);
      stands.push_back(cart->has_failed() ? 0 : 1);
      goes_on.push_back(cart++->is_over() ? 0 : 1);
    }
    // An episode that only ran out of time still had a future.
    const tw::Tensor future =
        agent.value(observe(carts, device)) * tw::tensor(stands, {-1}, {.device = device});
    surprises.push_back(reward + discount * future - agent.value(states.back()));
    carries.push_back(discount * trace_decay * tw::tensor(goes_on, {-1}, {.device = device}));
    for (CartPole& cart : carts) cart = cart.is_over() ? CartPole::at_rest() : cart;
  }

  std::vector<tw::Tensor> advantages = surprises;
  for (int step = steps - 1; step-- > 0;)
    advantages[step] = surprises[step] + carries[step] * advantages[step + 1];
  Experience all{tw::cat(states), tw::cat(actions), {}, tw::cat(advantages), {}};
  all.log_probs = agent.policy(all.states).log_prob(all.actions);
  all.returns = all.advantages + agent.value(all.states);
  all.advantages = (all.advantages - tw::mean(all.advantages)) / (tw::std(all.advantages) + 1e-8);
  return all;
}

// The policy gains nothing from moving an action's probability by more than a fifth.
tw::Tensor ppo_loss(const Agent& agent, const Experience& all, const tw::Tensor& rows) {
  const auto some = [&](const tw::Tensor& table) { return tw::index_select(table, 0, rows); };
  const tw::Tensor states = some(all.states), advantages = some(all.advantages);
  const tw::Tensor ratios =
      tw::exp(agent.policy(states).log_prob(some(all.actions)) - some(all.log_probs));
  const tw::Tensor gains =
      tw::minimum(ratios * advantages, tw::clamp(ratios, 0.8, 1.2) * advantages);
  return tw::mse_loss(agent.value(states), some(all.returns)) - tw::mean(gains);
}

// Over 100 new episodes, with actions drawn as in training.
double mean_episode_length(const Agent& agent, tw::Device device) {
  const tw::NoGrad no_grad;
  std::vector<CartPole> carts = carts_at_rest(100);
  const auto episodes = static_cast<double>(carts.size());
  double steps = 0;
  while (!carts.empty()) {
    const auto actions = agent.policy(observe(carts, device)).sample().to_vector<int>();
    for (std::size_t i = 0; i < carts.size(); ++i, ++steps) carts[i].push(actions[i] == 1);
    std::erase_if(carts, [](const CartPole& cart) { return cart.is_over(); });
  }
  return steps / episodes;
}

void train(const example::Recipe& recipe, int rounds, tw::Device device) {
  Agent agent;
  agent.to(device);
  tw::optim::Adam optimizer(agent.parameters(), {.lr = recipe.lr, .eps = 1e-5});
  tw::optim::Schedule schedule(optimizer, tw::optim::cosine(rounds));
  std::vector<CartPole> carts = carts_at_rest(16);
  int round = 0;

  tw::io::Checkpoint checkpoint;
  checkpoint.track("optimizer", optimizer).track("schedule", schedule).track("round", round);
  for (std::size_t i = 0; i < carts.size(); ++i)
    checkpoint.track(std::to_string(i).insert(0, "cart"), carts[i]);
  const example::Saving saving(recipe.files, agent, checkpoint);
  example::Curves curves(recipe.files.curves, {"round", {{"episode length", "episode length"}}});

  while (round < rounds) {
    saving.stop_if_asked();
    const Experience experience = play(agent, carts, device);
    for (int epoch = 0; epoch < recipe.epochs; ++epoch) {
      const tw::Tensor order = tw::randperm(experience.actions.numel(), {.device = device});
      for (const tw::Tensor& rows : tw::split(order, recipe.batch_size)) {
        tw::fused([&] { optimizer.minimize(ppo_loss(agent, experience, rows)); });
      }
    }
    schedule.step();
    if (++round % 10 != 0 || round == rounds) continue;
    const double length = mean_episode_length(agent, device);
    std::printf("round %d/%d  episodes last %.1f steps\n", round, rounds, length);
    std::fflush(stdout);
    curves.add({static_cast<double>(round), {length}});
    saving.save();
  }
  saving.save();
  const double length = mean_episode_length(agent, device);
  std::printf("mean episode length %.1f\n", length);
  curves.add({static_cast<double>(round), {length}});
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 8, .batch_size = 256, .lr = 0.002};
  int rounds = 40;
  const example::Program program{
      .description = "Learns to balance a pole by PPO. An episode lasts 500 steps at most.",
      .recipe = &recipe,
      .resumable = true,
      .flags = {{"--rounds", &rounds, "Each plays 1024 steps, and then trains on them"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { train(recipe, rounds, device); });
}
