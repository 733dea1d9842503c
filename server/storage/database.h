// A thin layer over an SQL database. Statements are written once, in the SQL that SQLite and PostgreSQL share.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"

#include "server/base/status.h"
#include "server/storage/listeners.h"

namespace inr {

// An integer, text, or a message, which is stored as its bytes.
using SqlParameter =
    std::variant<int64_t, std::string_view, std::reference_wrapper<const google::protobuf::MessageLite>>;

// One result of a query. No column is ever NULL.
struct Row {
  std::vector<std::variant<int64_t, std::string>> columns;

  int64_t Integer(int column) const { return std::get<int64_t>(columns[column]); }
  const std::string& Text(int column) const { return std::get<std::string>(columns[column]); }

  template <typename Message>
  absl::StatusOr<Message> Parse(int column) const {
    Message message;
    if (!message.ParseFromString(Text(column))) return absl::DataLossError("a record in the database is damaged");
    return message;
  }
};

class Transaction {
 public:
  virtual ~Transaction() = default;

  // Runs one statement, with `parameters` bound to $1, $2 and so on. `sql` is made of constants only.
  virtual absl::StatusOr<std::vector<Row>> Query(std::string_view sql,
                                                 std::initializer_list<SqlParameter> parameters) = 0;
  absl::Status Execute(std::string_view sql, std::initializer_list<SqlParameter> parameters) {
    return Query(sql, parameters).status();
  }

  // Tells the listeners on `channel` if the transaction commits, before another one can see what it wrote.
  virtual void Notify(std::string_view channel, std::string_view payload) = 0;
  // Runs `action` if the transaction commits, once the database is free for others.
  virtual void AfterCommit(absl::AnyInvocable<void()> action) = 0;
};

// Thread-safe. Transactions behave as if they ran one after another, and do not nest.
class Database {
 public:
  virtual ~Database() = default;

  // `body` takes a Transaction& and returns a Status or a StatusOr, which is passed on.
  template <typename Body>
  auto Read(Body&& body) {
    return Transact(Access::kRead, body);
  }

  // The same for a body that writes. If it returns OK the changes are on disk; if it fails there are none.
  template <typename Body>
  auto Write(Body&& body) {
    return Transact(Access::kWrite, body);
  }

  Subscription Listen(std::string_view channel, Listeners::Callback callback) {
    return {listeners_, channel, std::move(callback)};
  }

 protected:
  enum class Access : uint8_t { kRead, kWrite };

  virtual absl::Status Run(Access access, absl::FunctionRef<absl::Status(Transaction&)> body) = 0;

  Listeners& listeners() { return listeners_; }

 private:
  template <typename Body, typename Result = std::invoke_result_t<Body&, Transaction&>>
  Result Transact(Access access, Body& body) {
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Run(access, body);
    } else {
      Result result;
      INR_RETURN_IF_ERROR(Run(access, [&](Transaction& transaction) {
        result = body(transaction);
        return result.status();
      }));
      return result;
    }
  }

  Listeners listeners_;
};

}  // namespace inr
