#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "server/base/status.h"
#include "server/storage/database.h"

namespace inr {

// As in the API's list requests.
struct PageRequest {
  int size = 0;
  std::string_view token;
};

template <typename Record>
struct Page {
  std::vector<Record> records;
  std::string next_token;  // Empty on the last page.
};

// One page of the `record` column of the rows of `table` that meet `condition`, newest first, and small enough for one
// message. `table` and `condition` are constants; the latter may use `argument` as $1.
absl::StatusOr<Page<Row>> ReadRowPage(Transaction& transaction, std::string_view table, const PageRequest& request,
                                      std::string_view condition, int64_t argument);

template <typename Record>
absl::StatusOr<Page<Record>> ReadPage(Transaction& transaction, std::string_view table, const PageRequest& request,
                                      std::string_view condition = "TRUE", int64_t argument = 0) {
  INR_ASSIGN_OR_RETURN(const Page<Row> rows, ReadRowPage(transaction, table, request, condition, argument));
  Page<Record> page{.next_token = rows.next_token};
  for (const Row& row : rows.records) {
    INR_ASSIGN_OR_RETURN(page.records.emplace_back(), row.Parse<Record>(0));
  }
  return page;
}

}  // namespace inr
