#include "server/api/figures.h"

#include <algorithm>
#include <cstdint>
#include <random>

#include "server/base/limits.h"
#include "server/formats/picture.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using testing::ElementsAre;

Figures Noise(int64_t height, int64_t width, int64_t channels) {
  const Array noise(v1::ELEMENT_TYPE_UINT8, {height, width, channels});
  std::ranges::generate(noise.values<uint8_t>(), std::mt19937(width));
  return {noise, noise, noise, noise, noise, 0.25};
}

TEST(FiguresTest, KeepEveryValue) {
  for (const int channels : {1, 2, 3, 4}) {
    const Figures figures = Noise(70, 33, channels);
    const v1::Figures encoded = Must(EncodeFigures(figures));
    const Signal decoded = Must(DecodePicture(encoded.spectrum())).signal;
    EXPECT_TRUE(std::ranges::equal(decoded.values().bytes(), figures.spectrum.bytes())) << channels;
    EXPECT_EQ(encoded.energy_outside_band(), 0.25);
  }
}

TEST(FiguresTest, ShrinkToFitAMessage) {
  const v1::Figures encoded = Must(EncodeFigures(Noise(511, 512, 4)));
  EXPECT_LT(encoded.ByteSizeLong(), limits::kMessageBytes);
  EXPECT_THAT(Must(DecodePicture(encoded.reference())).signal.domain.size(), ElementsAre(256, 256));
}

}  // namespace
}  // namespace inr
