// What follows from a scene's list of views. It has at least one that is not held out.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/array.pb.h"

#include "server/base/signal.h"
#include "server/kernels/rays/vector.h"

namespace inr {

// Holds out about `share` of the views that are not yet, evenly spread and beginning with the first. One always stays.
void HoldOutViews(double share, v1::Scene& scene);

// The indices of the views that are held out, or of the others.
std::vector<int> ViewsOf(const v1::Scene& scene, bool held_out);

// The same, without those whose every pixel is masked.
std::vector<int> UnmaskedViews(const Signal& scene, bool held_out);

// Whether the training views have more transparency than some stray pixels.
bool TrainsOnAlpha(const Signal& scene);

// Where the rays of a camera at `position` begin. The layout's `near` hides what training could not judge, and applies
// only around the training cameras, so that any other may come close.
double NearAt(const v1::Scene& scene, kernels::Vec3d position);

// Per view and one more: where its picture begins in Signal::kPixels.
std::vector<int64_t> PixelOffsets(const v1::Scene& scene);

// Refuses a scene whose pictures, once reduced, would take more than limits::kSceneBytes, and names a factor that fits.
absl::Status CheckSceneBytes(const v1::Domain& domain, int downscale);

// The middle one of the training views.
int TypicalView(const v1::Scene& scene);

kernels::Vec3 BackgroundOf(const v1::SceneLayout& layout);

// The median side of a training view's pixel at the layout's focus, in the caller's units.
double PixelLength(const v1::Scene& scene);
// How many such pixels the longest side of the field's cube is, at the scale that it has at the focus.
double PixelsAcross(const v1::Scene& scene);

}  // namespace inr
