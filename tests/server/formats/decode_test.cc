#include <zlib.h>

#include <cmath>
#include <cstring>
#include <thread>
#include <vips/vips8>

#include "ImfChannelList.h"
#include "ImfFrameBuffer.h"
#include "ImfHeader.h"
#include "ImfOutputFile.h"
#include "ImfRgbaFile.h"
#include "ImfStdIO.h"
#include "gtest/gtest.h"

#include "server/formats/vips_runtime.h"
#include "tests/server/formats/pictures.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using vips::VImage;

template <typename T>
VImage Image(int width, int height, VipsBandFormat format, VipsInterpretation space, std::vector<T> values) {
  StartVips();
  return VImage::new_from_memory_copy(values.data(), values.size() * sizeof(T), width, height,
                                      values.size() / width / height, format)
      .copy(VImage::option()->set("interpretation", space));
}

VImage Grey(int width, int height, const std::vector<uint8_t>& values) {
  return Image(width, height, VIPS_FORMAT_UCHAR, VIPS_INTERPRETATION_B_W, values);
}

std::string Saved(const VImage& image, const char* suffix) {
  void* bytes = nullptr;
  size_t size_bytes = 0;
  image.write_to_buffer(suffix, &bytes, &size_bytes);
  std::string file(static_cast<char*>(bytes), size_bytes);
  g_free(bytes);
  return file;
}

std::string BigEndian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

std::string PngChunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return BigEndian(data.size()) + body + BigEndian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

// Each of `rows` begins with its filter byte.
std::string Png(uint32_t width, uint32_t height, char depth, char colour_type, const std::string& chunks,
                const std::vector<uint8_t>& rows) {
  uLongf size_bytes = compressBound(rows.size());
  std::string deflated(size_bytes, '\0');
  compress(reinterpret_cast<Bytef*>(deflated.data()), &size_bytes, rows.data(), rows.size());
  return "\x89PNG\r\n\x1a\n" +
         PngChunk("IHDR", BigEndian(width) + BigEndian(height) + std::string{depth, colour_type, 0, 0, 0}) + chunks +
         PngChunk("IDAT", deflated.substr(0, size_bytes)) + PngChunk("IEND", "");
}

// One row of interleaved `values`, in a data window away from the origin.
std::string Exr(const std::vector<std::string>& channels, std::vector<float> values) {
  const int width = static_cast<int>(values.size() / channels.size());
  Imf::Header header(100, 100, Imath::Box2i({-3, 7}, {width - 4, 7}));
  Imf::FrameBuffer frame;
  for (size_t c = 0; c < channels.size(); ++c) {
    header.channels().insert(channels[c], Imf::Channel(Imf::FLOAT));
    frame.insert(channels[c],
                 Imf::Slice::Make(Imf::FLOAT, &values[c], header.dataWindow(), channels.size() * sizeof(float)));
  }
  Imf::StdOSStream stream;
  {
    Imf::OutputFile output(stream, header);
    output.setFrameBuffer(frame);
    output.writePixels(1);
  }
  return stream.str();
}

TEST(DecodeTest, AppliesAllEightOrientations) {
  const std::vector<float> upright[] = {
      {10, 50, 90, 130, 170, 210}, {90, 50, 10, 210, 170, 130}, {210, 170, 130, 90, 50, 10},
      {130, 170, 210, 10, 50, 90}, {10, 130, 50, 170, 90, 210}, {130, 10, 170, 50, 210, 90},
      {210, 90, 170, 50, 130, 10}, {90, 210, 50, 170, 10, 130},
  };
  for (const char* suffix : {".jpg[Q=100]", ".png", ".tif"}) {
    for (int orientation = 1; orientation <= 8; ++orientation) {
      SCOPED_TRACE(testing::Message() << suffix << " " << orientation);
      VImage image = Grey(3, 2, {10, 50, 90, 130, 170, 210});
      image.set(VIPS_META_ORIENTATION, orientation);
      const Signal signal = Decoded(Saved(image, suffix));
      EXPECT_THAT(signal.domain.size(), orientation <= 4 ? ElementsAre(3, 2) : ElementsAre(2, 3));
      EXPECT_THAT(Stored(signal.values()), Pointwise(FloatNear(2), upright[orientation - 1]));
    }
  }
}

TEST(DecodeTest, ExpandsPalettesTransparencyAndSmallDepths) {
  const std::string palette = PngChunk("PLTE", "\x01\x02\x03\x0a\x0b\x0c") + PngChunk("tRNS", {64});
  const Signal indexed = Decoded(Png(2, 1, 8, 3, palette, {0, 1, 0}));
  EXPECT_THAT(Stored(indexed.values()), ElementsAre(10, 11, 12, 255, 1, 2, 3, 64));
  EXPECT_TRUE(indexed.domain.has_alpha());

  const std::string seven_is_clear = PngChunk("tRNS", {0, 7});
  EXPECT_THAT(Stored(Decoded(Png(2, 1, 8, 0, seven_is_clear, {0, 7, 9})).values()), ElementsAre(7, 0, 9, 255));
  EXPECT_THAT(Stored(Decoded(Png(4, 1, 2, 0, "", {0, 0b00011011})).values()), ElementsAre(0, 85, 170, 255));
}

TEST(DecodeTest, KeepsSixteenBitsAndIgnoresGamma) {
  const Signal signal = Decoded(Png(1, 2, 16, 0, PngChunk("gAMA", BigEndian(100000)), {0, 1, 2, 0, 255, 255}));
  EXPECT_THAT(Stored(signal.values()), ElementsAre(258, 65535));
  EXPECT_THAT(signal.values().shape(), ElementsAre(2, 1, 1));
  EXPECT_DOUBLE_EQ(signal.domain.min_value(), 258.0 / 65535);
  EXPECT_EQ(signal.domain.max_value(), 1);
}

TEST(DecodeTest, SignedTiffKeepsItsUnits) {
  const Signal signal =
      Decoded(Saved(Image<int16_t>(2, 1, VIPS_FORMAT_SHORT, VIPS_INTERPRETATION_B_W, {-1000, 3000}), ".tif"));
  EXPECT_EQ(signal.domain.element_type(), v1::ELEMENT_TYPE_FLOAT32);
  EXPECT_THAT(Stored(signal.values()), ElementsAre(-1000, 3000));
}

TEST(DecodeTest, ConvertsCmykToRgb) {
  const VImage paper_and_red =
      Image<uint8_t>(2, 1, VIPS_FORMAT_UCHAR, VIPS_INTERPRETATION_CMYK, {0, 0, 0, 0, 0, 255, 255, 0});
  for (const char* suffix : {".jpg[Q=100]", ".tif"}) {
    const Signal signal = Decoded(Saved(paper_and_red, suffix));
    EXPECT_THAT(Stored(signal.values()), Pointwise(FloatNear(45), {255, 255, 255, 255, 0, 0})) << suffix;
    EXPECT_FALSE(signal.domain.has_alpha());
    EXPECT_EQ(signal.domain.icc_profile(), "");
  }
}

TEST(DecodeTest, KeepsAProfileOnlyIfItMatchesAndNeverAppliesIt) {
  const VImage colour = Image<uint8_t>(1, 1, VIPS_FORMAT_UCHAR, VIPS_INTERPRETATION_sRGB, {200, 20, 90});
  const Signal signal = Decoded(Saved(colour, ".png[profile=p3]"));
  EXPECT_THAT(Stored(signal.values()), ElementsAre(200, 20, 90));
  ASSERT_GT(signal.domain.icc_profile().size(), 128);

  for (const auto format : {v1::View::PNG, v1::View::JPEG, v1::View::WEBP, v1::View::TIFF}) {
    PictureLayout layout = Layout(format, 1, 1, 3);
    layout.domain.set_icc_profile(signal.domain.icc_profile());
    const Signal again = Decoded(Encoded(layout, {200 / 255.0f, 20 / 255.0f, 90 / 255.0f}));
    EXPECT_EQ(again.domain.icc_profile(), signal.domain.icc_profile()) << format;
    EXPECT_THAT(Stored(again.values()), Pointwise(FloatNear(3), {200, 20, 90})) << format;
  }

  std::string grey_with_rgb_profile = Saved(Grey(1, 1, {9}), ".jpg");
  const std::string segment = std::string("ICC_PROFILE\0\1\1", 14) + signal.domain.icc_profile();
  grey_with_rgb_profile.insert(2, "\xff\xe2" + BigEndian(segment.size() + 2).substr(2) + segment);
  EXPECT_EQ(Decoded(grey_with_rgb_profile).domain.icc_profile(), "");
}

TEST(DecodeTest, ReadsExrChannelsByNameAndStraightensAlpha) {
  EXPECT_THAT(Stored(Decoded(Exr({"B", "Z", "G", "R"}, {3, 9, 2, 1, 6, 9, 5, -4})).values()),
              ElementsAre(1, 2, 3, -4, 5, 6));
  EXPECT_THAT(Stored(Decoded(Exr({"R", "G", "B", "A"}, {1, 2, 3, 0.5, 1, 2, 3, 0})).values()),
              ElementsAre(2, 4, 6, 0.5, 1, 2, 3, 0));
  EXPECT_THAT(Stored(Decoded(Exr({"Y", "A"}, {1, 0.25})).values()), ElementsAre(4, 0.25));
  EXPECT_THAT(Stored(Decoded(Exr({"depth"}, {70, 80})).values()), ElementsAre(70, 80));
  EXPECT_THAT(DecodePicture(Exr({"U", "V"}, {1, 2})), IsRefused("must have R, G and B"));
  EXPECT_THAT(DecodePicture(Exr({"Y"}, {1, INFINITY})), IsRefused("x=1, y=0"));
}

TEST(DecodeTest, ReadsExrLuminanceAndChroma) {
  const std::vector<Imf::Rgba> pixels(4 * 2, Imf::Rgba(0.8f, 0.4f, 0.2f));
  Imf::StdOSStream stream;
  {
    Imf::RgbaOutputFile output(stream, Imf::Header(4, 2), Imf::WRITE_YC);
    output.setFrameBuffer(pixels.data(), 1, 4);
    output.writePixels(2);
  }
  const std::vector<float> values = Stored(Decoded(stream.str()).values());
  ASSERT_EQ(values.size(), 4 * 2 * 3);
  EXPECT_THAT(std::span(values).last(3), Pointwise(FloatNear(0.03), {0.8, 0.4, 0.2}));
}

TEST(DecodeTest, RefusesEveryTruncatedFile) {
  for (const auto format :
       {v1::View::NPY, v1::View::PNG, v1::View::JPEG, v1::View::WEBP, v1::View::TIFF, v1::View::EXR}) {
    const std::string file = Encoded(Layout(format, 64, 48, 3), Noise(64 * 48 * 3));
    for (const size_t kept : {size_t{16}, size_t{100}, file.size() / 2, file.size() * 9 / 10}) {
      EXPECT_THAT(DecodePicture(file.substr(0, kept)), IsRefused("truncated")) << format << " cut to " << kept;
    }
  }
}

TEST(DecodeTest, RefusesAPngWithTooFewRows) {
  EXPECT_THAT(DecodePicture(Png(1, 3, 8, 0, "", {0, 1, 0, 2})), IsRefused("broken"));
}

TEST(DecodeTest, AnyDamagedByteGivesAPictureOrARefusal) {
  for (const auto format :
       {v1::View::NPY, v1::View::PNG, v1::View::JPEG, v1::View::WEBP, v1::View::TIFF, v1::View::EXR}) {
    const std::string file = Encoded(Layout(format, 3, 2, 4), Noise(3 * 2 * 4));
    for (size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] ^= '\xa5';
      const absl::Status status = DecodePicture(damaged).status();
      EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << format << " at " << at << ": " << status;
    }
  }
}

TEST(DecodeTest, AcceptsAJpegThatOnlyDrawsAWarning) {
  std::string file = Saved(Grey(1, 1, {128}), ".jpg");
  file.insert(file.find("\xff\xda"), "extraneous bytes");
  EXPECT_THAT(Stored(Decoded(file).values()), ElementsAre(128));
}

TEST(DecodeTest, RefusesBombsFromTheirHeaders) {
  EXPECT_THAT(DecodePicture(Png(60000, 60000, 8, 0, "", {0})), IsRefused("too large: 60000x60000"));
  EXPECT_THAT(DecodePicture(Png(70000, 1, 8, 0, "", {0})), IsRefused("too large: 70000x1"));

  std::string jpeg = Saved(Grey(1, 1, {0}), ".jpg[keep=none]");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, BigEndian(60000U << 16 | 50000));
  EXPECT_THAT(DecodePicture(jpeg), IsRefused("too large: 50000x60000"));

  std::string exr = Exr({"Y"}, {1});
  const int32_t window[] = {0, 0, 999999, 0};
  std::memcpy(&exr[exr.find("dataWindow") + sizeof("dataWindow\0box2i") + 4], window, sizeof(window));
  EXPECT_THAT(DecodePicture(exr), IsRefused("too large: 1000000x1"));
}

TEST(DecodeTest, RefusesWhatIsNotOnePicture) {
  const VImage two_pages = Grey(1, 2, {0, 255});
  EXPECT_THAT(DecodePicture(Saved(two_pages, ".tif[page_height=1]")), IsRefused("2 pages"));
  EXPECT_THAT(DecodePicture(Saved(two_pages, ".webp[page_height=1]")), IsRefused("2 pages"));
  EXPECT_THAT(DecodePicture(Png(1, 1, 8, 0, PngChunk("acTL", BigEndian(2) + BigEndian(0)), {0, 0})),
              IsRefused("animated"));
  const VImage five_bands = Image<uint8_t>(1, 1, VIPS_FORMAT_UCHAR, VIPS_INTERPRETATION_sRGB, {1, 2, 3, 4, 5});
  EXPECT_THAT(DecodePicture(Saved(five_bands, ".tif")), IsRefused("5 channels"));
  EXPECT_THAT(DecodePicture(""), IsRefused("empty"));
  EXPECT_THAT(DecodePicture("P5 1 1 255 x"), IsRefused("not supported"));
  EXPECT_THAT(DecodePicture("<svg width='1' height='1'/>"), IsRefused("not supported"));
}

TEST(DecodeTest, ConcurrentFailuresEachGetTheirOwnCause) {
  std::vector<std::string> files;
  std::vector<absl::Status> alone;
  for (const auto format : {v1::View::PNG, v1::View::JPEG, v1::View::TIFF}) {
    files.push_back(Encoded(Layout(format, 32, 32, 3), Noise(32 * 32 * 3)).substr(0, 1000));
    alone.push_back(DecodePicture(files.back()).status());
    ASSERT_THAT(alone.back(), IsRefused("broken"));
  }
  std::vector<std::jthread> threads;
  threads.reserve(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    threads.emplace_back([&, i] {
      for (int repeat = 0; repeat < 50; ++repeat) EXPECT_EQ(DecodePicture(files[i]).status(), alone[i]);
    });
  }
}

}  // namespace
}  // namespace inr
