#pragma once

#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"

#include "server/evaluation/evaluate.h"

namespace inr {

// The figures as PNG files that fit in one message together. Noise that would not fit keeps every second pixel.
absl::StatusOr<v1::Figures> EncodeFigures(const Figures& figures);

}  // namespace inr
