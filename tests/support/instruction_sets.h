// Runs a test once for each instruction set that the kernels are built for and this CPU has.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace inr {

class OnEachInstructionSet : public testing::TestWithParam<int64_t> {
 public:
  static std::vector<int64_t> All() {
    std::vector<int64_t> targets = {HWY_AVX3_ZEN4, HWY_AVX3, HWY_AVX2, HWY_SSE2, HWY_NEON_BF16, HWY_NEON};
    std::erase_if(targets, [](int64_t target) { return (hwy::SupportedTargets() & target) == 0; });
    return targets;
  }
  static std::string Name(const testing::TestParamInfo<int64_t>& info) { return hwy::TargetName(info.param); }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

#define INR_ON_EACH_INSTRUCTION_SET(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(OnEachInstructionSet::All()), OnEachInstructionSet::Name)

}  // namespace inr
