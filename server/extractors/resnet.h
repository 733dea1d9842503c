#pragma once

#include <memory>

#include "server/extractors/extractor.h"

namespace inr {

// The front of a ResNet-34 (He et al. 2016) for two axes, or of an R3D-18 (Tran et al. 2018) for three.
//
// Pretrained weights may have the names of torchvision, timm or Transformers, and any floating-point type. Of a
// ResNet-18, which is a block shorter, the latent is the same too: the extra block starts as the identity.
std::unique_ptr<Extractor> MakeResNet(const v1::IncodeOptions& options, const FieldShape& shape,
                                      Parameters& parameters);

}  // namespace inr
