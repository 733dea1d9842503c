#pragma once

#include <vips/vips.h>

#include <string>

#include "inr/v1/array.pb.h"

namespace inr {

// Starts libvips with only our four loaders, no operation cache and one thread per picture. Later calls do nothing.
void StartVips();

// Empties libvips' error log, which all threads share, and returns its first message.
std::string TakeVipsError();

VipsBandFormat ToBandFormat(v1::ElementType type);

}  // namespace inr
