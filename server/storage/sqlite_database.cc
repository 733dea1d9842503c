#include "server/storage/sqlite_database.h"

#include <iterator>
#include <sqlite3.h>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"

#include "server/base/status.h"

namespace inr {
namespace {

// Entry i takes the schema from version i to i + 1. Times are microseconds since 1970, a blob is named by its SHA-256
// digest, and `record` is the resource as the API returns it.
constexpr const char* kMigrations[] = {R"sql(
  CREATE TABLE blobs (
    sha256 TEXT PRIMARY KEY,
    store_key TEXT NOT NULL UNIQUE,
    reference_count INTEGER NOT NULL
  ) STRICT;

  CREATE TABLE signals (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    blob TEXT NOT NULL,
    expire_time INTEGER NOT NULL,
    record BLOB NOT NULL
  ) STRICT;
  CREATE INDEX signals_by_expiry ON signals (expire_time);

  CREATE TABLE models (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    blob TEXT NOT NULL,
    expire_time INTEGER NOT NULL,
    record BLOB NOT NULL
  ) STRICT;
  CREATE INDEX models_by_expiry ON models (expire_time);

  CREATE TABLE jobs (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    state INTEGER NOT NULL,
    model TEXT NOT NULL,
    request_id TEXT NOT NULL,
    ttl INTEGER NOT NULL,
    checkpoint_blob TEXT NOT NULL DEFAULT '',
    preview_blob TEXT NOT NULL DEFAULT '',
    previews_requested INTEGER NOT NULL DEFAULT 0,
    previews_served INTEGER NOT NULL DEFAULT 0,
    lost_attempts INTEGER NOT NULL DEFAULT 0,
    lease_end_time INTEGER NOT NULL DEFAULT 0,
    expire_time INTEGER NOT NULL,
    record BLOB NOT NULL
  ) STRICT;
  CREATE INDEX jobs_by_state ON jobs (state, sequence);
  CREATE INDEX jobs_by_model ON jobs (model, state);
  CREATE INDEX jobs_by_expiry ON jobs (expire_time);
  CREATE UNIQUE INDEX jobs_by_request ON jobs (request_id) WHERE request_id <> '';

  CREATE TABLE job_inputs (
    job TEXT NOT NULL,
    name TEXT NOT NULL,
    blob TEXT NOT NULL,
    PRIMARY KEY (job, name)
  ) STRICT;
)sql"};
constexpr int64_t kSchemaVersion = std::ssize(kMigrations);

// For a backup tool that holds the file for a moment.
constexpr int kBusyTimeoutMilliseconds = 5000;

struct Closer {
  void operator()(sqlite3* handle) const { sqlite3_close(handle); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};

int Bind(sqlite3_stmt* statement, int index, const SqlParameter& parameter) {
  if (const auto* integer = std::get_if<int64_t>(&parameter)) return sqlite3_bind_int64(statement, index, *integer);
  if (const auto* text = std::get_if<std::string_view>(&parameter)) {
    // A null pointer would bind NULL.
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const std::string bytes = std::get<2>(parameter).get().SerializeAsString();
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

Row CurrentRow(sqlite3_stmt* statement) {
  Row row;
  for (int i = 0; i < sqlite3_column_count(statement); ++i) {
    if (sqlite3_column_type(statement, i) == SQLITE_INTEGER) {
      row.columns.emplace_back(static_cast<int64_t>(sqlite3_column_int64(statement, i)));
    } else {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, i));
      row.columns.emplace_back(std::string(bytes, bytes + sqlite3_column_bytes(statement, i)));
    }
  }
  return row;
}

// One connection and its prepared statements. Not thread-safe.
class Connection {
 public:
  absl::Status Open(const std::filesystem::path& path) {
    sqlite3* handle = nullptr;
    const int result =
        sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, {});
    handle_.reset(handle);
    if (result != SQLITE_OK) return LastError();
    sqlite3_busy_timeout(handle, kBusyTimeoutMilliseconds);
    return RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  }

  absl::Status RunScript(const std::string& sql) {
    return sqlite3_exec(handle_.get(), sql.c_str(), {}, {}, {}) == SQLITE_OK ? absl::OkStatus() : LastError();
  }

  absl::StatusOr<std::vector<Row>> Query(std::string_view sql, std::initializer_list<SqlParameter> parameters) {
    INR_ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
    const absl::Cleanup reset = [&] {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    };
    // To SQLite, $2 is a name, and parameters are numbered as they first appear.
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); ++index) {
      size_t number = 0;
      if (!absl::SimpleAtoi(sqlite3_bind_parameter_name(statement, index) + 1, &number) ||
          number - 1 >= parameters.size()) {
        return absl::InternalError(absl::StrCat("database: a parameter is missing for ", sql));
      }
      if (Bind(statement, index, parameters.begin()[number - 1]) != SQLITE_OK) return LastError();
    }
    std::vector<Row> rows;
    int result = SQLITE_OK;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) rows.push_back(CurrentRow(statement));
    if (result != SQLITE_DONE) return LastError();
    return rows;
  }

  void RollBackIfOpen() {
    if (sqlite3_get_autocommit(handle_.get()) == 0) RunScript("ROLLBACK").IgnoreError();
  }

 private:
  absl::StatusOr<sqlite3_stmt*> Prepare(std::string_view sql) {
    std::unique_ptr<sqlite3_stmt, Closer>& cached = statements_[sql];
    if (cached == nullptr) {
      sqlite3_stmt* statement = nullptr;
      if (sqlite3_prepare_v3(handle_.get(), sql.data(), static_cast<int>(sql.size()), SQLITE_PREPARE_PERSISTENT,
                             &statement, nullptr) != SQLITE_OK) {
        return LastError();
      }
      cached.reset(statement);
    }
    return cached.get();
  }

  absl::Status LastError() const {
    const std::string message = absl::StrCat("database: ", sqlite3_errmsg(handle_.get()));
    switch (sqlite3_errcode(handle_.get())) {
      case SQLITE_FULL:
      case SQLITE_NOMEM:
        return absl::ResourceExhaustedError(message);
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
        return absl::DataLossError(message);
      case SQLITE_BUSY:
      case SQLITE_IOERR:
        return absl::UnavailableError(message);
      default:
        return absl::InternalError(message);
    }
  }

  std::unique_ptr<sqlite3, Closer> handle_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

class SqliteTransaction final : public Transaction {
 public:
  explicit SqliteTransaction(Connection& connection) : connection_(connection) {}

  absl::StatusOr<std::vector<Row>> Query(std::string_view sql,
                                         std::initializer_list<SqlParameter> parameters) override {
    return connection_.Query(sql, parameters);
  }
  void Notify(std::string_view channel, std::string_view payload) override {
    notifications_.emplace_back(channel, payload);
  }
  void AfterCommit(absl::AnyInvocable<void()> action) override { actions_.push_back(std::move(action)); }

  void DeliverNotifications(Listeners& listeners) const {
    for (const auto& [channel, payload] : notifications_) listeners.Deliver(channel, payload);
  }
  void RunActions() {
    for (auto& action : actions_) action();
  }

 private:
  Connection& connection_;
  std::vector<std::pair<std::string, std::string>> notifications_;
  std::vector<absl::AnyInvocable<void()>> actions_;
};

class SqliteDatabase final : public Database {
 public:
  absl::Status Open(const std::filesystem::path& path) {
    INR_RETURN_IF_ERROR(connection_.Open(path));
    return Write([this](Transaction& transaction) { return Migrate(transaction); });
  }

 private:
  absl::Status Migrate(Transaction& transaction) {
    INR_ASSIGN_OR_RETURN(const std::vector<Row> rows, transaction.Query("PRAGMA user_version", {}));
    const int64_t found = rows.front().Integer(0);
    if (found < 0 || found > kSchemaVersion) {
      return absl::FailedPreconditionError(absl::StrCat("the database has schema version ", found,
                                                        ", and this server knows versions up to ", kSchemaVersion,
                                                        ": use a newer inrd"));
    }
    for (int64_t version = found; version < kSchemaVersion; ++version) {
      INR_RETURN_IF_ERROR(
          connection_.RunScript(absl::StrCat(kMigrations[version], "PRAGMA user_version = ", version + 1)));
    }
    return absl::OkStatus();
  }

  absl::Status Run(Access access, absl::FunctionRef<absl::Status(Transaction&)> body) override {
    SqliteTransaction transaction(connection_);
    {
      const absl::MutexLock lock(mutex_);
      const absl::Cleanup roll_back = [this] { connection_.RollBackIfOpen(); };
      INR_RETURN_IF_ERROR(transaction.Execute(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN", {}));
      INR_RETURN_IF_ERROR(body(transaction));
      INR_RETURN_IF_ERROR(transaction.Execute("COMMIT", {}));
      transaction.DeliverNotifications(listeners());
    }
    transaction.RunActions();
    return absl::OkStatus();
  }

  // Held for the length of each transaction.
  absl::Mutex mutex_;
  Connection connection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqliteDatabase(const std::filesystem::path& path) {
  auto database = std::make_unique<SqliteDatabase>();
  INR_RETURN_IF_ERROR(database->Open(path));
  return database;
}

}  // namespace inr
