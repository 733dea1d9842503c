#include "server/formats/ply_points.h"

#include <algorithm>
#include <vector>

#include "server/base/status.h"
#include "server/formats/cursors.h"

namespace inr {
namespace {

constexpr size_t kMaxProperties = 1024;

struct Type {
  std::string_view names[2];
  double (*read)(ByteCursor&);
};

template <typename T>
double Read(ByteCursor& cursor) {
  return cursor.Next<T>();
}

constexpr Type kTypes[] = {{{"char", "int8"}, Read<int8_t>},    {{"uchar", "uint8"}, Read<uint8_t>},
                           {{"short", "int16"}, Read<int16_t>}, {{"ushort", "uint16"}, Read<uint16_t>},
                           {{"int", "int32"}, Read<int32_t>},   {{"uint", "uint32"}, Read<uint32_t>},
                           {{"float", "float32"}, Read<float>}, {{"double", "float64"}, Read<double>}};

struct Property {
  const Type* type;
  size_t axis;  // Past 2 if it is not a coordinate.
};

struct Header {
  std::string_view format;
  int64_t vertices = 0;
  std::vector<Property> properties;
};

absl::StatusOr<Header> TakeHeader(std::string_view& file) {
  if (TakeLine(file).Word() != "ply") return Invalid("it is not a PLY file");
  Header header;
  for (int elements = 0; !file.empty() && header.properties.size() < kMaxProperties;) {
    WordCursor line = TakeLine(file);
    const std::string_view keyword = line.Word();
    if (keyword == "end_header") return header;
    if (keyword == "format") header.format = line.Word();
    if (keyword == "element" && ++elements == 1) {
      if (line.Word() != "vertex") return Invalid("its first element must be vertex");
      header.vertices = line.Next<int64_t>();
    }
    if (keyword == "property" && elements == 1) {
      const std::string_view name = line.Word();
      const Type* type =
          std::ranges::find_if(kTypes, [&](const Type& t) { return std::ranges::count(t.names, name) > 0; });
      if (type == std::end(kTypes)) return Invalid("a vertex property has the type ", Quoted(name));
      const std::string_view property = line.Word();
      header.properties.push_back({type, property.size() == 1 ? std::string_view("xyz").find(property) : 3});
    }
    if (!line.ok()) break;
  }
  return Invalid("its header is malformed");
}

}  // namespace

absl::Status ReadPlyPoints(std::string_view file, PointSample& points) {
  INR_ASSIGN_OR_RETURN(const Header header, TakeHeader(file));
  const bool ascii = header.format == "ascii";
  if (!ascii && header.format != "binary_little_endian")
    return Invalid("its format ", Quoted(header.format), " is not supported");
  if (std::ranges::count_if(header.properties, [](const Property& property) { return property.axis < 3; }) != 3)
    return Invalid("its vertices must have x, y and z");
  ByteCursor bytes(file);
  for (int64_t i = 0; i < header.vertices; ++i) {
    WordCursor line = ascii ? TakeLine(file) : WordCursor("");
    std::array<double, 3> point = {};
    for (const Property& property : header.properties) {
      const double value = ascii ? line.Next<double>() : property.type->read(bytes);
      if (property.axis < 3) point[property.axis] = value;
    }
    if (!line.ok() || !bytes.ok()) return Invalid("vertex ", i, " is malformed or cut off");
    points.Add(point);
  }
  return absl::OkStatus();
}

}  // namespace inr
