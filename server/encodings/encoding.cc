#include "server/encodings/encoding.h"

#include <algorithm>

#include "server/encodings/grid.h"

namespace inr {

int64_t FieldShape::longest_side() const { return std::ranges::max(size); }

std::unique_ptr<Encoding> MakeEncoding(const v1::EncodingOptions& options, const FieldShape& shape,
                                       Parameters& parameters) {
  switch (options.kind_case()) {
    case v1::EncodingOptions::kGrid:
      return MakeGridEncoding(options.grid(), shape, parameters);
    case v1::EncodingOptions::KIND_NOT_SET:
      break;
  }
  return std::make_unique<Encoding>(shape.dimensions());
}

}  // namespace inr
