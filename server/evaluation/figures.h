// Draws the pictures of Figures. Larger ones are reduced by averaging square blocks.
#pragma once

#include <cstdint>
#include <vector>

#include "server/base/signal.h"
#include "server/evaluation/evaluate.h"
#include "server/evaluation/spectrum.h"

namespace inr {

// The means of the blocks that bring a picture down to the size of a figure.
class BlockMeans {
 public:
  BlockMeans(int64_t width, int64_t height, int channels);

  // Adds `value(i)` for each of the width x channels values of a row. A row that is left out counts as zeros.
  template <typename Value>
  void AddRow(int64_t row, const Value& value);
  // An 8-bit picture, whose pixels `paint(mean, channel, pixel)` writes.
  template <typename Paint>
  Array Draw(int channels, const Paint& paint) const;

 private:
  int64_t width_;
  int64_t height_;
  int channels_;
  int64_t block_;
  int64_t columns_;
  std::vector<double> sums_;
};

// The reference, the reconstruction and the error map, gathered as a render goes by.
class Thumbnails {
 public:
  // `reference` must outlive this.
  explicit Thumbnails(const Signal& reference);

  void AddRow(int64_t row, const float* rendered);
  void Draw(Figures& figures) const;

 private:
  const Signal& signal_;
  BlockMeans reference_;
  BlockMeans reconstruction_;
  BlockMeans squared_error_;
};

// Draws both on the scale and at the size of `model`, which has twice the bins of `reference`.
void DrawSpectra(const Spectrum& reference, const Spectrum& model, Figures& figures);

}  // namespace inr
