// One fit, from a signal to a model file. Free of LibTorch headers, and no call throws.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/options.pb.h"

#include "server/base/byte_sink.h"
#include "server/base/signal.h"
#include "server/tensors/device.h"

namespace inr {

// What a fit reads. Fit::Create keeps none of the files.
struct FitInputs {
  Signal signal;
  // A truth with the same axes and channels, which only the finished model is scored against.
  std::optional<Signal> reference;
  // The file of the model that PlanContinuedFit was given, or empty. A resumed fit needs it too.
  std::string_view start_model;
  // A safetensors file of pretrained weights from anyone, or empty.
  std::string_view pretrained;
};

// Not thread-safe. A checkpoint resumes on any device. On a CPU, with a step budget, the model file depends only on the
// signal, the options and the processor: not on the number of threads, on how Advance slices the work, or on being
// resumed.
class Fit {
 public:
  // `options` come from PlanFit. `checkpoint` is empty, or what WriteCheckpoint wrote for the same inputs and options
  // (DATA_LOSS otherwise); it is not kept. `device` must outlive the fit.
  static absl::StatusOr<std::unique_ptr<Fit>> Create(const v1::FitOptions& options, FitInputs inputs,
                                                     std::string_view checkpoint, const Device& device);
  virtual ~Fit() = default;

  // Trains for about `slice`, at least one step, unless done. OUT_OF_RANGE if the fit has diverged.
  virtual absl::Status Advance(absl::Duration slice) = 0;
  virtual bool done() const = 0;
  virtual v1::Progress progress() const = 0;
  // Samples trained on since Create.
  virtual int64_t samples() const = 0;

  virtual absl::Status WriteCheckpoint(ByteSink sink) const = 0;
  // Writes the latest weights as a model file, without scoring them.
  virtual absl::Status WritePreview(ByteSink sink) const = 0;
  // Once done: scores the weights as they are stored, and writes the model file. Returns the file's description of
  // the model, which has no name, size, labels or dates, with the curve's times added. Only progress() and samples()
  // may be called afterwards.
  virtual absl::StatusOr<v1::Model> Finish(ByteSink sink) = 0;
};

}  // namespace inr
