#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ATen/core/Generator.h"
#include "ATen/core/Tensor.h"

namespace inr {

using NamedTensors = std::map<std::string, at::Tensor>;

// The elements of a contiguous CPU tensor.
template <typename T = float>
std::span<T> Elements(const at::Tensor& tensor) {
  return {tensor.data_ptr<T>(), static_cast<size_t>(tensor.numel())};
}

// A trained tensor, and how to train it.
struct Parameter {
  // Fills a tensor of zeros.
  using Initializer = std::function<void(const at::Tensor&, const at::Generator&)>;
  // What `first_rate` and `bias_rate` apply to.
  enum class Role : uint8_t { kOther, kFirstWeight, kBias };
  // Each group has its own learning rate. Only grids are pruned and quantised. Bits are int32, and never trained.
  enum class Group : uint8_t { kNetwork, kGrid, kBits };

  std::string name;
  std::vector<int64_t> shape;
  Initializer initialize;
  Group group = Group::kNetwork;
  // How much a unit of one entry changes the output, relative to other grids. Pruning compares entries by it.
  float importance = 1;
  // The share of the budget during which it trains. The learning rate's schedule stretches to this phase.
  double phase_begin = 0;
  double phase_end = 1;
  // A parameter may be stored but fixed, or may only serve training.
  bool trained = true;
  bool stored = true;
  Role role = Role::kOther;
  // Multiplies its learning rate.
  double rate = 1;
  // For the matrix of a layer, the bound of its first entries, which Muon's steps are relative to. Otherwise 0.
  double matrix_bound = 0;

  // Undefined until it is initialised or loaded. A field may replace it with one of another shape between steps.
  at::Tensor value;
};

// Uniform on [-bound, bound].
Parameter::Initializer Uniform(double bound);
Parameter::Initializer Normal(double deviation);
Parameter::Initializer Constant(double constant);

// A leaf tensor's gradient, which kernels add to. Zeros are created on first use.
const at::Tensor& GradientOf(const at::Tensor& leaf);

// All the parameters of one field. Declaring allocates nothing, so a field's size is known before it is built.
class Parameters {
 public:
  Parameters() = default;
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;

  // The reference lasts as long as this object.
  Parameter& Declare(Parameter parameter);
  // Goes before the names that are declared from now on.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  // Gives every parameter a float32 value that depends on `seed` alone. The trained ones require a gradient.
  void Initialize(uint64_t seed, c10::Device memory = c10::kCPU);

  // Keeps a tensor that is neither trained nor stored on the same device as the parameters.
  const at::Tensor& KeepConstant(at::Tensor tensor) { return constants_.emplace_back(std::move(tensor)); }
  void MoveTo(c10::Device memory);

  int64_t count() const;
  int64_t count(Parameter::Group group) const;
  // Of those that are &Parameter::trained, or &Parameter::stored.
  int64_t count(bool Parameter::* flag) const;

  auto begin() { return parameters_.begin(); }
  auto end() { return parameters_.end(); }
  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }

 private:
  std::deque<Parameter> parameters_;
  std::deque<at::Tensor> constants_;
  std::string prefix_;
};

}  // namespace inr
