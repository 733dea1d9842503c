#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"

#include "server/base/compute_pool.h"
#include "server/base/signal.h"
#include "server/evaluation/hold_out.h"
#include "server/evaluation/scoring.h"
#include "server/evaluation/ssim.h"
#include "server/serving/model.h"

namespace inr {

// Compares a model's render with a picture of any size, a band of rows at a time. A picture of a few million pixels is
// one band, and so is rendered once for all calls. The scores do not depend on the threads.
class Scorer final : public Scoring {
 public:
  struct Options {
    // Of the pixels that are not held out.
    v1::Score::Split split = v1::Score::TRAINING;
    const HoldOut* hold_out = nullptr;
    std::optional<int> level;
    // Called between pieces of the work, which its error ends.
    std::function<absl::Status()> check_active = [] { return absl::OkStatus(); };
    // If set, sees each row of the render in order.
    std::function<void(int64_t row, const float* values)> on_row;
  };

  // `truth` has the model's channels, and its domain gives the peak. It, the model and the hold-out must outlive this.
  Scorer(const Model& model, const Signal& truth, Compute compute, Options options)
      : model_(model), truth_(truth), compute_(compute), options_(std::move(options)) {}

  absl::StatusOr<std::optional<double>> PsnrAlone() override;
  absl::StatusOr<std::vector<v1::Score>> Scores(bool with_gradient_psnr) override;

 private:
  enum class Depth : uint8_t { kPsnr, kSsim, kGradientPsnr };
  struct Sums;
  using SplitSums = std::array<Sums, 2>;  // The held-out pixels are second.

  const HoldOut& hold_out() const;
  // Makes `rows_` begin at `top` and reach `bottom`, rendering only what it lacks.
  absl::Status Cover(const RenderPlan& plan, int64_t top, int64_t bottom);
  SplitSums SumTile(const PixelBox& box, Depth depth) const;
  void AddBand(int64_t top, int64_t bottom, Depth depth, SplitSums& sums) const;
  absl::StatusOr<std::vector<v1::Score>> Run(Depth depth);

  const Model& model_;
  const Signal& truth_;
  Compute compute_;
  Options options_;
  // Of the render, from `first_row_` on.
  std::vector<float> rows_;
  int64_t first_row_ = 0;
};

}  // namespace inr
