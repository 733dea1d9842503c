#pragma once

#include <memory>

#include "server/extractors/extractor.h"

namespace inr {

// The mean over time of 50 mel-frequency cepstral coefficients. The channels are mixed, and taken as sound from -1 to 1
// at 44.1 kHz.
std::unique_ptr<Extractor> MakeMfcc(const v1::IncodeOptions& options, const FieldShape& shape);

}  // namespace inr
