#pragma once

#include <cstdint>
#include <memory>

namespace inr::kernels {

// A buffer that is aligned for any vector, and that only grows.
class Scratch {
 public:
  // Invalidates what earlier calls returned. The floats have no particular values.
  float* Reserve(int64_t floats) {
    if (const int64_t lines = floats / 16 + 1; lines > size_) {
      lines_ = std::make_unique_for_overwrite<CacheLine[]>(lines);
      size_ = lines;
    }
    return lines_[0].values;
  }

 private:
  struct alignas(64) CacheLine {
    float values[16];
  };
  std::unique_ptr<CacheLine[]> lines_;
  int64_t size_ = 0;
};

}  // namespace inr::kernels
