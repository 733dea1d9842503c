// Tables for programs to read.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "google/protobuf/struct.pb.h"

namespace inr::cli {

// Nothing, a number or text.
using Cell = std::variant<std::monostate, double, std::string>;
// Each row has the same names, in the same order.
using SheetRow = std::vector<std::pair<std::string, Cell>>;
using Sheet = std::vector<SheetRow>;

// As in RFC 4180, with a header and with bare line feeds. Text that a spreadsheet would run as a formula gets a leading
// apostrophe.
std::string Csv(const Sheet& sheet);

// A list of objects, with null for nothing.
google::protobuf::Value JsonValue(const Sheet& sheet);

}  // namespace inr::cli
