// Readers of files that cannot run past their end. A fault is remembered, so it is checked once per record.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace inr {

// Little-endian values.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }

  std::string_view Take(uint64_t count, size_t bytes_each = 1) {
    ok_ = ok_ && count <= rest_.size() / bytes_each;
    const std::string_view taken = rest_.substr(0, ok_ ? count * bytes_each : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T Next() {
    T value = {};
    Take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  // Up to a zero byte.
  std::string_view Name() {
    const std::string_view name = Take(rest_.find('\0'));
    Take(1);
    return name;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// The words of one line.
class WordCursor {
 public:
  explicit WordCursor(std::string_view line) : rest_(absl::StripAsciiWhitespace(line)) {}

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }

  std::string_view Word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t"));
    rest_ = absl::StripLeadingAsciiWhitespace(rest_.substr(word.size()));
    return word;
  }

  template <typename T>
  T Next() {
    T value = {};
    if constexpr (std::is_integral_v<T>) {
      ok_ &= absl::SimpleAtoi(Word(), &value);
    } else {
      ok_ &= absl::SimpleAtod(Word(), &value);
    }
    return value;
  }

  // The rest of the line, which may have spaces.
  std::string_view Name() {
    ok_ &= !done();
    return rest_;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// Removes a line from `text`.
inline WordCursor TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return WordCursor(line);
}

}  // namespace inr
