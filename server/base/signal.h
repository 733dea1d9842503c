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

  v1::Domain domain;
  std::map<std::string, Array, std::less<>> arrays;

  const Array& values() const { return arrays.find(kValues)->second; }
};

// The signal of a picture's values, with its domain measured from them.
Signal PictureSignal(Array values, bool has_alpha);

// What a field fits in place of `value`, for a domain with this knee.
double Compress(double value, double knee);

}  // namespace inr
