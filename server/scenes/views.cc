#include "server/scenes/views.h"

#include <algorithm>
#include <cmath>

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

kernels::Vec3d FocusOf(const v1::SceneLayout& layout) { return {layout.focus(0), layout.focus(1), layout.focus(2)}; }

kernels::Vec3 BackgroundOf(const v1::SceneLayout& layout) {
  return kernels::Vec3d{layout.background(0), layout.background(1), layout.background(2)}.As<float>();
}

double PixelLength(const v1::Scene& scene) {
  const kernels::Vec3d focus = FocusOf(scene.layout());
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
  const double speed = space.Speed(space.Warp(space.Local(FocusOf(scene.layout())), space.to_local * right).velocity);
  return kernels::Within(space.unit / (speed * PixelLength(scene)), 1.0, 1e6);
}

}  // namespace inr
