#include "server/formats/exr_encoder.h"

#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "Iex.h"
#include "ImfChannelList.h"
#include "ImfFrameBuffer.h"
#include "ImfHeader.h"
#include "ImfIO.h"
#include "ImfOutputFile.h"

#include "server/base/status.h"
#include "server/formats/row_bands.h"
#include "server/formats/spool_file.h"

namespace inr {
namespace {

class StreamOutput : public Imf::OStream {
 public:
  explicit StreamOutput(std::FILE* stream) : Imf::OStream("temporary file"), stream_(stream) {}

  void write(const char bytes[], int count) override {
    if (std::fwrite(bytes, count, 1, stream_) != 1 && count > 0) Iex::throwErrnoExc();
  }
  uint64_t tellp() override { return std::ftell(stream_); }
  void seekp(uint64_t position) override {
    if (std::fseek(stream_, position, SEEK_SET) != 0) Iex::throwErrnoExc();
  }

 private:
  std::FILE* stream_;
};

void Premultiply(std::span<float> values, size_t channels) {
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    for (size_t c = 0; c < channels - 1; ++c) values[pixel + c] *= values[pixel + channels - 1];
  }
}

absl::Status Write(const PictureLayout& layout, RowSource rows, std::FILE* file) {
  constexpr std::string_view kChannelLetters[] = {"Y", "YA", "RGB", "RGBA"};
  const std::string_view letters = kChannelLetters[layout.domain.channels() - 1];
  Imf::Header header(layout.width, layout.height);
  header.compression() = Imf::ZIP_COMPRESSION;
  header.zipCompressionLevel() = 1;
  for (const char letter : letters) header.channels().insert(std::string(1, letter), Imf::Channel(Imf::FLOAT));

  StreamOutput stream(file);
  Imf::OutputFile output(stream, header, /*numThreads=*/0);
  RowBands bands(layout, rows);
  return bands.ForEach([&](int64_t first_row, std::span<float> values) {
    if (layout.domain.has_alpha()) Premultiply(values, letters.size());
    const int64_t row_count = std::ssize(values) / bands.row_values();
    Imf::FrameBuffer frame;
    for (size_t c = 0; c < letters.size(); ++c) {
      frame.insert(std::string(1, letters[c]),
                   Imf::Slice::Make(Imf::FLOAT, &values[c], Imath::V2i(0, first_row), layout.width, row_count,
                                    letters.size() * sizeof(float), bands.row_values() * sizeof(float)));
    }
    output.setFrameBuffer(frame);
    output.writePixels(row_count);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status EncodeExr(const PictureLayout& layout, RowSource rows, ByteSink sink) {
  INR_ASSIGN_OR_RETURN(const SpoolFile spool, SpoolFile::Create());
  INR_RETURN_IF_ERROR(Write(layout, rows, spool.stream()));
  return spool.CopyTo(sink);
}

}  // namespace inr
