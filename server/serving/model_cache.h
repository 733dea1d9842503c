#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

#include "server/serving/model.h"

namespace inr {

// Keeps the most recently used models loaded, within a budget of bytes. A model is pinned for as long as a caller
// holds it, even if that exceeds the budget. Thread-safe.
class ModelCache {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const Model>>;

  struct Stats {
    int64_t hits = 0;
    int64_t misses = 0;  // Calls of a loader.
    int64_t models = 0;
    int64_t bytes = 0;
  };

  explicit ModelCache(int64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Calls `load` unless the model is cached or being loaded. An error goes to all who wait, and is not kept.
  Result Get(std::string_view name, absl::FunctionRef<Result()> load);
  // No later Get returns what is cached, or being loaded, under `name` now.
  void Forget(std::string_view name);
  // Returns to the budget, as far as the models still pinned allow. Every load does this too.
  void Trim();

  Stats stats() const;

 private:
  struct Entry {
    bool settled = false;
    Result model;
    int64_t bytes = 0;
    int64_t last_use = 0;
  };

  void Settle(std::string_view name, const std::shared_ptr<Entry>& entry, const Result& model);

  const int64_t capacity_bytes_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  Stats stats_ ABSL_GUARDED_BY(mutex_);
  int64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace inr
