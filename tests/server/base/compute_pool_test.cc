#include "server/base/compute_pool.h"

#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"

namespace inr {
namespace {

using Priority = ComputePool::Priority;

TEST(ComputePoolTest, RunsEachTaskOnceForManyCallers) {
  ComputePool pool(3);
  std::vector<std::jthread> callers;
  for (const Priority priority : {Priority::kQuery, Priority::kTraining, Priority::kQuery, Priority::kTraining}) {
    callers.emplace_back([&pool, priority] {
      for (int count = 0; count < 100; ++count) {
        std::vector<int> runs(count);
        pool.ParallelFor(count, priority, [&](int64_t task) { ++runs[task]; });
        ASSERT_THAT(runs, testing::Each(1));
      }
    });
  }
}

TEST(ComputePoolTest, RethrowsAfterAllTasksHaveRun) {
  ComputePool pool(2);
  std::atomic<int> runs = 0;
  const auto task = [&](int64_t index) {
    ++runs;
    if (index == 3) throw std::runtime_error("task failed");
  };
  EXPECT_THROW(pool.ParallelFor(50, Priority::kQuery, task), std::runtime_error);
  EXPECT_EQ(runs, 50);
}

TEST(ComputePoolTest, TrainingYieldsToAQueryBetweenTasks) {
  // The query's caller is stuck in its first task, so only the training thread can run the others.
  ComputePool pool(1);
  absl::Notification query_started;
  absl::Notification training_ended;
  std::vector<Priority> order;
  std::jthread query;
  pool.ParallelFor(3, Priority::kTraining, [&](int64_t task) {
    order.push_back(Priority::kTraining);
    if (task > 0) return;
    query = std::jthread([&] {
      pool.ParallelFor(3, Priority::kQuery, [&](int64_t query_task) {
        if (query_task > 0) return order.push_back(Priority::kQuery);
        query_started.Notify();
        training_ended.WaitForNotification();
      });
    });
    query_started.WaitForNotification();
  });
  training_ended.Notify();
  query.join();
  EXPECT_THAT(order, testing::ElementsAre(Priority::kTraining, Priority::kQuery, Priority::kQuery, Priority::kTraining,
                                          Priority::kTraining));
}

}  // namespace
}  // namespace inr
