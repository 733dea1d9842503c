// The operations that turn rays' errors into the gradients of their samples' raw densities and colours.
#pragma once

#include <cstdint>

#include "server/kernels/rays/casting.h"

namespace inr::kernels {

// `gain`(i) is the loss's derivative by sample i's weight, and is called in order. More density at a sample adds to its
// own weight by the light that passes it, and dims all that lies behind.
template <typename Gain>
INR_SCALAR void PullBackWeights(const Ragged& kept, int32_t ray, float* density_gradients, const Gain& gain) {
  float so_far = 0;
  const int32_t begin = kept.begin(ray), end = kept.end(ray);
  for (int32_t i = begin; i < end; ++i) {
    const float own = gain(i);
    so_far += kept.samples[i].stands * own;
    density_gradients[i] = kept.samples[i].light * own + so_far;
  }
  for (int32_t i = begin; i < end; ++i) density_gradients[i] = (density_gradients[i] - so_far) * kept.samples[i].slope;
}

// The mean over the rays and channels of the colours' loss, plus the mean distortion (Barron et al. 2022, equation 15),
// plus the mean weight of what is close to the camera. Without the last, each view paints its own picture on fog.
struct CompareColours {
  enum class Loss : uint8_t { kSquared, kHuber, kCharbonnier };
  const Ray* rays;
  const RayState* states;
  const Target* targets;
  const int32_t* live;
  Ragged kept;
  Vec3* colours;  // Raw. Their gradients replace them.
  Loss loss;
  float weight;
  float distortion;
  const Annealing* annealing;
  float subject;  // The distance at which the loss on closeness has fallen to zero.
  float* density_gradients;
  Point2* errors;  // Per ray: its mean squared error times its target's share, and that share.

  INR_SCALAR float Slope(float error) const {
    if (loss == Loss::kSquared) return 2 * error;
    return loss == Loss::kHuber ? 2 * Least(0.1F, Most(-0.1F, error)) : error / std::sqrt(error * error + 1e-6F);
  }

  INR_SCALAR void operator()(int32_t r) const {
    const Target target = targets[r];
    const Ray ray = rays[r];
    const bool counts =
        target.weight > 0 && !states[r].lost && !(states[r].unfinished && states[r].light > 0) && kept.holds(r);
    Vec3 error = target.background - target.colour;
    // Of the weights, and of the weights times their shares of the ray: behind the sample at hand, less those before
    // it.
    float mass = 0;
    float moment = 0;
    for (int32_t i = kept.begin(r), end = kept.end(r); i < end; ++i) {
      const Sample& sample = kept.samples[i];
      colours[i] = ColourOf(colours[i]);
      error = error + (colours[i] - target.background) * sample.stands;
      mass += sample.stands;
      if (distortion > 0) moment += sample.stands * ray.ShareAt(sample.middle());
    }
    errors[r] = counts ? Point2{target.share * Dot(error, error) / 3, target.share} : Point2{};

    const float scale = counts ? weight * target.weight / static_cast<float>(*live) : 0;
    const Vec3 pull = Vec3{Slope(error.x), Slope(error.y), Slope(error.z)} * (scale / 3);
    PullBackWeights(kept, r, density_gradients, [&](int32_t i) {
      const Sample& sample = kept.samples[i];
      const Vec3 colour = colours[i];
      colours[i] =
          pull * Vec3{SlopeAtColour(colour.x), SlopeAtColour(colour.y), SlopeAtColour(colour.z)} * sample.stands;
      const float nearness = Most(1 - sample.middle() / subject, 0.0F);
      const float gain = Dot(pull, colour - target.background) + scale * annealing->clearing * nearness;
      if (distortion == 0) return gain;
      const float share = ray.ShareAt(sample.middle());
      const float spread =
          moment - share * mass + sample.stands * (ray.ShareAt(sample.end) - ray.ShareAt(sample.start)) / 3;
      mass -= 2 * sample.stands;
      moment -= 2 * sample.stands * share;
      return gain + 2 * scale * distortion * spread;
    });
  }
};

// Teaches a proposal to bound the last round's weights, blurred by `blur` of the ray (Barron et al. 2023, section 3).
struct CompareProposal {
  const Ray* rays;
  const int32_t* live;
  Ragged last;
  Ragged proposed;
  float blur;
  float weight;
  float* density_gradients;

  // The share of a blurred interval that lies before `x`.
  INR_SCALAR float Before(float x, float from, float to) const {
    const float width = Most(to - from, 1e-5F);
    if (x >= from + width + blur) return 1;
    const auto ramp = [](float y) { return y > 0 ? y * y : 0; };
    const float y = x - from;
    return Within(
        (ramp(y + blur) - ramp(y - blur) - ramp(y - width + blur) + ramp(y - width - blur)) / (4 * blur * width), 0.0F,
        1.0F);
  }

  INR_SCALAR void operator()(int32_t r) const {
    const Ray ray = rays[r];
    int32_t first = last.begin(r);
    PullBackWeights(proposed, r, density_gradients, [&](int32_t i) {
      const Sample& own = proposed.samples[i];
      const float low = ray.ShareAt(own.start), high = ray.ShareAt(own.end);
      float wanted = 0;
      for (int32_t j = first; j < last.end(r); ++j) {
        const float from = ray.ShareAt(last.samples[j].start), to = ray.ShareAt(last.samples[j].end);
        if (from - blur >= high) break;
        if (to + blur <= low) first = j + 1;
        wanted += last.samples[j].stands * (Before(high, from, to) - Before(low, from, to));
      }
      const float lack = Most(wanted - own.stands, 0.0F) / (own.stands + 1e-5F);
      return -weight / static_cast<float>(*live) * lack * (2 + lack);
    });
  }
};

// The gradient of the geometry: that of the colour network's first inputs, and the density's own.
struct SeedGeometry {
  Ragged kept;
  const float* shading_gradients;
  int32_t shading_features;
  const float* density_gradients;
  int32_t features;
  float* gradients;

  INR_SCALAR void operator()(int32_t i) const {
    if (i >= kept.count()) return;
    const float* from = shading_gradients + int64_t{shading_features} * i;
    float* to = gradients + int64_t{features} * i;
    to[0] = from[0] + density_gradients[i];
    for (int32_t c = 1; c < features; ++c) to[c] = from[c];
  }
};

// Sets the next step's rays so that it keeps about `samples`, and weighs at most kWeighedPerKept times as many.
struct AdaptRays {
  static constexpr int kWeighedPerKept = 4;
  const int32_t* kept;
  const int32_t* weighed;
  int32_t samples;
  int32_t most;
  int32_t* live;

  INR_SCALAR void operator()(int32_t /*only*/) const {
    const float room =
        static_cast<float>(samples) / static_cast<float>(Most(Most(*kept, *weighed / kWeighedPerKept), 1));
    const float rays = static_cast<float>(*live) * (room < 1 ? room : Least(std::sqrt(room), 2.0F));
    *live = Least(Most(static_cast<int32_t>(std::lround(rays)), 1), most);
  }
};

}  // namespace inr::kernels
