#pragma once

#include "inr/v1/scene.pb.h"

#include "server/kernels/rays/space.h"

namespace inr {

inline kernels::Vec3d VectorAt(const google::protobuf::RepeatedField<double>& numbers, int first = 0) {
  return {numbers[first], numbers[first + 1], numbers[first + 2]};
}

// The map from the caller's frame to the field's unit cube. It is part of the model file's format.
kernels::Space SpaceOf(const v1::SceneLayout& layout);

}  // namespace inr
