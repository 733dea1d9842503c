// How a signal's domain maps to a field.
#pragma once

#include <algorithm>
#include <limits>

#include "inr/v1/array.pb.h"

#include "server/encodings/encoding.h"

namespace inr {

// A signal's value is `centre` + `range` * the field's value. So whatever its units, a field spans -1/2 to 1/2.
struct ValueScale {
  explicit ValueScale(const v1::Domain& domain)
      : centre((domain.min_value() + domain.max_value()) / 2),
        range(std::min<double>(domain.max_value() - domain.min_value(), std::numeric_limits<float>::max())) {}

  double centre;
  double range;
};

inline FieldShape ShapeOf(const v1::Domain& domain) {
  return {{domain.size().begin(), domain.size().end()}, domain.channels()};
}

}  // namespace inr
