#include "client/cpp/camera_file.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <cstring>
#include <memory>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

#include "client/cpp/local_files.h"
#include "client/cpp/tar_writer.h"
#include "server/base/append_to.h"
#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr::client {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

// Leaves room for the request's other fields.
constexpr size_t kMaxBytes = limits::kMessageBytes - 4096;
// A picture's header is within this, with its thumbnails and its profile.
constexpr size_t kHeadBytes = size_t{1} << 20;

// Up to where the pixels start, without metadata but the start of the EXIF, which has the orientation.
std::string JpegHeader(std::string_view file) {
  constexpr size_t kExifBytes = 512;
  std::string header(file.substr(0, 2));
  for (file.remove_prefix(2); file.size() >= 4 && file[0] == '\xff';) {
    const auto byte = [&](int i) { return static_cast<uint8_t>(file[i]); };
    const uint8_t marker = byte(1);
    const std::string_view segment = file.substr(0, marker == 0xff ? 1 : 2 + 256 * byte(2) + byte(3));
    file.remove_prefix(segment.size());
    if (marker < 0xe0) header += segment;
    if (marker == 0xda) return header;
    if (marker == 0xe1 && segment.find("Exif") == 4) {
      const std::string_view kept = segment.substr(4, kExifBytes);
      header += {'\xff', '\xe1', static_cast<char>((kept.size() + 2) >> 8), static_cast<char>(kept.size() + 2)};
      header += kept;
    }
  }
  return "";
}

// The signature, IHDR, any palette, and the start of the pixels' chunk.
std::string PngHeader(std::string_view file) {
  constexpr size_t kFramingBytes = 12;
  std::string header(file.substr(0, 8));
  for (file.remove_prefix(header.size()); file.size() >= kFramingBytes;) {
    size_t length = 0;
    for (const char byte : file.substr(0, 4)) length = length << 8 | static_cast<uint8_t>(byte);
    const std::string_view chunk = file.substr(0, kFramingBytes + length);
    const std::string_view type = chunk.substr(4, 4);
    if (type == "IDAT") return header.append(chunk.substr(0, 8));
    if (type == "IHDR" || type == "PLTE" || type == "eXIf") header += chunk;
    file.remove_prefix(chunk.size());
  }
  return "";
}

// COLMAP's images.bin, with an empty list of observations for each image. A broken end is left for the server to name.
std::string BinaryPoses(std::string_view file) {
  constexpr size_t kPoseBytes = 64;
  constexpr size_t kObservationBytes = 24;
  std::string poses(file.substr(0, sizeof(uint64_t)));
  for (file.remove_prefix(poses.size());;) {
    const size_t name_end = file.find('\0', kPoseBytes);
    uint64_t count = 0;
    if (name_end == file.npos || file.size() - name_end <= sizeof(count)) return poses;
    std::memcpy(&count, &file[name_end + 1], sizeof(count));
    poses.append(file.substr(0, name_end + 1)).append(sizeof(count), '\0');
    file.remove_prefix(name_end + 1 + sizeof(count));
    if (count > file.size() / kObservationBytes) return poses;
    file.remove_prefix(count * kObservationBytes);
  }
}

// The same for images.txt, where a line of observations ends in a number and an image's line in a name.
std::string TextPoses(std::string_view file) {
  std::string poses;
  bool after_pose = false;
  for (std::string_view line : absl::StrSplit(file, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    double last = 0;
    if (after_pose && absl::SimpleAtod(line.substr(line.find_last_of(" \t") + 1), &last)) line = "";
    after_pose = !line.empty() && !line.starts_with('#');
    absl::StrAppend(&poses, line, "\n");
  }
  return poses;
}

// Takes a scene's files, and keeps what tells of its cameras.
class Packer {
 public:
  explicit Packer(ByteSink sink) : tar_(sink, TarWriter::Compression::kGzip) {}

  absl::Status Add(const std::string& name, absl::FunctionRef<absl::Status(ByteSink)> read) {
    const fs::path path(name);
    const SceneFile kind = KindOfSceneFile(path);
    if (kind != SceneFile::kCameras && kind != SceneFile::kPicture) return absl::OkStatus();
    std::string bytes;
    const absl::Status status = read([&](std::string_view piece) {
      bytes += piece;
      const bool enough = kind == SceneFile::kPicture && (bytes.size() >= kHeadBytes || !PictureHeader(bytes).empty());
      return enough ? absl::OutOfRangeError("") : absl::OkStatus();
    });
    if (!absl::IsOutOfRange(status)) INR_RETURN_IF_ERROR(status);
    if (path.filename() == "images.bin") bytes = BinaryPoses(bytes);
    if (path.filename() == "images.txt") bytes = TextPoses(bytes);
    if (kind == SceneFile::kPicture) bytes = PictureHeader(bytes);
    // Without its picture, a camera has the size that its file gives, or else the model's.
    if (kind == SceneFile::kPicture && bytes.empty()) return absl::OkStatus();
    return tar_.Add(name, std::ssize(bytes), [&](ByteSink entry) { return entry(bytes); });
  }

  absl::Status Finish() { return tar_.Finish(); }

 private:
  // Empty for other formats, and if the file ends too soon.
  static std::string PictureHeader(std::string_view file) {
    if (file.starts_with("\xff\xd8"sv)) return JpegHeader(file);
    return file.starts_with("\x89PNG"sv) ? PngHeader(file) : "";
  }

  TarWriter tar_;
};

absl::Status AddFolder(const fs::path& folder, Packer& packer) {
  INR_ASSIGN_OR_RETURN(const std::vector<std::string> names, SceneFilesIn(folder));
  for (const std::string& name : names)
    INR_RETURN_IF_ERROR(packer.Add(name, [&](ByteSink sink) { return ReadInPieces(folder / name, sink); }));
  return absl::OkStatus();
}

absl::Status AddArchive(const fs::path& path, Packer& packer) {
  constexpr size_t kPieceBytes = 1 << 16;
  // libarchive gives names in the thread's character set.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const absl::Cleanup restore = [previous = uselocale(utf8)] { uselocale(previous); };
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  const auto failure = [&] {
    return Invalid("cannot read ", Quoted(path.string()), ": ",
                   absl::NullSafeStringView(archive_error_string(reader.get())));
  };
  const auto read = [&](ByteSink sink) {
    char piece[kPieceBytes];
    while (const la_ssize_t count = archive_read_data(reader.get(), piece, sizeof(piece)))
      INR_RETURN_IF_ERROR(count < 0 ? failure() : sink({piece, static_cast<size_t>(count)}));
    return absl::OkStatus();
  };
  archive_read_support_format_zip(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_read_support_filter_gzip(reader.get());
  if (archive_read_open_filename(reader.get(), path.c_str(), kPieceBytes) != ARCHIVE_OK) return failure();
  for (archive_entry* entry = nullptr;;) {
    const int result = archive_read_next_header(reader.get(), &entry);
    if (result == ARCHIVE_EOF) return absl::OkStatus();
    if (result < ARCHIVE_WARN) return failure();
    const char* name = archive_entry_pathname(entry);
    if (name != nullptr && archive_entry_filetype(entry) == AE_IFREG) INR_RETURN_IF_ERROR(packer.Add(name, read));
  }
}

absl::Status Pack(const fs::path& path, ByteSink sink) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  // Either of COLMAP's two files stands for both.
  const bool in_model = !is_folder && KindOfSceneFile(path) == SceneFile::kCameras && fs::exists(path, ignored) &&
                        (path.extension() == ".bin" || path.extension() == ".txt");
  if (!is_folder && !in_model && !NamesArchive(path)) return ReadInPieces(path, sink);
  Packer packer(sink);
  INR_RETURN_IF_ERROR(is_folder  ? AddFolder(path, packer)
                      : in_model ? AddFolder(fs::absolute(path, ignored).parent_path(), packer)
                                 : AddArchive(path, packer));
  return packer.Finish();
}

}  // namespace

absl::StatusOr<std::string> CameraFileAt(const fs::path& path) {
  std::string file;
  INR_RETURN_IF_ERROR(Pack(path, [&](std::string_view bytes) {
    if (file.size() + bytes.size() <= kMaxBytes) return AppendTo(file)(bytes);
    return Invalid("the cameras in ", Quoted(path.string()),
                   " take more than the 4 MiB of a message; render them in parts");
  }));
  if (file.empty()) return Invalid(Quoted(path.string()), " is empty");
  return file;
}

}  // namespace inr::client
