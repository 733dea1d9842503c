// A pyramid of learned grids: dense (Takikawa et al. 2021), or hashed where they are large (Mueller et al. 2022).
//
// Unlike Instant-NGP's, the hash moves whole rows of vertices, and vertices sit at sample centres.
#pragma once

#include <memory>

#include "server/encodings/encoding.h"

namespace inr {

// Level 0 is the finest. The levels have no tables.
kernels::Grid GridLayout(const v1::GridOptions& options, const FieldShape& shape);

std::unique_ptr<Encoding> MakeGridEncoding(const v1::GridOptions& options, const FieldShape& shape,
                                           Parameters& parameters);

}  // namespace inr
