#include "server/formats/picture.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/catch_exceptions.h"
#include "server/formats/exr_decoder.h"
#include "server/formats/exr_encoder.h"
#include "server/formats/npy.h"
#include "server/formats/picture_signal.h"
#include "server/formats/row_bands.h"
#include "server/formats/vips_decoder.h"
#include "server/formats/vips_encoder.h"

namespace inr {
namespace {

using namespace std::string_view_literals;

absl::StatusOr<Signal> DecodeNpy(std::string_view file) {
  INR_ASSIGN_OR_RETURN(NpyFile npy, ParseNpy(file));
  if (npy.shape.size() == 2) npy.shape.push_back(1);
  if (npy.shape.size() != 3) {
    return Invalid("the .npy shape (", absl::StrJoin(npy.shape, ", "), ") is not (y, x) or (y, x, channel)");
  }
  INR_RETURN_IF_ERROR(CheckPictureSize(npy.shape[1], npy.shape[0], npy.shape[2]));
  Array picture = ReadNpyArray(npy);
  // The channels of an array in its own units could be anything, such as a flow field.
  const bool has_alpha = EndsInAlpha(npy.shape[2]) && picture.type() != v1::ELEMENT_TYPE_FLOAT32;
  return MakePictureSignal(std::move(picture), has_alpha);
}

absl::Status EncodeRaw(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  return RowBands(layout, rows).ForEach([&](int64_t /*first_row*/, std::span<float> values) {
    return sink({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  });
}

absl::Status EncodeNpy(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  std::vector<int64_t> shape = {layout.height, layout.width};
  if (layout.domain.channels() > 1) shape.push_back(layout.domain.channels());
  INR_RETURN_IF_ERROR(sink(NpyFloatHeader(shape)));
  return EncodeRaw(layout, rows, sink);
}

struct Decoder {
  std::string_view format;
  std::string_view magic;
  absl::StatusOr<Signal> (*decode)(std::string_view file);
  size_t magic_offset = 0;
};

constexpr Decoder kDecoders[] = {
    {"png", "\x89PNG\r\n\x1a\n", DecodePng}, {"jpeg", "\xff\xd8\xff", DecodeJpeg},
    {"webp", "WEBPVP8", DecodeWebp, 8},      {"tiff", "II*\0"sv, DecodeTiff},
    {"tiff", "MM\0*"sv, DecodeTiff},         {"tiff", "II+\0"sv, DecodeTiff},  // BigTIFF.
    {"tiff", "MM\0+"sv, DecodeTiff},         {"exr", "v/1\x01", DecodeExr},
    {"npy", kNpyMagic, DecodeNpy},
};

struct Encoder {
  v1::View::Format format;
  absl::Status (*encode)(const PictureLayout& layout, RowSource rows, ByteSink sink);
  int64_t max_side = limits::kRenderSide;
  int64_t max_pixels = limits::kRenderPixels;
};

// TIFF and EXR pass through a temporary file. At 16 bytes a pixel, this stays within classic TIFF's 4 GiB.
constexpr int64_t kMaxSpooledPixels = 250'000'000;
// libwebp holds the whole picture.
constexpr int64_t kMaxWebpPixels = int64_t{1} << 25;

constexpr Encoder kEncoders[] = {
    {v1::View::FORMAT_UNSPECIFIED, EncodeRaw},
    {v1::View::RAW, EncodeRaw},
    {v1::View::NPY, EncodeNpy},
    {v1::View::PNG, EncodePng},
    {v1::View::JPEG, EncodeJpeg, 65500},
    {v1::View::WEBP, EncodeWebp, 16383, kMaxWebpPixels},
    {v1::View::TIFF, EncodeTiff, limits::kRenderSide, kMaxSpooledPixels},
    {v1::View::EXR, EncodeExr, limits::kRenderSide, kMaxSpooledPixels},
};

absl::StatusOr<Encoder> EncoderFor(const PictureLayout& layout) {
  const Encoder* encoder = std::ranges::find(kEncoders, layout.format, &Encoder::format);
  if (encoder == std::end(kEncoders)) return Invalid("format: ", static_cast<int>(layout.format), " is not a format");
  const std::string& name = v1::View::Format_Name(layout.format);
  const auto [shorter, longer] = std::minmax(layout.width, layout.height);
  if (shorter < 1 || longer > encoder->max_side || SaturatingProduct({shorter, longer}) > encoder->max_pixels) {
    return Invalid("format: ", name, " cannot hold ", layout.width, "x", layout.height, " pixels; its limit is ",
                   encoder->max_side, " a side and ", encoder->max_pixels, " in all");
  }
  if (const int channels = layout.domain.channels(); channels < 1 || channels > limits::kChannels) {
    return Invalid("format: ", name, " cannot hold ", channels, " channels");
  }
  return *encoder;
}

const Decoder* DecoderFor(std::string_view file) {
  const Decoder* found = std::ranges::find_if(kDecoders, [&](const Decoder& decoder) {
    return file.substr(std::min(decoder.magic_offset, file.size())).starts_with(decoder.magic);
  });
  return found == std::end(kDecoders) ? nullptr : found;
}

}  // namespace

std::string_view PictureFormat(std::string_view file) {
  const Decoder* decoder = DecoderFor(file);
  return decoder == nullptr ? "" : decoder->format;
}

absl::StatusOr<DecodedPicture> DecodePicture(std::string_view file) {
  if (file.empty()) return Invalid("the file is empty");
  const Decoder* decoder = DecoderFor(file);
  if (decoder == nullptr) {
    return Invalid("the file's format is not supported; send PNG, JPEG, WebP, TIFF, EXR or .npy, or a zip or tar of ",
                   "posed photographs");
  }
  INR_ASSIGN_OR_RETURN(Signal signal, CatchExceptions([&] { return decoder->decode(file); }));
  return DecodedPicture{std::string(decoder->format), std::move(signal)};
}

absl::Status CheckEncodable(const PictureLayout& layout) { return EncoderFor(layout).status(); }

absl::Status EncodePicture(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  INR_ASSIGN_OR_RETURN(const Encoder encoder, EncoderFor(layout));
  return CatchExceptions([&] { return encoder.encode(layout, rows, sink); });
}

}  // namespace inr
