// Every series that the server exports. docs/operations.md lists them for users.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "inr/v1/job.pb.h"

#include "server/tensors/device.h"

namespace inr {

// Thread-safe.
class Metrics {
 public:
  // The request series of one method. Recording looks up no labels after the first call with each code.
  class Method {
   public:
    // `name` is a constant.
    Method(Metrics& metrics, std::string_view name);

    void Record(absl::StatusCode code, absl::Duration duration);

   private:
    struct Series {
      std::once_flag created;
      prometheus::Counter* requests = nullptr;
      prometheus::Histogram* seconds = nullptr;
    };

    Series& SeriesFor(absl::StatusCode code);

    Metrics& metrics_;
    std::string_view name_;
    std::array<Series, static_cast<int>(absl::StatusCode::kUnauthenticated) + 1> series_by_code_;
  };

  // What is read from its owner at each scrape.
  struct Snapshot {
    std::map<v1::Job::State, int64_t> jobs_by_state;
    absl::Duration longest_wait;
    int64_t cache_hits = 0;
    int64_t cache_misses = 0;
    int64_t cache_models = 0;
    int64_t cache_bytes = 0;
  };

  Metrics();

  void RecordQueueWait(absl::Duration wait);
  void AddTrainingSamples(int64_t samples);
  // The rate is a sum over the running fits: each adds how its own has changed.
  void AddTrainingRate(int64_t samples_per_second);

  // All series, in Prometheus's text format.
  std::string Scrape(const Snapshot& snapshot, const Device& device);

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& request_seconds_;
  prometheus::Family<prometheus::Gauge>& jobs_;
  prometheus::Gauge& queue_depth_;
  prometheus::Gauge& queue_longest_wait_seconds_;
  prometheus::Histogram& queue_wait_seconds_;
  prometheus::Counter& training_samples_;
  prometheus::Gauge& training_rate_;
  prometheus::Counter& cache_hits_;
  prometheus::Counter& cache_misses_;
  prometheus::Gauge& cache_models_;
  prometheus::Gauge& cache_bytes_;
  prometheus::Family<prometheus::Gauge>& kernel_fallbacks_;
  prometheus::Family<prometheus::Gauge>& gpu_memory_bytes_;
  prometheus::Family<prometheus::Counter>& gpu_busy_seconds_;
  absl::Mutex scrape_mutex_;
};

}  // namespace inr
