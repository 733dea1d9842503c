// Sends a render as it is computed: one message with a header, then messages with chunks.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/api/call.h"
#include "server/api/chunk_sender.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/picture.h"
#include "server/serving/model.h"
#include "server/serving/render_plan.h"

namespace inr {

// The most bytes of floats in a message. The rest of the limit is for the fields around them.
inline constexpr int64_t kMaxFloatBytes = limits::kMessageBytes - 1024;

// Sizes a message's `bytes` field for `count` floats, to be written in place.
inline std::span<float> FloatsIn(std::string& bytes, int64_t count) {
  static_assert(std::endian::native == std::endian::little, "the API's floats are little-endian");
  bytes.resize(count * sizeof(float));
  return {reinterpret_cast<float*>(bytes.data()), static_cast<size_t>(count)};
}

// A view that is known to be possible.
struct CheckedView {
  RenderPlan plan;
  PictureLayout layout;
};

absl::StatusOr<CheckedView> CheckView(const v1::View& view, const v1::Domain& domain);

// Renders each band straight into a message. The socket's buffer overlaps sending it with rendering the next.
template <typename Response>
absl::Status SendRawBands(const Model& model, const RenderPlan& plan, int64_t band_rows, Sender<Response> send) {
  Response response;
  for (int64_t row = 0; row < plan.y.size; row += band_rows) {
    const int64_t rows = std::min(band_rows, plan.y.size - row);
    INR_RETURN_IF_ERROR(model.Render(plan, row, FloatsIn(*response.mutable_chunk(), rows * plan.row_values())));
    INR_RETURN_IF_ERROR(send(response));
  }
  return absl::OkStatus();
}

template <typename Response>
absl::Status SendRender(const Caller& caller, const Model& model, const CheckedView& view, Sender<Response> send) {
  const RenderPlan& plan = view.plan;
  INR_RETURN_IF_ERROR(CheckLevel(model.description(), plan.level));
  Response first;
  for (const int64_t size : plan.shape()) first.mutable_header()->add_shape(size);
  first.mutable_header()->set_format(view.layout.format);
  INR_RETURN_IF_ERROR(send(first));

  const int64_t rows_per_message = kMaxFloatBytes / (plan.row_values() * int64_t{sizeof(float)});
  if (view.layout.format == v1::View::RAW && rows_per_message > 0) {
    return SendRawBands(model, plan, std::min(plan.band_rows, rows_per_message), send);
  }
  ChunkSender chunks(send);
  const auto render = [&](int64_t first_row, std::span<float> values) {
    INR_RETURN_IF_ERROR(caller.CheckActive());
    return model.Render(plan, first_row, values);
  };
  INR_RETURN_IF_ERROR(EncodePicture(view.layout, render, [&](std::string_view bytes) { return chunks.Append(bytes); }));
  return chunks.Flush();
}

}  // namespace inr
