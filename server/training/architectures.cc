#include "server/training/architectures.h"

#include "server/training/recipes.h"

namespace inr {
namespace {

void SelectGridAndMlp(v1::FitOptions& options) {
  options.mutable_encoding()->mutable_grid();
  options.mutable_network()->mutable_mlp();
}

void SelectSiren(v1::FitOptions& options) {
  options.clear_encoding();
  options.mutable_network()->mutable_siren();
}

constexpr ArchitectureKind kArchitectures[] = {
    {"multi-grid", "A pyramid of smooth feature grids, pruned to the entries that matter, and a small ReLU network.",
     SelectGridAndMlp, CompleteMultiGrid},
    {"hash-grid", "A pyramid of feature grids whose finer levels are hashed, and a small ReLU network (Instant-NGP).",
     SelectGridAndMlp, CompleteHashGrid},
    {"siren", "A dense network of sine layers (SIREN). Smooth to every order, and far slower than the grids.",
     SelectSiren, CompleteSiren},
};

}  // namespace

std::span<const ArchitectureKind> ArchitectureKinds() { return kArchitectures; }

}  // namespace inr
