#include "server/scenes/views.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "server/base/array.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scenes/camera.h"
#include "server/scenes/space.h"

namespace inr {

void HoldOutViews(double share, v1::Scene& scene) {
  const std::vector<int> views = ViewsOf(scene, /*held_out=*/false);
  for (size_t count = 0; share > 0 && count + 1 < views.size(); ++count) {
    const double place = std::round(count / share);
    if (place >= views.size()) break;
    scene.mutable_views(views[static_cast<size_t>(place)])->set_held_out(true);
  }
}

std::vector<int> ViewsOf(const v1::Scene& scene, bool held_out) {
  std::vector<int> views;
  for (int i = 0; i < scene.views_size(); ++i) {
    if (scene.views(i).held_out() == held_out) views.push_back(i);
  }
  return views;
}

std::vector<int> UnmaskedViews(const Signal& scene, bool held_out) {
  std::vector<int> views = ViewsOf(scene.domain.scene(), held_out);
  const auto mask = scene.arrays.find(Signal::kMask);
  if (mask == scene.arrays.end()) return views;
  const std::vector<int64_t> offsets = PixelOffsets(scene.domain.scene());
  const auto first = mask->second.values<uint8_t>().begin();
  std::erase_if(views, [&](int view) {
    return std::all_of(first + offsets[view], first + offsets[view + 1], std::logical_not());
  });
  return views;
}

bool TrainsOnAlpha(const Signal& scene) {
  // Between the pixels that are read. It is prime, so that they do not form columns.
  constexpr int64_t kStride = 13;
  const Array& pixels = scene.arrays.find(Signal::kPixels)->second;
  const auto mask = scene.arrays.find(Signal::kMask);
  const std::vector<int64_t> offsets = PixelOffsets(scene.domain.scene());
  int64_t read = 0;
  int64_t translucent = 0;
  pixels.Visit([&, full = FullScale(pixels.type())](auto values) {
    for (const int view : ViewsOf(scene.domain.scene(), /*held_out=*/false)) {
      for (int64_t at = offsets[view]; at < offsets[view + 1]; at += kStride) {
        if (mask != scene.arrays.end() && mask->second.values<uint8_t>()[at] == 0) continue;
        ++read;
        translucent += values[4 * at + 3] < full ? 1 : 0;
      }
    }
  });
  return 100 * translucent > read;
}

double NearAt(const v1::Scene& scene, kernels::Vec3d position) {
  const double near = scene.layout().near();
  if (near == 0) return 0;
  double apart = HUGE_VAL;
  for (const v1::Scene::View& view : scene.views()) {
    const auto& pose = view.camera().camera_to_world();
    if (!view.held_out()) apart = std::min(apart, Length(position - kernels::Vec3d{pose[3], pose[7], pose[11]}));
  }
  // An unbounded scene's is only half of the way to its nearest content.
  return std::clamp((scene.layout().space() == v1::SceneLayout::UNBOUNDED ? 2 : 1) * near - apart, 0.0, near);
}

std::vector<int64_t> PixelOffsets(const v1::Scene& scene) {
  std::vector<int64_t> offsets = {0};
  for (const v1::Scene::View& view : scene.views())
    offsets.push_back(offsets.back() + int64_t{view.camera().width()} * view.camera().height());
  return offsets;
}

absl::Status CheckSceneBytes(const v1::Domain& domain, int downscale) {
  const auto bytes = [&](int factor) {
    v1::Scene scene = domain.scene();
    for (v1::Scene::View& view : *scene.mutable_views()) *view.mutable_camera() = Reduced(view.camera(), factor);
    return PixelOffsets(scene).back() * 4 * ElementBytes(domain.element_type());
  };
  int needed = downscale;
  while (bytes(needed) > limits::kSceneBytes) ++needed;
  if (needed == downscale) return absl::OkStatus();
  return Invalid("the pictures take ", bytes(downscale) >> 20, " MiB, and the limit is ", limits::kSceneBytes >> 20,
                 " MiB; reduce them with --set downscale=", needed);
}

int TypicalView(const v1::Scene& scene) {
  const std::vector<int> views = ViewsOf(scene, /*held_out=*/false);
  return views.at(views.size() / 2);
}

kernels::Vec3 BackgroundOf(const v1::SceneLayout& layout) { return VectorAt(layout.background()).As<float>(); }

double PixelLength(const v1::Scene& scene) {
  const kernels::Vec3d focus = VectorAt(scene.layout().focus());
  std::vector<double> lengths;
  for (const int view : ViewsOf(scene, /*held_out=*/false)) {
    const kernels::Camera camera = KernelCamera(scene.views(view).camera());
    lengths.push_back(std::max(Length(camera.position - focus), scene.layout().near()) /
                      std::sqrt(camera.fx * camera.fy));
  }
  std::ranges::sort(lengths);
  return lengths.at(lengths.size() / 2);
}

double PixelsAcross(const v1::Scene& scene) {
  const kernels::Space space = SpaceOf(scene.layout());
  const kernels::Vec3 right = KernelCamera(scene.views(TypicalView(scene)).camera()).to_world * kernels::Vec3{1, 0, 0};
  const double speed =
      space.Speed(space.Warp(space.Local(VectorAt(scene.layout().focus())), space.to_local * right).velocity);
  return kernels::Within(space.unit / (speed * PixelLength(scene)), 1.0, 1e6);
}

}  // namespace inr
