// Picture files: PNG, JPEG, WebP, TIFF, EXR and .npy. Thread-safe, and no call throws.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/base/byte_sink.h"
#include "server/base/signal.h"

namespace inr {

struct DecodedPicture {
  std::string format;  // As in v1::Signal.
  Signal signal;
};

// As in v1::Signal, by the first bytes. Empty if the file is not a picture.
std::string_view PictureFormat(std::string_view file);

// Finds the format from the content, checks the limits from the header, and decodes everything. INVALID_ARGUMENT
// names the cause.
absl::StatusOr<DecodedPicture> DecodePicture(std::string_view file);

// A picture to be written.
struct PictureLayout {
  int64_t width;
  int64_t height;
  // Gives the channels, the bit depth and the colour profile. Its size is not used.
  v1::Domain domain;
  v1::View::Format format;
  // How many rows to ask a RowSource for at a time.
  int64_t band_rows;
};

// Fills `values` with whole rows from `first_row` on: width x channels floats each, in the domain's units.
using RowSource = absl::FunctionRef<absl::Status(int64_t first_row, std::span<float> values)>;

// INVALID_ARGUMENT if the format cannot hold the picture.
absl::Status CheckEncodable(const PictureLayout& layout);

// Writes any format, RAW included, as the rows are produced. `rows` and `sink` may be called from other threads, but
// neither is called twice at once. The first error of either is returned.
absl::Status EncodePicture(const PictureLayout& layout, RowSource rows, ByteSink sink);

}  // namespace inr
