// The names under which a job holds the files that it reads. They are stored, and errors quote them.
#pragma once

#include <string_view>

namespace inr::input {

// What is fitted. Every job has one.
inline constexpr std::string_view kSignal = "signal";
// A truth that the finished model is scored against.
inline constexpr std::string_view kReference = "reference";
// The model file that the fit starts from.
inline constexpr std::string_view kStartModel = "from_model";
// Pretrained weights for INCODE's extractor.
inline constexpr std::string_view kExtractor = "extractor";

}  // namespace inr::input
