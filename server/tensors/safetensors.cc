#include "server/tensors/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"

namespace inr {
namespace {

static_assert(std::endian::native == std::endian::little);

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr std::string_view kMetadataKey = "__metadata__";

struct Dtype {
  std::string_view name;
  at::ScalarType type;
};
constexpr Dtype kDtypes[] = {{"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16},
                             {"I64", at::kLong},   {"I32", at::kInt},   {"I8", at::kChar}};

std::string JsonString(const std::string& text) {
  Value value;
  value.set_string_value(text);
  std::string json;
  google::protobuf::json::MessageToJsonString(value, &json).IgnoreError();  // A string always converts.
  return json;
}

const Value& Member(const Value& object, std::string_view key) {
  const auto& members = object.struct_value().fields();
  const auto found = members.find(key);
  return found == members.end() ? Value::default_instance() : found->second;
}

absl::StatusOr<std::vector<int64_t>> Sizes(const Value& entry, std::string_view key) {
  const Value& list = Member(entry, key);
  if (!list.has_list_value() || list.list_value().values_size() > 8) return Invalid(key, " is not a short list");
  std::vector<int64_t> sizes;
  for (const Value& item : list.list_value().values()) {
    const double size = item.number_value();
    if (!item.has_number_value() || size < 0 || size > 0x1p40 || size != std::floor(size)) {
      return Invalid(key, " holds something other than a size");
    }
    sizes.push_back(static_cast<int64_t>(size));
  }
  return sizes;
}

// Returns the tensor, and adds the bytes that it covers to `ranges`.
absl::StatusOr<at::Tensor> ReadTensor(const Value& entry, std::string_view data,
                                      std::vector<std::pair<int64_t, int64_t>>& ranges) {
  const std::string& dtype_name = Member(entry, "dtype").string_value();
  const Dtype* dtype = std::ranges::find(kDtypes, dtype_name, &Dtype::name);
  if (dtype == std::end(kDtypes)) return Invalid("dtype ", Quoted(dtype_name), " is not supported");
  INR_ASSIGN_OR_RETURN(const std::vector<int64_t> shape, Sizes(entry, "shape"));
  INR_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Sizes(entry, "data_offsets"));
  const auto element_bytes = static_cast<int64_t>(c10::elementSize(dtype->type));
  const int64_t bytes = SaturatingProduct({SaturatingProduct(shape), element_bytes});
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) return Invalid("data_offsets do not match the shape");
  if (offsets[1] > std::ssize(data)) return Invalid("the file ends before its data does");
  ranges.emplace_back(offsets[0], offsets[1]);

  const char* begin = data.data() + offsets[0];
  if (reinterpret_cast<uintptr_t>(begin) % element_bytes == 0) {
    return at::from_blob(const_cast<char*>(begin), shape, dtype->type);
  }
  at::Tensor aligned = at::empty(shape, dtype->type);
  std::copy_n(begin, bytes, static_cast<char*>(aligned.data_ptr()));
  return aligned;
}

}  // namespace

absl::Status WriteSafetensors(const TensorFile& file, ByteSink sink) {
  // The widest elements go first, which aligns every tensor without padding.
  std::vector<std::pair<std::string, at::Tensor>> tensors(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(tensors, std::greater<>(), [](const auto& named) { return named.second.element_size(); });

  // Written by hand because Protobuf prints the members of an object in no fixed order.
  std::string header =
      absl::StrCat("{\"", kMetadataKey, "\":{",
                   absl::StrJoin(file.metadata, ",",
                                 [](std::string* out, const auto& item) {
                                   absl::StrAppend(out, JsonString(item.first), ":", JsonString(item.second));
                                 }),
                   "}");
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const Dtype* dtype = std::ranges::find(kDtypes, tensor.scalar_type(), &Dtype::type);
    TORCH_CHECK(dtype != std::end(kDtypes) && tensor.is_contiguous(), "cannot store ", name);
    absl::StrAppend(&header, ",", JsonString(name), R"(:{"dtype":")", dtype->name, R"(","shape":[)",
                    absl::StrJoin(tensor.sizes(), ","), R"(],"data_offsets":[)", offset, ",", offset + tensor.nbytes(),
                    "]}");
    offset += tensor.nbytes();
  }
  header += '}';
  header.resize(RoundUp(std::ssize(header), 8), ' ');

  const uint64_t header_bytes = header.size();
  INR_RETURN_IF_ERROR(sink({reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes)}));
  INR_RETURN_IF_ERROR(sink(header));
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor on_host = tensor.cpu();
    if (tensor.numel() > 0)
      INR_RETURN_IF_ERROR(sink({static_cast<const char*>(on_host.const_data_ptr()), tensor.nbytes()}));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorFile> ReadSafetensors(std::string_view bytes) {
  uint64_t header_bytes = 0;
  if (bytes.size() < sizeof(header_bytes)) return Invalid("not a safetensors file: it is too short");
  std::memcpy(&header_bytes, bytes.data(), sizeof(header_bytes));
  bytes.remove_prefix(sizeof(header_bytes));
  Struct header;
  if (header_bytes > std::min<uint64_t>(kMaxHeaderBytes, bytes.size()) ||
      !google::protobuf::json::JsonStringToMessage(bytes.substr(0, header_bytes), &header).ok()) {
    return Invalid("not a safetensors file: it does not begin with a whole JSON header");
  }
  const std::string_view data = bytes.substr(header_bytes);

  TensorFile file;
  std::vector<std::pair<int64_t, int64_t>> ranges;
  int64_t covered = 0;
  for (const auto& [name, entry] : header.fields()) {
    if (name == kMetadataKey) {
      for (const auto& [key, value] : entry.struct_value().fields()) file.metadata[key] = value.string_value();
      continue;
    }
    absl::StatusOr<at::Tensor> tensor = ReadTensor(entry, data, ranges);
    if (!tensor.ok()) return Annotate(tensor.status(), absl::StrCat("tensor ", Quoted(name)));
    file.tensors[name] = *std::move(tensor);
    // Checked as they come, so that overlapping tensors cannot multiply the memory that aligning them takes.
    covered += ranges.back().second - ranges.back().first;
    if (covered > std::ssize(data)) return Invalid("its tensors overlap");
  }
  std::ranges::sort(ranges);
  int64_t end = 0;
  for (const auto& range : ranges) {
    if (range.first != end) return Invalid("its tensors overlap or leave a gap");
    end = range.second;
  }
  if (end != std::ssize(data)) return Invalid("it has ", std::ssize(data) - end, " bytes after its last tensor");
  return file;
}

}  // namespace inr
