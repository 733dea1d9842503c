#include "server/formats/npy.h"

#include <cmath>

#include "gtest/gtest.h"

#include "tests/server/formats/pictures.h"

namespace inr {
namespace {

using testing::ElementsAre;

template <typename T>
std::vector<float> Read(const std::string& descr, const std::vector<T>& pair) {
  return Stored(Decoded(Npy(descr, "(1, 2)", pair)).values());
}

TEST(NpyTest, ReadsEveryDtypeInEitherByteOrder) {
  EXPECT_THAT(Read<uint8_t>("'|b1'", {1, 0}), ElementsAre(1, 0));
  EXPECT_THAT(Read<uint8_t>("'|u1'", {200, 3}), ElementsAre(200, 3));
  EXPECT_THAT(Read<int8_t>("'|i1'", {-100, 3}), ElementsAre(-100, 3));
  EXPECT_THAT(Read<uint16_t>("'<u2'", {60000, 3}), ElementsAre(60000, 3));
  EXPECT_THAT(Read<uint16_t>("'>u2'", {0x0001, 0x0300}), ElementsAre(256, 3));
  EXPECT_THAT(Read<int16_t>("'<i2'", {-1000, 3}), ElementsAre(-1000, 3));
  EXPECT_THAT(Read<uint32_t>("'<u4'", {4000000000, 3}), ElementsAre(4e9f, 3));
  EXPECT_THAT(Read<int32_t>("'<i4'", {-70000, 3}), ElementsAre(-70000, 3));
  EXPECT_THAT(Read<uint64_t>("'<u8'", {uint64_t{1} << 63, 3}), ElementsAre(0x1p63f, 3));
  EXPECT_THAT(Read<int64_t>("'<i8'", {-5000000000, 3}), ElementsAre(-5e9f, 3));
  EXPECT_THAT(Read<uint16_t>("'<f2'", {0x3c00, 0xc100}), ElementsAre(1, -2.5));
  EXPECT_THAT(Read<float>("'<f4'", {0.25, -7}), ElementsAre(0.25, -7));
  EXPECT_THAT(Read<uint32_t>("'>f4'", {0x0000803f, 0x000000c0}), ElementsAre(1, -2));
  EXPECT_THAT(Read<double>("'<f8'", {0.25, -7}), ElementsAre(0.25, -7));
}

TEST(NpyTest, OnlyUnsignedBytesAndShortsReadAsZeroToOne) {
  const v1::Domain bytes = Decoded(Npy<uint8_t>("'|u1'", "(1, 1, 4)", {51, 60, 70, 255})).domain;
  EXPECT_EQ(bytes.element_type(), v1::ELEMENT_TYPE_UINT8);
  EXPECT_DOUBLE_EQ(bytes.min_value(), 0.2);
  EXPECT_EQ(bytes.max_value(), 1);
  EXPECT_TRUE(bytes.has_alpha());

  const v1::Domain own_units = Decoded(Npy<int16_t>("'<i2'", "(1, 1, 2)", {-1000, 3000})).domain;
  EXPECT_EQ(own_units.element_type(), v1::ELEMENT_TYPE_FLOAT32);
  EXPECT_EQ(own_units.min_value(), -1000);
  EXPECT_EQ(own_units.max_value(), 3000);
  EXPECT_FALSE(own_units.has_alpha());
}

TEST(NpyTest, ReadsFortranOrderInEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Signal signal =
        Decoded(Npy<uint8_t>("'|u1'", "(2, 3, 2)", {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, true, version));
    EXPECT_THAT(signal.domain.size(), ElementsAre(3, 2));
    EXPECT_THAT(Stored(signal.values()), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  }
}

TEST(NpyTest, NamesWhatIsWrong) {
  const std::vector<float> six = {0, 1, 2, 3, 4, NAN};
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(2, 3)", six)), IsRefused("x=2, y=1, channel 0 is nan"));
  EXPECT_THAT(DecodePicture(Npy<double>("'<f8'", "(1, 1)", {1e300})), IsRefused("is inf"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(6,)", six)), IsRefused("shape (6) is not"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(1, 1, 6)", six)), IsRefused("6 channels"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(0, 3)", six)), IsRefused("empty"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(3, 3)", six)), IsRefused("truncated"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(4294967296, 4294967296)", six)), IsRefused("truncated"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(-1, 3)", six)), IsRefused("\"-1,3\""));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "3", six)), IsRefused("malformed"));
  EXPECT_THAT(DecodePicture(Npy("'<c8'", "(1, 3)", six)), IsRefused("\"<c8\" is not supported"));
  EXPECT_THAT(DecodePicture(Npy("'|O'", "(1, 3)", six)), IsRefused("\"|O\" is not supported"));
  EXPECT_THAT(DecodePicture(Npy("''", "(1, 3)", six)), IsRefused("not supported"));
  EXPECT_THAT(DecodePicture(Npy("[('a', '<f4')]", "(2, 3)", six)), IsRefused("structured"));
  EXPECT_THAT(DecodePicture(Npy("'<f4'", "(2, 3)", six, false, 4)), IsRefused("version 4"));
}

TEST(NpyTest, WritesAnAlignedHeaderWithAPythonTuple) {
  const std::string header = NpyFloatHeader(std::vector<int64_t>{5});
  EXPECT_EQ(header.size(), 128);
  EXPECT_EQ(header.substr(0, 10), std::string("\x93NUMPY\x01\x00\x76\x00", 10));
  EXPECT_THAT(header.substr(10), testing::StartsWith("{'descr': '<f4', 'fortran_order': False, 'shape': (5,), } "));
  EXPECT_EQ(header.back(), '\n');
}

}  // namespace
}  // namespace inr
