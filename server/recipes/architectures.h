// The architectures that users name: each an encoding, a network, and a recipe that sizes and trains them.
#pragma once

#include <span>
#include <string_view>

#include "inr/v1/options.pb.h"

#include "server/recipes/recipe.h"

namespace inr {

struct EncodingKind {
  std::string_view name;
  v1::EncodingOptions::KindCase options;
  // For an encoding of cones, which only scenes have: the one that does the same for points.
  std::string_view on_points = {};
};

struct ArchitectureKind {
  std::string_view name;
  std::string_view encoding;
  v1::NetworkOptions::KindCase network;
  // Also sets the batch, and the steps if there is no budget of steps or time. Null if it fits only scenes.
  void (*complete)(const Recipe& recipe);
  std::string_view description;
};

// Where several have the same options, the first is meant by those alone.
std::span<const EncodingKind> EncodingKinds();

// What `auto` picks: each is the best at every size and budget measured.
inline constexpr std::string_view kBestForPictures = "multi-grid";
inline constexpr std::string_view kBestForScenes = "hash-grid";

std::span<const ArchitectureKind> ArchitectureKinds();

}  // namespace inr
