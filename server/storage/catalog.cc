#include "server/storage/catalog.h"

#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/storage/clock.h"

namespace inr {
namespace {

template <typename Record>
struct Kind;

template <>
struct Kind<v1::Signal> {
  static constexpr std::string_view kNoun = "signal";
  static constexpr std::string_view kTable = "signals";
  static std::string_view IdOf(const v1::Signal& signal) { return signal.id(); }
};

template <>
struct Kind<v1::Model> {
  static constexpr std::string_view kNoun = "model";
  static constexpr std::string_view kTable = "models";
  static std::string_view IdOf(const v1::Model& model) { return model.name(); }
};

template <typename Record>
std::string Named(std::string_view id) {
  return absl::StrCat(Kind<Record>::kNoun, " ", Quoted(id));
}

template <typename Record>
absl::Status Unknown(std::string_view id) {
  return absl::NotFoundError(absl::StrCat(Named<Record>(id), " does not exist"));
}

}  // namespace

template <typename Record>
absl::Status Catalog<Record>::Put(Transaction& transaction, const Record& record, Draft& file) {
  const std::string_view id = Kind<Record>::IdOf(record);
  INR_RETURN_IF_ERROR(Remove(transaction, "id = $1", id).status());
  INR_RETURN_IF_ERROR(transaction.Execute(
      absl::StrCat("INSERT INTO ", Kind<Record>::kTable, " (id, blob, expire_time, record) VALUES ($1, $2, $3, $4)"),
      {id, file.sha256(), ExpiryMicros(record), record}));
  return blobs_.Adopt(transaction, file);
}

template <typename Record>
absl::StatusOr<bool> Catalog<Record>::Contains(Transaction& transaction, std::string_view id) {
  absl::Status found = Find(transaction, id).status();
  if (!found.ok() && !absl::IsNotFound(found)) return found;
  return found.ok();
}

template <typename Record>
absl::StatusOr<Record> Catalog<Record>::Get(std::string_view id) {
  INR_ASSIGN_OR_RETURN(const Row row, database_.Read([&](Transaction& transaction) { return Find(transaction, id); }));
  return row.Parse<Record>(0);
}

template <typename Record>
absl::StatusOr<typename Catalog<Record>::Entry> Catalog<Record>::Open(std::string_view id) {
  Entry entry;
  auto file = blobs_.Read([&](Transaction& transaction) -> absl::StatusOr<std::string> {
    INR_ASSIGN_OR_RETURN(const Row row, Find(transaction, id));
    INR_ASSIGN_OR_RETURN(entry.record, row.Parse<Record>(0));
    entry.sha256 = row.Text(1);
    return entry.sha256;
  });
  if (absl::IsNotFound(file.status())) return file.status();
  if (!file.ok()) return Annotate(file.status(), Named<Record>(id));
  entry.file = *std::move(file);
  return entry;
}

template <typename Record>
absl::StatusOr<Page<Record>> Catalog<Record>::List(const PageRequest& request) {
  return database_.Read(
      [&](Transaction& transaction) { return ReadPage<Record>(transaction, Kind<Record>::kTable, request); });
}

template <typename Record>
absl::Status Catalog<Record>::Delete(std::string_view id) {
  INR_ASSIGN_OR_RETURN(const size_t removed,
                       database_.Write([&](Transaction& transaction) { return Remove(transaction, "id = $1", id); }));
  return removed == 0 ? Unknown<Record>(id) : absl::OkStatus();
}

template <typename Record>
absl::Status Catalog<Record>::DeleteExpired(absl::Time now) {
  return database_.Write(
      [&](Transaction& transaction) { return Remove(transaction, "expire_time <= $1", ToUnixMicros(now)).status(); });
}

template <typename Record>
Subscription Catalog<Record>::OnRemoval(Listeners::Callback callback) {
  return database_.Listen(Kind<Record>::kTable, std::move(callback));
}

template <typename Record>
absl::StatusOr<Row> Catalog<Record>::Find(Transaction& transaction, std::string_view id) {
  INR_ASSIGN_OR_RETURN(
      std::vector<Row> rows,
      transaction.Query(absl::StrCat("SELECT record, blob FROM ", Kind<Record>::kTable, " WHERE id = $1"), {id}));
  if (rows.empty()) return Unknown<Record>(id);
  return std::move(rows.front());
}

template <typename Record>
absl::StatusOr<size_t> Catalog<Record>::Remove(Transaction& transaction, std::string_view condition,
                                               SqlParameter argument) {
  const std::string sql =
      absl::StrCat("DELETE FROM ", Kind<Record>::kTable, " WHERE ", condition, " RETURNING id, blob");
  INR_ASSIGN_OR_RETURN(const std::vector<Row> rows, transaction.Query(sql, {argument}));
  for (const Row& row : rows) {
    transaction.Notify(Kind<Record>::kTable, row.Text(0));
    INR_RETURN_IF_ERROR(blobs_.Release(transaction, row.Text(1)));
  }
  return rows.size();
}

template class Catalog<v1::Signal>;
template class Catalog<v1::Model>;

}  // namespace inr
