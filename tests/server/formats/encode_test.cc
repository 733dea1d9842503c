#include <cmath>

#include "gtest/gtest.h"

#include "tests/server/formats/pictures.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

constexpr v1::View::Format kFormats[] = {v1::View::RAW,  v1::View::NPY,  v1::View::PNG, v1::View::JPEG,
                                         v1::View::WEBP, v1::View::TIFF, v1::View::EXR};

std::vector<float> RoundTrip(const PictureLayout& layout, const std::vector<float>& values) {
  return Stored(Decoded(Encoded(layout, values)).values());
}

void ExpectLossless(const PictureLayout& layout, v1::ElementType stored_type) {
  SCOPED_TRACE(testing::Message() << v1::View::Format_Name(layout.format) << " " << layout.width << "x" << layout.height
                                  << " " << layout.domain.ShortDebugString());
  std::vector<float> values = Noise(layout.width * layout.height * layout.domain.channels());
  const Signal signal = Decoded(Encoded(layout, values));
  EXPECT_EQ(signal.domain.element_type(), stored_type);
  EXPECT_THAT(signal.values().shape(), ElementsAre(layout.height, layout.width, layout.domain.channels()));
  const float full_scale = FullScale(stored_type);
  for (float& value : values) value *= full_scale;
  EXPECT_THAT(Stored(signal.values()), Pointwise(FloatNear(1e-6 * full_scale), values));
}

TEST(EncodeTest, LosslessFormatsRoundTripAtEveryDepthAndShape) {
  for (const auto type : {v1::ELEMENT_TYPE_UINT8, v1::ELEMENT_TYPE_UINT16, v1::ELEMENT_TYPE_FLOAT32}) {
    for (int channels = 1; channels <= 4; ++channels) {
      for (const auto& [width, height] : {std::pair{7, 20}, {1, 5}, {5, 1}}) {
        ExpectLossless(Layout(v1::View::PNG, width, height, channels, type),
                       type == v1::ELEMENT_TYPE_FLOAT32 ? v1::ELEMENT_TYPE_UINT16 : type);
        ExpectLossless(Layout(v1::View::TIFF, width, height, channels, type), type);
        ExpectLossless(Layout(v1::View::EXR, width, height, channels, type), v1::ELEMENT_TYPE_FLOAT32);
        ExpectLossless(Layout(v1::View::NPY, width, height, channels, type), v1::ELEMENT_TYPE_FLOAT32);
      }
    }
  }
}

TEST(EncodeTest, RawIsTheValuesAndNpyDropsASingleChannel) {
  const std::vector<float> values = {-1, 2, 3.5, 4};
  const std::string raw(reinterpret_cast<const char*>(values.data()), 16);
  EXPECT_EQ(Encoded(Layout(v1::View::RAW, 1, 4, 1), values), raw);
  EXPECT_EQ(Encoded(Layout(v1::View::FORMAT_UNSPECIFIED, 1, 4, 1), values), raw);
  EXPECT_THAT(Encoded(Layout(v1::View::NPY, 1, 4, 1), values),
              testing::AllOf(testing::HasSubstr("'shape': (4, 1)"), testing::EndsWith(raw)));
}

TEST(EncodeTest, IntegersAreClampedAndRoundedButFloatsAreNot) {
  EXPECT_THAT(RoundTrip(Layout(v1::View::PNG, 5, 1, 1), {-0.3, 1.7, 10.4 / 255, 10.6 / 255, NAN}),
              ElementsAre(0, 255, 10, 11, 0));
  EXPECT_THAT(RoundTrip(Layout(v1::View::TIFF, 3, 1, 1, v1::ELEMENT_TYPE_UINT16), {-1, 2, 300.6 / 65535}),
              ElementsAre(0, 65535, 301));
  for (const auto format : {v1::View::TIFF, v1::View::EXR}) {
    EXPECT_THAT(RoundTrip(Layout(format, 1, 1, 3, v1::ELEMENT_TYPE_FLOAT32), {-5, 0.5, 1e6}),
                ElementsAre(-5, 0.5, 1e6));
  }
}

TEST(EncodeTest, LossyFormatsStayClose) {
  std::vector<float> ramp;
  for (int y = 0; y < 40; ++y) {
    for (int x = 0; x < 60; ++x) ramp.insert(ramp.end(), {x / 100.0f, y / 100.0f, 0.5f});
  }
  for (const auto format : {v1::View::JPEG, v1::View::WEBP}) {
    std::vector<float> decoded = RoundTrip(Layout(format, 60, 40, 3, v1::ELEMENT_TYPE_UINT16), ramp);
    for (float& value : decoded) value /= 255;
    EXPECT_THAT(decoded, Pointwise(FloatNear(0.03), ramp)) << format;
  }
}

TEST(EncodeTest, JpegCompositesOverWhiteAndWebpKeepsAlpha) {
  EXPECT_THAT(RoundTrip(Layout(v1::View::JPEG, 1, 1, 4), {1, 0, 0.2, 0.5}), Pointwise(FloatNear(2), {255, 128, 153}));
  EXPECT_THAT(RoundTrip(Layout(v1::View::JPEG, 1, 1, 2), {0, 0.2}), Pointwise(FloatNear(1), {204}));
  EXPECT_THAT(RoundTrip(Layout(v1::View::WEBP, 1, 1, 2), {0.4, 0.2}), Pointwise(FloatNear(2), {102, 102, 102, 51}));
}

TEST(EncodeTest, AsksForEachBandOnceAndInOrder) {
  for (const auto format : kFormats) {
    for (const int64_t width : {9, 12000}) {
      PictureLayout layout = Layout(format, width, 300, 1);
      layout.band_rows = 70;
      std::vector<std::pair<int64_t, int64_t>> requests;
      const auto rows = [&](int64_t first_row, std::span<float> values) {
        requests.emplace_back(first_row, values.size() / width);
        return absl::OkStatus();
      };
      ASSERT_EQ(EncodePicture(layout, rows, [](std::string_view) { return absl::OkStatus(); }), absl::OkStatus());
      EXPECT_THAT(requests, testing::ElementsAreArray(std::vector<std::pair<int64_t, int64_t>>{
                                {0, 70}, {70, 70}, {140, 70}, {210, 70}, {280, 20}}))
          << format;
    }
  }
}

TEST(EncodeTest, ReturnsTheErrorOfTheSourceOrTheSink) {
  const absl::Status error = absl::CancelledError("the caller left");
  for (const auto format : kFormats) {
    const PictureLayout layout = Layout(format, 8, 400, 3);
    EXPECT_EQ(
        EncodePicture(
            layout, [&](int64_t first_row, std::span<float>) { return first_row > 200 ? error : absl::OkStatus(); },
            [](std::string_view) { return absl::OkStatus(); }),
        error);
    EXPECT_EQ(EncodePicture(
                  layout, [](int64_t, std::span<float>) { return absl::OkStatus(); },
                  [&](std::string_view) { return absl::CancelledError(error.message()); }),
              error);
  }
}

TEST(EncodeTest, StreamingFormatsStopSoonAfterTheSinkFails) {
  const std::vector<float> noise = Noise(3 * 500 * 3);
  for (const auto format : {v1::View::RAW, v1::View::PNG, v1::View::JPEG}) {
    int64_t last_row = 0;
    const auto rows = [&](int64_t first_row, std::span<float> values) {
      last_row = first_row;
      std::ranges::copy(noise, values.begin());
      return absl::OkStatus();
    };
    EXPECT_FALSE(EncodePicture(Layout(format, 500, 60000, 3), rows, [](std::string_view) {
                   return absl::CancelledError();
                 }).ok());
    EXPECT_LT(last_row, 3000) << format;
  }
}

TEST(EncodeTest, RefusesWhatAFormatCannotHold) {
  EXPECT_EQ(CheckEncodable(Layout(v1::View::WEBP, 16383, 10, 3)), absl::OkStatus());
  EXPECT_THAT(CheckEncodable(Layout(v1::View::WEBP, 16384, 10, 3)), IsRefused("WEBP cannot hold 16384x10"));
  EXPECT_THAT(CheckEncodable(Layout(v1::View::JPEG, 10, 65501, 3)), IsRefused("65500 a side"));
  EXPECT_THAT(CheckEncodable(Layout(v1::View::TIFF, 20000, 20000, 3)), IsRefused("TIFF cannot hold"));
  EXPECT_THAT(CheckEncodable(Layout(v1::View::PNG, 1, 1, 5)), IsRefused("5 channels"));
  EXPECT_THAT(CheckEncodable(Layout(static_cast<v1::View::Format>(99), 1, 1, 1)), IsRefused("99 is not a format"));
}

}  // namespace
}  // namespace inr
