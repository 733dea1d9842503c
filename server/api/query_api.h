#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"
#include "server/api/model_source.h"
#include "server/api/slots.h"
#include "server/base/signal.h"

namespace inr {

class QueryApi {
 public:
  // This many calls of FitAndRender may be open, of which kMaxDirectFits train while the others wait their turn.
  static constexpr int kMaxFitAndRenderCalls = 16;
  static constexpr int kMaxDirectFits = 2;
  // Each holds some frames in memory.
  static constexpr int kMaxViewCalls = 32;
  // Each holds two planes of its lattice in memory, and its mesh on disk.
  static constexpr int kMaxMeshCalls = 4;

  explicit QueryApi(const ApiContext& context) : context_(context), source_(context) {}

  absl::Status Query(const Caller& caller, const v1::QueryRequest& request, v1::QueryResponse& response);
  absl::Status StreamQuery(const Caller& caller, Receiver<v1::QueryRequest> receive, Sender<v1::QueryResponse> send);
  absl::Status Render(const Caller& caller, const v1::RenderRequest& request, Sender<v1::RenderResponse> send);
  absl::Status RenderViews(const Caller& caller, const v1::RenderViewsRequest& request,
                           Sender<v1::RenderViewsResponse> send);
  absl::Status ExtractMesh(const Caller& caller, const v1::ExtractMeshRequest& request,
                           Sender<v1::ExtractMeshResponse> send);
  absl::Status FitAndRender(const Caller& caller, Receiver<v1::FitAndRenderRequest> receive,
                            Sender<v1::FitAndRenderResponse> send);

 private:
  absl::StatusOr<Signal> ReceiveSignal(const Caller& caller, const v1::FitAndRenderRequest& first,
                                       Receiver<v1::FitAndRenderRequest> receive);
  // Sends progress on the way, and sets `final_progress`.
  ModelCache::Result FitInMemory(const Caller& caller, const v1::FitOptions& options, Signal signal,
                                 Sender<v1::FitAndRenderResponse> send, v1::Progress& final_progress);

  const ApiContext& context_;
  ModelSource source_;
  Slots fit_and_render_calls_{kMaxFitAndRenderCalls, "FitAndRender calls"};
  Slots direct_fits_{kMaxDirectFits, "fits"};
  Slots view_calls_{kMaxViewCalls, "RenderViews calls"};
  Slots mesh_calls_{kMaxMeshCalls, "ExtractMesh calls"};
};

}  // namespace inr
