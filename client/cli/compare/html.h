// What the page and its charts share.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace inr::cli {

// `text` as the content of an element, or of an attribute in quotes.
std::string Escaped(std::string_view text);

// The CSS colour that stands for a variant.
std::string ColorOf(size_t variant);

// A whole page around `body`. It forbids scripts, and loads nothing but the pictures beside it.
std::string Document(std::string_view title, std::string_view body);

}  // namespace inr::cli
