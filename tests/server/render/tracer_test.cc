#include "server/render/tracer.h"

#include <map>
#include <string>

#include "ATen/TensorOperators.h"
#include "gmock/gmock.h"

#include "server/serving/field_model.h"
#include "server/tasks/radiance.h"
#include "tests/support/ball_scene.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using Settings = std::map<std::string, std::string>;

// A field with random weights, and one step's rays.
class Trial {
 public:
  Trial(const std::string& architecture, const std::string& encoding, Settings settings, Form form)
      : backend_(TestBackend(form)), index_(1, backend_.memory()) {
    const Signal scene = BallScene{.views = 4, .side = 12}.Photograph();
    settings.insert({{"least_weight", "0"},
                     {"sampler", "stratified"},
                     {"loss", "squared"},
                     {"grid_decay", "0"},
                     {"distortion", "0"},
                     {"arithmetic", "single"}});
    v1::FitOptions requested = SmallScene(architecture, 1, settings);
    requested.set_encoding_name(encoding);
    requested.set_batch_size(150);
    options_ = Must(PlanFit(requested, scene.domain));
    // Then the task adds nothing of its own to the squared error.
    options_.set_preset("paper");
    task_ = MakeRadianceTask(scene, backend_, {options_});
    field_ = MakeFieldOn(task_->domain(), options_, parameters);
    for (Parameter& parameter : parameters) {
      if (parameter.group == Parameter::Group::kGrid) parameter.initialize = Uniform(0.3);
    }
    parameters.Initialize(1);
    field_->Start({[&] { return task_->Observed(); }}, backend_);
    task_->Start(*field_, false);
    index_.Upload();
  }

  // Also adds to the gradients.
  double Loss() {
    const Step step = {index_, 0, options_.batch_size(), backend_};
    const at::Tensor rays = task_->state().at("live"), before = rays.clone();
    task_->BeforeStep(step, 1);
    const auto loss = task_->Backpropagate(*field_, step).item<double>();
    rays.copy_(before);
    return loss;
  }

  Parameters parameters;

 private:
  Backend backend_;
  Uploaded<int64_t> index_;
  v1::FitOptions options_;
  std::unique_ptr<SignalTask> task_;
  std::unique_ptr<Field> field_;
};

struct Case {
  std::string architecture;
  std::string encoding;
  Settings settings;
};

TEST(TracerTest, EveryParameterGetsTheGradientOfTheLossInBothForms) {
  const Settings smooth = {{"activation", "swish"}, {"colour", "alike"}};
  const auto with = [&](Settings more) { return more.insert(smooth.begin(), smooth.end()), more; };
  const Case cases[] = {
      {"hash-grid", "", with({{"sampler", "occupancy"}})},
      {"hash-grid", "", with({{"space", "unbounded"}, {"density", "softplus"}})},
      {"hash-grid", "multisampled", smooth},
      {"hash-grid", "multisampled", with({{"colour", "joint"}})},
      {"relu", "integrated", with({{"skip_layer", "2"}})},
      {"fourier", "", with({{"footprint", "cone"}, {"colour", "joint"}})},
      {"siren", "", {{"colour", "alike"}}},
      {"mfn", "hash-grid", {{"colour", "alike"}}},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(testing::Message() << "case " << &c - cases);
    Trial fused(c.architecture, c.encoding, c.settings, Form::kFused),
        plain(c.architecture, c.encoding, c.settings, Form::kPlain);
    EXPECT_NEAR(fused.Loss(), plain.Loss(), 1e-5);
    std::vector<at::Tensor> gradients;
    for (const Parameter& parameter : fused.parameters)
      gradients.push_back(parameter.trained ? GradientOf(parameter.value).clone() : at::Tensor());
    auto other = plain.parameters.begin();
    auto gradient = gradients.begin();
    for (auto own = fused.parameters.begin(); own != fused.parameters.end(); ++own, ++other, ++gradient) {
      if (!own->trained) continue;
      SCOPED_TRACE(own->name);
      const auto norm = gradient->norm().item<double>();
      ASSERT_GT(norm, 0);
      EXPECT_LT((*gradient - GradientOf(other->value)).norm().item<double>(), 1e-3 * norm);
      const double length = std::min(3e-5 / norm, 0.008);
      const at::Tensor value = own->value.detach(), move = *gradient * (length / norm);
      value.add_(move);
      const double above = fused.Loss();
      value.sub_(move, 2);
      EXPECT_NEAR(above - fused.Loss(), 2 * length * norm, 0.04 * length * norm + 5e-8);
      value.add_(move);
    }
  }
}

}  // namespace
}  // namespace inr
