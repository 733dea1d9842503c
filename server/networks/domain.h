// How a signal's domain maps to a field.
#pragma once

#include <algorithm>
#include <limits>

#include "inr/v1/array.pb.h"

#include "server/base/signal.h"
#include "server/encodings/encoding.h"

namespace inr {

// A signal's value, compressed if its domain has a knee, is `centre` + `range` * the field's value. So whatever its
// units, a field spans -1/2 to 1/2.
struct ValueScale {
  explicit ValueScale(const v1::Domain& domain) {
    const double low = Compress(domain.min_value(), domain.knee());
    const double high = Compress(domain.max_value(), domain.knee());
    centre = (low + high) / 2;
    range = std::min<double>(high - low, std::numeric_limits<float>::max());
  }

  double centre;
  double range;
};

inline FieldShape ShapeOf(const v1::Domain& domain) {
  return {{domain.size().begin(), domain.size().end()}, domain.channels()};
}

}  // namespace inr
