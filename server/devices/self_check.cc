#include "server/devices/self_check.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/TensorOperators.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/tensor.h"
#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"

#include "server/base/status.h"
#include "server/devices/ray_check.h"
#include "server/encodings/grid.h"
#include "server/networks/domain.h"
#include "server/tasks/image.h"
#include "server/tasks/pixel_source.h"
#include "server/tensors/guarded.h"
#include "server/training/plan.h"
#include "server/training/trainer.h"

namespace inr {
namespace {

using Kind = kernels::Activation::Kind;
using Operation = Device::Operation;
using Results = std::vector<at::Tensor>;

// One run of an operation. Every run draws the same inputs.
class Trial {
 public:
  explicit Trial(const Backend& backend) : backend_(backend) {}

  Results RunChains() {
    // Between them these read every interpolation, feature count and number of axes, with and without the hash.
    const Chain encode{.grid = Tables({9, 7, 5, 4}, v1::GridOptions::LINEAR, 3, 4)};
    const Chain narrow{Tables({40, 30}, v1::GridOptions::O_MOMS, 2, 3),
                       {Affine(5, 20, {Kind::kRelu}), Affine(20, 3, {})}};
    const Chain paired{Tables({8, 8, 8}, v1::GridOptions::B_SPLINE, 1, 2),
                       {Affine(3, 18, {Kind::kComplexGabor, 1, 0.5}), Affine(18, 2, {Kind::kSigmoid})}};
    const Chain wide{
        .layers = {Affine(2, 256, {Kind::kSine, 100}), Affine(256, 80, {Kind::kSine, 2}), Affine(80, 3, {})}};
    const Chain linear{Tables({40, 30}, v1::GridOptions::LINEAR, 4, 2), {Affine(6, 3, {})}};
    // Large biases keep most of the second ReLUs away from zero, where rounding would flip them.
    Chain deeper{Tables({8, 8, 8}, v1::GridOptions::LINEAR, 4, 2),
                 {Affine(6, 64, {Kind::kRelu}), Affine(64, 64, {Kind::kRelu}), Affine(64, 16, {})}};
    deeper.layers[1].bias = Leaf({64}, 8);

    return Differentiate({encode, linear, narrow, deeper, paired, wide, Wired(20)});
  }

  // A CPU that has bfloat16 has other kernels for it. A GPU has not.
  Results RunHalfChain() {
    if (backend_.device->is_gpu()) return {};
    backend_.arithmetic = Arithmetic::kHalf;
    return Differentiate({Wired(70)});
  }

  // They have no plain form, so the host's results stand for it.
  Results RunRays() {
    if (!backend_.device->is_gpu()) return {};
    const Device host(backend_.device->pool());
    return TryRayOperations(
        {backend_.form, backend_.form == Form::kPlain ? &host : backend_.device, backend_.priority});
  }

  Results RunSampling() {
    Uploaded<int64_t> index(1, backend_.memory());
    index.host()[0] = 11;
    index.Upload();
    Results results;
    for (const v1::ElementType type : {v1::ELEMENT_TYPE_UINT8, v1::ELEMENT_TYPE_UINT16, v1::ELEMENT_TYPE_FLOAT32}) {
      const Signal signal = Noise(type);
      const at::Tensor position = Uniform({kPoints, 2}, 5, 6), target = Uniform({kPoints, 3}, 5, 6);
      PixelSource(signal, backend_.memory()).Sample({index, 0x123456789, kPoints + 7, backend_}, 7, position, target);
      results.insert(results.end(), {position, target});
    }
    return results;
  }

  Results RunThreshold() {
    const WeightedTensor tensors[] = {{Uniform({2500}, -1, 1), 1}, {Uniform({300}, -1, 1), 2.5}};
    Uploaded<kernels::Selection> selection(1, backend_.memory());
    Results results;
    for (const kernels::Selection tried : {kernels::Selection{900, 1}, {40, 7}, {0, 0}}) {
      selection.host()[0] = tried;
      selection.Upload();
      SelectThreshold(tensors, selection, results.emplace_back(Uniform({}, 5, 6)), backend_);
    }
    return results;
  }

  Results RunAdam() {
    Uploaded<kernels::AdamStep> steps(3, backend_.memory());
    std::vector<AdamTensors> tensors;
    Results results;
    for (int i = 0; i < 3; ++i) {
      steps.host()[i] = {.rate = 0.1,
                         .epsilon = 0.01,
                         .beta1 = 0.8,
                         .beta2 = 0.9,
                         .shrinkage = 0.02F * i,
                         .importance = 2,
                         .pruned = i > 0,
                         .zeros_fixed = i == 2};
      const int64_t count = 1100 - 500 * i;
      const AdamTensors& t =
          tensors.emplace_back(Uniform({count}, -1, 1), Uniform({count}, -1, 1), Uniform({count}, -1, 1),
                               Uniform({count}, 0, 1), i == 1 ? Uniform({count}, 0, 1) : at::Tensor());
      results.insert(results.end(), {t.value, t.gradient, t.mean, t.mean_square});
      if (t.peak.defined()) results.push_back(t.peak);
    }
    steps.Upload();
    ApplyAdam(tensors, steps, Uniform({}, 0.3, 0.4), backend_);
    return results;
  }

  // Whole steps, which the plain form never records. A SIREN's go through autograd too.
  Results RunSteps() {
    const Signal signal = Noise(v1::ELEMENT_TYPE_UINT8);
    v1::FitOptions requested;
    requested.set_architecture("siren");
    requested.set_steps(6);
    requested.set_batch_size(kPoints);
    requested.mutable_network()->set_width(16);
    requested.mutable_network()->set_hidden_layers(1);
    const v1::FitOptions options = PlanFit(requested, signal.domain).value();
    Parameters parameters;
    const std::unique_ptr<Field> field = MakeField(options, ShapeOf(signal.domain), parameters);
    parameters.Initialize(0, backend_.memory());
    const std::unique_ptr<Task> task = MakeImageTask(signal, backend_);
    Trainer trainer(options, parameters, *field, *task, backend_);
    while (!trainer.budget_spent()) TORCH_CHECK(trainer.Run(options.steps()).ok(), "the fit diverged");
    // The mean gradient shows whether each step drew its own samples.
    const NamedTensors state = trainer.Checkpoint();
    return {state.at("value/layer.1.weight"), state.at("optimizer/layer.1.weight.mean"),
            state.at("optimizer/layer.0.weight.mean")};
  }

 private:
  // More than a warp or a tile, and a multiple of neither.
  static constexpr int64_t kPoints = 139;

  // The chains' values, losses and gradients.
  Results Differentiate(const std::vector<Chain>& chains) {
    Results results;
    for (const Chain& chain : chains) {
      const int inputs = chain.grid ? chain.grid->layout.dimensions : 2;
      // On real hardware, only a large batch fills the blocks with warps and makes them loop.
      const int64_t points = !chain.grid && backend_.memory().is_cuda() ? 40'001 : kPoints;
      const at::Tensor input = Uniform({points, inputs}, 0, 1).set_requires_grad(!chain.grid);
      const at::Tensor output = RunChain(chain, input, backend_);
      const at::Tensor target = Uniform(output.sizes(), -1, 1);
      results.insert(results.end(), {output, BackpropagateSquaredError(output, target, 0.5)});
      if (!chain.grid) results.push_back(input.grad());
      // This adds to the same gradients by the shortcut. With one channel to aim at, each output is an estimate of it.
      const at::Tensor aim = chain.grid ? target : target.slice(1, 0, 1);
      results.push_back(BackpropagateSquaredError(chain, input.detach(), aim, 0.25, backend_));
      const KernelChain operands(chain, inputs);
      for (const at::Tensor& operand : operands.operands()) {
        if (operand.defined()) results.push_back(operand.grad());
      }
    }
    return results;
  }

  at::Tensor Uniform(at::IntArrayRef shape, double low, double high) {
    return at::empty(shape).uniform_(low, high, generator_).to(backend_.memory());
  }

  at::Tensor Leaf(at::IntArrayRef shape, double bound) { return Uniform(shape, -bound, bound).set_requires_grad(true); }

  Layer Affine(int inputs, int outputs, kernels::Activation activation) {
    return {Leaf({outputs, inputs}, 1.5 / std::sqrt(inputs)), Leaf({outputs}, 0.3), activation};
  }

  // Several readers of the coordinates and of a layer, a narrow source, gates, an addend and a diagonal.
  Chain Wired(int width) {
    Chain chain;
    const int filter = chain.Add(Affine(2, width, {Kind::kSine, 3}));
    chain.Add(Affine(2, 4, {Kind::kSquare}), Wiring{Wiring::kInput});
    const int envelope = chain.Add(Affine(4, width, {Kind::kGaussian, 0, 0.5}));
    const int wave =
        chain.Add(Affine(2, width, {Kind::kSine, 100}), Wiring{.source = Wiring::kInput, .gate = envelope});
    const int product = chain.Add(Affine(width, width, {}), Wiring{.source = filter, .gate = wave});
    chain.Add({Leaf({width}, 1), Leaf({width}, 0.3), {Kind::kSwish, 0, 2}}, Wiring{product, filter});
    chain.Add(Affine(width, 3, {}));
    return chain;
  }

  // Two levels, of which the finer is hashed.
  GridTables Tables(const std::vector<int64_t>& size, v1::GridOptions::Interpolation interpolation, int finest_features,
                    int features) {
    v1::GridOptions options;
    options.set_levels(2);
    options.set_finest_features(finest_features);
    options.set_features(features);
    options.set_finest_resolution(size[0]);
    options.set_growth(3);
    options.set_table_size(200);
    options.set_interpolation(interpolation);
    GridTables grid{.layout = GridLayout(options, {size, 1})};
    for (const kernels::GridLevel& level : grid.layout.levels)
      grid.tables.push_back(Leaf({level.entries, level.features}, 1));
    return grid;
  }

  Signal Noise(v1::ElementType type) {
    const Array pixels(type, {17, 29, 3});
    const at::Tensor noise = at::empty({pixels.size()}).uniform_(0, FullScale(type), generator_);
    pixels.Visit([&](auto values) { std::ranges::copy(Elements(noise), values.begin()); });
    return PictureSignal(pixels, /*has_alpha=*/false);
  }

  Backend backend_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

struct Check {
  Operation operation;
  Results (Trial::*run)();
  // Of each result's error, relative to its norm. A GPU multiplies in 16 bits, and a wrong index gives about 1.
  double cpu_tolerance;
  double gpu_tolerance;
};

// Replays come last, since they are made of the others.
constexpr Check kChecks[] = {
    {Operation::kChain, &Trial::RunHalfChain, 2e-2, 0},  {Operation::kChain, &Trial::RunChains, 1e-3, 2e-2},
    {Operation::kRays, &Trial::RunRays, 0, 3e-2},        {Operation::kSampling, &Trial::RunSampling, 1e-6, 1e-6},
    {Operation::kThreshold, &Trial::RunThreshold, 0, 0}, {Operation::kAdam, &Trial::RunAdam, 1e-5, 1e-5},
    {Operation::kReplay, &Trial::RunSteps, 1e-2, 5e-2},
};
static_assert(std::size(kChecks) == Device::kOperationNames.size() + 1, "one for each, and a second for Chain");

absl::Status Compare(const Check& check, const Device& device) {
  const auto run = [&](Form form) { return (Trial({form, &device, Device::Priority::kTraining}).*check.run)(); };
  const Results fused = run(Form::kFused);
  const Results plain = run(Form::kPlain);
  for (size_t i = 0; i < plain.size(); ++i) {
    const at::Tensor expected = plain[i].detach().cpu();
    const auto error = (fused[i].detach().cpu() - expected).norm().item<double>();
    const auto norm = expected.norm().item<double>();
    if (!(error <= norm * (device.is_gpu() ? check.gpu_tolerance : check.cpu_tolerance))) {
      return absl::InternalError(absl::StrCat("result ", i, " is off by ", error, " in a norm of ", norm));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void CheckKernels(Device& device) {
  for (const Check& check : kChecks) {
    if (!device.trusts(check.operation)) continue;
    const absl::Status status = Guarded(device, Device::Priority::kTraining, [&] { return Compare(check, device); });
    if (status.ok()) continue;
    ABSL_LOG(ERROR) << "the fused " << Device::kOperationNames[static_cast<int>(check.operation)]
                    << " operation fails its check on " << device.name()
                    << ", and LibTorch replaces it: " << status.message();
    device.Distrust(check.operation);
  }
}

}  // namespace inr
