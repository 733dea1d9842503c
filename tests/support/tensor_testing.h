#pragma once

#include <algorithm>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/TensorOperators.h"
#include "ATen/core/Tensor.h"
#include "ATen/ops/empty.h"
#include "gtest/gtest.h"

#include "server/tensors/backend.h"
#include "tests/support/test_device.h"

namespace inr {

// Seeded float32 tensors.
class RandomTensors {
 public:
  at::Tensor Uniform(at::IntArrayRef shape, double low, double high) {
    return at::empty(shape).uniform_(low, high, generator_);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(7);
};

inline Backend TestBackend(Form form) { return {form, &TestDevice(), Device::Priority::kTraining}; }

// Whether no element differs by more than `tolerance` times the largest expected magnitude.
inline testing::AssertionResult Close(const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  if (!actual.defined() || actual.sizes() != expected.sizes())
    return testing::AssertionFailure() << "the shapes differ";
  if (expected.numel() == 0) return testing::AssertionSuccess();
  const auto error = (actual.cpu().to(at::kDouble) - expected).abs().max().item<double>();
  const auto largest = expected.abs().max().item<double>();
  if (error <= tolerance * largest) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error << " in values up to " << largest;
}

}  // namespace inr
