// What a RenderViews call is to send, once everything that can be refused has been.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/formats/picture.h"
#include "server/serving/scene_model.h"

namespace inr {

struct ViewPlan {
  // Of a request.
  static constexpr int kMaxFrames = 1 << 14;
  // Of a frame with several outputs, since all but the first may wait in a temporary file.
  static constexpr int64_t kMaxSpooledPixels = int64_t{1} << 28;

  struct Output {
    v1::RenderViewsRequest::Output kind;
    v1::View::Format format;
    v1::Domain values;  // Their channels, bit depth and colour profile.

    PictureLayout LayoutFor(const v1::Camera& camera, int64_t band_rows = 1) const {
      return {camera.width(), camera.height(), values, format, band_rows};
    }
  };

  std::vector<v1::Camera> cameras;  // Checked, and at their final size.
  std::vector<Output> outputs;      // Each once, in the request's order.
  std::optional<SceneModel::Colour> background;
};

// `domain` is a scene model's. INVALID_ARGUMENT names the field.
absl::StatusOr<ViewPlan> PlanViews(const v1::RenderViewsRequest& request, const v1::Domain& domain);

}  // namespace inr
