#include "server/recipes/architectures.h"

namespace inr {
namespace {

using Encoding = v1::EncodingOptions;
using Network = v1::NetworkOptions;

constexpr EncodingKind kEncodings[] = {
    {"none", Encoding::KIND_NOT_SET},
    {"positional", Encoding::kPositional},
    {"fourier", Encoding::kFourier},
    {"hash-grid", Encoding::kGrid},
    {"multi-grid", Encoding::kGrid},
    {"dense-grid", Encoding::kGrid},
    {"integrated", Encoding::kPositional, "positional"},
    {"multisampled", Encoding::kGrid, "hash-grid"},
};

constexpr ArchitectureKind kArchitectures[] = {
    {"multi-grid", "multi-grid", Network::kMlp, CompleteMultiGrid,
     "A pyramid of smooth feature grids, pruned to the entries that matter, and a linear layer."},
    {"hash-grid", "hash-grid", Network::kMlp, CompleteHashGrid,
     "A pyramid of grids whose finer levels are hashed, and a small ReLU network (Instant-NGP)."},
    {"dense-grid", "dense-grid", Network::kMlp, CompleteDenseGrid, "One grid of features, and a small ReLU network."},
    {"relu", "none", Network::kMlp, CompleteRelu, "A ReLU network on the coordinates: the baseline that blurs."},
    {"relu-pe", "positional", Network::kMlp, CompleteReluPe, "A ReLU network after NeRF's positional encoding."},
    {"fourier", "fourier", Network::kMlp, CompleteFourier, "A ReLU network after random Fourier features."},
    {"siren", "none", Network::kSiren, CompleteSiren, "Sine layers, smooth to every order (SIREN)."},
    {"finer", "none", Network::kFiner, CompleteFiner, "Sine layers whose frequency grows with their input (FINER)."},
    {"gauss", "none", Network::kGauss, CompleteGauss, "Gaussian layers."},
    {"wire", "none", Network::kWire, CompleteWire, "Complex Gabor wavelet layers (WIRE)."},
    {"mfn", "none", Network::kMfn, CompleteMfn,
     "A product of Gabor or Fourier filters (multiplicative filter network)."},
    {"bacon", "none", Network::kBacon, CompleteBacon,
     "A product of fixed sines, band-limited at each level of detail (BACON)."},
    {"banf", "multi-grid", Network::kBanf, CompleteBanf,
     "Fields sampled on lattices, band-limited at each level of detail (BANF)."},
    {"incode", "none", Network::kIncode, CompleteIncode, "Sine layers that features of the signal modulate (INCODE)."},
    {"tuner", "none", Network::kTuner, CompleteTuner,
     "Sines of fixed whole frequencies, then bounded sine layers (TUNER)."},
    {"smn", "none", Network::kSmn, CompleteSmn, "A learned mixture of sines, then masked filters (SMN)."},
    {"nerf", "positional", Network::kMlp, nullptr, "The original NeRF, with a coarse and a fine network."},
    {"mip-nerf", "integrated", Network::kMlp, nullptr,
     "NeRF on cones, with the positional encoding integrated over each piece (mip-NeRF)."},
    {"zip-nerf", "multisampled", Network::kMlp, nullptr,
     "A hash grid read at six points of each piece of a cone, behind proposal networks (Zip-NeRF)."},
};

}  // namespace

std::span<const EncodingKind> EncodingKinds() { return kEncodings; }

std::span<const ArchitectureKind> ArchitectureKinds() { return kArchitectures; }

}  // namespace inr
