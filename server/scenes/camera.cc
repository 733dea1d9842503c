#include "server/scenes/camera.h"

#include <algorithm>
#include <cmath>

#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr {
namespace {

using kernels::Vec3d;

// Files round their matrices to as few as three decimals.
constexpr double kRotationTolerance = 0.02;
constexpr double kLargest = 1e15;

bool Moderate(double number) { return std::abs(number) < kLargest; }

Vec3d Column(const v1::Camera& camera, int column) {
  return {camera.camera_to_world(column), camera.camera_to_world(4 + column), camera.camera_to_world(8 + column)};
}

absl::Status CheckLens(const v1::Camera& camera) {
  if (std::min(camera.width(), camera.height()) < 1 ||
      std::max(camera.width(), camera.height()) > limits::kPictureSide) {
    return Invalid("width and height are ", camera.width(), " and ", camera.height(), ", but must be from 1 to ",
                   limits::kPictureSide);
  }
  if (!(camera.fx() > 1e-6 && camera.fy() > 1e-6 && Moderate(camera.fx()) && Moderate(camera.fy())))
    return Invalid("fx and fy are ", camera.fx(), " and ", camera.fy(), ", but must be above 1e-6 and under 1e15");
  if (!Moderate(camera.cx()) || !Moderate(camera.cy()))
    return Invalid("cx and cy are ", camera.cx(), " and ", camera.cy(), ", but must be finite and under 1e15");
  if (!v1::Camera::Lens_IsValid(camera.lens())) return Invalid("lens is ", camera.lens(), ", which is not known");
  const int most = camera.lens() == v1::Camera::FISHEYE ? 4 : 6;
  if (camera.radial_size() > most || !std::ranges::all_of(camera.radial(), Moderate))
    return Invalid("radial must be at most ", most, " finite numbers");
  if ((!camera.tangential().empty() && camera.tangential_size() != 2) ||
      !std::ranges::all_of(camera.tangential(), Moderate)) {
    return Invalid("tangential must be two finite numbers, or none");
  }
  return absl::OkStatus();
}

absl::Status CheckPose(const v1::Camera& camera) {
  const auto& matrix = camera.camera_to_world();
  if (matrix.size() != 12 && matrix.size() != 16)
    return Invalid("camera_to_world has ", matrix.size(), " numbers, but must have 12 or 16");
  if (!std::ranges::all_of(matrix, Moderate)) return Invalid("camera_to_world must be finite and under 1e15");
  if (matrix.size() == 16 && std::abs(matrix[12]) + std::abs(matrix[13]) + std::abs(matrix[14]) > 1e-4)
    return Invalid("camera_to_world must end in the row 0 0 0 1; it may be transposed");
  if (!v1::Camera::Axes_IsValid(camera.axes())) return Invalid("axes is ", camera.axes(), ", which is not known");
  // A scaled object in Blender scales its camera's axes too, which changes no ray.
  const double scale = Length(Column(camera, 0));
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j <= i; ++j) {
      if (!(std::abs(Dot(Column(camera, i), Column(camera, j)) / (scale * scale) - (i == j ? 1 : 0)) <
            kRotationTolerance))
        return Invalid("camera_to_world is not a rotation: its axes are not perpendicular and of one length");
    }
  }
  if (Dot(Cross(Column(camera, 0), Column(camera, 1)), Column(camera, 2)) < 0)
    return Invalid("camera_to_world is a reflection, and not a proper rotation");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Camera> CheckedCamera(v1::Camera camera) {
  INR_RETURN_IF_ERROR(CheckLens(camera));
  INR_RETURN_IF_ERROR(CheckPose(camera));
  const double flip = camera.axes() == v1::Camera::OPENCV ? -1 : 1;
  const Vec3d back = Normalized(Column(camera, 2)) * flip;
  const Vec3d right = Normalized(Cross(Column(camera, 1) * flip, back));
  const Vec3d columns[] = {right, Cross(back, right), back, Column(camera, 3)};
  camera.clear_camera_to_world();
  for (int row = 0; row < 3; ++row) {
    for (const Vec3d& column : columns) camera.add_camera_to_world(column[row]);
  }
  camera.set_axes(v1::Camera::OPENGL);
  if (camera.lens() != v1::Camera::FISHEYE) camera.set_lens(v1::Camera::PERSPECTIVE);
  camera.DiscardUnknownFields();
  return camera;
}

v1::Camera Resized(v1::Camera camera, int width, int height) {
  const double across = 1.0 * width / camera.width();
  const double down = 1.0 * height / camera.height();
  camera.set_width(width);
  camera.set_height(height);
  camera.set_fx(camera.fx() * across);
  camera.set_cx(camera.cx() * across);
  camera.set_fy(camera.fy() * down);
  camera.set_cy(camera.cy() * down);
  return camera;
}

v1::Camera Reduced(const v1::Camera& camera, int factor) {
  const auto side = [&](int length) { return std::max(1, (2 * length + factor) / (2 * factor)); };
  return Resized(camera, side(camera.width()), side(camera.height()));
}

kernels::Camera KernelCamera(const v1::Camera& camera) {
  const auto nonzero = [](double number) { return number != 0; };
  kernels::Camera result = {
      .position = Column(camera, 3),
      .width = camera.width(),
      .height = camera.height(),
      .fx = static_cast<float>(camera.fx()),
      .fy = static_cast<float>(camera.fy()),
      .cx = static_cast<float>(camera.cx()),
      .cy = static_cast<float>(camera.cy()),
      .fisheye = camera.lens() == v1::Camera::FISHEYE,
      .distorted = std::ranges::any_of(camera.radial(), nonzero) || std::ranges::any_of(camera.tangential(), nonzero)};
  for (int row = 0; row < 3; ++row)
    result.to_world.rows[row] =
        Vec3d{Column(camera, 0)[row], -Column(camera, 1)[row], -Column(camera, 2)[row]}.As<float>();
  std::ranges::copy(camera.radial(), result.radial);
  std::ranges::copy(camera.tangential(), result.tangential);
  return result;
}

}  // namespace inr
