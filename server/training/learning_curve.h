#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"

#include "server/tensors/parameters.h"

namespace inr {

// Every step at first, and then `per_octave` evenly spaced ones from each power of two to the next. They depend on
// nothing else, so a resumed fit has the marks of an unbroken one.
struct StepMarks {
  int64_t per_octave;  // A power of two.

  bool contains(int64_t step) const { return step % Interval(step) == 0; }
  int64_t StepsToNext(int64_t step) const { return Interval(step) - step % Interval(step); }
  int64_t Interval(int64_t step) const;
};

// How a fit went, in at most kMaxPoints and its last step. It halves its density whenever it would outgrow that.
class LearningCurve {
 public:
  static constexpr int kMaxPoints = 200;

  // The steps that the curve keeps once it has reached `step`.
  static StepMarks MarksAt(int64_t step);

  // Steps must not fall. A step that comes again replaces its point.
  void Add(const v1::Progress& progress, std::optional<double> held_out_psnr);
  // Replaces the model's curve.
  void Describe(bool with_times, v1::Model& model) const;

  void Save(NamedTensors& checkpoint) const;
  absl::Status Restore(const NamedTensors& checkpoint);

 private:
  // A row of the checkpoint's tensor.
  struct Point {
    double step;
    double seconds;
    double psnr;
    double held_out_psnr;  // NaN if it was not measured.
  };

  std::vector<Point> points_;
};

}  // namespace inr
