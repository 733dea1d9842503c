#include "server/serving/model_file.h"

#include <cmath>
#include <functional>
#include <random>
#include <string>

#include "gmock/gmock.h"

#include "server/serving/packing.h"
#include "server/tensors/safetensors.h"
#include "tests/support/painted_signal.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// Pruned and quantised.
const std::string& SmallFile() {
  static const std::string file = [] {
    v1::FitOptions options;
    options.set_max_parameters(300);
    return FitToFile(Paint(21, 15, 3, Waves, v1::ELEMENT_TYPE_UINT8), options);
  }();
  return file;
}

// Loads the file after `change`, with a checksum that fits.
absl::Status LoadChanged(const std::function<void(ModelFile&)>& change) {
  ModelFile file = Must(ReadModelFile(SmallFile()));
  for (auto& [name, tensor] : file.packed) tensor = tensor.clone();
  change(file);
  file.description.set_parameter_count(CountElements(file.packed));
  std::string bytes;
  ABSL_CHECK_OK(WriteModelFile(file, AppendTo(bytes)));
  return Model::Load(bytes, TestDevice()).status();
}

std::string Container(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + std::string(data_bytes, '\0');
}

TEST(ModelFileTest, RefusesContentsThatDoNotFitTheArchitecture) {
  ASSERT_THAT(LoadChanged([](ModelFile&) {}), IsOk());
  const auto grid = [](ModelFile& file) {
    return file.description.mutable_options()->mutable_encoding()->mutable_grid();
  };
  const std::pair<std::function<void(ModelFile&)>, const char*> cases[] = {
      {[](ModelFile& f) { f.packed.erase("layer.0.bias"); }, "layer.0.bias: it is missing"},
      {[](ModelFile& f) { f.packed["extra"] = f.packed["layer.0.bias"]; }, "\"extra\" does not belong"},
      {[](ModelFile& f) { f.packed["layer.0.bias"] = f.packed["layer.0.weight"]; }, "its shape is"},
      {[](ModelFile& f) { f.packed["layer.0.bias"].fill_(NAN); }, "not finite"},
      {[](ModelFile& f) { f.packed["grid.0.mask"].fill_(-1); }, "its mask"},
      {[](ModelFile& f) { f.packed["grid.0.mask"].zero_(); }, "its shape is"},
      {[](ModelFile& f) { f.packed.erase("grid.0.scale"); }, "a scale per column"},
      {[&](ModelFile& f) { grid(f)->set_features(9); }, "option features is 9"},
      {[&](ModelFile& f) { grid(f)->clear_growth(); }, "option growth is missing"},
      {[&](ModelFile& f) { grid(f)->set_finest_resolution(200'000); }, "the limit is"},
      {[](ModelFile& f) { f.description.mutable_options()->clear_network(); }, "no network"},
      {[](ModelFile& f) { f.description.mutable_domain()->set_size(1, 0); }, "its domain"},
      {[](ModelFile& f) { f.description.mutable_domain()->set_has_alpha(true); }, "alpha among 3"},
      {[](ModelFile& f) { f.description.mutable_domain()->set_knee(-1); }, "knee is -1"},
      {[](ModelFile& f) { f.description.mutable_domain()->set_max_value(NAN); }, "its domain"},
  };
  for (const auto& [change, message] : cases) EXPECT_THAT(LoadChanged(change), FailsWith(kInvalid, message));
}

TEST(ModelFileTest, RefusesANewerVersion) {
  TensorFile file = Must(ReadSafetensors(SmallFile()));
  file.metadata["inr.version"] = "2";
  std::string bytes;
  ASSERT_THAT(WriteSafetensors(file, AppendTo(bytes)), IsOk());
  EXPECT_THAT(Model::Load(bytes, TestDevice()), FailsWith(kInvalid, "format version is \"2\""));
}

TEST(ModelFileTest, DamageIsRefusedOrHarmless) {
  const auto answer = [](const Model& model) {
    std::vector<float> values(3);
    ABSL_CHECK_OK(model.Query(std::vector<float>{0.3, 0.6}, values));
    return values;
  };
  const std::vector<float> expected = answer(*Must(Model::Load(SmallFile(), TestDevice())));
  std::seed_seq seed = {1};
  std::mt19937 random(seed);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string file = SmallFile();
    const size_t at = random() % file.size();
    file[at] = static_cast<char>(file[at] ^ (1 << random() % 8));
    if (trial % 10 == 0) file.resize(at);
    if (const auto model = Model::Load(file, TestDevice()); model.ok()) {
      EXPECT_EQ(answer(**model), expected) << "byte " << at;
    } else {
      EXPECT_THAT(model, FailsWith(kInvalid)) << "byte " << at;
    }
  }
}

TEST(SafetensorsTest, NamesWhatIsWrong) {
  const auto read = [](const std::string& tensors, size_t data_bytes) {
    return ReadSafetensors(Container(tensors, data_bytes)).status();
  };
  const std::string a = R"("a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  EXPECT_THAT(read("{" + a + "}", 8), IsOk());
  EXPECT_THAT(read("{" + a + "}", 7), FailsWith(kInvalid, "ends before"));
  EXPECT_THAT(read("{" + a + "}", 9), FailsWith(kInvalid, "1 bytes after"));
  EXPECT_THAT(read("{" + a + R"(,"b":{"dtype":"I8","shape":[4],"data_offsets":[6,10]}})", 12),
              FailsWith(kInvalid, "overlap"));
  EXPECT_THAT(read(R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})", 0),
              FailsWith(kInvalid, "do not match"));
  EXPECT_THAT(read(R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[4,0]}})", 4),
              FailsWith(kInvalid, "shape holds"));
  EXPECT_THAT(read(R"({"a":{"dtype":"C64","shape":[],"data_offsets":[0,8]}})", 8), FailsWith(kInvalid, "\"C64\""));
  EXPECT_THAT(read(std::string(100'000, '['), 0), FailsWith(kInvalid, "JSON header"));
}

TEST(PackingTest, KeepsTheWeightiestEntriesAtEachPrecision) {
  const std::pair<v1::TrainingOptions::Precision, double> precisions[] = {{v1::TrainingOptions::FLOAT32, 0},
                                                                          {v1::TrainingOptions::FLOAT16, 0x1p-11},
                                                                          {v1::TrainingOptions::INT8, 1.0 / 127}};
  for (const auto& [precision, tolerance] : precisions) {
    Parameters parameters;
    Parameter& fine = parameters.Declare({"fine", {333, 3}, Uniform(1), Parameter::Group::kGrid, 1});
    Parameter& coarse = parameters.Declare({"coarse", {100, 2}, Uniform(1), Parameter::Group::kGrid, 2});
    parameters.Initialize(0);
    const at::Tensor fine_before = fine.value.detach(), coarse_before = coarse.value.detach();
    const auto is_kept = [](const at::Tensor& value, double importance) { return value.abs() * importance > 0.8; };
    v1::TrainingOptions options;
    options.set_grid_precision(precision);
    options.set_kept_entries((is_kept(fine_before, 1).sum() + is_kept(coarse_before, 2).sum()).item<int64_t>());

    const NamedTensors packed = Must(Pack(parameters, options));
    EXPECT_EQ(CountElements(packed), MaxPackedCount(parameters, options));
    ASSERT_THAT(Unpack(packed, parameters), IsOk());
    EXPECT_TRUE(Close(fine.value, fine_before * is_kept(fine_before, 1), tolerance));
    EXPECT_TRUE(Close(coarse.value, coarse_before * is_kept(coarse_before, 2), tolerance));
  }
}

}  // namespace
}  // namespace inr
