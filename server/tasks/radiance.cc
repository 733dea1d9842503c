#include "server/tasks/radiance.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/from_blob.h"

#include "server/evaluation/scene_scorer.h"
#include "server/render/occupancy_tracker.h"
#include "server/render/tracer.h"
#include "server/scenes/camera.h"
#include "server/scenes/layout.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using kernels::Vec3;

constexpr int64_t kProbeRays = 4096;
// The training score is over so many views, or as many of them as have about this many pixels.
constexpr int64_t kScoredTrainingViews = 4;
constexpr int64_t kScoredTrainingPixels = 1 << 19;

// On a CPU it shares the array's memory.
at::Tensor BytesOn(const Array& array, const Backend& backend) {
  return at::from_blob(array.bytes().data(), {std::ssize(array.bytes())}, at::kByte).to(backend.memory());
}

class RadianceTask final : public SignalTask {
 public:
  RadianceTask(Signal signal, const Backend& backend, const TaskOptions& options)
      : scene_(std::move(signal)),
        options_(options.fit.radiance()),
        as_published_(options.fit.preset() == "paper"),
        probe_rays_(std::min(kProbeRays, options.fit.batch_size())),
        backend_(backend),
        annealing_(1, backend.memory()) {
    v1::Scene& scene = *scene_.domain.mutable_scene();
    HoldOutViews(options.fit.hold_out(), scene);
    scene_.domain.set_has_alpha(TrainsOnAlpha(scene_));
    if (UnmaskedViews(scene_, /*held_out=*/false).empty())
      throw std::invalid_argument("every pixel of the training views is masked");
    absl::StatusOr<v1::SceneLayout> layout = options.start != nullptr
                                                 ? options.start->scene().layout()
                                                 : EstimateLayout(scene_, options.fit, backend.compute());
    if (!layout.ok()) throw std::invalid_argument(std::string(layout.status().message()));
    *scene.mutable_layout() = *std::move(layout);
    if (std::ranges::all_of(PossibleCells(scene_, scene.layout(), 2, backend.compute()), std::logical_not()))
      throw std::invalid_argument("the training views show nothing within the scene's bounds");

    pixels_ = BytesOn(scene_.arrays.find(Signal::kPixels)->second, backend);
    if (const auto mask = scene_.arrays.find(Signal::kMask); mask != scene_.arrays.end())
      mask_ = BytesOn(mask->second, backend);
    trained_ = Photographs(/*held_out=*/false);
    held_out_ = Photographs(/*held_out=*/true);
    // A young field is fog, in which a ray takes every step.
    const int64_t rays = options.fit.batch_size();
    live_ = Integers({1}, backend)
                .fill_(marches() ? std::clamp<int64_t>(options_.step_samples() / options_.samples(), 1, rays) : rays);
  }

  void Start(const Field& field, bool continued) override {
    continued_ = continued;
    if (!marches()) return;
    const auto& radiance = dynamic_cast<const RadianceField&>(field);
    tracker_.emplace(radiance,
                     PossibleCells(scene_, domain().scene().layout(), radiance.occupancy().bricks, backend_.compute()),
                     continued, backend_);
  }

  void BeforeStep(const Step& step, double progress) override {
    if (tracker_) tracker_->BeforeStep(step.index.host()[0], step.seed, step.backend);
    annealing_.host()[0] = AnnealingAt(continued_ ? 1 : progress);
    annealing_.Upload();
  }

  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    const auto& radiance = dynamic_cast<const RadianceField&>(field);
    Tracer tracer(radiance, step.backend);
    recordable_ = tracer.recordable();
    const auto most = static_cast<int32_t>(step.batch_size);
    const int32_t rays = recordable_ ? most : live_.item<int32_t>();
    const RayBatch batch = {{rays, backend_},       {rays, backend_},
                            DataOf<int32_t>(live_), most,
                            annealing_.on_device(), tracker_ ? tracker_->met() : nullptr};
    kernels::DrawRays draw = Draw(radiance, trained_, batch);
    draw.seed = step.seed;
    draw.favours_edges = marches() && !as_published_;
    draw.step = step.index.on_device();
    draw.multiscale = options_.footprint() == v1::RadianceOptions::CONE;
    draw.random_background = options_.random_background() && domain().has_alpha();
    Launch(draw, rays, step.backend);
    radiance.DecayGrids();
    return tracer.Backpropagate(batch);
  }

  bool replayable() const override { return recordable_; }

  NamedTensors state() const override {
    NamedTensors state = tracker_ ? tracker_->state() : NamedTensors();
    state["live"] = live_;
    return state;
  }

  const v1::Domain& domain() const override { return scene_.domain; }

  at::Tensor Observed() const override {
    const v1::Scene& scene = domain().scene();
    const int view = TypicalView(scene);
    const Array picture = PictureOver(scene_, view, BackgroundOf(scene.layout()));
    return at::from_blob(picture.bytes().data(), picture.shape())
        .permute({2, 0, 1})
        .clone(at::MemoryFormat::Contiguous);
  }

  int64_t probe_size() const override { return held_out_.size() > 0 ? probe_rays_ : 0; }

  double ProbePsnr(const Field& field, const Backend& backend) const override {
    const at::NoGradGuard no_gradients;
    const auto& radiance = dynamic_cast<const RadianceField&>(field);
    const Tracer tracer(radiance, backend);
    const auto rays = static_cast<int32_t>(std::min<int64_t>(probe_rays_, tracer.rays_per_piece()));
    const at::Tensor live = Integers({1}, backend).fill_(rays);
    const RayBatch batch = {{rays, backend}, {rays, backend}, DataOf<int32_t>(live)};
    const at::Tensor colours = Floats({rays, 3}, backend);
    std::vector<Vec3> rendered(rays);
    std::vector<kernels::Target> targets(rays);
    double squares = 0;
    double count = 0;
    for (kernels::DrawRays draw = Draw(radiance, held_out_, batch); std::cmp_less(draw.seed * rays, probe_rays_);
         ++draw.seed) {
      Launch(draw, rays, backend);
      const Buffer<kernels::Exposure> exposures = tracer.Expose(batch.rays, /*with_normals=*/false);
      Launch(
          kernels::Develop{
              .exposures = exposures.get(), .background = draw.background, .colours = DataOf<Vec3>(colours)},
          rays, backend);
      Download(colours, std::span(rendered));
      Download(batch.targets.bytes(), std::span(targets));
      for (int32_t i = 0; i < rays; ++i) {
        const Vec3 error = rendered[i] - targets[i].colour;
        squares += targets[i].weight > 0 ? Dot(error, error) : 0;
        count += targets[i].weight > 0 ? 3 : 0;
      }
    }
    return Psnr(squares / std::max(count, 1.0), 1);
  }

  std::unique_ptr<Scoring> ScorerOf(const Model& model) const override {
    const v1::Scene& scene = domain().scene();
    const std::vector<int> trained = UnmaskedViews(scene_, /*held_out=*/false);
    const v1::Camera& typical = scene.views(TypicalView(scene)).camera();
    const int64_t count = std::clamp<int64_t>(kScoredTrainingPixels / (int64_t{typical.width()} * typical.height()), 1,
                                              std::min(kScoredTrainingViews, std::ssize(trained)));
    std::vector<SceneScorer::Split> splits = {{v1::Score::TRAINING}};
    for (int64_t i = 0; i < count; ++i) splits[0].views.push_back(trained[(2 * i + 1) * trained.size() / (2 * count)]);
    if (std::vector<int> views = UnmaskedViews(scene_, /*held_out=*/true); !views.empty())
      splits.push_back({v1::Score::HELD_OUT, std::move(views)});
    return std::make_unique<SceneScorer>(model, scene_, std::move(splits), backend_.compute());
  }

 private:
  kernels::Annealing AnnealingAt(double progress) const {
    kernels::Annealing annealing = {.sharpness = static_cast<float>(10 * progress / (9 * progress + 1))};
    if (as_published_) return annealing;
    // Steps are long while the field is still a blur.
    annealing.step_gain = static_cast<float>(1 + 3 * std::pow(std::max(0.0, 1 - progress / 0.7), 2));
    // Once the surfaces have formed, a little is enough to keep fog away.
    if (domain().scene().layout().space() != v1::SceneLayout::BOUNDED)
      annealing.clearing = static_cast<float>(0.02 * std::pow(0.1, std::min(1.0, progress / 0.3)));
    return annealing;
  }

  bool marches() const { return options_.sampler() == v1::RadianceOptions::OCCUPANCY; }

  Buffer<kernels::Photograph> Photographs(bool held_out) const {
    const v1::Scene& scene = domain().scene();
    const std::vector<int64_t> offsets = PixelOffsets(scene);
    std::vector<kernels::Photograph> photographs;
    int64_t drawn = 0;
    for (const int view : UnmaskedViews(scene_, held_out)) {
      drawn += offsets[view + 1] - offsets[view];
      photographs.push_back({KernelCamera(scene.views(view).camera()), offsets[view], drawn});
    }
    return {photographs, backend_};
  }

  kernels::DrawRays Draw(const RadianceField& field, const Buffer<kernels::Photograph>& photographs,
                         const RayBatch& batch) const {
    return {.space = field.space(),
            .photographs = photographs.get(),
            .photograph_count = photographs.size(),
            .pixels = pixels_.data_ptr(),
            .sixteen_bits = domain().element_type() == v1::ELEMENT_TYPE_UINT16,
            .mask = DataOf<uint8_t>(mask_),
            .live = batch.live,
            .background = BackgroundOf(domain().scene().layout()),
            .rays = batch.rays.get(),
            .targets = batch.targets.get()};
  }

  Signal scene_;
  v1::RadianceOptions options_;
  bool as_published_;
  int64_t probe_rays_;
  Backend backend_;
  at::Tensor pixels_;
  at::Tensor mask_;
  Buffer<kernels::Photograph> trained_;
  Buffer<kernels::Photograph> held_out_;
  at::Tensor live_;
  Uploaded<kernels::Annealing> annealing_;
  std::optional<OccupancyTracker> tracker_;
  bool continued_ = false;
  bool recordable_ = false;
};

}  // namespace

std::unique_ptr<SignalTask> MakeRadianceTask(Signal signal, const Backend& backend, const TaskOptions& options) {
  return std::make_unique<RadianceTask>(std::move(signal), backend, options);
}

}  // namespace inr
