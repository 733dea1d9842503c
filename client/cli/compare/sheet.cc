#include "client/cli/compare/sheet.h"

#include <cmath>
#include <format>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace inr::cli {
namespace {

// Null unless the cell holds a number that CSV and JSON can.
const double* NumberIn(const Cell& cell) {
  const double* number = std::get_if<double>(&cell);
  return number != nullptr && std::isfinite(*number) ? number : nullptr;
}

std::string CsvCell(const Cell& cell) {
  if (const double* number = NumberIn(cell)) return std::format("{:.10g}", *number);
  const std::string* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return "";
  const bool is_formula = absl::StripLeadingAsciiWhitespace(*text).find_first_of("=+-@") == 0;
  std::string safe = absl::StrCat(is_formula ? "'" : "", *text);
  // Some spreadsheets also split at a semicolon or a tab.
  if (safe.find_first_of(",;\t\"\r\n") == std::string::npos) return safe;
  return absl::StrCat("\"", absl::StrReplaceAll(safe, {{"\"", "\"\""}}), "\"");
}

}  // namespace

std::string Csv(const Sheet& sheet) {
  if (sheet.empty()) return "";
  const auto append_name = [](std::string* out, const auto& named) { *out += named.first; };
  const auto append_cell = [](std::string* out, const auto& named) { *out += CsvCell(named.second); };
  std::string csv = absl::StrJoin(sheet.front(), ",", append_name) + "\n";
  for (const SheetRow& row : sheet) absl::StrAppend(&csv, absl::StrJoin(row, ",", append_cell), "\n");
  return csv;
}

google::protobuf::Value JsonValue(const Sheet& sheet) {
  google::protobuf::Value list;
  list.mutable_list_value();
  for (const SheetRow& row : sheet) {
    auto& members = *list.mutable_list_value()->add_values()->mutable_struct_value()->mutable_fields();
    for (const auto& [name, cell] : row) {
      google::protobuf::Value& value = members[name];
      value.set_null_value(google::protobuf::NULL_VALUE);
      if (const double* number = NumberIn(cell)) value.set_number_value(*number);
      if (const std::string* text = std::get_if<std::string>(&cell)) value.set_string_value(*text);
    }
  }
  return list;
}

}  // namespace inr::cli
