#include "server/storage/paging.h"

#include <algorithm>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "server/base/limits.h"

namespace inr {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;

// A token holds the table and the sequence number of the last row sent, so it stays valid as rows come and go.
std::string MakeToken(std::string_view table, int64_t sequence) {
  return absl::WebSafeBase64Escape(absl::StrCat(table, sequence));
}

absl::StatusOr<int64_t> ParseToken(std::string_view table, std::string_view token) {
  int64_t sequence = std::numeric_limits<int64_t>::max();
  if (token.empty()) return sequence;
  std::string text;
  if (absl::WebSafeBase64Unescape(token, &text) && text.starts_with(table) &&
      absl::SimpleAtoi(absl::StripPrefix(text, table), &sequence)) {
    return sequence;
  }
  return Invalid("page_token: ", Quoted(token), " does not come from a list of ", table);
}

}  // namespace

absl::StatusOr<Page<Row>> ReadRowPage(Transaction& transaction, std::string_view table, const PageRequest& request,
                                      std::string_view condition, int64_t argument) {
  if (request.size < 0) return Invalid("page_size: ", request.size, " is negative");
  const int64_t size = request.size == 0 ? kDefaultPageSize : std::min(request.size, kMaxPageSize);
  INR_ASSIGN_OR_RETURN(const int64_t before, ParseToken(table, request.token));
  const std::string selection =
      absl::StrCat(" FROM ", table, " WHERE ", condition, " AND sequence < $2 ORDER BY sequence DESC LIMIT $3");

  // Lengths first, so that no record is read that would not fit.
  INR_ASSIGN_OR_RETURN(
      const std::vector<Row> candidates,
      transaction.Query(absl::StrCat("SELECT sequence, length(record)", selection), {argument, before, size + 1}));
  int64_t count = 0;
  for (int64_t bytes = 0; count < std::min(size, std::ssize(candidates)); ++count) {
    bytes += candidates[count].Integer(1);
    if (count > 0 && bytes > limits::kChunkBytes) break;
  }

  Page<Row> page;
  INR_ASSIGN_OR_RETURN(page.records,
                       transaction.Query(absl::StrCat("SELECT record", selection), {argument, before, count}));
  if (count < std::ssize(candidates)) page.next_token = MakeToken(table, candidates[count - 1].Integer(0));
  return page;
}

}  // namespace inr
