#pragma once

#include <cstdint>
#include <variant>

#include "server/kernels/rays/casting.h"
#include "server/kernels/rays/compositing.h"
#include "server/kernels/rays/footprints.h"
#include "server/kernels/rays/losses.h"
#include "server/kernels/rays/marching.h"
#include "server/kernels/rays/occupancy.h"

namespace inr::kernels {

// An operation of this folder, to be called with each index below `count`.
struct RayWork {
  std::variant<CastPixels, CastGiven, DrawRays, LocatePoints, SurroundPoints, StartRays, March, CutRays, PlaceSamples,
               Absorb, CollectSamples, Blend, Develop, DescribePoints, CompareColours, CompareProposal, SeedGeometry,
               AdaptRays, EncodeDirections, FitGaussians, PlaceHexagons, AverageHexagons, MeasureClearance, MarkCells,
               ChooseCells, PlaceProbes, RecordProbes>
      operation;
  int32_t count;
};

}  // namespace inr::kernels
