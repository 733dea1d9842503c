// A pyramid of learned grids: dense (Takikawa et al. 2021), or hashed where they are large (Mueller et al. 2022).
//
// Unlike Instant-NGP's, the hash moves whole rows of vertices, and vertices sit at sample centres.
#pragma once

#include <memory>
#include <span>

#include "server/encodings/encoding.h"

namespace inr {

// A level that is not hashed, with no table.
kernels::GridLevel DenseLevel(std::span<const int64_t> resolution, int features, kernels::Interpolation interpolation);

// Level 0 is the finest. The levels have no tables. `sides`, unless empty, replaces each one's vertices along the
// longest axis. Throws std::invalid_argument if the shape has too many axes.
kernels::Grid GridLayout(const v1::GridOptions& options, const FieldShape& shape, std::span<const int32_t> sides = {});

std::unique_ptr<Encoding> MakeGridEncoding(kernels::Grid layout, Parameters& parameters);

}  // namespace inr
