#include "server/formats/vips_encoder.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>
#include <vips/vips8>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

#include "server/base/status.h"
#include "server/formats/catch_exceptions.h"
#include "server/formats/picture_signal.h"
#include "server/formats/row_bands.h"
#include "server/formats/spool_file.h"
#include "server/formats/vips_runtime.h"

namespace inr {
namespace {

using vips::VImage;
using vips::VTarget;

constexpr int kLossyQuality = 95;
// Higher levels take several times as long as the rendering does.
constexpr int kDeflateLevel = 1;

// NaN becomes 0.
float ClampToUnit(float value) { return value > 0 ? std::min(value, 1.0f) : 0; }

template <typename Integer>
void Quantize(std::span<const float> values, Integer* out) {
  constexpr float kFullScale = std::numeric_limits<Integer>::max();
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is never negative.
  for (const float value : values) *out++ = static_cast<Integer>(ClampToUnit(value) * kFullScale + 0.5f);
}

// Drops the last channel, in place.
std::span<const float> CompositeOverWhite(std::span<float> values, size_t channels) {
  size_t count = 0;
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    const float alpha = ClampToUnit(values[pixel + channels - 1]);
    for (size_t c = 0; c < channels - 1; ++c) values[count++] = ClampToUnit(values[pixel + c]) * alpha + 1 - alpha;
  }
  return values.first(count);
}

// How a format stores the picture.
struct Storage {
  v1::ElementType type;
  bool keeps_alpha = true;
};

// One picture on its way through a libvips saver, which pulls rows on one thread while it writes bytes on another.
// Errors of the source and the sink are kept here, and never enter libvips' shared log.
class Encoding {
 public:
  Encoding(const PictureLayout& layout, Storage storage, RowSource rows)
      : layout_(layout),
        type_(storage.type),
        flatten_(!storage.keeps_alpha && EndsInAlpha(layout.domain.channels())),
        bands_(layout, rows) {
    StartVips();
  }

  // A target that writes to `sink`, which must outlive this object's use.
  VTarget TargetFor(const ByteSink& sink) {
    sink_ = &sink;
    VipsTargetCustom* target = vips_target_custom_new();
    g_signal_connect(target, "write", G_CALLBACK(OnWrite), this);
    return VTarget(VIPS_TARGET(target));
  }

  absl::Status Run(absl::FunctionRef<void(const VImage&, vips::VOption*)> save) {
    try {
      save(MakeImage(), VImage::option()->set("keep", VIPS_FOREIGN_KEEP_ICC));
    } catch (const vips::VError&) {
      if (status().ok()) return absl::InternalError(absl::StrCat("cannot encode the picture: ", TakeVipsError()));
    }
    return status();
  }

 private:
  VipsInterpretation Interpretation(int channels) const {
    const bool grey = channels <= 2;
    if (type_ == v1::ELEMENT_TYPE_UINT16) return grey ? VIPS_INTERPRETATION_GREY16 : VIPS_INTERPRETATION_RGB16;
    return grey ? VIPS_INTERPRETATION_B_W : VIPS_INTERPRETATION_sRGB;
  }

  VImage MakeImage() {
    VImage image(vips_image_new());
    VipsImage* raw = image.get_image();
    const int channels = layout_.domain.channels() - (flatten_ ? 1 : 0);
    constexpr double kPixelsPerMillimetre = 72 / 25.4;
    vips_image_init_fields(raw, layout_.width, layout_.height, channels, ToBandFormat(type_), VIPS_CODING_NONE,
                           Interpretation(channels), kPixelsPerMillimetre, kPixelsPerMillimetre);
    if (const std::string& profile = layout_.domain.icc_profile(); !profile.empty()) {
      vips_image_set_blob_copy(raw, VIPS_META_ICC_NAME, profile.data(), profile.size());
    }
    if (vips_image_pipelinev(raw, VIPS_DEMAND_STYLE_THINSTRIP, nullptr) != 0 ||
        vips_image_generate(raw, nullptr, OnGenerate, nullptr, this, nullptr) != 0) {
      throw vips::VError();
    }
    return image;
  }

  absl::Status Fill(VipsRegion& region) {
    const VipsRect& area = region.valid;
    const int64_t channels = layout_.domain.channels();
    for (int y = area.top; y < area.top + area.height; ++y) {
      INR_ASSIGN_OR_RETURN(const std::span<float> rows, bands_.From(y));
      std::span<const float> values = rows.subspan(area.left * channels, area.width * channels);
      if (flatten_) {
        flattened_.assign(values.begin(), values.end());
        values = CompositeOverWhite(flattened_, channels);
      }
      VipsPel* out = VIPS_REGION_ADDR(&region, area.left, y);
      if (type_ == v1::ELEMENT_TYPE_UINT8) {
        Quantize(values, out);
      } else if (type_ == v1::ELEMENT_TYPE_UINT16) {
        Quantize(values, reinterpret_cast<uint16_t*>(out));
      } else {
        std::ranges::copy(values, reinterpret_cast<float*>(out));
      }
    }
    return absl::OkStatus();
  }

  static int OnGenerate(VipsRegion* region, void* /*sequence*/, void* self, void* /*unused*/, gboolean* /*stop*/) {
    auto& encoding = *static_cast<Encoding*>(self);
    return encoding.Attempt([&] { return encoding.Fill(*region); }) ? 0 : -1;
  }

  // Always reports success. After a failure, the next request for rows stops the saver.
  static gint64 OnWrite(VipsTargetCustom* /*target*/, const char* bytes, gint64 count, Encoding* encoding) {
    encoding->Attempt([&] { return (*encoding->sink_)({bytes, static_cast<size_t>(count)}); });
    return count;
  }

  // Runs `step` unless something has failed, and returns whether all is still well.
  bool Attempt(absl::FunctionRef<absl::Status()> step) {
    if (!status().ok()) return false;
    const absl::Status result = CatchExceptions(step);
    const absl::MutexLock lock(mutex_);
    status_.Update(result);
    return status_.ok();
  }

  absl::Status status() {
    const absl::MutexLock lock(mutex_);
    return status_;
  }

  const PictureLayout& layout_;
  const v1::ElementType type_;
  const bool flatten_;
  RowBands bands_;
  std::vector<float> flattened_;
  const ByteSink* sink_ = nullptr;
  absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status EncodePng(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  const bool deep = layout.domain.element_type() != v1::ELEMENT_TYPE_UINT8;
  Encoding encoding(layout, {deep ? v1::ELEMENT_TYPE_UINT16 : v1::ELEMENT_TYPE_UINT8}, rows);
  return encoding.Run([&](const VImage& image, vips::VOption* options) {
    image.pngsave_target(encoding.TargetFor(sink), options->set("bitdepth", deep ? 16 : 8)
                                                       ->set("compression", kDeflateLevel)
                                                       ->set("filter", VIPS_FOREIGN_PNG_FILTER_UP));
  });
}

absl::Status EncodeJpeg(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  Encoding encoding(layout, {.type = v1::ELEMENT_TYPE_UINT8, .keeps_alpha = false}, rows);
  return encoding.Run([&](const VImage& image, vips::VOption* options) {
    image.jpegsave_target(encoding.TargetFor(sink),
                          options->set("Q", kLossyQuality)->set("subsample_mode", VIPS_FOREIGN_SUBSAMPLE_OFF));
  });
}

absl::Status EncodeWebp(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  Encoding encoding(layout, {v1::ELEMENT_TYPE_UINT8}, rows);
  return encoding.Run([&](const VImage& image, vips::VOption* options) {
    image.webpsave_target(encoding.TargetFor(sink),
                          options->set("Q", kLossyQuality)->set("smart_subsample", true)->set("effort", 2));
  });
}

absl::Status EncodeTiff(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  INR_ASSIGN_OR_RETURN(const SpoolFile spool, SpoolFile::Create());
  const v1::ElementType type = layout.domain.element_type();
  // Fewer readers know the predictor for floats.
  const auto predictor =
      type == v1::ELEMENT_TYPE_FLOAT32 ? VIPS_FOREIGN_TIFF_PREDICTOR_NONE : VIPS_FOREIGN_TIFF_PREDICTOR_HORIZONTAL;
  INR_RETURN_IF_ERROR(Encoding(layout, {type}, rows).Run([&](const VImage& image, vips::VOption* options) {
    image.tiffsave_target(VTarget::new_to_descriptor(fileno(spool.stream())),
                          options->set("compression", VIPS_FOREIGN_TIFF_COMPRESSION_DEFLATE)
                              ->set("level", kDeflateLevel)
                              ->set("predictor", predictor));
  }));
  return spool.CopyTo(sink);
}

}  // namespace inr
