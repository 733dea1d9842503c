#include "server/extractors/area_resize.h"

#include <vector>

#include "ATen/ops/adaptive_avg_pool2d.h"

#include "server/base/checked_size.h"

namespace inr {

at::Tensor AreaResize(const at::Tensor& values, int axis, int64_t size) {
  if (values.size(axis) == size) return values;
  const int64_t inner = SaturatingProduct(values.sizes().slice(axis + 1));
  std::vector<int64_t> shape = values.sizes().vec();
  shape[axis] = size;
  return at::adaptive_avg_pool2d(values.reshape({-1, values.size(axis), inner}), {size, inner}).reshape(shape);
}

}  // namespace inr
