// Posed photographs of a scene with known answers: a ball whose colour follows its normal.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"

#include "server/scenes/camera.h"
#include "server/scenes/layout.h"
#include "tests/support/painted_signal.h"

namespace inr {

struct BallScene {
  using Vec3d = kernels::Vec3d;

  Vec3d centre = {100, -20, 7};
  double radius = 5;
  int views = 16;
  int side = 24;
  // With a sky, the pictures are opaque.
  bool sky = false;

  // On a spiral round the ball, three radii from its centre.
  v1::Camera CameraAt(double turn) const {
    const double height = 0.8 * std::sin(1.7 * turn);
    const Vec3d back = Normalized(Vec3d{std::cos(2.4 * turn), std::sin(2.4 * turn), height});
    const Vec3d right = Normalized(Cross(Vec3d{0, 0, 1}, back));
    v1::Camera camera;
    for (int row = 0; row < 3; ++row) {
      for (const Vec3d& column : {right, Cross(back, right), back, centre + back * (3 * radius)})
        camera.add_camera_to_world(column[row]);
    }
    camera.set_width(side);
    camera.set_height(side);
    camera.set_fx(side);
    camera.set_fy(side);
    camera.set_cx(side / 2.0);
    camera.set_cy(side / 2.0);
    return Must(CheckedCamera(camera));
  }

  // The distance to the ball along a unit direction.
  std::optional<double> Hit(Vec3d origin, Vec3d direction) const {
    const double along = Dot(centre - origin, direction);
    const double square = radius * radius - Dot(centre - origin, centre - origin) + along * along;
    return square > 0 ? std::optional(along - std::sqrt(square)) : std::nullopt;
  }

  static Vec3d ColourAt(Vec3d normal) { return normal * 0.4 + 0.5; }

  // With the layout that an upload of it would have.
  Signal Photograph() const {
    Signal signal;
    signal.domain.set_channels(3);
    signal.domain.set_has_alpha(!sky);
    signal.domain.set_element_type(v1::ELEMENT_TYPE_UINT8);
    signal.domain.set_max_value(1);
    const Array& pixels = signal.arrays[std::string(Signal::kPixels)] =
        Array(v1::ELEMENT_TYPE_UINT8, {int64_t{views} * side * side, 4});
    uint8_t* to = pixels.values<uint8_t>().data();
    for (int view = 0; view < views; ++view) {
      v1::Camera& camera = *signal.domain.mutable_scene()->add_views()->mutable_camera() = CameraAt(view);
      camera.set_name(absl::StrCat("view", absl::Dec(view, absl::kZeroPad3)));
      for (int pixel = 0; pixel < side * side; ++pixel, to += 4)
        Shade(KernelCamera(camera), pixel % side, pixel / side, to);
    }
    *signal.domain.mutable_scene()->mutable_layout() =
        Must(EstimateLayout(signal, {}, {&TestDevice().pool(), Device::Priority::kQuery}));
    return signal;
  }

 private:
  void Shade(const kernels::Camera& camera, int x, int y, uint8_t* pixel) const {
    Vec3d sum = {};
    int covered = 0;
    for (const float down : {0.125F, 0.375F, 0.625F, 0.875F}) {
      for (const float across : {0.125F, 0.375F, 0.625F, 0.875F}) {
        const Vec3d direction = (camera.to_world * camera.Through(x + across, y + down)).As<double>();
        const std::optional<double> hit = Hit(camera.position, direction);
        if (!hit && !sky) continue;
        sum = sum + ColourAt(hit ? (camera.position + direction * *hit - centre) * (1 / radius)
                                 : Vec3d{direction.z, direction.x, direction.y});
        ++covered;
      }
    }
    for (int c = 0; c < 3; ++c) pixel[c] = std::lround(255 * sum[c] / std::max(covered, 1));
    pixel[3] = std::lround(255 * covered / 16.0);
  }
};

// Options under which any architecture fits a BallScene in a fraction of a second.
inline v1::FitOptions SmallScene(const std::string& architecture, int64_t steps,
                                 std::map<std::string, std::string> settings = {}) {
  settings.insert({{"width", "24"},
                   {"colour_width", "16"},
                   {"colour_layers", "1"},
                   {"geometry_features", "4"},
                   {"samples", "24"},
                   {"coarse_samples", "12"},
                   {"step_samples", "1024"},
                   {"occupancy_resolution", "16"},
                   {"direction_bands", "1"}});
  v1::FitOptions options = Options(architecture, settings);
  options.set_steps(steps);
  return options;
}

}  // namespace inr
