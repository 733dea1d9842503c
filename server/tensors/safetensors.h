// The safetensors container: a JSON header and raw little-endian arrays, and nothing that runs.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/byte_sink.h"
#include "server/tensors/parameters.h"

namespace inr {

struct TensorFile {
  std::map<std::string, std::string> metadata;
  NamedTensors tensors;  // Contiguous.
};

// Equal contents give equal bytes. Tensors on a GPU come to the host one at a time, and the others are not copied.
absl::Status WriteSafetensors(const TensorFile& file, ByteSink sink);

// `bytes` may come from anyone. The tensors point into it, unless it leaves them misaligned, and must not be written.
absl::StatusOr<TensorFile> ReadSafetensors(std::string_view bytes);

}  // namespace inr
