// The model file: safetensors with a version and a description. docs/model-file.md gives the format.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"

#include "server/base/byte_sink.h"
#include "server/tensors/parameters.h"

namespace inr {

struct ModelFile {
  v1::Model description;
  NamedTensors packed;
};

absl::Status WriteModelFile(const ModelFile& file, ByteSink sink);

// `bytes` may come from anyone, and must outlive the tensors. The description is checked, the tensors are not.
absl::StatusOr<ModelFile> ReadModelFile(std::string_view bytes);

// How many numbers the tensors hold.
int64_t CountElements(const NamedTensors& tensors);

}  // namespace inr
