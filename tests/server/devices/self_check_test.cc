#include "server/devices/self_check.h"

#include <functional>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "c10/util/Exception.h"
#include "gmock/gmock.h"

#include "server/devices/open.h"
#include "server/kernels/rays/work.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

using Operation = Device::Operation;
using namespace kernels;  // NOLINT(google-build-using-namespace): every signature below is from there.

// Faults that only some chains or optimisers meet.
enum class Lapse : uint8_t { kNone, kAddend, kGate, kDiagonalGradient, kBfloat16, kPeak };

// The CPU, with one operation slightly wrong.
class FaultyDevice final : public Device, Kernels {
 public:
  explicit FaultyDevice(Operation faulty) : Device(TestDevice().pool()), faulty_(faulty) {}
  explicit FaultyDevice(Lapse lapse) : Device(TestDevice().pool()), lapse_(lapse) {}

  const Kernels& kernels(Priority /*priority*/) const override { return *this; }
  // Only a GPU has its rays checked.
  bool is_gpu() const override { return faulty_ == Operation::kRays; }
  // Replays nothing.
  std::function<void()> Record(std::function<void()> work) const override {
    return faulty_ == Operation::kReplay ? [] {} : work;
  }

 private:
  bool Supports(const Chain& /*chain*/) const override { return true; }
  void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const override {
    right_.ChainForward(chain, input, count, output);
  }
  void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* gradient,
                     float* input_gradient) const override {
    right_.ChainBackward(chain, input, count, gradient, input_gradient);
  }
  // Drops the last point.
  void ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         float* loss) const override {
    right_.ChainSquaredError(Lapsed(chain), input, count - Slip(Operation::kChain), target, weight, loss);
  }
  // Leaves out the distortion loss.
  void Run(const kernels::RayWork& work) const override {
    kernels::RayWork lapsed = work;
    auto* const compare = std::get_if<kernels::CompareColours>(&lapsed.operation);
    if (compare != nullptr && faulty_ == Operation::kRays) compare->distortion = 0;
    right_.Run(lapsed);
  }
  void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates,
                    float* targets) const override {
    right_.SamplePixels(batch, first, count, coordinates, targets);
    targets[0] += static_cast<float>(Slip(Operation::kSampling));
  }
  void SelectThreshold(std::span<const WeightedArray> arrays, const Selection* selection,
                       float* threshold) const override {
    const Selection slipped{selection->rank + Slip(Operation::kThreshold), selection->stride};
    right_.SelectThreshold(arrays, &slipped, threshold);
  }
  void Adam(std::span<const AdamUpdate> updates, const float* threshold) const override {
    std::vector<AdamUpdate> lapsed(updates.begin() + Slip(Operation::kAdam), updates.end());
    for (AdamUpdate& update : lapsed) {
      if (lapse_ == Lapse::kPeak) update.peak = nullptr;
    }
    right_.Adam(lapsed, threshold);
  }

  Chain Lapsed(Chain chain) const {
    for (Layer& layer : chain.layers) {
      if (lapse_ == Lapse::kAddend) layer.wiring.addend = Wiring::kNone;
      if (lapse_ == Lapse::kGate && layer.wiring.addend == Wiring::kNone)
        std::swap(layer.wiring.addend, layer.wiring.gate);
      if (lapse_ == Lapse::kDiagonalGradient && layer.diagonal) layer.weight_gradient = nullptr;
      if (lapse_ == Lapse::kBfloat16 && chain.bfloat16) layer.bias_gradient = nullptr;
    }
    return chain;
  }

  int Slip(Operation operation) const { return faulty_ == operation ? 1 : 0; }

  std::optional<Operation> faulty_;
  Lapse lapse_ = Lapse::kNone;
  const Kernels& right_ = TestDevice().kernels(Priority::kTraining);
};

TEST(SelfCheckTest, AWrongKernelAloneIsReplacedAndTheFitIsStillRight) {
  const Signal signal = Paint(32, 24, 3, Waves, v1::ELEMENT_TYPE_UINT8);
  v1::FitOptions options;
  options.set_steps(60);
  options.set_max_parameters(900);
  const double expected = FitToModel(signal, options)->description().scores(0).psnr();
  for (size_t faulty = 0; faulty < Device::kOperationNames.size(); ++faulty) {
    SCOPED_TRACE(Device::kOperationNames[faulty]);
    FaultyDevice device(static_cast<Operation>(faulty));
    CheckKernels(device);
    for (size_t i = 0; i < Device::kOperationNames.size(); ++i)
      EXPECT_EQ(device.trusts(static_cast<Operation>(i)), i != faulty) << i;
    EXPECT_EQ(&device.for_scenes() == &device, device.trusts(Operation::kRays));
    EXPECT_NEAR(Must(Model::Load(FitToFile(signal, options, device), device))->description().scores(0).psnr(), expected,
                0.5);
  }
}

TEST(SelfCheckTest, FindsFaultsInWiringBfloat16AndAmsgrad) {
  for (const Lapse lapse : {Lapse::kAddend, Lapse::kGate, Lapse::kDiagonalGradient, Lapse::kBfloat16, Lapse::kPeak}) {
    SCOPED_TRACE(static_cast<int>(lapse));
    FaultyDevice device(lapse);
    CheckKernels(device);
    EXPECT_EQ(device.trusts(Operation::kChain), lapse == Lapse::kPeak);
    EXPECT_EQ(device.trusts(Operation::kAdam), lapse != Lapse::kPeak);
  }
}

TEST(OpenDeviceTest, TheCpuPassesItsCheck) {
  const auto device = Must(OpenDevice("cpu", TestDevice().pool()));
  EXPECT_EQ(device->name(), "cpu");
  EXPECT_TRUE(device->trusts_all());
}

TEST(OpenDeviceTest, NamesWhatIsWrong) {
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:x"}) {
    EXPECT_THAT(OpenDevice(name, TestDevice().pool()), FailsWith(absl::StatusCode::kInvalidArgument, "cuda:N")) << name;
  }
  EXPECT_THAT(OpenDevice("cuda:99", TestDevice().pool()), FailsWith(absl::StatusCode::kFailedPrecondition, "CUDA"));
}

// Runs out of memory in every step, and notes whether it was then examined.
class FullDevice final : public Device {
 public:
  using Device::Device;
  std::function<void()> Record(std::function<void()> /*work*/) const override {
    C10_THROW_ERROR(OutOfMemoryError, "full");
  }
  void ExitIfBroken() const override { examined = true; }
  mutable bool examined = false;
};

TEST(FailureTest, AFullGpuFailsTheFitAndIsExaminedForLastingDamage) {
  const FullDevice device(TestDevice().pool());
  const Signal signal = Paint(8, 8, 1);
  const auto fit = Must(Fit::Create(Must(PlanFit({}, signal.domain)), {signal}, "", device));
  EXPECT_FALSE(device.examined);
  EXPECT_THAT(fit->Advance(absl::InfiniteDuration()),
              FailsWith(absl::StatusCode::kResourceExhausted, "the GPU is out of memory"));
  EXPECT_TRUE(device.examined);
}

}  // namespace
}  // namespace inr
