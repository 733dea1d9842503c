// Cameras on the host: checking, scaling and projecting. Free of LibTorch, like all of this folder.
#pragma once

#include "absl/status/statusor.h"
#include "inr/v1/scene.pb.h"

#include "server/kernels/rays/camera.h"

namespace inr {

// `camera` as the service keeps it: OpenGL axes, 12 numbers with an exact rotation, and a named lens. INVALID_ARGUMENT
// names the field that is out of range or not finite, or a rotation that is not proper.
absl::StatusOr<v1::Camera> CheckedCamera(v1::Camera camera);

// The rest take checked cameras.

// The same view in a picture of another size.
v1::Camera Resized(v1::Camera camera, int width, int height);
// With each side divided by `factor`, and rounded.
v1::Camera Reduced(const v1::Camera& camera, int factor);

kernels::Camera KernelCamera(const v1::Camera& camera);

}  // namespace inr
