#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "inr/v1/signal.pb.h"

#include "server/api/call.h"
#include "server/api/slots.h"
#include "server/base/compute_pool.h"
#include "server/formats/picture.h"
#include "server/serving/model.h"

namespace inr {

// Opens the files that callers send, a few at a time, since each may take gigabytes. Thread-safe. Errors name `field`.
class Intake {
 public:
  explicit Intake(ComputePool& pool) : cpu_(pool) {}

  // Refuses a scene.
  absl::StatusOr<DecodedPicture> Decode(const Caller& caller, std::string_view field, std::string_view file);
  // Of an archive of posed photographs, with each side divided by `downscale`.
  absl::StatusOr<Signal> DecodeScene(const Caller& caller, std::string_view field, std::string_view file,
                                     int downscale);
  // Opens a picture, a scene or a file of weights, and returns its format and its domain, if it has one.
  absl::StatusOr<v1::Signal> Identify(const Caller& caller, std::string_view field, std::string_view file);
  // Loads a model file to prove it sound, and returns its description.
  absl::StatusOr<v1::Model> Describe(const Caller& caller, std::string_view field, std::string_view file);

 private:
  // A picture takes far longer than a query's task, so it waits its turn as training does.
  Compute compute() const { return {&cpu_.pool(), ComputePool::Priority::kTraining}; }

  Device cpu_;  // Checking a model needs no room on a GPU.
  Slots slots_{2, "files being opened"};
};

}  // namespace inr
