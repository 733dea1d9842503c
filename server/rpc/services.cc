#include "server/rpc/services.h"

#include "inr/v1/architecture.grpc.pb.h"
#include "inr/v1/job.grpc.pb.h"
#include "inr/v1/model.grpc.pb.h"
#include "inr/v1/query.grpc.pb.h"
#include "inr/v1/signal.grpc.pb.h"

#include "server/api/job_api.h"
#include "server/api/model_api.h"
#include "server/api/query_api.h"
#include "server/api/signal_api.h"
#include "server/training/plan.h"

namespace inr {
namespace {

using grpc::ServerContext;
using grpc::ServerReader;
using grpc::ServerReaderWriter;
using grpc::ServerWriter;
using grpc::Status;
using enum Method::Kind;

class SignalService final : public v1::SignalService::Service {
 public:
  SignalService(const ApiContext& api_context, Calls& calls) : api_(api_context), calls_(calls) {}

  Status UploadSignal(ServerContext* context, ServerReader<v1::UploadSignalRequest>* stream,
                      v1::UploadSignalResponse* response) override {
    return upload_.Serve(context, [&](Call& call) { return api_.Upload(call, call.ReceiverOn(*stream), *response); });
  }
  Status GetSignal(ServerContext* context, const v1::GetSignalRequest* request,
                   v1::GetSignalResponse* response) override {
    return get_.Serve(context, [&](Call&) { return api_.Get(*request, *response); });
  }
  Status ListSignals(ServerContext* context, const v1::ListSignalsRequest* request,
                     v1::ListSignalsResponse* response) override {
    return list_.Serve(context, [&](Call&) { return api_.List(*request, *response); });
  }
  Status DeleteSignal(ServerContext* context, const v1::DeleteSignalRequest* request,
                      v1::DeleteSignalResponse* /*response*/) override {
    return delete_.Serve(context, [&](Call&) { return api_.Delete(*request); });
  }

 private:
  SignalApi api_;
  Calls& calls_;
  Method upload_{calls_, "UploadSignal", kStream};
  Method get_{calls_, "GetSignal"};
  Method list_{calls_, "ListSignals"};
  Method delete_{calls_, "DeleteSignal"};
};

class JobService final : public v1::JobService::Service {
 public:
  JobService(const ApiContext& api_context, Calls& calls) : api_(api_context), calls_(calls) {}

  Status CreateJob(ServerContext* context, const v1::CreateJobRequest* request,
                   v1::CreateJobResponse* response) override {
    return create_.Serve(context, [&](Call& call) { return api_.Create(call, *request, *response); });
  }
  Status GetJob(ServerContext* context, const v1::GetJobRequest* request, v1::GetJobResponse* response) override {
    return get_.Serve(context, [&](Call&) { return api_.Get(*request, *response); });
  }
  Status ListJobs(ServerContext* context, const v1::ListJobsRequest* request, v1::ListJobsResponse* response) override {
    return list_.Serve(context, [&](Call&) { return api_.List(*request, *response); });
  }
  Status WatchJob(ServerContext* context, const v1::WatchJobRequest* request,
                  ServerWriter<v1::WatchJobResponse>* stream) override {
    return watch_.Serve(context, [&](Call& call) { return api_.Watch(call, *request, call.SenderOn(*stream)); });
  }
  Status CancelJob(ServerContext* context, const v1::CancelJobRequest* request,
                   v1::CancelJobResponse* response) override {
    return cancel_.Serve(context, [&](Call&) { return api_.Cancel(*request, *response); });
  }
  Status DeleteJob(ServerContext* context, const v1::DeleteJobRequest* request,
                   v1::DeleteJobResponse* /*response*/) override {
    return delete_.Serve(context, [&](Call&) { return api_.Delete(*request); });
  }

 private:
  JobApi api_;
  Calls& calls_;
  Method create_{calls_, "CreateJob"};
  Method get_{calls_, "GetJob"};
  Method list_{calls_, "ListJobs"};
  Method watch_{calls_, "WatchJob", kStream};
  Method cancel_{calls_, "CancelJob", kAlwaysAdmitted};
  Method delete_{calls_, "DeleteJob"};
};

class ModelService final : public v1::ModelService::Service {
 public:
  ModelService(const ApiContext& api_context, Calls& calls) : api_(api_context), calls_(calls) {}

  Status GetModel(ServerContext* context, const v1::GetModelRequest* request, v1::GetModelResponse* response) override {
    return get_.Serve(context, [&](Call&) { return api_.Get(*request, *response); });
  }
  Status ListModels(ServerContext* context, const v1::ListModelsRequest* request,
                    v1::ListModelsResponse* response) override {
    return list_.Serve(context, [&](Call&) { return api_.List(*request, *response); });
  }
  Status DeleteModel(ServerContext* context, const v1::DeleteModelRequest* request,
                     v1::DeleteModelResponse* /*response*/) override {
    return delete_.Serve(context, [&](Call&) { return api_.Delete(*request); });
  }
  Status ExportModel(ServerContext* context, const v1::ExportModelRequest* request,
                     ServerWriter<v1::ExportModelResponse>* stream) override {
    return export_.Serve(context, [&](Call& call) { return api_.Export(*request, call.SenderOn(*stream)); });
  }
  Status ImportModel(ServerContext* context, ServerReader<v1::ImportModelRequest>* stream,
                     v1::ImportModelResponse* response) override {
    return import_.Serve(context, [&](Call& call) { return api_.Import(call, call.ReceiverOn(*stream), *response); });
  }
  Status EvaluateModel(ServerContext* context, const v1::EvaluateModelRequest* request,
                       v1::EvaluateModelResponse* response) override {
    return evaluate_.Serve(context, [&](Call& call) { return api_.Evaluate(call, *request, *response); });
  }

 private:
  ModelApi api_;
  Calls& calls_;
  Method get_{calls_, "GetModel"};
  Method list_{calls_, "ListModels"};
  Method delete_{calls_, "DeleteModel"};
  Method export_{calls_, "ExportModel", kStream};
  Method import_{calls_, "ImportModel", kStream};
  Method evaluate_{calls_, "EvaluateModel", kStream};  // It may last as long as one.
};

class QueryService final : public v1::QueryService::Service {
 public:
  QueryService(const ApiContext& api_context, Calls& calls) : api_(api_context), calls_(calls) {}

  Status Query(ServerContext* context, const v1::QueryRequest* request, v1::QueryResponse* response) override {
    return query_.Serve(context, [&](Call& call) { return api_.Query(call, *request, *response); });
  }
  Status StreamQuery(ServerContext* context, ServerReaderWriter<v1::QueryResponse, v1::QueryRequest>* stream) override {
    return stream_query_.Serve(
        context, [&](Call& call) { return api_.StreamQuery(call, call.ReceiverOn(*stream), call.SenderOn(*stream)); });
  }
  Status Render(ServerContext* context, const v1::RenderRequest* request,
                ServerWriter<v1::RenderResponse>* stream) override {
    return render_.Serve(context, [&](Call& call) { return api_.Render(call, *request, call.SenderOn(*stream)); });
  }
  Status RenderViews(ServerContext* context, const v1::RenderViewsRequest* request,
                     ServerWriter<v1::RenderViewsResponse>* stream) override {
    return render_views_.Serve(context,
                               [&](Call& call) { return api_.RenderViews(call, *request, call.SenderOn(*stream)); });
  }
  Status ExtractMesh(ServerContext* context, const v1::ExtractMeshRequest* request,
                     ServerWriter<v1::ExtractMeshResponse>* stream) override {
    return extract_mesh_.Serve(context,
                               [&](Call& call) { return api_.ExtractMesh(call, *request, call.SenderOn(*stream)); });
  }
  Status FitAndRender(ServerContext* context,
                      ServerReaderWriter<v1::FitAndRenderResponse, v1::FitAndRenderRequest>* stream) override {
    return fit_and_render_.Serve(
        context, [&](Call& call) { return api_.FitAndRender(call, call.ReceiverOn(*stream), call.SenderOn(*stream)); });
  }

 private:
  QueryApi api_;
  Calls& calls_;
  Method query_{calls_, "Query"};
  Method stream_query_{calls_, "StreamQuery", kStream};
  Method render_{calls_, "Render", kStream};
  Method render_views_{calls_, "RenderViews", kStream};
  Method extract_mesh_{calls_, "ExtractMesh", kStream};
  Method fit_and_render_{calls_, "FitAndRender", kStream};
};

class ArchitectureService final : public v1::ArchitectureService::Service {
 public:
  explicit ArchitectureService(Calls& calls) : list_(calls, "ListArchitectures") {}

  Status ListArchitectures(ServerContext* context, const v1::ListArchitecturesRequest* /*request*/,
                           v1::ListArchitecturesResponse* response) override {
    return list_.Serve(context, [&](Call&) {
      const std::vector<v1::Architecture> architectures = inr::ListArchitectures();
      response->mutable_architectures()->Assign(architectures.begin(), architectures.end());
      return absl::OkStatus();
    });
  }

 private:
  Method list_;
};

}  // namespace

std::vector<NamedService> MakeServices(const ApiContext& api_context, Calls& calls) {
  std::vector<NamedService> services;
  services.emplace_back(v1::SignalService::service_full_name(), std::make_unique<SignalService>(api_context, calls));
  services.emplace_back(v1::JobService::service_full_name(), std::make_unique<JobService>(api_context, calls));
  services.emplace_back(v1::ModelService::service_full_name(), std::make_unique<ModelService>(api_context, calls));
  services.emplace_back(v1::QueryService::service_full_name(), std::make_unique<QueryService>(api_context, calls));
  services.emplace_back(v1::ArchitectureService::service_full_name(), std::make_unique<ArchitectureService>(calls));
  return services;
}

}  // namespace inr
