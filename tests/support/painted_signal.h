// Pictures with known values everywhere, and fits of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/base/signal.h"
#include "server/serving/model.h"
#include "server/training/fit.h"
#include "server/training/plan.h"
#include "tests/support/status_testing.h"
#include "tests/support/test_device.h"

namespace inr {

// A channel's value at a position from 0 to 1.
using Painter = std::function<double(double x, double y, int channel)>;

// A few cycles across the picture, differently in each channel.
inline double Waves(double x, double y, int channel) {
  return 0.5 + 0.25 * std::sin(17 * x + 5 * y + channel) + 0.2 * std::cos(11 * y - 3 * x * channel);
}

inline Signal Paint(int64_t width, int64_t height, int channels, const Painter& painter = Waves,
                    v1::ElementType type = v1::ELEMENT_TYPE_FLOAT32) {
  const Array pixels(type, {height, width, channels});
  pixels.Visit([&](auto values) {
    for (int64_t i = 0; i < pixels.size(); ++i) {
      const int64_t row = i / channels / width;
      const int64_t column = i / channels % width;
      const double value = painter((column + 0.5) / width, (row + 0.5) / height, i % channels);
      values[i] = type == v1::ELEMENT_TYPE_FLOAT32 ? value : std::round(value * FullScale(type));
    }
  });
  return PictureSignal(pixels, /*has_alpha=*/channels % 2 == 0);
}

inline v1::FitOptions Options(const std::string& architecture,
                              const std::map<std::string, std::string>& settings = {}) {
  v1::FitOptions options;
  options.set_architecture(architecture);
  options.mutable_settings()->insert(settings.begin(), settings.end());
  return options;
}

// Those that fit pictures.
inline std::vector<v1::Architecture> PictureArchitectures() {
  std::vector<v1::Architecture> architectures = ListArchitectures();
  std::erase_if(architectures, [](const v1::Architecture& architecture) { return architecture.options().empty(); });
  return architectures;
}

inline auto AppendTo(std::string& file) {
  return [&file](std::string_view bytes) {
    file.append(bytes);
    return absl::OkStatus();
  };
}

// Trains to the end, and returns the model file.
inline std::string FinishFit(Fit& fit) {
  std::string file;
  ABSL_CHECK_OK(fit.Advance(absl::InfiniteDuration()));
  Must(fit.Finish(AppendTo(file)));
  return file;
}

inline std::string FitToFile(const Signal& signal, const v1::FitOptions& options = {},
                             const Device& device = TestDevice()) {
  return FinishFit(*Must(Fit::Create(Must(PlanFit(options, signal.domain)), {signal}, "", device)));
}

inline std::shared_ptr<const Model> FitToModel(const Signal& signal, const v1::FitOptions& options = {}) {
  return Must(Model::Load(FitToFile(signal, options), TestDevice()));
}

}  // namespace inr
