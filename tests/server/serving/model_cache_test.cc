#include "server/serving/model_cache.h"

#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace inr {
namespace {

class SizedModel final : public Model {
 public:
  explicit SizedModel(int64_t bytes) : bytes_(bytes) {}

  const v1::Model& description() const override { return v1::Model::default_instance(); }
  int64_t memory_bytes() const override { return bytes_; }
  absl::Status Answer(std::span<const float>, std::span<float>, const Question&) const override {
    return absl::OkStatus();
  }
  absl::Status Render(const RenderPlan&, int64_t, std::span<float>) const override { return absl::OkStatus(); }

 private:
  int64_t bytes_;
};

ModelCache::Result OfSize(int64_t bytes) { return std::make_shared<const SizedModel>(bytes); }

// The size of the model that the cache answers with, where a load would give one of `bytes`.
int64_t Get(ModelCache& cache, std::string_view name, int64_t bytes) {
  return cache.Get(name, [&] { return OfSize(bytes); }).value()->memory_bytes();
}

TEST(ModelCacheTest, EvictsTheLeastRecentlyUsed) {
  ModelCache cache(100);
  Get(cache, "a", 40);
  Get(cache, "b", 41);
  EXPECT_EQ(Get(cache, "a", 1), 40);
  Get(cache, "c", 42);
  EXPECT_EQ(cache.stats().bytes, 82);
  EXPECT_EQ(Get(cache, "a", 1), 40);
  EXPECT_EQ(Get(cache, "b", 1), 1);
  EXPECT_EQ(cache.stats().hits, 2);
  EXPECT_EQ(cache.stats().misses, 4);
  EXPECT_EQ(cache.stats().models, 3);
}

TEST(ModelCacheTest, KeepsAModelForAsLongAsItIsHeld) {
  ModelCache cache(100);
  {
    const ModelCache::Result held = cache.Get("large", [] { return OfSize(150); });
    Get(cache, "small", 10);
    EXPECT_EQ(Get(cache, "large", 1), 150);
    cache.Trim();
    EXPECT_EQ(cache.stats().bytes, 150);
  }
  cache.Trim();
  EXPECT_EQ(cache.stats().bytes, 0);
}

TEST(ModelCacheTest, LoadsOnceUnderConcurrentDemand) {
  constexpr int kWaiters = 4;
  ModelCache cache(100);
  std::vector<std::jthread> waiters;
  const ModelCache::Result loaded = cache.Get("a", [&] {
    for (int i = 0; i < kWaiters; ++i) waiters.emplace_back([&] { EXPECT_EQ(Get(cache, "a", 1), 40); });
    while (cache.stats().hits + cache.stats().misses <= kWaiters) std::this_thread::yield();
    return OfSize(40);
  });
  waiters.clear();
  EXPECT_TRUE(loaded.ok());
  EXPECT_EQ(cache.stats().misses, 1);
}

TEST(ModelCacheTest, AForgottenModelStaysUsableButIsNotServedAgain) {
  ModelCache cache(100);
  const ModelCache::Result held = cache.Get("a", [] { return OfSize(40); });
  cache.Forget("a");
  EXPECT_EQ(Get(cache, "a", 1), 1);
  EXPECT_EQ(held.value()->memory_bytes(), 40);
  EXPECT_EQ(cache.stats().bytes, 1);
}

TEST(ModelCacheTest, AModelReplacedWhileItLoadsIsNotKept) {
  ModelCache cache(100);
  const ModelCache::Result old = cache.Get("a", [&] {
    cache.Forget("a");
    EXPECT_EQ(Get(cache, "a", 2), 2);
    return OfSize(40);
  });
  EXPECT_EQ(old.value()->memory_bytes(), 40);
  EXPECT_EQ(Get(cache, "a", 1), 2);
  EXPECT_EQ(cache.stats().bytes, 2);
}

TEST(ModelCacheTest, FailuresAreNotKept) {
  ModelCache cache(100);
  EXPECT_EQ(cache.Get("a", [] { return absl::NotFoundError("no"); }).status(), absl::NotFoundError("no"));
  EXPECT_THROW(cache.Get("a", []() -> ModelCache::Result { throw std::runtime_error("no"); }).IgnoreError(),
               std::runtime_error);
  EXPECT_EQ(cache.stats().models, 0);
  EXPECT_EQ(Get(cache, "a", 1), 1);
}

}  // namespace
}  // namespace inr
