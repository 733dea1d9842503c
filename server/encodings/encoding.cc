#include "server/encodings/encoding.h"

#include <algorithm>

#include "server/encodings/grid.h"
#include "server/encodings/sinusoids.h"

namespace inr {
namespace {

class Identity final : public Encoding {
 public:
  using Encoding::Encoding;
  bool is_identity() const override { return true; }
};

}  // namespace

int64_t FieldShape::longest_side() const { return std::ranges::max(size); }

std::unique_ptr<Encoding> MakeEncoding(const v1::EncodingOptions& options, const FieldShape& shape,
                                       Parameters& parameters) {
  switch (options.kind_case()) {
    case v1::EncodingOptions::kGrid:
      return MakeGridEncoding(GridLayout(options.grid(), shape), parameters);
    case v1::EncodingOptions::kPositional:
      return MakePositionalEncoding(options.positional(), shape.dimensions(), parameters);
    case v1::EncodingOptions::kFourier:
      return MakeFourierEncoding(options.fourier(), shape.dimensions(), parameters);
    case v1::EncodingOptions::KIND_NOT_SET:
      break;
  }
  return std::make_unique<Identity>(shape.dimensions());
}

}  // namespace inr
