#include "server/formats/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"

namespace inr {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMaxAxes = 32;

template <typename Stored>
Stored LoadElement(const NpyFile& file, int64_t index) {
  std::array<char, sizeof(Stored)> bytes;
  std::memcpy(bytes.data(), file.data.data() + index * sizeof(Stored), sizeof(Stored));
  if (file.big_endian) std::ranges::reverse(bytes);
  return std::bit_cast<Stored>(bytes);
}

// Where the element at a row-major `index` lies in a column-major file.
int64_t FortranIndex(std::span<const int64_t> shape, int64_t index) {
  int64_t position = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    position = position * shape[axis] + index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

template <typename Stored, typename Kept = float, v1::ElementType kType = v1::ELEMENT_TYPE_FLOAT32>
Array ReadElements(const NpyFile& file) {
  Array array(kType, file.shape);
  const std::span<Kept> values = array.values<Kept>();
  for (int64_t i = 0; i < array.size(); ++i) {
    values[i] = static_cast<Kept>(LoadElement<Stored>(file, file.fortran_order ? FortranIndex(file.shape, i) : i));
  }
  return array;
}

struct Dtype {
  std::string_view name;
  Array (*read)(const NpyFile&);

  int64_t bytes() const { return name[1] - '0'; }
};

constexpr Dtype kDtypes[] = {
    {"b1", ReadElements<uint8_t>},
    {"u1", ReadElements<uint8_t, uint8_t, v1::ELEMENT_TYPE_UINT8>},
    {"u2", ReadElements<uint16_t, uint16_t, v1::ELEMENT_TYPE_UINT16>},
    {"u4", ReadElements<uint32_t>},
    {"u8", ReadElements<uint64_t>},
    {"i1", ReadElements<int8_t>},
    {"i2", ReadElements<int16_t>},
    {"i4", ReadElements<int32_t>},
    {"i8", ReadElements<int64_t>},
    {"f2", ReadElements<_Float16>},
    {"f4", ReadElements<float>},
    {"f8", ReadElements<double>},
};

const Dtype* FindDtype(std::string_view name) {
  const Dtype* found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == std::end(kDtypes) ? nullptr : found;
}

// What follows `key` in the header, which is a Python dictionary with its spaces removed and single quotes.
std::string_view AfterKey(std::string_view header, std::string_view key) {
  const std::string pattern = absl::StrCat("'", key, "':");
  const size_t at = header.find(pattern);
  return at == std::string_view::npos ? std::string_view() : header.substr(at + pattern.size());
}

std::optional<std::string_view> Enclosed(std::string_view text, char open, char close) {
  const size_t end = text.find(close, 1);
  if (!text.starts_with(open) || end == std::string_view::npos) return std::nullopt;
  return text.substr(1, end - 1);
}

absl::StatusOr<NpyFile> ParseDictionary(std::string header) {
  std::erase_if(header, absl::ascii_isspace);
  std::ranges::replace(header, '"', '\'');
  NpyFile file;

  const std::string_view order = AfterKey(header, "fortran_order");
  const std::optional<std::string_view> shape = Enclosed(AfterKey(header, "shape"), '(', ')');
  file.fortran_order = order.starts_with("True");
  if (!shape || !(file.fortran_order || order.starts_with("False"))) return Invalid("the .npy header is malformed");
  for (const std::string_view size : absl::StrSplit(*shape, ',', absl::SkipEmpty())) {
    // Python 2 wrote long integers with a suffix.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &file.shape.emplace_back()) || file.shape.back() < 0 ||
        file.shape.size() > kMaxAxes) {
      return Invalid("the .npy shape ", Quoted(*shape), " is not a list of at most ", kMaxAxes, " sizes");
    }
  }

  const std::string_view descr = Enclosed(AfterKey(header, "descr"), '\'', '\'').value_or("structured");
  file.big_endian = descr.starts_with('>');
  file.dtype = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (FindDtype(file.dtype) == nullptr) {
    return Invalid("the .npy dtype ", Quoted(descr), " is not supported; use booleans, integers or real floats");
  }
  return file;
}

}  // namespace

absl::StatusOr<NpyFile> ParseNpy(std::string_view file) {
  if (!absl::ConsumePrefix(&file, kNpyMagic)) return Invalid("not a .npy file");
  constexpr std::string_view kTruncated = "the .npy file is truncated in its header";
  constexpr size_t kVersionBytes = 2;
  if (file.size() < kVersionBytes + sizeof(uint32_t)) return Invalid(kTruncated);
  const int version = static_cast<uint8_t>(file[0]);
  if (version < 1 || version > 3) return Invalid(".npy version ", version, " is not supported; 1 to 3 are");
  const size_t length_bytes = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data() + kVersionBytes, length_bytes);
  file.remove_prefix(kVersionBytes + length_bytes);
  if (file.size() < header_bytes) return Invalid(kTruncated);

  INR_ASSIGN_OR_RETURN(NpyFile parsed, ParseDictionary(std::string(file.substr(0, header_bytes))));
  file.remove_prefix(header_bytes);
  const int64_t data_bytes = SaturatingProduct({SaturatingProduct(parsed.shape), FindDtype(parsed.dtype)->bytes()});
  if (data_bytes > std::ssize(file)) {
    return Invalid("the .npy file is truncated: ", file.size(), " bytes are too few for the shape (",
                   absl::StrJoin(parsed.shape, ", "), ")");
  }
  parsed.data = file.substr(0, data_bytes);
  return parsed;
}

Array ReadNpyArray(const NpyFile& file) { return FindDtype(file.dtype)->read(file); }

std::vector<double> ReadNpyDoubles(const NpyFile& file) {
  if (file.dtype != "f8")
    return ReadNpyArray(file).Visit([](auto values) { return std::vector<double>(values.begin(), values.end()); });
  std::vector<double> values(SaturatingProduct(file.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = LoadElement<double>(file, file.fortran_order ? FortranIndex(file.shape, i) : i);
  return values;
}

std::string NpyFloatHeader(std::span<const int64_t> shape) {
  constexpr int64_t kPreambleBytes = kNpyMagic.size() + 4;
  constexpr int64_t kAlignment = 64;
  std::string text = absl::StrCat("{'descr': '<f4', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
                                  shape.size() == 1 ? ",), }" : "), }");
  text.resize(RoundUp(kPreambleBytes + std::ssize(text) + 1, kAlignment) - kPreambleBytes, ' ');
  text.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, text);
}

}  // namespace inr
