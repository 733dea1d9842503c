#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"

namespace inr {

// Finds the weights that a v1::Source names, and keeps the cache in step with the stored models.
class ModelSource {
 public:
  explicit ModelSource(const ApiContext& context);

  // A cached model costs one look-up in memory. A running job is asked for its weights, which takes a moment.
  ModelCache::Result Resolve(const Caller& caller, const v1::Source& source);
  ModelCache::Result Stored(std::string_view name);

 private:
  ModelCache::Result OfJob(const Caller& caller, const std::string& id);
  // FAILED_PRECONDITION if the job is not running, or stops before it has answered.
  ModelCache::Result Preview(const Caller& caller, const std::string& id);

  const ApiContext& context_;
  Subscription removals_;
};

}  // namespace inr
