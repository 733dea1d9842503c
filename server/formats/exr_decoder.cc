#include "server/formats/exr_decoder.h"

#include <algorithm>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "Iex.h"
#include "ImfChannelList.h"
#include "ImfFrameBuffer.h"
#include "ImfHeader.h"
#include "ImfIO.h"
#include "ImfInputFile.h"
#include "ImfRgbaFile.h"
#include "ImfVersion.h"

#include "server/base/status.h"
#include "server/formats/picture_signal.h"

namespace inr {
namespace {

// A block holds every channel, wanted or not, so their number bounds the decoder's memory.
constexpr size_t kMaxStoredChannels = 64;

class MemoryInput : public Imf::IStream {
 public:
  explicit MemoryInput(std::string_view file) : Imf::IStream("upload"), file_(file) {}

  bool read(char bytes[], int count) override {
    if (position_ > file_.size() || std::cmp_greater(count, file_.size() - position_)) {
      throw Iex::InputExc("the file is truncated");
    }
    position_ += file_.copy(bytes, count, position_);
    return position_ < file_.size();
  }
  uint64_t tellg() override { return position_; }
  void seekg(uint64_t position) override { position_ = position; }
  int64_t size() override { return std::ssize(file_); }

 private:
  std::string_view file_;
  uint64_t position_ = 0;
};

// Errors are also thrown. The default handler would print them.
void IgnoreError(exr_const_context_t /*context*/, exr_result_t /*code*/, const char* /*message*/) {}

// The channels to read, in our order. Luminance with chroma reads as red, green and blue.
absl::StatusOr<std::vector<std::string>> ChooseChannels(const Imf::ChannelList& stored) {
  std::vector<std::string> all;
  for (auto channel = stored.begin(); channel != stored.end(); ++channel) all.emplace_back(channel.name());
  if (all.size() > kMaxStoredChannels) {
    return Invalid("the EXR file has ", all.size(), " channels; the limit is ", kMaxStoredChannels);
  }
  if (all.size() == 1) return all;
  const auto has = [&](const char* name) { return stored.findChannel(name) != nullptr; };
  std::vector<std::string> chosen;
  if ((has("R") && has("G") && has("B")) || (has("Y") && has("RY") && has("BY"))) {
    chosen = {"R", "G", "B"};
  } else if (has("Y")) {
    chosen = {"Y"};
  } else {
    return Invalid("the EXR file must have R, G and B channels, a Y channel, or a single channel");
  }
  if (has("A")) chosen.emplace_back("A");
  return chosen;
}

void ReadChannels(Imf::InputFile& input, const std::vector<std::string>& channels, const Array& picture) {
  const Imath::Box2i window = input.header().dataWindow();
  const size_t pixel_bytes = channels.size() * sizeof(float);
  Imf::FrameBuffer frame;
  for (size_t c = 0; c < channels.size(); ++c) {
    frame.insert(channels[c], Imf::Slice::Make(Imf::FLOAT, &picture.values<float>()[c], window, pixel_bytes,
                                               pixel_bytes * picture.shape()[1]));
  }
  input.setFrameBuffer(frame);
  input.readPixels(window.min.y, window.max.y);
}

// Only the RGBA interface rebuilds colour from subsampled chroma.
void ReadLuminanceChroma(std::string_view file, const Array& picture) {
  MemoryInput stream(file);
  Imf::RgbaInputFile input(stream, /*numThreads=*/0);
  const Imath::Box2i window = input.dataWindow();
  std::vector<Imf::Rgba> row(picture.shape()[1]);
  input.setFrameBuffer(row.data() - window.min.x, /*xStride=*/1, /*yStride=*/0);
  float* out = picture.values<float>().data();
  for (int y = window.min.y; y <= window.max.y; ++y) {
    input.readPixels(y);
    for (const Imf::Rgba& pixel : row) {
      const float values[] = {pixel.r, pixel.g, pixel.b, pixel.a};
      out = std::copy_n(values, picture.shape()[2], out);
    }
  }
}

// Colour under an alpha of zero stays as it is.
void Unpremultiply(const Array& picture) {
  const int64_t channels = picture.shape()[2];
  const std::span<float> values = picture.values<float>();
  for (int64_t pixel = 0; pixel < picture.size(); pixel += channels) {
    const float alpha = values[pixel + channels - 1];
    for (int64_t c = 0; alpha > 0 && c < channels - 1; ++c) values[pixel + c] /= alpha;
  }
}

absl::StatusOr<Signal> Read(std::string_view file) {
  int32_t magic_and_version[2] = {};
  file.copy(reinterpret_cast<char*>(magic_and_version), sizeof(magic_and_version));
  if (Imf::isMultiPart(magic_and_version[1])) return Invalid("the EXR file has several parts; send a single picture");
  if (Imf::isNonImage(magic_and_version[1])) return Invalid("the EXR file holds deep data; send a flat picture");

  MemoryInput stream(file);
  constexpr int kMaxTileSide = 4096;
  Imf::InputFile input("upload",
                       Imf::ContextInitializer()
                           .setInputStream(&stream)
                           .setErrorHandler(IgnoreError)
                           .setMaxTileSize(kMaxTileSide, kMaxTileSide),
                       /*numThreads=*/0);
  const Imf::Header& header = input.header();
  INR_ASSIGN_OR_RETURN(const std::vector<std::string> channels, ChooseChannels(header.channels()));
  const Imath::Box2i window = header.dataWindow();
  const int64_t width = int64_t{window.max.x} - window.min.x + 1;
  const int64_t height = int64_t{window.max.y} - window.min.y + 1;
  INR_RETURN_IF_ERROR(CheckPictureSize(width, height, std::ssize(channels)));

  Array picture(v1::ELEMENT_TYPE_FLOAT32, {height, width, std::ssize(channels)});
  if (header.channels().findChannel(channels[0]) != nullptr) {
    ReadChannels(input, channels, picture);
  } else {
    ReadLuminanceChroma(file, picture);
  }
  const bool has_alpha = EndsInAlpha(std::ssize(channels));
  if (has_alpha) Unpremultiply(picture);
  return MakePictureSignal(std::move(picture), has_alpha);
}

}  // namespace

absl::StatusOr<Signal> DecodeExr(std::string_view file) {
  try {
    return Read(file);
  } catch (const std::exception& error) {
    return Invalid("the EXR file is broken or truncated: ", Quoted(error.what()));
  }
}

}  // namespace inr
