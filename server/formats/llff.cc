#include "server/formats/llff.h"

#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/npy.h"

namespace inr {
namespace {

constexpr int64_t kColumns = 17;

// A 3 x 5 matrix whose columns are down, right, back, the position and (height, width, focal length); then two depths.
absl::Status ReadRow(std::span<const double> row, Frame& frame) {
  for (const size_t at : {0, 5, 10}) {
    for (const double number : {row[at + 1], -row[at], row[at + 2], row[at + 3]})
      frame.camera.add_camera_to_world(number);
  }
  const double height = row[4];
  const double width = row[9];
  if (!(width >= 1 && height >= 1 && width <= limits::kPictureSide && height <= limits::kPictureSide))
    return Invalid("width and height are ", width, " and ", height, ", but must be from 1 to ", limits::kPictureSide);
  frame.camera.set_width(static_cast<int>(std::lround(width)));
  frame.camera.set_height(static_cast<int>(std::lround(height)));
  frame.camera.set_fx(row[14]);
  frame.camera.set_fy(row[14]);
  frame.centred = {true, true};
  if (!(row[15] <= row[16] && row[16] > 0 && row[15] > -1e15 && row[16] < 1e15))
    return Invalid("the depths are ", row[15], " and ", row[16], ", but must be finite, in order, and end above 0");
  frame.depth_range = {static_cast<float>(row[15]), static_cast<float>(row[16])};
  return absl::OkStatus();
}

absl::Status ReadRows(const Archive& archive, std::string_view path, std::string_view file, Manifest& manifest) {
  INR_ASSIGN_OR_RETURN(const NpyFile npy, ParseNpy(file));
  if (npy.shape.size() != 2 || npy.shape[1] != kColumns || npy.shape[0] > limits::kArchiveEntries) {
    return Invalid("its shape is (", absl::StrJoin(npy.shape, ", "), "), but must be (N, ", kColumns,
                   ") with N at most ", limits::kArchiveEntries);
  }
  const FoundPicture folder = FindFolder(archive, JoinPath(manifest.root, "images"));
  std::vector<std::string> pictures = archive.List(folder.path);
  std::erase_if(pictures, [](const std::string& picture) { return !HasPictureExtension(picture); });
  if (!pictures.empty() && std::ssize(pictures) != npy.shape[0]) {
    return Invalid("it has ", npy.shape[0], " poses, but ", Quoted(folder.path), " has ", pictures.size(),
                   " pictures, and only their order tells which is which");
  }
  const std::vector<double> numbers = ReadNpyDoubles(npy);
  for (int64_t i = 0; i < npy.shape[0]; ++i) {
    Frame& frame = manifest.frames.emplace_back(Frame{.source = absl::StrCat(Quoted(path), ": row ", i)});
    INR_RETURN_IF_ERROR(
        Annotate(ReadRow(std::span(numbers).subspan(i * kColumns, kColumns), frame), absl::StrCat("row ", i)));
    frame.camera.set_name(absl::StrCat(absl::Dec(i, absl::kZeroPad4)));
    if (pictures.empty()) continue;
    frame.picture = {pictures[i], folder.reduction};
    frame.mask = FindPicture(archive, JoinPath(manifest.root, "masks"), FileNameOf(pictures[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Manifest> ReadLlff(const Archive& archive, std::string_view path, std::string_view file) {
  Manifest manifest = {.convention = "llff", .root = std::string(FolderOf(path))};
  INR_RETURN_IF_ERROR(Annotate(ReadRows(archive, path, file, manifest), Quoted(path)));
  return manifest;
}

}  // namespace inr
