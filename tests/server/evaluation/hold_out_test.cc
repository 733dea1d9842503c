#include "server/evaluation/hold_out.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "gmock/gmock.h"

namespace inr {
namespace {

TEST(HoldOutTest, TakesExactlyItsShare) {
  constexpr struct {
    int64_t pixels;
    double share;
    int64_t count;
  } kCases[] = {{100, 0, 0}, {100, 0.29, 29}, {99, 0.5, 49}, {100, 1e-9, 1}, {2, 0.9, 1}};
  for (const auto& c : kCases) {
    const HoldOut hold_out(c.pixels, c.share, 1);
    int64_t count = 0;
    for (int64_t pixel = 0; pixel < c.pixels; ++pixel) count += hold_out.contains(pixel) ? 1 : 0;
    EXPECT_EQ(count, c.count) << c.share << " of " << c.pixels;
    EXPECT_EQ(hold_out.count(), c.count);
  }
  EXPECT_THROW(HoldOut(1, 0.1, 0), std::invalid_argument);
}

TEST(HoldOutTest, EveryPixelIsAsLikely) {
  std::vector<int> times(10);
  for (int seed = 0; seed < 40'000; ++seed) {
    for (const int64_t pixel : HoldOut(10, 0.3, seed).Subset(10)) ++times[pixel];
  }
  for (const int count : times) EXPECT_NEAR(count, 12'000, 300);
}

TEST(HoldOutTest, ASubsetSpansThePicture) {
  const std::vector<int64_t> subset = HoldOut(10'000, 0.5, 0).Subset(10);
  ASSERT_EQ(subset.size(), 10);
  for (int i = 0; i < 10; ++i) EXPECT_NEAR(subset[i], 1000 * i, 200);
}

TEST(HoldOutTest, FillsFromSeenPixelsAlone) {
  const HoldOut hold_out(600, 0.9, 3);
  const Array picture(v1::ELEMENT_TYPE_UINT8, {20, 30, 1});
  for (int i = 0; i < 600; ++i) picture.values<uint8_t>()[i] = hold_out.contains(i) ? 255 : 7;
  const Array filled = hold_out.Fill(picture);
  EXPECT_EQ(std::ranges::count(filled.values<uint8_t>(), 7), 600);
}

}  // namespace
}  // namespace inr
