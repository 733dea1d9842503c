#include "client/cpp/local_files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "client/cpp/tar_writer.h"
#include "server/base/append_to.h"
#include "server/base/status.h"

namespace inr::client {
namespace {

namespace fs = std::filesystem;

absl::Status CannotRead(const fs::path& path, int error = errno) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", Quoted(path.string())));
}

bool IsAmong(const fs::path& part, std::initializer_list<std::string_view> known) {
  return std::ranges::count(known, absl::AsciiStrToLower(part.string())) > 0;
}

bool IsManifest(const fs::path& path) {
  return path.filename().string().starts_with("transforms") && path.extension() == ".json";
}

// `above` are the real paths of the folders that lead to `folder`.
absl::Status Collect(const fs::path& root, const fs::path& folder, std::vector<fs::path> above,
                     std::vector<std::string>& names) {
  constexpr size_t kMaxFiles = 1 << 18;
  std::error_code error;
  const fs::path real = fs::canonical(root / folder, error);
  const auto leads_back = [&](const fs::path& passed) { return std::ranges::mismatch(real, passed).in1 == real.end(); };
  if (!error && std::ranges::any_of(above, leads_back)) return absl::OkStatus();
  above.push_back(real);
  for (fs::directory_iterator entry(root / folder, error); !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (name.string().starts_with('.')) continue;
    std::error_code broken_link;
    if (entry->is_directory(broken_link)) INR_RETURN_IF_ERROR(Collect(root, folder / name, above, names));
    if (entry->is_regular_file(broken_link) && KindOfSceneFile(name) != SceneFile::kOther)
      names.push_back((folder / name).generic_string());
    if (names.size() > kMaxFiles) return Invalid(Quoted(root.string()), " holds over ", kMaxFiles, " files");
  }
  return error ? CannotRead(root / folder, error.value()) : absl::OkStatus();
}

absl::Status WriteTar(const fs::path& folder, const std::vector<std::string>& names, ByteSink sink) {
  TarWriter tar(sink, TarWriter::Compression::kNone);
  for (const std::string& name : names) {
    std::error_code error;
    const uintmax_t size_bytes = fs::file_size(folder / name, error);
    if (error) return CannotRead(folder / name, error.value());
    INR_RETURN_IF_ERROR(tar.Add(name, size_bytes, [&](ByteSink entry) { return ReadInPieces(folder / name, entry); }));
  }
  return tar.Finish();
}

}  // namespace

absl::Status ReadInPieces(const fs::path& path, ByteSink sink) {
  std::FILE* stream = std::fopen(path.c_str(), "rb");
  if (stream == nullptr) return CannotRead(path);
  const absl::Cleanup close = [stream] { std::fclose(stream); };
  char piece[1 << 16];
  while (const size_t count = std::fread(piece, 1, sizeof(piece), stream)) INR_RETURN_IF_ERROR(sink({piece, count}));
  return std::ferror(stream) == 0 ? absl::OkStatus() : CannotRead(path);
}

SceneFile KindOfSceneFile(const fs::path& path) {
  const fs::path name = path.filename();
  if (IsAmong(path.extension(), {".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".exr"}))
    return SceneFile::kPicture;
  if (path.extension() == ".ply" || IsAmong(name, {"points3d.bin", "points3d.txt"})) return SceneFile::kPoints;
  const bool of_colmap = IsAmong(name, {"cameras.bin", "images.bin", "cameras.txt", "images.txt"});
  return of_colmap || IsManifest(name) || name == "poses_bounds.npy" ? SceneFile::kCameras : SceneFile::kOther;
}

bool NamesArchive(const fs::path& path) {
  return IsAmong(path.extension(), {".zip", ".tar", ".tgz"}) || IsAmong(path.stem().extension(), {".tar"});
}

bool NamesScene(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || IsManifest(path) || NamesArchive(path);
}

absl::StatusOr<std::vector<std::string>> SceneFilesIn(const fs::path& folder) {
  std::vector<std::string> names;
  INR_RETURN_IF_ERROR(Collect(folder, "", {}, names));
  if (std::ranges::count(names, SceneFile::kCameras, KindOfSceneFile) == 0) {
    return Invalid("the folder ", Quoted(folder.string()),
                   " has no cameras: it needs a transforms*.json, a poses_bounds.npy or a COLMAP model");
  }
  std::ranges::sort(names);
  // A PLY file is more often a large result than a scene's points, so it goes only if a manifest mentions it.
  std::string manifests;
  for (const std::string& name : names) {
    if (IsManifest(name)) INR_RETURN_IF_ERROR(ReadInPieces(folder / name, AppendTo(manifests)));
  }
  std::erase_if(names, [&](const fs::path& name) {
    return name.extension() == ".ply" && !absl::StrContains(manifests, name.filename().string());
  });
  return names;
}

absl::StatusOr<Content> ContentAt(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) return CannotRead(path, error.value());
  if (fs::is_directory(status) || IsManifest(path)) {
    const fs::path folder = fs::is_directory(status) ? path : path.has_parent_path() ? path.parent_path() : ".";
    INR_ASSIGN_OR_RETURN(std::vector<std::string> names, SceneFilesIn(folder));
    return Content([folder, names = std::move(names)](ByteSink sink) { return WriteTar(folder, names, sink); });
  }
  if (fs::is_regular_file(status)) return Content([path](ByteSink sink) { return ReadInPieces(path, sink); });
  auto bytes = std::make_shared<std::string>();
  INR_RETURN_IF_ERROR(ReadInPieces(path, AppendTo(*bytes)));
  return Content([bytes](ByteSink sink) { return sink(*bytes); });
}

}  // namespace inr::client
