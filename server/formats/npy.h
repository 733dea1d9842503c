// NumPy's .npy files, versions 1 to 3 (numpy.lib.format).
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "server/base/array.h"

namespace inr {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// A file whose header has been read. It points into the file's bytes.
struct NpyFile {
  std::vector<int64_t> shape;
  std::string dtype;  // Kind and bytes, without the byte order: "f4".
  bool big_endian = false;
  bool fortran_order = false;
  std::string_view data;  // Exactly the elements that `shape` calls for.
};

// Accepts booleans, integers and floats of up to 64 bits. INVALID_ARGUMENT names the cause.
absl::StatusOr<NpyFile> ParseNpy(std::string_view file);

// The elements of a file from ParseNpy, in row-major order. uint8 and uint16 stay so; all else becomes float32.
Array ReadNpyArray(const NpyFile& file);

// The same elements without rounding those of float64.
std::vector<double> ReadNpyDoubles(const NpyFile& file);

// What precedes the little-endian, row-major values in a float32 file.
std::string NpyFloatHeader(std::span<const int64_t> shape);

}  // namespace inr
