#pragma once

#include <cstdint>
#include <span>

#include "server/render/radiance_field.h"

namespace inr {

// Keeps a field's occupancy grid in step with its density, as it trains.
//
// A cell stays occupied while training rays meet something in it. The others are probed in turn, a bounded number per
// update, and the empty ones less often, so that what was lost can grow back.
class OccupancyTracker {
 public:
  // `possible` has the cells that may ever be occupied. They start so, unless the field's own are `continued`.
  OccupancyTracker(const RadianceField& field, std::span<const uint64_t> possible, bool continued,
                   const Backend& backend);

  // Updates the grid if it is due.
  void BeforeStep(int64_t step, uint64_t seed, const Backend& backend);

  uint8_t* met() const { return DataOf<uint8_t>(met_); }
  NamedTensors state() const { return {{"records", records_}, {"met", met_}, {"occupied", occupied_}}; }

 private:
  const RadianceField& field_;
  Buffer<uint64_t> possible_;
  int64_t possible_cells_ = 0;
  bool continued_;
  float first_density_;
  at::Tensor records_;
  at::Tensor met_;
  at::Tensor occupied_;  // On the host: how many cells are.
  bool measured_ = false;
};

}  // namespace inr
