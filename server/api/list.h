#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/repeated_ptr_field.h"

#include "server/storage/paging.h"

namespace inr {

template <typename Request>
PageRequest PageOf(const Request& request) {
  return {.size = request.page_size(), .token = request.page_token()};
}

// Moves `page` into a list response, of which `records` is the repeated field. Scenes lose their views.
template <typename Record, typename Response>
absl::Status FillList(absl::StatusOr<Page<Record>> page, Response& response,
                      google::protobuf::RepeatedPtrField<Record>& records) {
  if (!page.ok()) return page.status();
  for (Record& record : page->records) {
    if constexpr (requires { record.domain(); }) {
      if (record.domain().has_scene()) record.mutable_domain()->mutable_scene()->clear_views();
    }
    records.Add(std::move(record));
  }
  response.set_next_page_token(page->next_token);
  return absl::OkStatus();
}

}  // namespace inr
