// The calls on signals, jobs, models and architectures.
#include "client/cpp/client.h"

#include <cstdint>
#include <format>
#include <iterator>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "inr/v1/architecture.grpc.pb.h"
#include "inr/v1/job.grpc.pb.h"
#include "inr/v1/model.grpc.pb.h"
#include "inr/v1/signal.grpc.pb.h"

#include "client/cpp/connection.h"
#include "client/cpp/temporary_signals.h"

namespace inr::client {
namespace {

using Jobs = v1::JobService::Stub;
using Models = v1::ModelService::Stub;
using Signals = v1::SignalService::Stub;

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  // By default gRPC waits from a second to two minutes before it connects again, which would outlast our retries.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Finds a vanished server during a stream, which has no deadline. inrd allows a ping every 5 s.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

std::string NewRequestId() {
  absl::BitGen random;
  return std::format("{:016x}{:016x}", absl::Uniform<uint64_t>(random), absl::Uniform<uint64_t>(random));
}

template <typename Request>
Request WithId(std::string_view id) {
  Request request;
  request.set_id(id);
  return request;
}

template <typename Request>
Request WithName(std::string_view name) {
  Request request;
  request.set_name(name);
  return request;
}

// False if the file cannot be read, or would not fit in the message.
bool PutInline(const Content& file, v1::CreateJobRequest& request) {
  constexpr size_t kFramingBytes = 256;  // Room for the request id and the fields' tags.
  const size_t others = request.ByteSizeLong() + kFramingBytes;
  std::string& data = *request.mutable_signal_data();
  const auto append = [&](std::string_view bytes) {
    if (others + data.size() + bytes.size() > limits::kMessageBytes) return absl::OutOfRangeError("");
    data.append(bytes);
    return absl::OkStatus();
  };
  return file.WriteTo(append).ok();
}

// Joins the `items` of every page that `get_page` answers.
template <typename Request, typename GetPage, typename Response, typename Item>
absl::StatusOr<std::vector<Item>> ReadPages(Request request, const GetPage& get_page,
                                            google::protobuf::RepeatedPtrField<Item>* (Response::*items)()) {
  std::vector<Item> all;
  do {
    INR_ASSIGN_OR_RETURN(Response page, get_page(request));
    std::ranges::move(*(page.*items)(), std::back_inserter(all));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace

bool HasEnded(const v1::Job& job) {
  return job.state() == v1::Job::SUCCEEDED || job.state() == v1::Job::FAILED || job.state() == v1::Job::CANCELLED;
}

Client::Client(ClientOptions options) {
  std::shared_ptr<grpc::Channel> channel = OpenChannel(options.address);
  connection_ = std::make_shared<Connection>(std::move(options), std::move(channel));
}

Client Client::StoppedBy(std::stop_token stop) const {
  Client copy = *this;
  copy.connection_ = std::make_shared<Connection>(connection_->options(), connection_->channel(), std::move(stop));
  return copy;
}

absl::StatusOr<v1::Signal> Client::UploadSignal(const Content& file, v1::UploadSignalRequest request) const {
  INR_ASSIGN_OR_RETURN(const auto response, connection_->Upload(&Signals::UploadSignal, std::move(request), file));
  return response.signal();
}

absl::StatusOr<v1::Signal> Client::GetSignal(std::string_view id) const {
  INR_ASSIGN_OR_RETURN(const auto response,
                       connection_->CallWithRetries(&Signals::GetSignal, WithId<v1::GetSignalRequest>(id)));
  return response.signal();
}

absl::StatusOr<std::vector<v1::Signal>> Client::ListSignals() const {
  return ReadPages(
      v1::ListSignalsRequest(),
      [&](const auto& page) { return connection_->CallWithRetries(&Signals::ListSignals, page); },
      &v1::ListSignalsResponse::mutable_signals);
}

absl::Status Client::DeleteSignal(std::string_view id) const {
  return connection_->CallOnce(&Signals::DeleteSignal, WithId<v1::DeleteSignalRequest>(id)).status();
}

absl::StatusOr<v1::Job> Client::CreateJob(v1::CreateJobRequest request) const {
  if (request.request_id().empty()) request.set_request_id(NewRequestId());
  INR_ASSIGN_OR_RETURN(const auto response, StoppedBy({}).connection_->CallWithRetries(&Jobs::CreateJob, request));
  return response.job();
}

absl::StatusOr<v1::Job> Client::Fit(const Content& file, v1::CreateJobRequest request, const FitFiles& others) const {
  TemporarySignals uploads(*this);
  if (others.reference) {
    INR_ASSIGN_OR_RETURN(const v1::Signal reference, uploads.Upload("reference", *others.reference));
    request.set_reference_signal_id(reference.id());
  }
  if (others.extractor) {
    INR_ASSIGN_OR_RETURN(const v1::Signal extractor, uploads.Upload("extractor", *others.extractor));
    request.set_extractor_signal_id(extractor.id());
  }
  if (others.on_signal || !PutInline(file, request)) {
    INR_ASSIGN_OR_RETURN(const v1::Signal signal, uploads.Upload("signal", file));
    if (others.on_signal) others.on_signal(signal);
    request.set_signal_id(signal.id());
  }
  return CreateJob(std::move(request));
}

absl::StatusOr<v1::Job> Client::GetJob(std::string_view id) const {
  INR_ASSIGN_OR_RETURN(const auto response, connection_->CallWithRetries(&Jobs::GetJob, WithId<v1::GetJobRequest>(id)));
  return response.job();
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs(v1::Job::State state) const {
  v1::ListJobsRequest request;
  request.set_state(state);
  return ReadPages(
      request, [&](const auto& page) { return connection_->CallWithRetries(&Jobs::ListJobs, page); },
      &v1::ListJobsResponse::mutable_jobs);
}

absl::StatusOr<v1::Job> Client::WatchJob(std::string_view id, absl::FunctionRef<void(const v1::Job&)> on_update) const {
  v1::Job job;
  for (Backoff backoff(absl::ZeroDuration());;) {
    absl::Status status = connection_->Download(&Jobs::WatchJob, WithId<v1::WatchJobRequest>(id),
                                                [&](const v1::WatchJobResponse& update) {
                                                  backoff = Backoff(connection_->options().resume_time);
                                                  job = update.job();
                                                  on_update(job);
                                                  return absl::OkStatus();
                                                });
    if (HasEnded(job)) return job;
    // A server may also end a watch by capping its time, or cancel it as it shuts down.
    const bool dropped = status.ok() || absl::IsDeadlineExceeded(status) ||
                         (absl::IsCancelled(status) && !connection_->stop_requested());
    if (dropped) status = absl::UnavailableError("the server ended the watch before the job ended");
    if (!backoff.Retry(status)) return status;
  }
}

absl::StatusOr<v1::Job> Client::CancelJob(std::string_view id) const {
  INR_ASSIGN_OR_RETURN(const auto response,
                       connection_->CallWithRetries(&Jobs::CancelJob, WithId<v1::CancelJobRequest>(id)));
  return response.job();
}

absl::Status Client::DeleteJob(std::string_view id) const {
  return connection_->CallOnce(&Jobs::DeleteJob, WithId<v1::DeleteJobRequest>(id)).status();
}

absl::StatusOr<v1::Model> Client::GetModel(std::string_view name) const {
  INR_ASSIGN_OR_RETURN(const auto response,
                       connection_->CallWithRetries(&Models::GetModel, WithName<v1::GetModelRequest>(name)));
  return response.model();
}

absl::StatusOr<std::vector<v1::Model>> Client::ListModels() const {
  return ReadPages(
      v1::ListModelsRequest(),
      [&](const auto& page) { return connection_->CallWithRetries(&Models::ListModels, page); },
      &v1::ListModelsResponse::mutable_models);
}

absl::Status Client::DeleteModel(std::string_view name) const {
  return connection_->CallOnce(&Models::DeleteModel, WithName<v1::DeleteModelRequest>(name)).status();
}

absl::StatusOr<v1::FileHeader> Client::ExportModel(std::string_view name, ByteSink sink) const {
  v1::FileHeader announced;
  v1::FileHeader received;
  Sha256 digest;
  INR_RETURN_IF_ERROR(connection_->Download(
      &Models::ExportModel, WithName<v1::ExportModelRequest>(name), [&](const v1::ExportModelResponse& response) {
        if (response.has_file()) announced = response.file();
        received.set_size_bytes(received.size_bytes() + std::ssize(response.chunk()));
        digest.Update(response.chunk());
        return sink(response.chunk());
      }));
  received.set_sha256(digest.Finish());
  if (received.size_bytes() != announced.size_bytes() ||
      (!announced.sha256().empty() && !absl::EqualsIgnoreCase(received.sha256(), announced.sha256()))) {
    return absl::DataLossError("the exported model does not match its announced size and digest");
  }
  return received;
}

absl::StatusOr<v1::Model> Client::ImportModel(const Content& file, v1::ImportModelRequest request) const {
  INR_ASSIGN_OR_RETURN(const auto response, connection_->Upload(&Models::ImportModel, std::move(request), file));
  return response.model();
}

absl::StatusOr<v1::EvaluateModelResponse> Client::EvaluateModel(const v1::EvaluateModelRequest& request) const {
  return connection_->CallWithRetries(&Models::EvaluateModel, request, Connection::Deadline::kNone);
}

absl::StatusOr<v1::EvaluateModelResponse> Client::Evaluate(const Content& reference,
                                                           v1::EvaluateModelRequest request) const {
  TemporarySignals uploads(*this);
  INR_ASSIGN_OR_RETURN(const v1::Signal signal, uploads.Upload("reference", reference));
  request.set_reference_signal_id(signal.id());
  return EvaluateModel(request);
}

absl::StatusOr<std::vector<v1::Architecture>> Client::ListArchitectures() const {
  INR_ASSIGN_OR_RETURN(
      const auto response,
      connection_->CallWithRetries(&v1::ArchitectureService::Stub::ListArchitectures, v1::ListArchitecturesRequest()));
  return std::vector(response.architectures().begin(), response.architectures().end());
}

}  // namespace inr::client
