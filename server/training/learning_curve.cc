#include "server/training/learning_curve.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ATen/ops/empty.h"

namespace inr {
namespace {

constexpr char kCheckpointName[] = "curve";
constexpr int64_t kColumns = 4;

// To a hundredth of a dB, which keeps the model file's text short.
double Rounded(double psnr) { return std::round(psnr * 100) / 100; }

}  // namespace

int64_t StepMarks::Interval(int64_t step) const {
  return std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(step))) / per_octave);
}

StepMarks LearningCurve::MarksAt(int64_t step) {
  const auto count = [step](const StepMarks& marks) {
    const int64_t interval = marks.Interval(step);
    return marks.per_octave * std::countr_zero(static_cast<uint64_t>(interval)) + step / interval;
  };
  StepMarks marks = {.per_octave = 32};
  while (count(marks) > kMaxPoints) marks.per_octave /= 2;
  return marks;
}

void LearningCurve::Add(const v1::Progress& progress, std::optional<double> held_out_psnr) {
  const StepMarks marks = MarksAt(progress.step());
  std::erase_if(points_, [&](const Point& point) {
    const auto step = static_cast<int64_t>(point.step);
    return !marks.contains(step) || step == progress.step();
  });
  points_.push_back(
      {static_cast<double>(progress.step()), progress.train_seconds(), progress.psnr(), held_out_psnr.value_or(NAN)});
}

void LearningCurve::Describe(bool with_times, v1::Model& model) const {
  model.clear_curve();
  for (const Point& point : points_) {
    v1::CurvePoint& described = *model.add_curve();
    described.set_step(static_cast<int64_t>(point.step));
    if (with_times) described.set_train_seconds(point.seconds);
    described.set_psnr(Rounded(point.psnr));
    if (!std::isnan(point.held_out_psnr)) described.set_held_out_psnr(Rounded(point.held_out_psnr));
  }
}

void LearningCurve::Save(NamedTensors& checkpoint) const {
  static_assert(sizeof(Point) == kColumns * sizeof(double));
  if (points_.empty()) return;
  const at::Tensor& rows = checkpoint[kCheckpointName] = at::empty({std::ssize(points_), kColumns}, at::kDouble);
  std::ranges::copy(points_, static_cast<Point*>(rows.data_ptr()));
}

absl::Status LearningCurve::Restore(const NamedTensors& checkpoint) {
  const auto saved = checkpoint.find(kCheckpointName);
  if (saved == checkpoint.end()) return absl::OkStatus();
  const at::Tensor& rows = saved->second;
  if (rows.scalar_type() != at::kDouble || rows.dim() != 2 || rows.size(1) != kColumns) {
    return absl::DataLossError("the checkpoint's learning curve has the wrong shape");
  }
  const auto* first = static_cast<const Point*>(rows.const_data_ptr());
  points_.assign(first, first + rows.size(0));
  return absl::OkStatus();
}

}  // namespace inr
