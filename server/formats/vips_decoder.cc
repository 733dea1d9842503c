#include "server/formats/vips_decoder.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vips/vips8>

#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"

#include "server/base/status.h"
#include "server/formats/picture_signal.h"
#include "server/formats/vips_runtime.h"

namespace inr {
namespace {

using vips::VImage;
using Loader = VImage (*)(vips::VSource, vips::VOption*);

bool NeedsRgbConversion(const VImage& image) {
  const VipsInterpretation space = image.interpretation();
  return space == VIPS_INTERPRETATION_CMYK || space == VIPS_INTERPRETATION_LAB || space == VIPS_INTERPRETATION_LABQ ||
         space == VIPS_INTERPRETATION_LABS || space == VIPS_INTERPRETATION_XYZ;
}

VImage ConvertToRgb(const VImage& image) {
  const bool deep = image.format() != VIPS_FORMAT_UCHAR;
  if (image.interpretation() != VIPS_INTERPRETATION_CMYK) {
    return image.colourspace(deep ? VIPS_INTERPRETATION_RGB16 : VIPS_INTERPRETATION_sRGB);
  }
  return image.icc_transform("srgb", VImage::option()
                                         ->set("embedded", true)
                                         ->set("input_profile", "cmyk")
                                         ->set("black_point_compensation", true)
                                         ->set("depth", deep ? 16 : 8));
}

v1::ElementType KeptType(VipsBandFormat format) {
  if (format == VIPS_FORMAT_UCHAR) return v1::ELEMENT_TYPE_UINT8;
  return format == VIPS_FORMAT_USHORT ? v1::ELEMENT_TYPE_UINT16 : v1::ELEMENT_TYPE_FLOAT32;
}

// A copy, since libvips replaces its own once decoding starts.
std::string Profile(const VImage& image) {
  if (image.get_typeof(VIPS_META_ICC_NAME) == 0) return {};
  size_t size_bytes = 0;
  const void* profile = image.get_blob(VIPS_META_ICC_NAME, &size_bytes);
  return {static_cast<const char*>(profile), size_bytes};
}

// libvips would read the first frame and say nothing. An animation has an acTL chunk before its first IDAT.
bool IsAnimatedPng(std::string_view file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFramingBytes = 12;  // Length, type and checksum.
  for (size_t at = kSignatureBytes; at + kFramingBytes <= file.size();) {
    const std::string_view type = file.substr(at + 4, 4);
    if (type == "acTL" || type == "IDAT") return type == "acTL";
    size_t length = 0;
    for (const char byte : file.substr(at, 4)) length = length << 8 | static_cast<uint8_t>(byte);
    at += kFramingBytes + length;
  }
  return false;
}

struct Codec {
  std::string_view format;
  std::string_view name;
  Loader load;
};

constexpr Codec kCodecs[] = {{"png", "PNG", VImage::pngload_source},
                             {"jpeg", "JPEG", VImage::jpegload_source},
                             {"webp", "WebP", VImage::webpload_source},
                             {"tiff", "TIFF", VImage::tiffload_source}};

// Throws vips::VError.
absl::Status Open(std::string_view file, const Codec& codec, int shrink, VipsReader read) {
  vips::VOption* options = VImage::option()->set("access", VIPS_ACCESS_SEQUENTIAL)->set("fail_on", VIPS_FAIL_ON_ERROR);
  if (codec.format == "jpeg") options->set("shrink", shrink);
  // Loading reads only the header; the samples are decoded when they are asked for.
  VImage image = codec.load(vips::VSource::new_from_memory(file.data(), file.size()), options);
  if (const int pages = vips_image_get_n_pages(image.get_image()); pages > 1) {
    return Invalid("the file has ", pages, " pages or frames; send a single picture");
  }
  if (vips_band_format_iscomplex(image.format())) return Invalid("complex samples are not supported");
  const bool converted = NeedsRgbConversion(image);
  if (converted) image = ConvertToRgb(image);
  INR_RETURN_IF_ERROR(CheckPictureSize(image.width(), image.height(), image.bands()));
  return read(image, converted ? "" : Profile(image));
}

absl::StatusOr<Signal> Decode(std::string_view file, std::string_view format) {
  Signal signal;
  INR_RETURN_IF_ERROR(ReadWithVips(file, format, 1, [&](const VImage& stored, std::string_view profile) {
    const VImage image = Upright(stored);
    Array picture(KeptType(image.format()), {image.height(), image.width(), image.bands()});
    const VipsBandFormat kept = ToBandFormat(picture.type());
    image.cast(kept).write(VImage::new_from_memory(picture.bytes().data(), picture.bytes().size(), image.width(),
                                                   image.height(), image.bands(), kept));
    INR_ASSIGN_OR_RETURN(signal, MakePictureSignal(std::move(picture), EndsInAlpha(image.bands()), profile));
    return absl::OkStatus();
  }));
  return signal;
}

}  // namespace

// libvips has one error log for all threads. So a file that fails is read again, alone, to learn its own cause.
absl::Status ReadWithVips(std::string_view file, std::string_view format, int shrink, VipsReader read) {
  static absl::Mutex error_log_mutex(absl::kConstInit);
  const Codec* codec = std::ranges::find(kCodecs, format, &Codec::format);
  if (codec == std::end(kCodecs)) return Invalid("the file is not a PNG, JPEG, WebP or TIFF picture");
  if (format == "png" && IsAnimatedPng(file)) return Invalid("the PNG file is animated; send a single picture");
  StartVips();
  try {
    const absl::ReaderMutexLock lock(error_log_mutex);
    return Open(file, *codec, shrink, read);
  } catch (const vips::VError&) {
    const absl::WriterMutexLock lock(error_log_mutex);
    vips_error_clear();
    try {
      return Open(file, *codec, shrink, read);
    } catch (const vips::VError&) {
      return Invalid("the ", codec->name, " file is broken or truncated: ",
                     absl::StrReplaceAll(TakeVipsError(), {{"field 262", "field 262 (photometric interpretation)"}}));
    }
  }
}

VImage Upright(const VImage& image) {
  // Turning a picture reads it out of order.
  return vips_image_get_orientation(image.get_image()) > 1 ? image.copy_memory().autorot() : image;
}

absl::StatusOr<Signal> DecodePng(std::string_view file) { return Decode(file, "png"); }

absl::StatusOr<Signal> DecodeJpeg(std::string_view file) { return Decode(file, "jpeg"); }

absl::StatusOr<Signal> DecodeWebp(std::string_view file) { return Decode(file, "webp"); }

absl::StatusOr<Signal> DecodeTiff(std::string_view file) { return Decode(file, "tiff"); }

}  // namespace inr
