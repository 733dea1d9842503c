#include "server/serving/model_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace inr {

ModelCache::Result ModelCache::Get(std::string_view name, absl::FunctionRef<Result()> load) {
  std::shared_ptr<Entry> entry;
  {
    const absl::MutexLock lock(mutex_);
    if (const auto found = entries_.find(name); found != entries_.end()) {
      entry = found->second;
      entry->last_use = ++uses_;
      ++stats_.hits;
      if (!entry->settled) mutex_.Await(absl::Condition(&entry->settled));
      return entry->model;
    }
    entry = entries_[name] = std::make_shared<Entry>();
    ++stats_.misses;
  }
  Result model = absl::InternalError("the model could not be loaded");
  {
    // Those who wait are released even if `load` throws.
    const absl::Cleanup settle = [&] { Settle(name, entry, model); };
    model = load();
  }
  Trim();
  return model;
}

void ModelCache::Settle(std::string_view name, const std::shared_ptr<Entry>& entry, const Result& model) {
  const absl::MutexLock lock(mutex_);
  entry->model = model;
  entry->settled = true;
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second != entry) return;  // Forgotten while it loaded.
  if (!model.ok()) {
    entries_.erase(found);
    return;
  }
  entry->last_use = ++uses_;
  entry->bytes = (*model)->memory_bytes();
  stats_.bytes += entry->bytes;
}

void ModelCache::Forget(std::string_view name) {
  std::shared_ptr<Entry> forgotten;  // Freed after the lock.
  const absl::MutexLock lock(mutex_);
  if (auto node = entries_.extract(name)) {
    forgotten = std::move(node.mapped());
    stats_.bytes -= forgotten->bytes;
  }
}

void ModelCache::Trim() {
  std::vector<std::shared_ptr<Entry>> evicted;  // Freed after the lock.
  const absl::MutexLock lock(mutex_);
  if (stats_.bytes <= capacity_bytes_) return;
  std::vector<std::pair<int64_t, std::string>> unpinned;
  for (const auto& [name, entry] : entries_) {
    if (entry->settled && entry->model->use_count() == 1) unpinned.emplace_back(entry->last_use, name);
  }
  std::ranges::sort(unpinned);
  for (const auto& [last_use, name] : unpinned) {
    if (stats_.bytes <= capacity_bytes_) break;
    evicted.push_back(std::move(entries_.extract(name).mapped()));
    stats_.bytes -= evicted.back()->bytes;
  }
}

ModelCache::Stats ModelCache::stats() const {
  const absl::MutexLock lock(mutex_);
  Stats stats = stats_;
  stats.models = std::ssize(entries_);
  return stats;
}

}  // namespace inr
