#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"
#include "server/training/recipes.h"

namespace inr {

void CompleteSiren(const v1::Domain& domain, v1::FitOptions& options) {
  v1::SirenOptions& siren = *options.mutable_network()->mutable_siren();
  v1::NetworkOptions& network = *options.mutable_network();
  v1::TrainingOptions& training = *options.mutable_training();
  INR_DEFAULT(network, hidden_layers, 4);
  INR_DEFAULT(siren, omega, 30);
  // The paper's 30 suits about 100 pixels. The first layer's frequencies must follow the picture's size.
  INR_DEFAULT(siren, first_omega, std::clamp(std::ranges::max(domain.size()) * 0.3125, 5.0, 500.0));
  INR_DEFAULT(training, grid_learning_rate, 0);
  INR_DEFAULT(training, kept_entries, 0);
  INR_DEFAULT(training, shrinkage, 0);
  INR_DEFAULT(training, grid_precision, v1::TrainingOptions::FLOAT32);
  if (!network.has_width()) {
    network.set_width(LargestThatFits(1, 256, [&](int64_t width) {
      network.set_width(width);
      return !options.has_max_parameters() || CountParameters(domain, options).stored <= options.max_parameters();
    }));
  }
  // Three times this diverges at a width of 256.
  const double depth = std::max(1.0, network.hidden_layers() / 4.0);
  INR_DEFAULT(training, learning_rate, Rounded(std::min(1e-3, 1.2 / (siren.omega() * network.width() * depth))));
  INR_DEFAULT(options, batch_size, std::min<int64_t>(2048, SaturatingProduct(domain.size())));
  DefaultSteps(options.has_target_psnr() ? 50000 : 2000, options);
}

}  // namespace inr
