#include "server/formats/manifest.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/colmap.h"
#include "server/formats/llff.h"
#include "server/formats/transforms.h"

namespace inr {
namespace {

constexpr size_t kMaxPoints = size_t{1} << 20;
constexpr size_t kMaxNameBytes = 1024;
constexpr int kMaxReduction = 32;
constexpr int kMaxTailFolders = 4;
// EXR is here to be refused by name, and not skipped as missing.
constexpr std::string_view kExtensions[] = {".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".exr"};

// In order of preference.
enum class Kind : uint8_t { kBlender, kTransforms, kColmap, kLlff, kOtherTransforms };

struct Candidate {
  std::string root;
  Kind kind;
  std::string path;

  auto Rank() const {
    const auto depth = root.empty() ? 0 : 1 + std::ranges::count(root, '/');
    // Of COLMAP's models, sparse comes before sparse/0, and that before sparse/1 and colmap/sparse/0.
    const size_t length = kind == Kind::kColmap ? path.size() : 0;
    return std::tuple(depth, std::string_view(root), kind, length, std::string_view(path));
  }
};

// Without its trailing colmap/sparse/0, or what it has of that.
std::string_view AboveModel(std::string_view folder) {
  if (FileNameOf(FolderOf(folder)) == "sparse") folder = FolderOf(folder);
  if (FileNameOf(folder) == "sparse") folder = FolderOf(folder);
  return FileNameOf(folder) == "colmap" ? FolderOf(folder) : folder;
}

std::optional<Candidate> AsCandidate(const Archive& archive, const std::string& path) {
  const std::string_view name = FileNameOf(path);
  const std::string folder(FolderOf(path));
  if (name == "transforms_train.json") return Candidate{folder, Kind::kBlender, path};
  if (name == "transforms.json") return Candidate{folder, Kind::kTransforms, path};
  if (name == "poses_bounds.npy") return Candidate{folder, Kind::kLlff, path};
  if (name.starts_with("transforms") && name.ends_with(".json")) return Candidate{folder, Kind::kOtherTransforms, path};
  if (name == "cameras.bin" || (name == "cameras.txt" && !archive.Has(JoinPath(folder, "cameras.bin"))))
    return Candidate{std::string(AboveModel(folder)), Kind::kColmap, path};
  return std::nullopt;
}

absl::StatusOr<Manifest> Read(const Archive& archive, const Candidate& candidate) {
  if (candidate.kind == Kind::kColmap) return ReadColmap(archive, candidate.root, candidate.path);
  if (candidate.kind == Kind::kLlff) return ReadLlff(archive, candidate.path, archive.Read(candidate.path));
  return ReadTransformsWithSplits(archive, candidate.path);
}

FoundPicture FindExactly(const Archive& archive, std::string_view path) {
  FoundPicture folder;
  for (const std::string_view part : absl::StrSplit(FolderOf(path), '/', absl::SkipEmpty())) {
    const FoundPicture next = FindFolder(archive, JoinPath(folder.path, part));
    if (!archive.HasFolder(next.path)) return {};
    folder = {next.path, std::max(folder.reduction, next.reduction)};
  }
  const std::string whole = JoinPath(folder.path, FileNameOf(path));
  if (auto found = archive.Find(whole)) return FoundPicture{*std::move(found), folder.reduction};
  for (const std::string& stem : {whole, HasPictureExtension(whole) ? whole.substr(0, whole.rfind('.')) : whole}) {
    for (const std::string_view extension : kExtensions) {
      if (auto found = archive.Find(absl::StrCat(stem, extension)))
        return FoundPicture{*std::move(found), folder.reduction};
    }
  }
  return {};
}

}  // namespace

void PointSample::Add(const std::array<double, 3>& point) {
  if (!std::ranges::all_of(point, [](double x) { return std::abs(x) < 1e15; }) || offered_++ % stride_ != 0) return;
  points_.push_back({static_cast<float>(point[0]), static_cast<float>(point[1]), static_cast<float>(point[2])});
  if (points_.size() < kMaxPoints) return;
  for (size_t i = 0; i < kMaxPoints / 2; ++i) points_[i] = points_[2 * i];
  points_.resize(kMaxPoints / 2);
  stride_ *= 2;
}

absl::Status Manifest::Add(Frame frame) {
  if (frames.size() == limits::kArchiveEntries) return Invalid("there are more than ", frames.size(), " frames");
  if (frame.camera.name().size() > kMaxNameBytes)
    return Invalid("the name ", Quoted(frame.camera.name()), " has more than ", kMaxNameBytes, " bytes");
  frames.push_back(std::move(frame));
  return absl::OkStatus();
}

absl::StatusOr<Manifest> ReadManifest(const Archive& archive) {
  std::vector<Candidate> candidates;
  for (const auto& [path, bytes] : archive.files()) {
    if (std::optional<Candidate> candidate = AsCandidate(archive, path)) candidates.push_back(*std::move(candidate));
  }
  if (candidates.empty()) {
    return Invalid("the archive has no cameras: it needs transforms.json, transforms_train.json, poses_bounds.npy, or ",
                   "COLMAP's cameras and images files");
  }
  std::ranges::sort(candidates, {}, &Candidate::Rank);
  const Candidate best = candidates.front();
  for (const Candidate& other : candidates) {
    if (other.root != best.root && get<0>(other.Rank()) == get<0>(best.Rank()))
      return Invalid("the archive has several scenes, in ", Quoted(best.root), " and ", Quoted(other.root),
                     "; send one");
  }
  std::erase_if(candidates, [&](const Candidate& other) { return other.root != best.root; });
  const auto repeats = std::ranges::unique(candidates, {}, &Candidate::kind);
  candidates.erase(repeats.begin(), repeats.end());

  const auto has_pictures = [](const Manifest& manifest) {
    return std::ranges::any_of(manifest.frames, [](const Frame& frame) { return !frame.picture.path.empty(); });
  };
  INR_ASSIGN_OR_RETURN(Manifest first, Read(archive, best));
  if (has_pictures(first)) return first;
  for (const Candidate& candidate : std::span(candidates).subspan(1)) {
    // Beside another convention, it is a split or a camera path and not the scene.
    if (candidate.kind == Kind::kOtherTransforms) break;
    if (absl::StatusOr<Manifest> other = Read(archive, candidate); other.ok() && has_pictures(*other)) return other;
  }
  return first;
}

FoundPicture FindFolder(const Archive& archive, const std::string& folder) {
  if (archive.HasFolder(folder)) return {folder};
  for (int reduction = 1; reduction <= kMaxReduction; ++reduction) {
    std::string reduced = absl::StrCat(folder, "_", reduction);
    if (archive.HasFolder(reduced)) return {std::move(reduced), reduction};
  }
  return {folder};
}

FoundPicture FindPicture(const Archive& archive, std::string_view folder, std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) return {};
  const std::string path = NormalPath(name);
  const bool absolute = path.starts_with('/') || (path.size() > 2 && path.substr(1, 2) == ":/");
  if (!absolute) {
    const std::string joined = JoinPath(folder, path);
    if (auto found = FindExactly(archive, joined)) return found;
    // A missing picture, which another of the same name must not stand in for.
    if (!FolderOf(path).empty() && archive.HasFolder(FindFolder(archive, std::string(FolderOf(joined))).path))
      return {};
  }
  // The first tail whose folder is there decides. A bare name is only tried for a path from outside the archive.
  std::string_view tail = path;
  for (size_t slash = 0; (slash = tail.find('/')) != tail.npos;) {
    tail.remove_prefix(slash + 1);
    if (std::ranges::count(tail, '/') > kMaxTailFolders) continue;
    const std::string joined = JoinPath(folder, tail);
    if (!FolderOf(tail).empty() && archive.HasFolder(FindFolder(archive, std::string(FolderOf(joined))).path))
      return FindExactly(archive, joined);
  }
  if (!absolute && !path.starts_with("../") && !FolderOf(path).empty()) return {};
  if (auto found = FindExactly(archive, JoinPath(folder, tail))) return found;
  return FindExactly(archive, JoinPath(JoinPath(folder, "images"), tail));
}

bool HasPictureExtension(std::string_view path) {
  return std::ranges::any_of(kExtensions, [&](std::string_view end) { return absl::EndsWithIgnoreCase(path, end); });
}

}  // namespace inr
