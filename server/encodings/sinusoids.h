// Encodings that are sines and cosines of fixed frequencies.
#pragma once

#include <memory>

#include "server/encodings/encoding.h"

namespace inr {

// The coordinates if asked for, then for each octave and axis in turn a sine and a cosine.
std::unique_ptr<Encoding> MakePositionalEncoding(const v1::PositionalOptions& options, int dimensions,
                                                 Parameters& parameters);

// All the sines, then all the cosines.
std::unique_ptr<Encoding> MakeFourierEncoding(const v1::FourierOptions& options, int dimensions,
                                              Parameters& parameters);

}  // namespace inr
