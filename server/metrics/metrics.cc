#include "server/metrics/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

namespace inr {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

// From a one-point query to an hour in the queue.
Histogram::BucketBoundaries SecondsBuckets() {
  return {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600};
}

template <typename Type>
prometheus::Family<Type>& Define(prometheus::Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::detail::Builder<Type>().Name(name).Help(help).Register(registry);
}

void RaiseTo(Counter& counter, double total) { counter.Increment(std::max(0.0, total - counter.Value())); }

}  // namespace

Metrics::Metrics()
    : requests_(Define<Counter>(registry_, "inr_requests_total", "Calls that have ended, by method and status code.")),
      request_seconds_(Define<Histogram>(registry_, "inr_request_duration_seconds",
                                         "How long calls took, by method and status code.")),
      jobs_(Define<Gauge>(registry_, "inr_jobs", "Stored jobs, by state.")),
      queue_depth_(Define<Gauge>(registry_, "inr_queue_depth", "Jobs that wait for a worker.").Add({})),
      queue_longest_wait_seconds_(
          Define<Gauge>(registry_, "inr_queue_longest_wait_seconds", "The age of the oldest queued job.").Add({})),
      queue_wait_seconds_(Define<Histogram>(registry_, "inr_queue_wait_seconds", "From submission to the first start.")
                              .Add({}, SecondsBuckets())),
      training_samples_(Define<Counter>(registry_, "inr_training_samples_total", "Samples trained on.").Add({})),
      training_rate_(
          Define<Gauge>(registry_, "inr_training_samples_per_second", "The rate of all running fits.").Add({})),
      cache_hits_(Define<Counter>(registry_, "inr_model_cache_hits_total", "Uses of a cached model.").Add({})),
      cache_misses_(Define<Counter>(registry_, "inr_model_cache_misses_total", "Attempts to load a model.").Add({})),
      cache_models_(Define<Gauge>(registry_, "inr_model_cache_models", "Models in the cache.").Add({})),
      cache_bytes_(Define<Gauge>(registry_, "inr_model_cache_bytes", "The memory of the cached models.").Add({})),
      kernel_fallbacks_(Define<Gauge>(registry_, "inr_kernel_fallbacks",
                                      "1 if an operation failed its start-up check, and runs in LibTorch.")),
      gpu_memory_bytes_(Define<Gauge>(registry_, "inr_gpu_memory_bytes",
                                      "The GPU's memory: total, used by all processes, and allocated to our tensors.")),
      gpu_busy_seconds_(
          Define<Counter>(registry_, "inr_gpu_busy_seconds_total", "Time spent with work for the GPU, by kind.")) {}

Metrics::Method::Method(Metrics& metrics, std::string_view name) : metrics_(metrics), name_(name) {
  SeriesFor(absl::StatusCode::kOk);  // A rate needs the zero before the first call.
}

void Metrics::Method::Record(absl::StatusCode code, absl::Duration duration) {
  const Series& series = SeriesFor(code);
  series.requests->Increment();
  series.seconds->Observe(absl::ToDoubleSeconds(duration));
}

Metrics::Method::Series& Metrics::Method::SeriesFor(absl::StatusCode code) {
  Series& series = series_by_code_.at(static_cast<int>(code));
  std::call_once(series.created, [&] {
    const prometheus::Labels labels = {{"method", std::string(name_)}, {"code", absl::StatusCodeToString(code)}};
    series.requests = &metrics_.requests_.Add(labels);
    series.seconds = &metrics_.request_seconds_.Add(labels, SecondsBuckets());
  });
  return series;
}

void Metrics::RecordQueueWait(absl::Duration wait) { queue_wait_seconds_.Observe(absl::ToDoubleSeconds(wait)); }

void Metrics::AddTrainingSamples(int64_t samples) { training_samples_.Increment(samples); }

void Metrics::AddTrainingRate(int64_t samples_per_second) { training_rate_.Increment(samples_per_second); }

std::string Metrics::Scrape(const Snapshot& snapshot, const Device& device) {
  const absl::MutexLock lock(scrape_mutex_);
  std::map<v1::Job::State, int64_t> jobs = snapshot.jobs_by_state;
  for (int number = v1::Job::QUEUED; number <= v1::Job::State_MAX; ++number) {
    const auto state = static_cast<v1::Job::State>(number);
    jobs_.Add({{"state", v1::Job::State_Name(state)}}).Set(jobs[state]);
  }
  queue_depth_.Set(jobs[v1::Job::QUEUED]);
  queue_longest_wait_seconds_.Set(absl::ToDoubleSeconds(snapshot.longest_wait));
  RaiseTo(cache_hits_, snapshot.cache_hits);
  RaiseTo(cache_misses_, snapshot.cache_misses);
  cache_models_.Set(snapshot.cache_models);
  cache_bytes_.Set(snapshot.cache_bytes);
  for (size_t i = 0; i < Device::kOperationNames.size(); ++i) {
    kernel_fallbacks_.Add({{"operation", std::string(Device::kOperationNames[i])}})
        .Set(device.trusts(static_cast<Device::Operation>(i)) ? 0 : 1);
  }
  if (const std::optional<Device::Usage> usage = device.usage()) {
    gpu_memory_bytes_.Add({{"kind", "total"}}).Set(usage->total_bytes);
    gpu_memory_bytes_.Add({{"kind", "used"}}).Set(usage->used_bytes);
    gpu_memory_bytes_.Add({{"kind", "allocated"}}).Set(usage->allocated_bytes);
    RaiseTo(gpu_busy_seconds_.Add({{"kind", "training"}}), usage->training_seconds);
    RaiseTo(gpu_busy_seconds_.Add({{"kind", "query"}}), usage->query_seconds);
  }
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace inr
