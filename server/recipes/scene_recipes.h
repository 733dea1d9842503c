// The recipes for radiance fields. docs/scenes.md gives the reasons, and how the paper presets depart from the papers.
#pragma once

#include "server/recipes/architectures.h"

namespace inr {

// Sets every option of a fit to `recipe`'s scene.
void CompleteScene(const ArchitectureKind& kind, const Recipe& recipe);

}  // namespace inr
