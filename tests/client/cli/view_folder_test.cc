#include "client/cli/view_folder.h"

#include "gmock/gmock.h"

namespace inr::cli {
namespace {

using testing::ElementsAre;

std::vector<std::string> Stems(const std::vector<std::string>& names) {
  FrameNames frames;
  for (const std::string& name : names) frames.Add(name, static_cast<int>(names.size()));
  return frames.stems();
}

TEST(FrameNamesTest, AreTheFilesOwn) {
  EXPECT_THAT(Stems({"./test/r_0", "images/0001.JPG", "frame.001", "C:\\shots\\été.png", "", ""}),
              ElementsAre("r_0", "0001", "frame.001", "été", "0004", "0005"));
}

TEST(FrameNamesTest, StayInTheFolder) {
  EXPECT_THAT(Stems({"../../up.png", "/root.png", "..", "a/", ".hidden.png", "-rf \"x\"\n", std::string(300, 'x')}),
              ElementsAre("up", "root", "_.", "0003", "_hidden", "_rf__x__", std::string(100, 'x')));
}

TEST(FrameNamesTest, AreUnique) {
  EXPECT_THAT(Stems({"a.png", "a.jpg", "A.png", "a~1"}), ElementsAre("a", "a~1", "A~2", "a_1"));
  EXPECT_THAT(Stems({"train/r_0", "train/r_1", "test/r_0", "../r_8"}),
              ElementsAre("train_r_0", "train_r_1", "test_r_0", "_._r_8"));
}

}  // namespace
}  // namespace inr::cli
