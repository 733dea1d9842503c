#pragma once

#include <cstdint>
#include <vector>

#include "server/base/compute_pool.h"
#include "server/kernels/cpu/chain_program.h"

namespace inr::kernels {

// Sums the wide layers' weight gradients from what a pass of tiles has saved. Each task owns a block of one matrix and
// adds to it from every tile in order: so no sum depends on the threads, and no matrix is copied. One instance per
// thread.
class WeightPass {
 public:
  WeightPass(const ChainProgram& program, int64_t max_points, Compute compute);

  // Where the tile at `point` of the pass saves its operands.
  float* saved(int64_t point) const;

  // Adds the first `points` of the pass. After the `last` pass, the sums are added to the layers' gradients.
  void Add(int64_t points, bool last);

 private:
  struct Block {
    int layer;
    int first_row;
    int rows;
    int first_column;  // It spans kPanel of them, or the rest.
    int64_t sums;
  };

  void AddToBlock(const Block& block, int64_t points, bool last) const;

  const ChainProgram& program_;
  Compute compute_;
  std::vector<Block> blocks_;
  float* sums_;
  float* saved_;
  bool first_ = true;
};

}  // namespace inr::kernels
