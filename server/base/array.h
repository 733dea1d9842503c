#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "inr/v1/array.pb.h"

namespace inr {

int64_t ElementBytes(v1::ElementType type);

// A dense row-major array at the depth that its file had. Copies share the elements.
class Array {
 public:
  Array() = default;
  // Leaves the elements uninitialised. The caller has bounded `shape`.
  Array(v1::ElementType type, std::vector<int64_t> shape);

  v1::ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }

  std::span<std::byte> bytes() const { return {data_.get(), static_cast<size_t>(size_ * ElementBytes(type_))}; }

  // T is uint8_t, uint16_t or float, as type() says.
  template <typename T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(size_)};
  }

  // Calls `visitor` with values<T>() for the array's own type.
  template <typename Visitor>
  decltype(auto) Visit(Visitor&& visitor) const {
    if (type_ == v1::ELEMENT_TYPE_UINT8) return visitor(values<uint8_t>());
    if (type_ == v1::ELEMENT_TYPE_UINT16) return visitor(values<uint16_t>());
    return visitor(values<float>());
  }

 private:
  v1::ElementType type_ = v1::ELEMENT_TYPE_FLOAT32;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte[]> data_;
};

// The stored value that reads as 1: 255, 65535, or 1 for floats.
float FullScale(v1::ElementType type);

}  // namespace inr
