#pragma once

#include <cmath>
#include <vector>

#include "server/encodings/grid.h"
#include "server/networks/chain.h"
#include "tests/support/tensor_testing.h"

namespace inr {

struct LayerSpec {
  int outputs;
  kernels::Activation activation;
  bool bias = true;
  bool gate = false;
};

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
    for (Layer& layer : chain.layers) leaves.insert(leaves.end(), {&layer.weight, &layer.bias, &layer.gate});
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
      const double bound = 1.5 / std::sqrt(inputs);
      problem.chain.layers.push_back({random_.Uniform({spec.outputs, inputs}, -bound, bound),
                                      spec.bias ? random_.Uniform({spec.outputs}, -0.3, 0.3) : at::Tensor(),
                                      spec.activation,
                                      spec.gate ? random_.Uniform({points, spec.outputs}, -1, 1) : at::Tensor()});
      inputs = spec.outputs;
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
