#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "server/formats/npy.h"

namespace inr {

// A picture that is easy to fit: red rises with x, green with y, and blue is one half.
inline std::array<float, 3> RampAt(float x, float y) { return {x, y, 0.5f}; }

// The same as a .npy file.
inline std::string RampPicture(int64_t width = 24, int64_t height = 16) {
  std::string file = NpyFloatHeader(std::array<int64_t, 3>{height, width, 3});
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const std::array<float, 3> colour = RampAt((column + 0.5f) / width, (row + 0.5f) / height);
      file.append(reinterpret_cast<const char*>(colour.data()), sizeof(colour));
    }
  }
  return file;
}

}  // namespace inr
