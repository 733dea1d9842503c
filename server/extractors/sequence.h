#pragma once

#include <memory>

#include "server/extractors/extractor.h"

namespace inr {

// Three one-dimensional convolutions over the samples in order, x fastest: INCODE's extractor for inpainting.
std::unique_ptr<Extractor> MakeSequenceNet(const v1::IncodeOptions& options, const FieldShape& shape,
                                           Parameters& parameters);

}  // namespace inr
