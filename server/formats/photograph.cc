#include "server/formats/photograph.h"

#include <algorithm>
#include <limits>
#include <vector>
#include <vips/vips8>

#include "server/base/status.h"
#include "server/formats/area_reducer.h"
#include "server/formats/picture.h"
#include "server/formats/picture_signal.h"
#include "server/formats/vips_decoder.h"

namespace inr {
namespace {

using vips::VImage;

constexpr int kStripRows = 16;

template <typename Stored, typename T>
void ToRgba(const Stored* stored, int bands, std::span<T> rgba) {
  constexpr T kFull = std::numeric_limits<T>::max();
  constexpr int kGain = kFull / std::numeric_limits<Stored>::max();
  const ptrdiff_t step = bands < 3 ? 0 : 1;
  for (T *pixel = rgba.data(), *end = pixel + rgba.size(); pixel < end; pixel += 4, stored += bands) {
    pixel[0] = stored[0] * kGain;
    pixel[1] = stored[step] * kGain;
    pixel[2] = stored[2 * step] * kGain;
    pixel[3] = EndsInAlpha(bands) ? stored[bands - 1] * kGain : kFull;
  }
}

// Decodes on the calling thread. `visit` may change each RGBA row before it is reduced.
template <typename T>
absl::Status Reduce(std::string_view file, const PhotographReading& how, std::span<T> rgba,
                    absl::FunctionRef<void(std::span<T>)> visit) {
  return ReadWithVips(file, PictureFormat(file), how.shrink, [&](const VImage& stored, std::string_view /*profile*/) {
    const VImage image = how.upright ? Upright(stored) : stored;
    AreaReducer<T> reducer(image.width(), image.height(), how.size.width, how.size.height, rgba);
    std::vector<T> row(size_t{4} * image.width());
    const vips::VRegion region = vips::VRegion::new_from_image(image);
    for (int y = 0; y < image.height(); ++y) {
      if (y % kStripRows == 0) region.prepare(0, y, image.width(), std::min(kStripRows, image.height() - y));
      if (image.format() == VIPS_FORMAT_UCHAR) {
        ToRgba<uint8_t, T>(region.addr(0, y), image.bands(), row);
      } else {
        ToRgba<uint16_t, T>(reinterpret_cast<const uint16_t*>(region.addr(0, y)), image.bands(), row);
      }
      visit(row);
      reducer.AddRow(row);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<PhotographHeader> ReadPhotographHeader(std::string_view file) {
  constexpr std::string_view kDepths = "a scene's pictures must have 8 or 16 unsigned bits";
  if (PictureFormat(file) == "exr") return Invalid("EXR holds floats, but ", kDepths);
  PhotographHeader header;
  INR_RETURN_IF_ERROR(ReadWithVips(file, PictureFormat(file), 1, [&](const VImage& image, std::string_view profile) {
    if (image.format() != VIPS_FORMAT_UCHAR && image.format() != VIPS_FORMAT_USHORT)
      return Invalid("its samples are ", vips_enum_nick(VIPS_TYPE_BAND_FORMAT, image.format()), ", but ", kDepths);
    INR_ASSIGN_OR_RETURN(profile, KeptProfile(profile, 3));
    header = {.size = {image.width(), image.height()},
              .sideways = vips_image_get_orientation_swap(image.get_image()) != 0,
              .deep = image.format() == VIPS_FORMAT_USHORT,
              .icc_profile = std::string(profile)};
    return absl::OkStatus();
  }));
  return header;
}

template <typename T>
absl::StatusOr<bool> ReadPhotograph(std::string_view file, const PhotographReading& how, std::span<T> rgba) {
  T least = std::numeric_limits<T>::max();
  INR_RETURN_IF_ERROR(Reduce<T>(file, how, rgba, [&](std::span<T> row) {
    T in_row = least;
    for (size_t i = 3; i < row.size(); i += 4) in_row = std::min(in_row, row[i]);
    least = in_row;
  }));
  return least < std::numeric_limits<T>::max();
}

template absl::StatusOr<bool> ReadPhotograph(std::string_view, const PhotographReading&, std::span<uint8_t>);
template absl::StatusOr<bool> ReadPhotograph(std::string_view, const PhotographReading&, std::span<uint16_t>);

absl::Status ReadMask(std::string_view file, const PhotographReading& how, bool inverted, std::span<uint8_t> keep) {
  // JPEG rings round every edge.
  const uint16_t black = PictureFormat(file) == "jpeg" ? 32767 : 0;
  std::vector<uint16_t> ignored(4 * keep.size());
  // As alpha, which no reduction loses.
  INR_RETURN_IF_ERROR(Reduce<uint16_t>(file, how, ignored, [&](std::span<uint16_t> row) {
    for (size_t i = 0; i < row.size(); i += 4)
      row[i + 3] = (std::max({row[i], row[i + 1], row[i + 2]}) <= black || row[i + 3] == 0) != inverted ? 1 : 0;
  }));
  for (size_t i = 0; i < keep.size(); ++i) keep[i] = ignored[4 * i + 3] == 0 ? 255 : 0;
  return absl::OkStatus();
}

}  // namespace inr
