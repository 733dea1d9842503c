// Real files from other programs. They are not part of the repository, so these tests skip without them.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "gtest/gtest.h"

#include "tests/server/formats/pictures.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

class SamplesTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder_)) GTEST_SKIP() << folder_ << " is absent";
  }

  std::string File(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(folder_ / name, std::ios::binary).rdbuf();
    return bytes.str();
  }

  Array Picture(const std::string& name, const std::vector<int64_t>& shape,
                v1::ElementType type = v1::ELEMENT_TYPE_UINT8) const {
    Array picture = Decoded(File(name)).values();
    EXPECT_EQ(picture.shape(), shape) << name;
    EXPECT_EQ(picture.type(), type) << name;
    return picture;
  }

 private:
  const std::filesystem::path folder_ = INR_SOURCE_DIR "/../shared/data/formats";
};

std::vector<float> Means(const Array& picture) {
  const int64_t channels = picture.shape()[2];
  const std::vector<float> values = Stored(picture);
  std::vector<double> means(channels);
  for (int64_t i = 0; i < picture.size(); ++i) means[i % channels] += 1.0 * values[i] * channels / picture.size();
  return {means.begin(), means.end()};
}

int ClearPixels(const Array& picture) {
  const int64_t channels = picture.shape()[2];
  const std::vector<float> values = Stored(picture);
  int count = 0;
  for (int64_t i = channels - 1; i < picture.size(); i += channels) count += values[i] == 0 ? 1 : 0;
  return count;
}

TEST_F(SamplesTest, InterlacedPngsEqualTheirTwins) {
  const std::pair<std::string, int> kinds[] = {
      {"0g01", 1}, {"0g02", 1}, {"0g04", 1}, {"0g08", 1}, {"0g16", 1}, {"2c08", 3}, {"2c16", 3}, {"3p01", 3},
      {"3p02", 3}, {"3p04", 3}, {"3p08", 3}, {"4a08", 2}, {"4a16", 2}, {"6a08", 4}, {"6a16", 4},
  };
  for (const auto& [kind, channels] : kinds) {
    const auto type = kind.ends_with("16") ? v1::ELEMENT_TYPE_UINT16 : v1::ELEMENT_TYPE_UINT8;
    const std::vector<float> plain = Stored(Picture("png/basn" + kind + ".png", {32, 32, channels}, type));
    EXPECT_EQ(Stored(Picture("png/basi" + kind + ".png", {32, 32, channels}, type)), plain) << kind;
    EXPECT_GT(std::ranges::max(plain), 0.9 * FullScale(type)) << kind;
  }
}

TEST_F(SamplesTest, TransparentPixelsAreCounted) {
  EXPECT_EQ(ClearPixels(Picture("png/tbbn0g04.png", {32, 32, 2})), 464);
  EXPECT_EQ(ClearPixels(Picture("png/tbwn0g16.png", {32, 32, 2}, v1::ELEMENT_TYPE_UINT16)), 453);
  EXPECT_EQ(ClearPixels(Picture("png/tbrn2c08.png", {32, 32, 4})), 453);
  EXPECT_EQ(ClearPixels(Picture("png/tbbn3p08.png", {32, 32, 4})), 454);
  EXPECT_EQ(ClearPixels(Picture("webp/transparent.webp", {150, 200, 4})), 20101);
}

TEST_F(SamplesTest, LandscapesAreAllUpright) {
  const std::vector<float> first = Stored(Picture("jpeg/Landscape_1.jpg", {1200, 1800, 3}));
  for (int orientation = 2; orientation <= 8; ++orientation) {
    const std::vector<float> other =
        Stored(Picture("jpeg/Landscape_" + std::to_string(orientation) + ".jpg", {1200, 1800, 3}));
    ASSERT_EQ(other.size(), first.size());
    double difference = 0;
    for (size_t i = 0; i < first.size(); ++i) difference += std::abs(first[i] - other[i]);
    EXPECT_LT(difference / first.size(), 5) << orientation;  // A mirrored picture differs by 74.
  }
}

TEST_F(SamplesTest, MeansAreAsStored) {
  EXPECT_THAT(Means(Picture("jpeg/app13-multiple.jpg", {160, 256, 3})), Pointwise(FloatNear(1), {120, 120, 103}));
  EXPECT_THAT(Means(Picture("webp/flower.webp", {360, 480, 3})), Pointwise(FloatNear(1), {119, 132, 94}));
  EXPECT_THAT(Means(Picture("jpeg/rocket.jpg", {427, 640, 3})), Pointwise(FloatNear(1), {52, 61, 82}));
  EXPECT_THAT(Decoded(File("jpeg/rocket.jpg")).domain.icc_profile(), testing::HasSubstr("Adobe RGB (1998)"));
}

TEST_F(SamplesTest, CmykIsRedOnNearBlack) {
  const std::vector<float> values = Stored(Picture("jpeg/pil_sample_cmyk.jpg", {100, 100, 3}));
  EXPECT_THAT(std::span(values).last(3), testing::Each(testing::Lt(20)));
  int red_pixels = 0;
  for (size_t i = 0; i < values.size(); i += 3) red_pixels += values[i] > 190 && values[i + 1] < 70 ? 1 : 0;
  EXPECT_GT(red_pixels, 200);
}

TEST_F(SamplesTest, TiffsKeepSixteenBits) {
  const auto range = [](const Array& picture) {
    const auto [low, high] = std::ranges::minmax(Stored(picture));
    return std::vector{low, high};
  };
  EXPECT_THAT(range(Picture("tiff/16bit.cropped.tif", {64, 64, 1}, v1::ELEMENT_TYPE_UINT16)), ElementsAre(291, 694));
  EXPECT_THAT(range(Picture("tiff/tiff_16bit_RGB.tiff", {40, 100, 3}, v1::ELEMENT_TYPE_UINT16)), ElementsAre(0, 39661));
  EXPECT_THAT(DecodePicture(File("tiff/10ct_32bit_128.tiff")), IsRefused("hotometric"));
}

TEST_F(SamplesTest, ExrIsMostlyBlue) {
  EXPECT_THAT(Means(Picture("exr/t01.exr", {300, 400, 3}, v1::ELEMENT_TYPE_FLOAT32)),
              Pointwise(FloatNear(0.01), {0.01, 0.01, 0.74}));
}

}  // namespace
}  // namespace inr
