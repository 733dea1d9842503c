#pragma once

#include <cstdint>
#include <vector>

#include "server/base/compute_pool.h"
#include "server/base/signal.h"
#include "server/evaluation/scoring.h"
#include "server/kernels/rays/vector.h"
#include "server/serving/model.h"

namespace inr {

// A view's picture over a background: height x width x 3 floats.
Array PictureOver(const Signal& scene, int view, kernels::Vec3 background);

// Compares a radiance field's renders with photographs, both over the model's background. A score is the mean of the
// views' own, and leaves out masked pixels.
class SceneScorer final : public Scoring {
 public:
  struct Split {
    v1::Score::Split split;
    std::vector<int> views;  // At least one, and none wholly masked.
  };

  // `model` and `truth` must outlive this.
  SceneScorer(const Model& model, const Signal& truth, std::vector<Split> splits, Compute compute);

  absl::StatusOr<std::optional<double>> PsnrAlone() override;
  absl::StatusOr<bool> Advance() override;
  absl::StatusOr<std::vector<v1::Score>> Scores(bool with_gradient_psnr) override;

 private:
  // Adds the view that `render_` holds.
  void Compare(int view, v1::Score& score) const;

  const Model& model_;
  const Signal& truth_;
  std::vector<Split> splits_;
  Compute compute_;
  std::vector<v1::Score> scores_;
  // Where the work stands.
  size_t split_ = 0;
  size_t view_ = 0;
  int64_t row_ = 0;
  int64_t band_pixels_ = 1024;
  std::vector<float> render_;
};

}  // namespace inr
