#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "inr/v1/array.pb.h"

#include "server/base/array.h"

namespace inr {

// A decoded upload: named arrays, and the domain that they describe.
struct Signal {
  // A picture's finite samples: height x width x channels, with the last axis even for one channel.
  static constexpr std::string_view kValues = "values";
  // A scene's pictures, one after another in the order of its views: pixels x 4, as red, green, blue and straight alpha
  // in 8 or 16 bits.
  static constexpr std::string_view kPixels = "pixels";
  // If any of them has a mask: a byte per pixel, which is 0 where the pixel is to be ignored.
  static constexpr std::string_view kMask = "mask";
  // If the upload has them: N x 3 floats, points on the scene's surfaces.
  static constexpr std::string_view kPoints = "points";
  // If the upload has them: views x 2 floats, the least and the greatest depth of what each sees.
  static constexpr std::string_view kDepthRanges = "depth_ranges";

  v1::Domain domain;
  std::map<std::string, Array, std::less<>> arrays;

  const Array& values() const { return arrays.find(kValues)->second; }
};

// The signal of a picture's values, with its domain measured from them.
Signal PictureSignal(Array values, bool has_alpha);

// What a field fits in place of `value`, for a domain with this knee.
double Compress(double value, double knee);

}  // namespace inr
