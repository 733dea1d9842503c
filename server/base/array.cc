#include "server/base/array.h"

#include <utility>

#include "server/base/checked_size.h"

namespace inr {

int64_t ElementBytes(v1::ElementType type) {
  if (type == v1::ELEMENT_TYPE_UINT8) return 1;
  return type == v1::ELEMENT_TYPE_UINT16 ? 2 : 4;
}

float FullScale(v1::ElementType type) {
  if (type == v1::ELEMENT_TYPE_UINT8) return 255;
  return type == v1::ELEMENT_TYPE_UINT16 ? 65535 : 1;
}

Array::Array(v1::ElementType type, std::vector<int64_t> shape)
    : type_(type),
      shape_(std::move(shape)),
      size_(SaturatingProduct(shape_)),
      data_(new std::byte[SaturatingProduct({size_, ElementBytes(type)})]) {}

}  // namespace inr
