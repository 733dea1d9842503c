// Sends a scene's frames as they are rendered.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "inr/v1/query.pb.h"

#include "server/api/call.h"
#include "server/api/view_plan.h"
#include "server/serving/scene_model.h"
#include "server/tensors/device.h"

namespace inr {

struct ViewPacing {
  // The most per call of the model. The caller is looked for in between.
  int64_t band_rays;
  // How many frames may be on their way at once, each encoded and sent by a thread of its own.
  int lanes;
  // For the values of those frames. One that takes more than half of it is never held whole.
  int64_t buffer_bytes = int64_t{128} << 20;

  static ViewPacing For(const Device& device);
};

absl::Status SendViews(const Caller& caller, const SceneModel& model, const ViewPlan& plan, const ViewPacing& pacing,
                       Sender<v1::RenderViewsResponse> send);

}  // namespace inr
