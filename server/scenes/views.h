// What follows from a scene's list of views. It has at least one that is not held out.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/array.pb.h"

#include "server/kernels/rays/vector.h"

namespace inr {

// Holds out about `share` of the views that are not yet, evenly spread and beginning with the first. One always stays.
void HoldOutViews(double share, v1::Scene& scene);

// The indices of the views that are held out, or of the others.
std::vector<int> ViewsOf(const v1::Scene& scene, bool held_out);

// Per view and one more: where its picture begins in Signal::kPixels.
std::vector<int64_t> PixelOffsets(const v1::Scene& scene);

// Refuses a scene whose pictures, once reduced, would take more than limits::kSceneBytes, and names a factor that fits.
absl::Status CheckSceneBytes(const v1::Domain& domain, int downscale);

// The middle one of the training views.
int TypicalView(const v1::Scene& scene);

kernels::Vec3d FocusOf(const v1::SceneLayout& layout);
kernels::Vec3 BackgroundOf(const v1::SceneLayout& layout);

// The median side of a training view's pixel at the layout's focus, in the caller's units.
double PixelLength(const v1::Scene& scene);
// How many such pixels the longest side of the field's cube is, at the scale that it has at the focus.
double PixelsAcross(const v1::Scene& scene);

}  // namespace inr
