#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "server/encodings/grid.h"
#include "server/networks/chain.h"
#include "tests/support/tensor_testing.h"

namespace inr {

struct LayerSpec {
  int outputs;
  kernels::Activation activation;
  bool bias = true;
  std::optional<Wiring> wiring;
  bool diagonal = false;
};

// Every kind of activation, gentle enough for 16 bits.
inline std::vector<kernels::Activation> AllActivations() {
  using enum kernels::Activation::Kind;
  return {{kIdentity},         {kRelu},
          {kSwish, 0, 2},      {kSigmoid},
          {kSquare},           {kExponential},
          {kSine, 2},          {kSquaredSine, 1.5},
          {kVariableSine, 1},  {kVariableSine, 1, 0, /*training=*/true},
          {kGaussian, 0, 1.2}, {kComplexGabor, 1, 0.7}};
}

// Chains of `width` that are wired as the networks are, and in ways that none is.
inline std::vector<std::vector<LayerSpec>> WiredChains(int width) {
  using enum kernels::Activation::Kind;
  constexpr int kIn = Wiring::kInput, kNone = Wiring::kNone;
  constexpr kernels::Activation kWave{kSine, 2};
  const int w = width;
  return {
      // Filters that gate a linear path, and two heads that are summed.
      {{w, kWave},
       {w, kWave, true, Wiring{kIn}},
       {w, {}, true, Wiring{0, kNone, 1}},
       {6, {}},
       {w, kWave, true, Wiring{kIn}},
       {w, {}, true, Wiring{2, kNone, 4}},
       {6, {}, true, Wiring{5, 3}}},
      // A sine under an envelope.
      {{4, {kSquare}}, {w, {kExponential}}, {w, kWave, true, Wiring{kIn, kNone, 1}}, {3, {}}},
      // A mixture, masks, and an output from two layers.
      {{w, kWave, false},
       {w, {}, false, {}, true},
       {w, kWave, false, Wiring{kIn}},
       {w, {}, false, Wiring{2, 1}, true},
       {w, kWave, false},
       {w, {kSigmoid}, false},
       {w, {}, true, Wiring{4, 3}, true},
       {w, kWave, false, Wiring{6, kNone, 5}},
       {3, {}, false},
       {w, {kSquaredSine, 1}, false, Wiring{7}},
       {3, {kSigmoid}, false, Wiring{9, 8}},
       {3, {}, true, {}, true}},
      // One layer as all three operands, also of the last.
      {{w, kWave}, {w, kWave, true, Wiring{0, 0, 0}}, {w, {kGaussian, 0, 1}, true, Wiring{1, 0, 1}}},
  };
}

// A chain with its input. Leaves() are the tensors that get gradients.
struct Problem {
  Chain chain;
  at::Tensor input;

  std::vector<at::Tensor*> Leaves() {
    std::vector<at::Tensor*> leaves = {&input};
    if (chain.grid) {
      leaves.clear();
      for (at::Tensor& table : chain.grid->tables) leaves.push_back(&table);
    }
    for (Layer& layer : chain.layers) leaves.insert(leaves.end(), {&layer.weight, &layer.bias});
    std::erase_if(leaves, [](const at::Tensor* tensor) { return !tensor->defined(); });
    return leaves;
  }

  Problem CopyAs(at::ScalarType type, c10::Device memory = c10::kCPU) const {
    Problem copy = *this;
    copy.input = input.to(memory, type);
    for (at::Tensor* leaf : copy.Leaves()) *leaf = leaf->detach().to(memory, type).clone().set_requires_grad(true);
    return copy;
  }
};

inline v1::GridOptions Pyramid(v1::GridOptions::Interpolation interpolation, int features, int64_t table_size) {
  v1::GridOptions options;
  options.set_levels(4);
  options.set_features(features);
  options.set_finest_features(5 - features);
  options.set_finest_resolution(23);
  options.set_growth(2.4);  // Down to grids narrower than their taps.
  options.set_table_size(table_size);
  options.set_interpolation(interpolation);
  return options;
}

// Makes random chains, and compares a backend's results with plain LibTorch's in float64 on the CPU.
class ChainProblems {
 public:
  // Relative to the largest element.
  struct Tolerances {
    double values;
    double gradients;
  };

  ChainProblems(const Backend& backend, Tolerances tolerances) : backend_(backend), tolerances_(tolerances) {}

  Problem Make(int64_t points, int inputs, const std::vector<LayerSpec>& layers,
               const v1::GridOptions* grid = nullptr) {
    Problem problem{.input = random_.Uniform({points, inputs}, -0.1, 1.1)};
    if (grid != nullptr) {
      std::vector<int64_t> size = {10, 7, 4, 3};
      size.resize(inputs);
      GridTables& tables = problem.chain.grid.emplace(GridLayout(*grid, {size, 1}));
      for (const kernels::GridLevel& level : tables.layout.levels)
        tables.tables.push_back(random_.Uniform({level.entries, level.features}, -1, 1));
      inputs = tables.layout.outputs();
    }
    for (const LayerSpec& spec : layers) {
      const int source = spec.wiring ? spec.wiring->source : problem.chain.last();
      const int width = source == Wiring::kInput ? inputs : layers[source].outputs;
      const double bound = 1.5 / std::sqrt(width);
      problem.chain.Add(
          {spec.diagonal ? random_.Uniform({width}, -1, 1) : random_.Uniform({spec.outputs, width}, -bound, bound),
           spec.bias ? random_.Uniform({spec.outputs}, -0.3, 0.3) : at::Tensor(), spec.activation},
          spec.wiring);
    }
    return problem;
  }

  // Compares values, gradients through autograd, and gradients through the shortcut.
  void ExpectAgreement(const Problem& problem) {
    Problem plain = problem.CopyAs(at::kDouble), fused = problem.CopyAs(at::kFloat, backend_.memory()),
            shortcut = problem.CopyAs(at::kFloat, backend_.memory());
    const at::Tensor expected = RunChain(plain.chain, plain.input, TestBackend(Form::kPlain));
    const at::Tensor actual = RunChain(fused.chain, fused.input, backend_);
    ASSERT_TRUE(Close(actual, expected, tolerances_.values));

    const at::Tensor target = random_.Uniform(expected.sizes(), -1, 1);
    const at::Tensor loss = (expected - target).square().sum() * 0.25;
    loss.backward();
    ((actual - target.to(backend_.memory())).square().sum() * 0.25).backward();
    EXPECT_NEAR(BackpropagateSquaredError(shortcut.chain, shortcut.input, target.to(backend_.memory()), 0.25, backend_)
                    .item<double>(),
                loss.item<double>(), tolerances_.values * loss.item<double>());
    for (size_t i = 0; i < plain.Leaves().size(); ++i) {
      const at::Tensor& gradient = plain.Leaves()[i]->grad();
      EXPECT_TRUE(Close(fused.Leaves()[i]->grad(), gradient, tolerances_.gradients)) << "leaf " << i;
      if (shortcut.Leaves()[i] != &shortcut.input) {
        EXPECT_TRUE(Close(shortcut.Leaves()[i]->grad(), gradient, tolerances_.gradients)) << "shortcut, leaf " << i;
      }
    }
  }

 protected:
  RandomTensors random_;

 private:
  Backend backend_;
  Tolerances tolerances_;
};

}  // namespace inr
