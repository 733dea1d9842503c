#include "server/tensors/parameters.h"

#include <utility>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/ops/zeros.h"

#include "server/base/checked_size.h"

namespace inr {

Parameter::Initializer Uniform(double bound) {
  return [bound](const at::Tensor& value, const at::Generator& generator) { value.uniform_(-bound, bound, generator); };
}

Parameter::Initializer Normal(double deviation) {
  return
      [deviation](const at::Tensor& value, const at::Generator& generator) { value.normal_(0, deviation, generator); };
}

Parameter::Initializer Constant(double constant) {
  return [constant](const at::Tensor& value, const at::Generator& /*generator*/) { value.fill_(constant); };
}

const at::Tensor& GradientOf(const at::Tensor& leaf) {
  if (!leaf.grad().defined()) leaf.mutable_grad() = at::zeros(leaf.sizes(), leaf.options());
  return leaf.grad();
}

Parameter& Parameters::Declare(Parameter parameter) {
  parameter.name.insert(0, prefix_);
  return parameters_.emplace_back(std::move(parameter));
}

void Parameters::Initialize(uint64_t seed, c10::Device memory) {
  // The generator reads only the low half of its seed. It is the host's, so that every device starts alike.
  const at::Generator generator = at::detail::createCPUGenerator(seed ^ (seed >> 32));
  for (Parameter& parameter : parameters_) {
    parameter.value =
        at::zeros(parameter.shape, at::device(parameter.initialize ? c10::kCPU : memory)
                                       .dtype(parameter.group == Parameter::Group::kBits ? at::kInt : at::kFloat));
    if (parameter.initialize) parameter.initialize(parameter.value, generator);
  }
  MoveTo(memory);
  for (Parameter& parameter : parameters_) parameter.value.set_requires_grad(parameter.trained);
}

void Parameters::MoveTo(c10::Device memory) {
  for (Parameter& parameter : parameters_) {
    if (parameter.value.defined()) parameter.value = parameter.value.to(memory);
  }
  for (at::Tensor& constant : constants_) constant = constant.to(memory);
}

int64_t Parameters::count() const {
  return count(Parameter::Group::kNetwork) + count(Parameter::Group::kGrid) + count(Parameter::Group::kBits);
}

int64_t Parameters::count(Parameter::Group group) const {
  int64_t sum = 0;
  for (const Parameter& parameter : parameters_) {
    if (parameter.group == group) sum += SaturatingProduct(parameter.shape);
  }
  return sum;
}

int64_t Parameters::count(bool Parameter::* flag) const {
  int64_t sum = 0;
  for (const Parameter& parameter : parameters_) {
    if (parameter.*flag) sum += SaturatingProduct(parameter.shape);
  }
  return sum;
}

}  // namespace inr
