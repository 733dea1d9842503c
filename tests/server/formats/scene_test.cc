#include "server/formats/scene.h"

#include <format>
#include <nlohmann/json.hpp>
#include <vips/vips8>

#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"

#include "server/formats/vips_runtime.h"
#include "tests/server/formats/pictures.h"
#include "tests/server/scenes/cameras.h"
#include "tests/support/archives.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using Json = nlohmann::json;
using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::IsEmpty;
using vips::VImage;

constexpr int kViews = 4;
constexpr int kWidth = 12;
constexpr int kHeight = 8;
constexpr double kFocal = 15;

auto Refuses(const std::string& cause) { return FailsWith(absl::StatusCode::kInvalidArgument, cause); }

// Far enough from the origin that float32 would show.
v1::Camera Truth(int view) {
  v1::Camera camera = Dome(kViews, kWidth, kHeight, kFocal)[view];
  camera.set_camera_to_world(3, camera.camera_to_world(3) + 1e6);
  return camera;
}

std::string Name(int view) { return absl::StrCat("images/", view, ".png"); }

// View i has the grey value 10 i.
Files Pictures(const std::string& folder = "images", int reduction = 1) {
  Files files;
  for (int i = 0; i < kViews; ++i)
    files[absl::StrCat(folder, "/", i, ".png")] = Flat(kWidth / reduction, kHeight / reduction, 10.0F * i / 255);
  return files;
}

Files With(Files files, const Files& more) {
  for (const auto& [path, content] : more) files[path] = content;
  return files;
}

Files Within(const std::string& folder, const Files& files) {
  Files moved;
  for (const auto& [path, content] : files) moved[folder + path] = content;
  return moved;
}

Json Transforms(Json top = {{"fl_x", kFocal}, {"w", kWidth}, {"h", kHeight}}) {
  for (int i = 0; i < kViews; ++i) {
    const auto m = Truth(i).camera_to_world();
    const Json matrix = {{m[0], m[1], m[2], m[3]}, {m[4], m[5], m[6], m[7]}, {m[8], m[9], m[10], m[11]}, {0, 0, 0, 1}};
    top["frames"].push_back({{"file_path", Name(i)}, {"transform_matrix", matrix}});
  }
  return top;
}

Json TransformsPlus(const Json& fields) {
  Json top = Transforms();
  top.update(fields);
  return top;
}

Files Nerfstudio(const Json& top = Transforms()) { return With(Pictures(), {{"transforms.json", top.dump(1)}}); }

Json Blender(const std::vector<int>& views) {
  Json top = {{"camera_angle_x", 2 * std::atan(kWidth / (2 * kFocal))}};
  for (const int i : views) {
    top["frames"].push_back(Transforms()["frames"][i]);
    top["frames"].back()["file_path"] = absl::StrCat("./images/", i);
  }
  return top;
}

Files Llff() {
  std::vector<double> rows;
  for (int i = 0; i < kViews; ++i) {
    const auto m = Truth(i).camera_to_world();
    for (int r = 0; r < 3; ++r)
      rows.insert(rows.end(), {-m[4 * r + 1], m[4 * r], m[4 * r + 2], m[4 * r + 3],
                               std::array<double, 3>{kHeight, kWidth, kFocal}[r]});
    rows.insert(rows.end(), {2.0 + i, 9});
  }
  return {{"poses_bounds.npy", Npy("'<f8'", "(4, 17)", rows)}};
}

template <typename... Values>
std::string Bytes(Values... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof(values)) + ...);
}

struct ColmapModel {
  int32_t id = 0;
  std::string name = "SIMPLE_PINHOLE";
  std::vector<double> parameters = {kFocal, kWidth / 2.0, kHeight / 2.0};
};

Files Colmap(bool binary, const ColmapModel& model = {}) {
  std::string cameras = binary ? Bytes(1L, 7, model.id, int64_t{kWidth}, int64_t{kHeight})
                               : absl::StrCat("# Cameras\n7 ", model.name, " ", kWidth, " ", kHeight);
  for (const double x : model.parameters) cameras += binary ? Bytes(x) : absl::StrCat(" ", x);
  std::string images = binary ? Bytes(int64_t{kViews}) : "# Images\n";
  for (int i = kViews - 1; i >= 0; --i) {
    const auto m = Truth(i).camera_to_world();
    // The rows of the world-to-camera rotation.
    const Vec3d r[] = {{m[0], m[4], m[8]}, {-m[1], -m[5], -m[9]}, {-m[2], -m[6], -m[10]}};
    const double w = std::sqrt(1 + r[0].x + r[1].y + r[2].z) / 2;
    const Vec3d q = Vec3d{r[2].y - r[1].z, r[0].z - r[2].x, r[1].x - r[0].y} * (0.25 / w);
    const Vec3d t = kernels::Matrix<double>{{r[0], r[1], r[2]}} * Vec3d{-m[3], -m[7], -m[11]};
    images += binary ? absl::StrCat(Bytes(i, w, q, t, 7), i, ".png", Bytes('\0', 1L, 1.5, 2.5, -1L))
                     : std::format("{} {} {} {} {} {} {} {} 7 {}.png\n{}\n", i, w, q.x, q.y, q.z, t.x, t.y, t.z, i,
                                   i % 2 == 0 ? "1.5 2.5 -1" : "");
  }
  const std::string points =
      binary ? Bytes(1L, 5L, 1.0, 2.0, 3.0, 'r', 'g', 'b', 0.5, 1L, 0, 0) : "5 1 2 3 9 9 9 0.5 0 0";
  const std::string end = binary ? ".bin" : ".txt";
  return {{"cameras" + end, cameras}, {"images" + end, images}, {"points3D" + end, points}};
}

Files ColmapScene(bool binary, const ColmapModel& model = {}) {
  return With(Pictures(), Within("sparse/0/", Colmap(binary, model)));
}

std::string Saved(const VImage& image, const char* suffix) {
  void* data = nullptr;
  size_t size = 0;
  image.write_to_buffer(suffix, &data, &size);
  std::string file(static_cast<const char*>(data), size);
  g_free(data);
  return file;
}

class SceneTest : public testing::Test {
 protected:
  SceneTest() { StartVips(); }

  absl::StatusOr<DecodedScene> Decode(const std::string& file, int downscale = 1) {
    return DecodeScene(file, {.downscale = downscale}, compute_);
  }
  absl::StatusOr<DecodedScene> Decode(const Files& files, int downscale = 1) {
    return Decode(Archived(files), downscale);
  }
  absl::StatusOr<DecodedScene> Survey(const Files& files) {
    return SurveyScene(Archived(files), [] { return absl::OkStatus(); }, compute_);
  }
  Signal Read(const Files& files, int downscale = 1) { return Must(Decode(files, downscale)).signal; }
  v1::Camera FirstCamera(const Files& files) { return Read(files).domain.scene().views(0).camera(); }

  // Each view's name, with a star if it is held out.
  std::string Split(const Files& files) {
    std::string text;
    const Signal signal = Read(files);
    for (const auto& view : signal.domain.scene().views())
      absl::StrAppend(&text, view.camera().name().substr(7, 1), view.held_out() ? "*" : "");
    return text;
  }

  // A scene whose one picture gives its size.
  static Files Single(const std::string& picture) {
    return {{"transforms.json", Blender({0}).dump()}, {Name(0), picture}};
  }

  ComputePool pool_{2};
  Compute compute_{&pool_, ComputePool::Priority::kTraining};
};

std::vector<float> Values(const Signal& signal, std::string_view name) {
  return Stored(signal.arrays.find(name)->second);
}

void ExpectSameRays(const v1::Camera& read, int view) {
  const kernels::Camera a = KernelCamera(read);
  const kernels::Camera b = KernelCamera(Truth(view));
  EXPECT_THAT(Numbers(a.position), IsNear(b.position, 1e-6));
  for (const auto [u, v] : {kernels::Point2{0, 0}, {1, 0.25F}}) {
    EXPECT_THAT(Numbers(a.to_world * a.Through(u * a.width, v * a.height)),
                IsNear((b.to_world * b.Through(u * kWidth, v * kHeight)).As<double>(), 1e-6));
  }
}

void ExpectTheScene(const absl::StatusOr<DecodedScene>& decoded, const std::string& convention, int reduction = 1) {
  ASSERT_THAT(decoded, IsOk());
  const v1::Scene& scene = decoded->signal.domain.scene();
  EXPECT_EQ(scene.convention(), convention);
  ASSERT_EQ(scene.views_size(), kViews);
  const std::vector<float> pixels = Values(decoded->signal, Signal::kPixels);
  const size_t values = 4 * kWidth * kHeight / (reduction * reduction);
  ASSERT_EQ(pixels.size(), kViews * values);
  for (int i = 0; i < kViews; ++i) {
    ExpectSameRays(scene.views(i).camera(), i);
    EXPECT_EQ(scene.views(i).camera().width(), kWidth / reduction);
    EXPECT_THAT(std::span(pixels).subspan(i * values, 4), ElementsAre(10 * i, 10 * i, 10 * i, 255));
  }
}

TEST_F(SceneTest, EveryConventionGivesTheSameRaysInEveryArchive) {
  const std::pair<const char*, Files> scenes[] = {
      {"blender", With(Pictures(), {{"transforms_train.json", Blender({2, 0, 1}).dump()},
                                    {"transforms_test.json", Blender({3}).dump()}})},
      {"transforms", Nerfstudio()},
      {"colmap", ColmapScene(true)},
      {"colmap", ColmapScene(false)},
      {"llff", With(Pictures(), Llff())}};
  const Files junk = {{"__MACOSX/a/transforms.json", "x"},
                      {"my scene/images/._0.png", "x"},
                      {".DS_Store", "x"},
                      {"my scene/images/Thumbs.db", "x"}};
  for (const auto& [convention, files] : scenes) {
    SCOPED_TRACE(convention);
    ExpectTheScene(Decode(Archived(Within("./", files))), convention);
    ExpectTheScene(Decode(Archived(files, ".tar.gz")), convention);
    ExpectTheScene(Decode(Archived(files, ".zip", "compression=store")), convention);
    const auto wrapped = Decode(Archived(With(Within("my scene/", files), junk), ".zip"));
    ExpectTheScene(wrapped, convention);
    EXPECT_EQ(wrapped->format, "zip");
    EXPECT_EQ(wrapped->signal.domain.scene().views(1).camera().name(), Name(1));
    ExpectTheScene(Decode(files, 2), convention, 2);

    Files reduced = With(files, With(Pictures("images_2", 2), Pictures("images_4", 4)));
    ExpectTheScene(Decode(reduced), convention);
    std::erase_if(reduced, [](const auto& file) { return file.first.starts_with("images/"); });
    ExpectTheScene(Decode(reduced), convention, 2);

    std::erase_if(reduced, [](const auto& file) { return file.first.ends_with(".png"); });
    const std::vector<v1::Camera> cameras = Must(ReadCameras(Archived(reduced), {24, 16}));
    ASSERT_EQ(cameras.size(), kViews);
    ExpectSameRays(cameras[3], 3);
    EXPECT_THAT(Decode(reduced), Refuses("none of the 4 frames"));
  }
}

TEST_F(SceneTest, DescribesItsDomainAndGeometry) {
  const Signal signal = Read(With(Pictures(), Llff()));
  EXPECT_THAT(signal.domain.size(), IsEmpty());
  EXPECT_EQ(signal.domain.channels(), 3);
  EXPECT_EQ(signal.domain.max_value(), 1);
  EXPECT_FALSE(signal.arrays.contains(Signal::kMask));
  EXPECT_THAT(Values(signal, Signal::kDepthRanges), ElementsAre(2, 9, 3, 9, 4, 9, 5, 9));
  for (const bool binary : {false, true}) {
    EXPECT_THAT(Values(Read(ColmapScene(binary)), Signal::kPoints), ElementsAre(1, 2, 3));
    const std::string ply = absl::StrCat(
        "ply\r\nformat ", binary ? "binary_little_endian" : "ascii",
        " 1.0\r\nelement vertex 1\r\nproperty uchar red\r\n",
        "property float x\r\nproperty float y\r\nproperty double z\r\nelement face 0\r\nproperty list uchar int v\r\n",
        "end_header\r\n", binary ? Bytes('r', 1.0F, 2.0F, 3.0) : "9 1 2 3");
    const Files files = Nerfstudio(TransformsPlus({{"ply_file_path", "p.ply"}}));
    EXPECT_FALSE(Read(files).arrays.contains(Signal::kPoints));
    EXPECT_THAT(Values(Read(With(files, {{"p.ply", ply}})), Signal::kPoints), ElementsAre(1, 2, 3));
    EXPECT_THAT(Decode(With(files, {{"p.ply", ply.substr(0, ply.size() - 1)}})), Refuses("\"p.ply\": vertex 0"));
  }
}

TEST_F(SceneTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* folder : {R"(.\\images\\)", "/home/me/capture/images/", R"(C:\\Users\\me\\images\\)", "/mnt/frames/",
                             "../capture/images/", "data/capture/images/", "IMAGES//", ""}) {
    SCOPED_TRACE(folder);
    for (const char* extension : {".PNG", ".jpg", ""}) {
      const std::string text =
          absl::StrReplaceAll(Transforms().dump(1), {{"images/", folder}, {".png", extension}, {"\n", "\r\n"}});
      ExpectTheScene(Decode(With(Pictures(), {{"transforms.json", "\xef\xbb\xbf" + text}})), "transforms");
    }
  }
  for (const char* folder : {"", "sparse/", "colmap/sparse/0/", "sparse/1/", "model/"}) {
    Files files = Within(folder, Colmap(false));
    for (auto& [path, text] : files) text = "\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n"}});
    ExpectTheScene(Decode(Within("a/", With(files, Pictures()))), "colmap");
  }
  Files terse = ColmapScene(false);
  absl::StrReplaceAll({{"\n\n", "\n"}, {"1.5 2.5 -1\n", ""}}, &terse["sparse/0/images.txt"]);
  ExpectTheScene(Decode(terse), "colmap");
  ExpectTheScene(Decode(With(Nerfstudio(), {{"a.png", Pictures()[Name(2)]}, {Name(2), "=>a.png"}})), "transforms");

  Json accented = Transforms();
  accented["frames"][3]["file_path"] = "images/été 3.png";
  const Signal signal = Read(With(Nerfstudio(accented), {{"images/été 3.png", Pictures()[Name(3)]}}));
  EXPECT_EQ(signal.domain.scene().views(3).camera().name(), "images/été 3.png");
}

TEST_F(SceneTest, PrefersTheConventionThatSaysMostAndHasPictures) {
  Files files = With(ColmapScene(true), Llff());
  ExpectTheScene(Decode(files), "colmap");
  ExpectTheScene(Decode(With(files, Nerfstudio())), "transforms");
  std::erase_if(files, [](const auto& file) { return file.first.starts_with("images/"); });
  for (const auto& [path, picture] : Pictures("images_2", 2))
    files[absl::StrReplaceAll(path, {{"/", "/image"}})] = picture;
  ExpectTheScene(Decode(files), "llff", 2);
  EXPECT_THAT(Decode(With(Within("a/", files), Within("b/", files))), Refuses("several scenes"));
}

TEST_F(SceneTest, ReadsEveryFormOfIntrinsics) {
  const double angle = 2 * std::atan(kHeight / (2 * kFocal));
  for (const Json& top : {Json{{"camera_angle_y", angle}}, Json{{"y_fov", angle * 180 / std::numbers::pi}, {"fl_y", 1}},
                          Json{{"fl_x", "15"}, {"camera_angle_x", 1}, {"k1", nullptr}},
                          Json{{"fl_y", 45}, {"cx", 18}, {"cy", 12}, {"w", 36.0}, {"h", 24.0}}}) {
    ExpectTheScene(Decode(Nerfstudio(Transforms(top))), "transforms");
  }
  ExpectTheScene(Decode(With(Pictures("images_2", 2), {{"transforms.json", Transforms({{"fl_x", kFocal}}).dump()}})),
                 "transforms", 2);

  Json top = TransformsPlus({{"k1", 0.1}, {"k3", 0.3}, {"p2", 0.02}});
  top["frames"][0].update({{"camera_angle_y", angle / 2}, {"cx", 5}, {"k1", 0.2}});
  v1::Camera camera = FirstCamera(Nerfstudio(top));
  EXPECT_DOUBLE_EQ(camera.fx(), kHeight / (2 * std::tan(angle / 4)));
  EXPECT_EQ(camera.cx(), 5);
  EXPECT_THAT(camera.radial(), ElementsAre(0.2, 0, 0.3));
  EXPECT_THAT(camera.tangential(), ElementsAre(0, 0.02));
  for (const Json& fields : {Json{{"is_fisheye", true}, {"k4", 0.4}},
                             Json{{"camera_model", "OPENCV_FISHEYE"}, {"distortion_params", {0, 0, 0, 0.4, 0, 0}}}}) {
    camera = FirstCamera(Nerfstudio(TransformsPlus(fields)));
    EXPECT_EQ(camera.lens(), v1::Camera::FISHEYE);
    EXPECT_THAT(camera.radial(), ElementsAre(0, 0, 0, 0.4));
  }
}

TEST_F(SceneTest, ReadsColmapsModels) {
  const struct {
    ColmapModel model;
    std::vector<double> fields;  // fx, fy, cx, cy, the radial terms and the tangential ones.
  } cases[] = {
      {{1, "PINHOLE", {1, 2, 3, 4}}, {1, 2, 3, 4}},
      {{2, "SIMPLE_RADIAL", {1, 2, 3, 4}}, {1, 1, 2, 3, 4}},
      {{3, "RADIAL", {1, 2, 3, 4, 5}}, {1, 1, 2, 3, 4, 5}},
      {{4, "OPENCV", {1, 2, 3, 4, 5, 6, 7, 8}}, {1, 2, 3, 4, 5, 6, 7, 8}},
      {{5, "OPENCV_FISHEYE", {1, 2, 3, 4, 5, 6, 7, 8}}, {1, 2, 3, 4, 5, 6, 7, 8}},
      {{6, "FULL_OPENCV", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}, {1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 7, 8}},
      {{8, "SIMPLE_RADIAL_FISHEYE", {1, 2, 3, 4}}, {1, 1, 2, 3, 4}},
      {{9, "RADIAL_FISHEYE", {1, 2, 3, 4, 5}}, {1, 1, 2, 3, 4, 5}},
      {{14, "SIMPLE_FISHEYE", {1, 2, 3}}, {1, 1, 2, 3}},
      {{15, "FISHEYE", {1, 2, 3, 4}}, {1, 2, 3, 4}},
  };
  for (const bool binary : {false, true}) {
    for (const auto& c : cases) {
      const v1::Camera camera = FirstCamera(ColmapScene(binary, c.model));
      std::vector<double> fields = {camera.fx(), camera.fy(), camera.cx(), camera.cy()};
      fields.insert(fields.end(), camera.radial().begin(), camera.radial().end());
      fields.insert(fields.end(), camera.tangential().begin(), camera.tangential().end());
      EXPECT_EQ(fields, c.fields) << c.model.name;
      EXPECT_EQ(camera.lens() == v1::Camera::FISHEYE, c.model.name.ends_with("FISHEYE"));
      EXPECT_EQ(camera.tangential().empty(), !c.model.name.ends_with("OPENCV"));
    }
    EXPECT_THAT(Decode(ColmapScene(binary, {7, "FOV", {1, 2, 3, 4, 5}})), Refuses("\"FOV\" is not supported"));
  }
}

TEST_F(SceneTest, HoldsOutTestViewsAndPutsThemLast) {
  Files files = With(Pictures(),
                     {{"transforms_train.json", Blender({3, 2}).dump()}, {"transforms_val.json", Blender({1}).dump()}});
  EXPECT_EQ(Split(files), "231*");
  EXPECT_EQ(Split(With(files, {{"transforms_test.json", Blender({0}).dump()}})), "230*");
  EXPECT_EQ(Split(With(files, {{"transforms_test.json", Blender({2}).dump()}})), "32*");
  EXPECT_EQ(Split(With(files, {{"transforms_test.json", Blender({2, 3}).dump()}})), "23");
  EXPECT_EQ(Split(With(Pictures(), {{"transforms_test.json", Blender({0}).dump()}})), "0");
  const auto lists = [&](const Json& fields) { return Split(Nerfstudio(TransformsPlus(fields))); };
  EXPECT_EQ(lists({{"test_filenames", {"./" + Name(0)}}, {"val_filenames", {Name(1)}}}), "230*");
  EXPECT_EQ(lists({{"train_filenames", {Name(3)}}, {"val_filenames", {Name(1)}}}), "31*");
}

TEST_F(SceneTest, SkipsAndNamesFramesWithNoPicture) {
  for (Files files : {Nerfstudio(), ColmapScene(true)}) {
    files.erase(Name(1));
    files = With(files, Pictures("images_2", 2));
    EXPECT_EQ(Split(files), "023");
    EXPECT_THAT(Read(files).domain.scene().missing(), ElementsAre(testing::EndsWith("1.png")));
  }
  Json top = Transforms();
  Json absent = top["frames"][0];
  absent["file_path"] = "other/0.png";
  top["frames"].insert(top["frames"].end(), 1002, absent);
  const v1::Scene scene = Read(Nerfstudio(top)).domain.scene();
  EXPECT_EQ(scene.views_size(), kViews);
  EXPECT_EQ(scene.missing(1000), "and 2 more");
}

TEST_F(SceneTest, ReducesPremultipliedColourOverExactAreas) {
  // Opaque red, clear green and half-clear blue become two pixels, each one and a half wide.
  const Files files = Single(Encoded(Layout(v1::View::PNG, 3, 1, 4), {1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0.6F}));
  EXPECT_THAT(Values(Read(files, 2), Signal::kPixels), ElementsAre(255, 0, 0, 170, 0, 0, 255, 102));
  EXPECT_THAT(Values(Read(files, 64), Signal::kPixels), ElementsAre(159, 0, 96, 136));
  EXPECT_TRUE(Read(files).domain.has_alpha());
  const Files column = Single(Encoded(Layout(v1::View::PNG, 1, 3, 1), {0, 0.6F, 1}));
  EXPECT_THAT(Values(Read(column, 2), Signal::kPixels), ElementsAre(51, 51, 51, 255, 221, 221, 221, 255));
  const Files faint = Single(Encoded(Layout(v1::View::PNG, 3, 1, 2), {1, 0, 1, 1 / 255.0F, 1, 0}));
  EXPECT_THAT(Values(Read(faint, 3), Signal::kPixels), ElementsAre(255, 255, 255, 1));
  EXPECT_FALSE(Read(Single(Encoded(Layout(v1::View::PNG, 1, 1, 4), {0, 0, 0, 1}))).domain.has_alpha());
}

TEST_F(SceneTest, OneDeepPictureMakesAllDeep) {
  const std::vector<float> grey(size_t{kWidth} * kHeight, 1000 / 65535.0F);
  const Signal signal = Read(With(
      Nerfstudio(), {{Name(0), Encoded(Layout(v1::View::TIFF, kWidth, kHeight, 1, v1::ELEMENT_TYPE_UINT16), grey)}}));
  EXPECT_EQ(signal.domain.element_type(), v1::ELEMENT_TYPE_UINT16);
  const std::vector<float> pixels = Values(signal, Signal::kPixels);
  EXPECT_THAT(std::span(pixels).subspan(4 * grey.size() - 4, 8),
              ElementsAre(1000, 1000, 1000, 65535, 2570, 2570, 2570, 65535));
}

TEST_F(SceneTest, KeepsAProfileThatAllPicturesShare) {
  const VImage image = VImage::black(kWidth, kHeight, VImage::option()->set("bands", 3));
  const std::string picture = Saved(image, ".jpg[profile=p3]");
  EXPECT_FALSE(Read(Single(picture)).domain.icc_profile().empty());
  EXPECT_THAT(Read(With(Nerfstudio(), {{Name(0), picture}})).domain.icc_profile(), IsEmpty());
}

TEST_F(SceneTest, AMaskedPixelStaysMaskedWhenReduced) {
  std::vector<float> keep(size_t{kWidth} * kHeight, 1 / 255.0F);
  keep[kWidth + 3] = 0;
  const std::string mask = Encoded(Layout(v1::View::PNG, kWidth, kHeight, 1), keep);
  for (float& value : keep) value = value == 0 ? 1 : 0;
  const std::string inverse = Encoded(Layout(v1::View::PNG, kWidth, kHeight, 1), keep);
  Json top = Transforms();
  top["frames"][1]["mask_path"] = "masks/m.png";
  std::vector<float> expected(kViews * keep.size() / 4, 255);
  expected[keep.size() / 4 + 1] = 0;
  for (const Files& files :
       {With(Nerfstudio(top), {{"masks/m.png", mask}}), With(ColmapScene(true), {{"masks/1.png.png", mask}}),
        With(Nerfstudio(), {{"images/dynamic_mask_1.png", inverse}})}) {
    EXPECT_THAT(Values(Read(files, 2), Signal::kMask), ElementsAreArray(expected));
  }
  EXPECT_THAT(Decode(With(Nerfstudio(top), {{"masks/m.png", Flat(6, 4, 1)}})), Refuses("m.png\": the mask is 6x4"));
  top["frames"][1]["mask_path"] = "/elsewhere/masks/1.png";
  EXPECT_THAT(Decode(Nerfstudio(top)), Refuses("frames[1]: mask_path"));
}

TEST_F(SceneTest, AppliesOrientationOnlyIfAPictureFitsNoOtherWay) {
  const auto oriented = [](int width, int height, int orientation) {
    const std::vector<float> noise = Noise(int64_t{width} * height);
    const std::string file = Encoded(Layout(v1::View::PNG, width, height, 1), noise);
    VImage image = VImage::new_from_buffer(file, "").copy();
    image.set(VIPS_META_ORIENTATION, orientation);
    return Saved(image, ".png");
  };
  const auto first_view = [&](const Files& pictures) {
    const std::vector<float> rgba = Values(Read(With(Nerfstudio(), pictures)), Signal::kPixels);
    std::vector<float> red(size_t{kWidth} * kHeight);
    for (size_t i = 0; i < red.size(); ++i) red[i] = rgba[4 * i];
    return red;
  };
  for (int orientation = 1; orientation <= 8; ++orientation) {
    EXPECT_EQ(first_view({{Name(0), oriented(kWidth, kHeight, orientation)}}),
              Stored(Decoded(oriented(kWidth, kHeight, 1)).values()));
    const std::string picture =
        orientation < 5 ? oriented(kWidth, kHeight, orientation) : oriented(kHeight, kWidth, orientation);
    EXPECT_EQ(first_view({{Name(0), picture}, {Name(1), oriented(kHeight, kWidth, 6)}}),
              Stored(Decoded(picture).values()));
  }
}

TEST_F(SceneTest, FaultsNameTheirFileAndField) {
  const auto frame = [](const Json& fields) {
    Json top = Transforms();
    top["frames"][2].update(fields);
    return Nerfstudio(top);
  };
  const auto picture = [](const std::string& file) { return With(Nerfstudio(), {{Name(2), file}}); };
  const auto text_model = [](const std::string& name, const std::string& text) {
    return With(ColmapScene(false), {{"sparse/0/" + name, text}});
  };
  const std::pair<const char*, Files> cases[] = {
      {"has no cameras", Pictures()},
      {"\"transforms.json\": it is not valid JSON", {{"transforms.json", "{\"frames\": [\xff"}}},
      {"too deeply nested", {{"transforms.json", std::string(100000, '[')}}},
      {"frames must be a list", {{"transforms.json", "[]"}}},
      {"has no frames", {{"transforms.json", R"({"frames": []})"}}},
      {"frames[0]: there is no focal length", Nerfstudio(Transforms(Json::object()))},
      {"frames[2]: transform_matrix is missing", frame({{"transform_matrix", nullptr}})},
      {"frames[2]: transform_matrix must have", frame({{"transform_matrix", {1, 2, 3}}})},
      {"frames[2]: camera_to_world is not a rotation", frame({{"transform_matrix", std::vector(12, 1)}})},
      {"frames[2]: file_path is missing", frame({{"file_path", nullptr}})},
      {"frames[2]: file_path must be a string", frame({{"file_path", 3}})},
      {"frames[2]: fl_x must be a number", frame({{"fl_x", "wide"}})},
      {"frames[2]: camera_angle_x is 40", frame({{"camera_angle_x", 40}})},
      {"frames[2]: w and h", frame({{"w", 1e12}})},
      {"frames[2]: k4 is 0.1", frame({{"k4", 0.1}})},
      {"frames[2]: camera_model \"EQUIRECTANGULAR\"", frame({{"camera_model", "EQUIRECTANGULAR"}})},
      {"frames[2]: latlong", frame({{"latlong", true}})},
      {"test_filenames has \"x\"", Nerfstudio(TransformsPlus({{"test_filenames", {"x"}}}))},
      {"2.png\" is 8x12 pixels", picture(Flat(kHeight, kWidth, 0))},
      {"2.png\" is 11x8 pixels", picture(Flat(kWidth - 1, kHeight, 0))},
      {"2.png\" is 6x4 pixels", picture(Flat(6, 4, 0))},
      {"2.png\" is 24x16 pixels", picture(Flat(24, 16, 0))},
      {"2.png\": the file is not a PNG", picture("")},
      {"2.png\": EXR holds floats", picture(Flat(kWidth, kHeight, 0, v1::View::EXR))},
      {"2.png\": its samples are float",
       picture(Saved(VImage::black(kWidth, kHeight).cast(VIPS_FORMAT_FLOAT), ".tif"))},
      {"cameras.txt\": line 2: a field is missing", text_model("cameras.txt", "\n7 PINHOLE 12 8 15 6 4")},
      {"cameras.txt\": line 1: PINHOLE has only 4", text_model("cameras.txt", "7 PINHOLE 12 8 15 15 6 4 0.1")},
      {"images.txt\": line 1: camera 8", text_model("images.txt", "1 1 0 0 0 0 0 0 8 0.png")},
      {"images.txt\": line 1: the quaternion", text_model("images.txt", "1 0 0 0 0 0 0 0 7 0.png")},
      {"images.bin\" is not in the archive", {{"cameras.bin", Colmap(true)["cameras.bin"]}}},
      {"it has 4 poses, but \"images\" has 5", With(With(Pictures(), Llff()), {{Name(4), ""}})},
      {"its shape is (1, 2)", {{"poses_bounds.npy", Npy<double>("'<f8'", "(1, 2)", {1, 2})}}},
      {"leads out of the archive", With(Nerfstudio(), {{"../x", ""}})},
      {"leads out of the archive", With(Nerfstudio(), {{"/x", ""}})},
      {"2.png\": it is a link", picture("->0.png")},
      {"twice", With(Nerfstudio(), {{"./" + Name(0), ""}})},
  };
  for (const auto& [named, files] : cases) EXPECT_THAT(Decode(files), Refuses(named));
}

TEST_F(SceneTest, RefusesWhatIsCutShort) {
  for (const auto& [name, whole] : Colmap(true)) {
    for (size_t size = 1; size < whole.size(); size += 5) {
      EXPECT_THAT(Decode(With(ColmapScene(true), {{"sparse/0/" + name, whole.substr(0, size)}})),
                  Refuses(name + "\" is truncated"));
    }
  }
  for (const auto format : {v1::View::PNG, v1::View::JPEG, v1::View::WEBP, v1::View::TIFF}) {
    const std::string whole = Encoded(Layout(format, 600, 40, 3), Noise(600L * 40 * 3));
    const Files cut = Single(whole.substr(0, whole.size() * 9 / 10));
    EXPECT_THAT(Survey(Single(whole)), IsOk());
    EXPECT_THAT(Survey(cut), Refuses("0.png\": the ")) << format;
    EXPECT_THAT(Decode(cut), Refuses("broken or truncated")) << format;
  }
  for (const char* extension : {".tar", ".tar.gz", ".zip"}) {
    const std::string whole = Archived(Nerfstudio(), extension);
    EXPECT_THAT(Decode(whole.substr(0, whole.size() / 2 + 7)), Refuses("broken or truncated")) << extension;
  }
}

TEST_F(SceneTest, ASurveyHasFullSizeCamerasAndALayout) {
  const Files large = With(Nerfstudio(Transforms({{"fl_x", 900}})), {{Name(1), Flat(1201, 803, 1, v1::View::JPEG)}});
  const Signal signal = Must(Survey(large)).signal;
  EXPECT_THAT(signal.arrays, IsEmpty());
  EXPECT_EQ(signal.domain.scene().views(1).camera().width(), 1201);
  EXPECT_EQ(signal.domain.scene().layout().space(), v1::SceneLayout::UNBOUNDED);
  EXPECT_THAT(SurveyScene(
                  Archived(large), [] { return absl::CancelledError(); }, compute_),
              FailsWith(absl::StatusCode::kCancelled));
}

TEST_F(SceneTest, RefusesTooManyViewsOrPixelsBeforeDecoding) {
  // Only the header is whole.
  const std::string header = Saved(VImage::black(4000, 3000), ".jpg").substr(0, 2000);
  const auto repeated = [](int count, const std::string& picture) {
    Json top = Blender({0});
    top["frames"].insert(top["frames"].end(), count - 1, Json(top["frames"][0]));
    return Files{{"transforms.json", top.dump()}, {Name(0), picture}};
  };
  EXPECT_THAT(Decode(repeated(300, header)),
              Refuses("13732 MiB, and the limit is 4096 MiB; reduce them with --set downscale=2"));
  EXPECT_THAT(Decode(repeated(4097, header)), Refuses("4097 views"));
}

TEST(ReadCamerasTest, ReadsBareFilesInTheirOwnOrder) {
  std::vector<v1::Camera> cameras = Must(ReadCameras(Blender({2, 0}).dump(), {24, 16}));
  ASSERT_EQ(cameras.size(), 2);
  ExpectSameRays(cameras[0], 2);
  EXPECT_EQ(cameras[0].name(), "images/2");
  EXPECT_EQ(cameras[0].width(), 24);
  EXPECT_THAT(ReadCameras(Blender({0}).dump(), {}), Refuses("frames[0]: neither w and h nor a picture"));

  cameras = Must(ReadCameras(Llff().begin()->second, {24, 16}));
  ExpectSameRays(cameras[1], 1);
  EXPECT_EQ(cameras[1].name(), "0001");
  EXPECT_EQ(cameras[1].width(), kWidth);

  const Files some = {{"transforms_test.json", Blender({0, 1}).dump()}, {Name(1), Flat(6, 4, 0)}};
  EXPECT_THAT(Must(ReadCameras(Archived(some), {24, 16})), Each(testing::Property(&v1::Camera::width, 6)));
}

}  // namespace
}  // namespace inr
