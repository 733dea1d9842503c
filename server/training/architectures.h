// The architectures that users name: each an encoding, a network, and a recipe that sizes and trains them.
#pragma once

#include <span>
#include <string_view>

#include "inr/v1/array.pb.h"
#include "inr/v1/options.pb.h"

namespace inr {

struct ArchitectureKind {
  std::string_view name;
  std::string_view description;
  // Sets the encoding and the network that it consists of, with no options.
  void (*select)(v1::FitOptions& options);
  // Fills in the options that are unset, and the steps if there is no budget of steps or time. Those that are set are
  // in range.
  void (*complete)(const v1::Domain& domain, v1::FitOptions& options);
};

// Every architecture. The first is what `auto` picks: on pictures it is the best at every size and budget measured.
std::span<const ArchitectureKind> ArchitectureKinds();

}  // namespace inr
