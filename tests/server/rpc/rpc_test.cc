// The whole server in this process, called through stubs with default settings.
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "google/protobuf/wrappers.pb.h"
#include "inr/v1/architecture.grpc.pb.h"
#include "inr/v1/job.grpc.pb.h"
#include "inr/v1/model.grpc.pb.h"
#include "inr/v1/query.grpc.pb.h"
#include "inr/v1/signal.grpc.pb.h"

#include "server/api/query_api.h"
#include "server/base/limits.h"
#include "server/base/sha256.h"
#include "server/inrd/server.h"
#include "server/rpc/calls.h"
#include "tests/server/formats/pictures.h"
#include "tests/support/archives.h"
#include "tests/support/http_get.h"
#include "tests/support/ramp_picture.h"
#include "tests/support/test_clock.h"
#include "tests/support/test_data_folder.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;
using v1::Job;
using Signals = v1::SignalService::Stub;
using Jobs = v1::JobService::Stub;
using Models = v1::ModelService::Stub;
using Queries = v1::QueryService::Stub;
using enum absl::StatusCode;

constexpr int64_t kSteps = 300;
constexpr int64_t kEndlessSteps = 100'000'000;
// Of a fit of kSteps, away from the picture's edge.
constexpr float kFitTolerance = 0.03f;

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::vector<float> Floats(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

// A request whose first field, an id or a name, is `value`.
template <typename Request>
Request About(const std::string& value) {
  Request request;
  Request::GetReflection()->SetString(&request, Request::GetDescriptor()->field(0), value);
  return request;
}

// A request that carries all of `file`.
template <typename Request>
Request Carrying(const std::string& file) {
  Request request;
  request.mutable_file()->set_size_bytes(std::ssize(file));
  request.set_chunk(file);
  return request;
}

v1::CreateJobRequest FitRequest(const std::string& model, int64_t steps = kSteps) {
  v1::CreateJobRequest request;
  request.set_signal_data(RampPicture());
  request.mutable_options()->set_steps(steps);
  request.set_model(model);
  return request;
}

v1::FitAndRenderRequest EnlargeRequest(int64_t steps) {
  auto request = Carrying<v1::FitAndRenderRequest>(RampPicture());
  request.mutable_options()->set_steps(steps);
  request.mutable_view()->set_scale(2);
  return request;
}

v1::QueryRequest QueryOf(const std::string& model, const std::vector<float>& points = {0.25f, 0.75f}) {
  v1::QueryRequest request;
  request.mutable_source()->set_model(model);
  request.mutable_points()->add_shape(std::ssize(points) / 2);
  request.mutable_points()->add_shape(2);
  request.mutable_points()->set_data(points.data(), points.size() * sizeof(float));
  return request;
}

v1::QueryRequest QueryOf(const Job& job) {
  v1::QueryRequest request = QueryOf("");
  request.mutable_source()->set_job(job.id());
  return request;
}

v1::RenderRequest RenderOf(const std::string& model, int64_t width, int64_t height,
                           v1::View::Format format = v1::View::FORMAT_UNSPECIFIED) {
  v1::RenderRequest request;
  request.mutable_source()->set_model(model);
  request.mutable_view()->add_size(width);
  request.mutable_view()->add_size(height);
  request.mutable_view()->set_format(format);
  return request;
}

template <typename Response, typename Stream>
absl::StatusOr<std::vector<Response>> ReadAll(Stream& stream) {
  std::vector<Response> responses;
  for (Response response; stream.Read(&response);) responses.push_back(response);
  INR_RETURN_IF_ERROR(FromGrpc(stream.Finish()));
  return responses;
}

template <typename Response>
std::string JoinChunks(const std::vector<Response>& responses) {
  std::string bytes;
  for (const Response& response : responses) bytes += response.chunk();
  return bytes;
}

class RpcTest : public testing::Test {
 protected:
  RpcTest() { Restart(); }

  void Restart() {
    server_.reset();
    server_ = Must(Server::Start({.data_dir = disk_.path(), .threads = 2, .clock = clock_.AsClock()}));
    channel_ = grpc::CreateChannel(server_->grpc_address().ToString(), grpc::InsecureChannelCredentials());
  }

  // Each kind of call, made to its end.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                                const std::type_identity_t<Request>& request) {
    grpc::ClientContext context;
    Response response;
    INR_RETURN_IF_ERROR(FromGrpc((Stub(channel_).*method)(&context, request, &response)));
    return response;
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<std::vector<Response>> Call(
      std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(grpc::ClientContext*, const Request&),
      const std::type_identity_t<Request>& request) {
    grpc::ClientContext context;
    return ReadAll<Response>(*(Stub(channel_).*method)(&context, request));
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*,
                                                                                             Response*),
                                const std::vector<std::type_identity_t<Request>>& requests) {
    grpc::ClientContext context;
    Response response;
    const auto stream = (Stub(channel_).*method)(&context, &response);
    for (const Request& request : requests) stream->Write(request);
    stream->WritesDone();
    INR_RETURN_IF_ERROR(FromGrpc(stream->Finish()));
    return response;
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<std::vector<Response>> Call(
      std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> (Stub::*method)(grpc::ClientContext*),
      const std::vector<std::type_identity_t<Request>>& requests) {
    grpc::ClientContext context;
    const auto stream = (Stub(channel_).*method)(&context);
    for (const Request& request : requests) stream->Write(request);
    stream->WritesDone();
    return ReadAll<Response>(*stream);
  }

  // The status in grpc.health.v1, whose messages are laid out as these wrappers are. 1 is SERVING.
  int Health(const std::string& service) {
    google::protobuf::StringValue request;
    request.set_value(service);
    google::protobuf::Int32Value response;
    grpc::ClientContext context;
    const grpc::internal::RpcMethod method("/grpc.health.v1.Health/Check", grpc::internal::RpcMethod::NORMAL_RPC);
    EXPECT_THAT(FromGrpc(grpc::internal::BlockingUnaryCall(channel_.get(), method, &context, request, &response)),
                IsOk());
    return response.value();
  }

  Job Submit(const v1::CreateJobRequest& request) { return Must(Call(&Jobs::CreateJob, request)).job(); }
  Job Get(const Job& job) { return Must(Call(&Jobs::GetJob, About<v1::GetJobRequest>(job.id()))).job(); }
  Job Await(const Job& job) { return Must(Call(&Jobs::WatchJob, About<v1::WatchJobRequest>(job.id()))).back().job(); }
  Job Cancel(const Job& job) { return Must(Call(&Jobs::CancelJob, About<v1::CancelJobRequest>(job.id()))).job(); }

  Job Fit(const v1::CreateJobRequest& request) {
    Job job = Await(Submit(request));
    EXPECT_EQ(job.state(), Job::SUCCEEDED) << job.error();
    return job;
  }

  // Watches until the job is past `step`, then drops the watch.
  Job AwaitStep(const Job& job, int64_t step) {
    grpc::ClientContext context;
    const auto watch = Jobs(channel_).WatchJob(&context, About<v1::WatchJobRequest>(job.id()));
    v1::WatchJobResponse response;
    while (watch->Read(&response) && response.job().steps() <= step) continue;
    context.TryCancel();
    return response.job();
  }

  std::vector<float> Values(const v1::QueryRequest& request) {
    return Floats(Must(Call(&Queries::Query, request)).values().data());
  }

  std::string Metrics() { return HttpGet(server_->http_address().port, "/metrics"); }

  // Returns once the server has ended one call of `method` with `code`.
  void AwaitEnd(std::string_view method, std::string_view code) {
    const std::string line = absl::StrCat("inr_requests_total{code=\"", code, "\",method=\"", method, "\"} 1\n");
    while (Metrics().find(line) == std::string::npos) std::this_thread::yield();
  }

  TestDataFolder disk_;
  TestClock clock_;
  std::unique_ptr<Server> server_;
  std::shared_ptr<grpc::Channel> channel_;
};

TEST_F(RpcTest, FitsAnUploadAndAnswersWithoutItAfterARestart) {
  const std::string file = RampPicture();
  auto first = Carrying<v1::UploadSignalRequest>(file);
  first.mutable_file()->set_sha256(Sha256::Of(file));
  first.set_chunk(file.substr(0, 100));
  v1::UploadSignalRequest rest;
  rest.set_chunk(file.substr(100));
  const v1::Signal signal = Must(Call(&Signals::UploadSignal, {first, rest})).signal();
  EXPECT_EQ(signal.format(), "npy");
  EXPECT_THAT(signal.domain().size(), ElementsAre(24, 16));
  EXPECT_EQ(Must(Call(&Signals::GetSignal, About<v1::GetSignalRequest>(signal.id()))).signal().sha256(),
            Sha256::Of(file));
  EXPECT_EQ(Must(Call(&Signals::ListSignals, {})).signals_size(), 1);

  v1::CreateJobRequest request = FitRequest("ramp");
  request.set_signal_id(signal.id());
  request.set_request_id("once");
  const Job job = Submit(request);
  EXPECT_TRUE(job.options().has_batch_size());
  ASSERT_THAT(Call(&Signals::DeleteSignal, About<v1::DeleteSignalRequest>(signal.id())), IsOk());
  EXPECT_EQ(Submit(request).id(), job.id());
  EXPECT_EQ(Await(job).steps(), kSteps);

  Restart();
  EXPECT_EQ(Must(Call(&Models::GetModel, About<v1::GetModelRequest>("ramp"))).model().job_id(), job.id());
  const v1::Tensor values = Must(Call(&Queries::Query, QueryOf("ramp"))).values();
  EXPECT_THAT(values.shape(), ElementsAre(1, 3));
  EXPECT_THAT(Floats(values.data()), Pointwise(FloatNear(kFitTolerance), RampAt(0.25f, 0.75f)));
  EXPECT_EQ(Values(QueryOf(job)), Floats(values.data()));
  ASSERT_THAT(Call(&Jobs::DeleteJob, About<v1::DeleteJobRequest>(job.id())), IsOk());
  EXPECT_THAT(Must(Call(&Jobs::ListJobs, {})).jobs(), IsEmpty());
  EXPECT_EQ(disk_.BlobPaths().size(), 1);
}

TEST_F(RpcTest, RefusesBadUploadsAndKeepsNothing) {
  using Request = v1::UploadSignalRequest;
  const struct {
    const char* named;
    void (*spoil)(Request&);
  } cases[] = {
      {"file: the first message", [](Request& r) { r.clear_file(); }},
      {"file.size_bytes: only", [](Request& r) { r.mutable_chunk()->pop_back(); }},
      {"file.size_bytes: more", [](Request& r) { r.mutable_chunk()->push_back('x'); }},
      {"over the limit", [](Request& r) { r.mutable_file()->set_size_bytes(limits::kArchiveBytes + 1); }},
      {"not a scene's archive",
       [](Request& r) {
         r.mutable_chunk()->resize(4096);
         r.mutable_file()->set_size_bytes(limits::kUploadBytes + 1);
       }},
      {"empty file", [](Request& r) { r = Carrying<Request>(""); }},
      {"file.sha256", [](Request& r) { r.mutable_file()->set_sha256(std::string(64, '0')); }},
      {"hexadecimal", [](Request& r) { r.mutable_file()->set_sha256("abc"); }},
      {"file: ", [](Request& r) { r = Carrying<Request>("not a picture"); }},
      {"labels", [](Request& r) { (*r.mutable_labels())["key"] = std::string(2000, 'x'); }},
      {"ttl", [](Request& r) { r.mutable_ttl()->set_seconds(-1); }},
  };
  for (const auto& c : cases) {
    auto request = Carrying<Request>(RampPicture());
    c.spoil(request);
    EXPECT_THAT(Call(&Signals::UploadSignal, {request}), FailsWith(kInvalidArgument, c.named));
  }
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
}

TEST_F(RpcTest, TakesAScenesArchiveOnlyWhereASceneFits) {
  const std::string archive = Archived({{"transforms.json", R"({"fl_x": 2, "frames": [
      {"file_path": "a", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4]]}]})"},
                                        {"a.png", Flat(3, 2, 0.5F)}});
  const v1::Signal signal = Must(Call(&Signals::UploadSignal, {Carrying<v1::UploadSignalRequest>(archive)})).signal();
  EXPECT_EQ(signal.format(), "tar");
  EXPECT_EQ(signal.domain().scene().views(0).camera().width(), 3);
  const v1::Scene listed = Must(Call(&Signals::ListSignals, {})).signals(0).domain().scene();
  EXPECT_THAT(listed.views(), IsEmpty());
  EXPECT_TRUE(listed.has_layout());

  v1::CreateJobRequest request = FitRequest("picture");
  request.set_reference_signal_id(signal.id());
  EXPECT_THAT(Call(&Jobs::CreateJob, request), FailsWith(kInvalidArgument, "reference_signal_id: the file is a scene"));
  request.set_signal_data(Archived({{"a.png", "x"}}));
  EXPECT_THAT(Call(&Jobs::CreateJob, request), FailsWith(kInvalidArgument, "signal_data: the archive has no cameras"));
  EXPECT_THAT(Call(&Queries::FitAndRender, {Carrying<v1::FitAndRenderRequest>(archive)}),
              FailsWith(kInvalidArgument, "this call takes a single picture"));
  // Its size passes, so it fails only by ending early.
  auto large = Carrying<v1::UploadSignalRequest>(archive);
  large.mutable_file()->set_size_bytes(limits::kUploadBytes + 1);
  EXPECT_THAT(Call(&Signals::UploadSignal, {large}), FailsWith(kInvalidArgument, "file.size_bytes: only"));
}

TEST_F(RpcTest, RefusesBadJobsAtSubmission) {
  using Request = v1::CreateJobRequest;
  const struct {
    absl::StatusCode code;
    const char* named;
    void (*spoil)(Request&);
  } cases[] = {
      {kInvalidArgument, "input", [](Request& r) { r.clear_input(); }},
      {kInvalidArgument, "signal_data", [](Request& r) { r.mutable_signal_data()->resize(200); }},
      {kNotFound, "signal \"absent\"", [](Request& r) { r.set_signal_id("absent"); }},
      {kNotFound, "reference_signal_id", [](Request& r) { r.set_reference_signal_id("absent"); }},
      {kNotFound, "extractor_signal_id", [](Request& r) { r.set_extractor_signal_id("absent"); }},
      {kNotFound, "from_model", [](Request& r) { r.set_from_model("absent"); }},
      {kInvalidArgument, "model: \"../up\"", [](Request& r) { r.set_model("../up"); }},
      {kInvalidArgument, "model", [](Request& r) { r.set_model(std::string(100'000, 'x')); }},
      {kInvalidArgument, "request_id", [](Request& r) { r.set_request_id(std::string(129, 'x')); }},
      {kInvalidArgument, "steps", [](Request& r) { r.mutable_options()->set_steps(-1); }},
      {kInvalidArgument, "architecture", [](Request& r) { r.mutable_options()->set_architecture("unheard-of"); }},
      {kInvalidArgument, "ttl", [](Request& r) { r.mutable_ttl()->set_seconds(std::numeric_limits<int64_t>::max()); }},
  };
  for (const auto& c : cases) {
    Request request = FitRequest("");
    c.spoil(request);
    EXPECT_THAT(Call(&Jobs::CreateJob, request), FailsWith(c.code, c.named));
  }
  EXPECT_THAT(Must(Call(&Jobs::ListJobs, {})).jobs(), IsEmpty());
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
}

TEST_F(RpcTest, ARunningJobAnswersResumesAndCanBeCancelled) {
  const Job running = Submit(FitRequest("endless", kEndlessSteps));
  const Job queued = Submit(FitRequest("next"));
  EXPECT_THAT(Call(&Jobs::CreateJob, FitRequest("endless")), FailsWith(kAlreadyExists));
  const Job before = AwaitStep(running, kSteps);
  EXPECT_GT(before.progress().samples_per_second(), 0);
  EXPECT_EQ(Values(QueryOf(running)).size(), 3);
  EXPECT_THAT(Call(&Queries::Query, QueryOf(queued)), FailsWith(kFailedPrecondition, "QUEUED"));
  EXPECT_THAT(Metrics(),
              testing::AllOf(HasSubstr("\ninr_jobs{state=\"RUNNING\"} 1\n"), HasSubstr("\ninr_queue_depth 1\n")));

  Restart();
  EXPECT_EQ(AwaitStep(running, Get(running).steps()).attempts(), 2);
  EXPECT_EQ(Cancel(running).state(), Job::CANCELLED);
  EXPECT_EQ(Await(queued).state(), Job::SUCCEEDED);
  EXPECT_THAT(Call(&Queries::Query, QueryOf("endless")), FailsWith(kNotFound));
  EXPECT_THAT(Call(&Queries::Query, QueryOf(running)), FailsWith(kFailedPrecondition, "CANCELLED"));
}

TEST_F(RpcTest, AWatchRepeatsAQuietJobAndIsToldOfAShutdown) {
  Submit(FitRequest("", kEndlessSteps));
  const Job queued = Submit(FitRequest(""));
  grpc::ClientContext context;
  const auto watch = Jobs(channel_).WatchJob(&context, About<v1::WatchJobRequest>(queued.id()));
  v1::WatchJobResponse response;
  ASSERT_TRUE(watch->Read(&response));
  clock_.Advance(absl::Seconds(10));
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.job().state(), Job::QUEUED);
  server_.reset();
  EXPECT_THAT(ReadAll<v1::WatchJobResponse>(*watch), FailsWith(kUnavailable));
}

TEST_F(RpcTest, NeverServesAReplacedOrDeletedModel) {
  const Job first = Fit(FitRequest("model", /*steps=*/1));
  const std::vector<float> old_values = Values(QueryOf("model"));
  EXPECT_EQ(Values(QueryOf("model")), old_values);
  EXPECT_THAT(Metrics(), testing::AllOf(HasSubstr("\ninr_model_cache_hits_total 1\n"),
                                        HasSubstr("\ninr_model_cache_misses_total 1\n"),
                                        HasSubstr("\ninr_requests_total{code=\"OK\",method=\"Query\"} 2\n")));
  v1::CreateJobRequest request = FitRequest("model");
  request.set_replace(true);
  Fit(request);
  EXPECT_NE(Values(QueryOf("model")), old_values);
  EXPECT_THAT(Call(&Queries::Query, QueryOf(first)), FailsWith(kNotFound, "replaced"));
  ASSERT_THAT(Call(&Models::DeleteModel, About<v1::DeleteModelRequest>("model")), IsOk());
  EXPECT_THAT(Call(&Queries::Query, QueryOf("model")), FailsWith(kNotFound, "model \"model\""));
  EXPECT_THAT(Metrics(), HasSubstr("\ninr_model_cache_bytes 0\n"));
}

TEST_F(RpcTest, WhatHasExpiredIsDeleted) {
  v1::CreateJobRequest request = FitRequest("brief", /*steps=*/1);
  request.mutable_ttl()->set_seconds(60);
  Fit(request);
  auto upload = Carrying<v1::UploadSignalRequest>(RampPicture());
  upload.mutable_ttl()->set_seconds(60);
  ASSERT_THAT(Call(&Signals::UploadSignal, {upload}), IsOk());
  ASSERT_THAT(Call(&Queries::Query, QueryOf("brief")), IsOk());
  clock_.Advance(absl::Seconds(60));
  ASSERT_THAT(server_->Tidy(), IsOk());
  EXPECT_THAT(Call(&Queries::Query, QueryOf("brief")), FailsWith(kNotFound));
  EXPECT_THAT(Must(Call(&Jobs::ListJobs, {})).jobs(), IsEmpty());
  server_.reset();  // Its own tidying may still be removing the files.
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
}

TEST_F(RpcTest, AnExportedModelImportsWithTheSameAnswers) {
  Fit(FitRequest("original"));
  const auto exported = Must(Call(&Models::ExportModel, About<v1::ExportModelRequest>("original")));
  const std::string file = JoinChunks(exported);
  EXPECT_EQ(exported.front().file().size_bytes(), file.size());
  EXPECT_EQ(exported.front().file().sha256(), Sha256::Of(file));

  auto request = Carrying<v1::ImportModelRequest>(file);
  const v1::Model copy = Must(Call(&Models::ImportModel, {request})).model();
  EXPECT_EQ(copy.steps(), kSteps);
  EXPECT_EQ(copy.job_id(), "");
  EXPECT_EQ(Values(QueryOf(copy.name())), Values(QueryOf("original")));
  request.set_name("original");
  EXPECT_THAT(Call(&Models::ImportModel, {request}), FailsWith(kAlreadyExists));
  request.set_replace(true);
  EXPECT_THAT(Call(&Models::ImportModel, {request}), IsOk());
  EXPECT_THAT(Call(&Models::ImportModel, {Carrying<v1::ImportModelRequest>(file.substr(0, file.size() / 2))}),
              FailsWith(kInvalidArgument, "file: "));
  EXPECT_EQ(Must(Call(&Models::ListModels, {})).models_size(), 2);

  disk_.Damage(file);
  EXPECT_THAT(Call(&Queries::Query, QueryOf("original")), FailsWith(kDataLoss, "model \"original\""));
}

TEST_F(RpcTest, ChecksQueriesAndStreamsLargeOnes) {
  Fit(FitRequest("ramp"));
  v1::QueryRequest request = QueryOf("ramp");
  request.mutable_points()->set_shape(1, 3);
  EXPECT_THAT(Call(&Queries::Query, request), FailsWith(kInvalidArgument, "points.shape"));
  request = QueryOf("ramp");
  request.mutable_points()->set_shape(0, (int64_t{1} << 61) + 1);  // Eight bytes, if the size wrapped round.
  EXPECT_THAT(Call(&Queries::Query, request), FailsWith(kInvalidArgument, "points.data"));
  EXPECT_THAT(Call(&Queries::Query, QueryOf("ramp", {0, std::numeric_limits<float>::quiet_NaN()})),
              FailsWith(kInvalidArgument, "finite"));
  EXPECT_THAT(Call(&Queries::Query, {}), FailsWith(kInvalidArgument, "source"));
  EXPECT_THAT(Values(QueryOf("ramp", {})), IsEmpty());

  constexpr int kMostPoints = 349'440;
  std::vector<float> points(2 * (kMostPoints + 1), 0.5f);
  EXPECT_THAT(Call(&Queries::Query, QueryOf("ramp", points)), FailsWith(kInvalidArgument, "at most 349440"));
  points.resize(2 * kMostPoints);
  points.back() = 0.75f;
  const std::vector<float> values = Values(QueryOf("ramp", points));
  ASSERT_EQ(values.size(), 3 * kMostPoints);
  EXPECT_THAT(std::vector(values.end() - 3, values.end()), Pointwise(FloatNear(kFitTolerance), RampAt(0.5f, 0.75f)));

  v1::QueryRequest second = QueryOf("", {0.75f, 0.25f});
  second.clear_source();
  const auto answers = Must(Call(&Queries::StreamQuery, {QueryOf("ramp", {0, 0, 1, 1}), second}));
  ASSERT_EQ(answers.size(), 2);
  EXPECT_THAT(answers[1].values().shape(), ElementsAre(1, 3));
  EXPECT_EQ(Floats(answers[1].values().data()), Values(QueryOf("ramp", {0.75f, 0.25f})));
  EXPECT_THAT(Call(&Queries::StreamQuery, {second}), FailsWith(kInvalidArgument, "source"));
}

TEST_F(RpcTest, AGradientsAnswerIsLargerAndStillFitsAMessage) {
  Fit(FitRequest("ramp"));
  constexpr int kMostPoints = 174'720;
  const auto ask = [&](int count, int derivative = v1::QueryRequest::GRADIENT) {
    v1::QueryRequest request = QueryOf("ramp", std::vector<float>(2 * count, 0.5f));
    request.set_derivative(static_cast<v1::QueryRequest::Derivative>(derivative));
    return Call(&Queries::Query, request);
  };
  EXPECT_THAT(ask(kMostPoints + 1), FailsWith(kInvalidArgument, "at most 174720"));
  EXPECT_THAT(ask(1, 7), FailsWith(kInvalidArgument, "derivative"));
  const v1::Tensor answer = Must(ask(kMostPoints)).values();
  EXPECT_THAT(answer.shape(), ElementsAre(kMostPoints, 3, 2));
  const std::vector<float> values = Floats(answer.data());
  EXPECT_THAT(std::vector(values.end() - 6, values.end()), Pointwise(FloatNear(0.3f), {1, 0, 0, 1, 0, 0}));

  v1::QueryRequest no_points = QueryOf("ramp", {});
  no_points.set_level(0);
  EXPECT_THAT(Call(&Queries::Query, no_points).status().message(), HasSubstr("level"));
}

TEST_F(RpcTest, EvaluatesAModelAgainstAnUploadOfAnotherSize) {
  Fit(FitRequest("ramp"));
  auto request = About<v1::EvaluateModelRequest>("ramp");
  EXPECT_THAT(Call(&Models::EvaluateModel, request), FailsWith(kNotFound, "reference_signal_id"));
  const auto upload = Carrying<v1::UploadSignalRequest>(RampPicture(48, 32));
  request.set_reference_signal_id(Must(Call(&Signals::UploadSignal, {upload})).signal().id());
  const v1::EvaluateModelResponse plain = Must(Call(&Models::EvaluateModel, request));
  EXPECT_EQ(plain.score().split(), v1::Score::REFERENCE);
  EXPECT_GT(plain.score().psnr(), 30);
  EXPECT_FALSE(plain.has_figures());
  AwaitEnd("EvaluateModel", "OK");

  request.set_with_figures(true);
  const v1::Figures figures = Must(Call(&Models::EvaluateModel, request)).figures();
  EXPECT_THAT(Must(DecodePicture(figures.error_map())).signal.domain.size(), ElementsAre(48, 32));
}

TEST_F(RpcTest, AListOfModelsLeavesOutTheirCurves) {
  Fit(FitRequest("ramp"));
  EXPECT_GT(Must(Call(&Models::GetModel, About<v1::GetModelRequest>("ramp"))).model().curve_size(), 0);
  EXPECT_EQ(Must(Call(&Models::ListModels, {})).models(0).curve_size(), 0);
}

TEST_F(RpcTest, RendersMoreThanAMessageHolds) {
  Fit(FitRequest("ramp"));
  const auto raw = Must(Call(&Queries::Render, RenderOf("ramp", 1001, 901)));
  EXPECT_THAT(raw.front().header().shape(), ElementsAre(901, 1001, 3));
  EXPECT_EQ(raw.front().header().format(), v1::View::RAW);
  const std::string bytes = JoinChunks(raw);
  ASSERT_EQ(bytes.size(), 1001 * 901 * 3 * sizeof(float));
  for (const int row : {0, 450, 900}) {
    EXPECT_THAT(Floats(bytes.substr((row * 1001 + 300) * 12, 12)),
                Pointwise(FloatNear(1e-3), Values(QueryOf("ramp", {300.5f / 1001, (row + 0.5f) / 901}))));
  }
  EXPECT_TRUE(JoinChunks(Must(Call(&Queries::Render, RenderOf("ramp", 1001, 901, v1::View::NPY)))).ends_with(bytes));
  const std::string png = JoinChunks(Must(Call(&Queries::Render, RenderOf("ramp", 30, 20, v1::View::PNG))));
  EXPECT_THAT(Must(DecodePicture(png)).signal.domain.size(), ElementsAre(30, 20));

  EXPECT_THAT(Call(&Queries::Render, RenderOf("ramp", 0, 5)), FailsWith(kInvalidArgument, "size"));
  EXPECT_THAT(Call(&Queries::Render, RenderOf("ramp", 5, 5, static_cast<v1::View::Format>(99))),
              FailsWith(kInvalidArgument, "view.format"));
}

TEST_F(RpcTest, RendersARowThatIsLongerThanAMessage) {
  v1::CreateJobRequest request = FitRequest("four", /*steps=*/1);
  request.set_signal_data(NpyFloatHeader(std::vector<int64_t>{2, 2, 4}) + std::string(2 * 2 * 4 * sizeof(float), '\0'));
  Fit(request);
  EXPECT_EQ(JoinChunks(Must(Call(&Queries::Render, RenderOf("four", limits::kRenderSide, 2)))).size(),
            limits::kRenderSide * 2 * 4 * sizeof(float));
}

TEST_F(RpcTest, ARenderThatIsNotReadIsCancelled) {
  Fit(FitRequest("ramp", /*steps=*/1));
  grpc::ClientContext context;
  const auto stream = Queries(channel_).Render(&context, RenderOf("ramp", 50'000, 50'000));
  while (Metrics().find(R"(code="CANCELLED",method="Render")") == std::string::npos) {
    clock_.Advance(Calls::kMaxStall);
    ASSERT_THAT(server_->Tidy(), IsOk());
  }
  EXPECT_THAT(ReadAll<v1::RenderResponse>(*stream).status(), FailsWith(kCancelled));
}

TEST_F(RpcTest, APictureHasNoViewsRaysOrSurface) {
  Fit(FitRequest("ramp", /*steps=*/1));
  v1::RenderViewsRequest views;
  views.mutable_source()->set_model("ramp");
  views.set_orbit_frames(1);
  EXPECT_THAT(Call(&Queries::RenderViews, views), FailsWith(kFailedPrecondition, "use Render,"));
  v1::ExtractMeshRequest mesh;
  *mesh.mutable_source() = views.source();
  EXPECT_THAT(Call(&Queries::ExtractMesh, mesh), FailsWith(kFailedPrecondition, "use Render,"));
  v1::QueryRequest query = QueryOf("ramp");
  query.mutable_rays();
  EXPECT_THAT(Call(&Queries::Query, query), FailsWith(kFailedPrecondition, "give points"));
}

TEST_F(RpcTest, AScenesCallsEndWithTheirDeadlines) {
  v1::CreateJobRequest request = FitRequest("scene", /*steps=*/1);
  request.mutable_options()->set_batch_size(16);
  request.set_signal_data(Archived({{"transforms.json", R"({"fl_x": 2, "frames": [
      {"file_path": "a", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4]]}]})"},
                                    {"a.png", Flat(3, 2, 0.5F)}}));
  Fit(request);
  EXPECT_THAT(Call(&Queries::Render, RenderOf("scene", 2, 2)), FailsWith(kFailedPrecondition, "use RenderViews"));
  v1::RenderViewsRequest views;
  views.mutable_source()->set_model("scene");
  views.set_orbit_frames(10'000);
  views.set_format(v1::View::PNG);
  v1::ExtractMeshRequest mesh;
  *mesh.mutable_source() = views.source();
  mesh.set_resolution(1000);
  for (int milliseconds = 0; milliseconds < 40; milliseconds += 4) {
    std::array<grpc::ClientContext, 2> contexts;
    for (grpc::ClientContext& context : contexts)
      context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(milliseconds));
    views.clear_size();
    views.mutable_size()->Resize(2, milliseconds % 8 == 0 ? 8 : 5000);
    const auto frames = Queries(channel_).RenderViews(&contexts[0], views);
    const auto surface = Queries(channel_).ExtractMesh(&contexts[1], mesh);
    EXPECT_FALSE(ReadAll<v1::RenderViewsResponse>(*frames).ok());
    EXPECT_FALSE(ReadAll<v1::ExtractMeshResponse>(*surface).ok());
  }
  server_.reset();  // Returns only if every handler has.
}

TEST_F(RpcTest, OutlivesCallsWhoseDeadlinesPassAtAnyPoint) {
  Fit(FitRequest("ramp"));
  const std::vector<float> values = Values(QueryOf("ramp"));
  for (int microseconds = 0; microseconds < 5000; microseconds += 100) {
    std::array<grpc::ClientContext, 2> contexts;
    const auto expire_soon = [&](grpc::ClientContext& context) {
      context.set_deadline(std::chrono::system_clock::now() + std::chrono::microseconds(microseconds));
      return &context;
    };
    const auto render = Queries(channel_).Render(expire_soon(contexts[0]), RenderOf("ramp", 50'000, 50'000));
    EXPECT_FALSE(ReadAll<v1::RenderResponse>(*render).ok());
    const auto fit = Queries(channel_).FitAndRender(expire_soon(contexts[1]));
    fit->WriteLast(EnlargeRequest(kEndlessSteps), {});
    EXPECT_FALSE(ReadAll<v1::FitAndRenderResponse>(*fit).ok());
  }
  EXPECT_EQ(Values(QueryOf("ramp")), values);
  server_.reset();  // Returns only if every handler has.
}

TEST_F(RpcTest, AnAbandonedUploadLeavesNothing) {
  grpc::ClientContext context;
  v1::UploadSignalResponse response;
  const auto stream = Signals(channel_).UploadSignal(&context, &response);
  auto request = Carrying<v1::UploadSignalRequest>(RampPicture());
  request.mutable_chunk()->resize(100);
  ASSERT_TRUE(stream->Write(request));
  while (disk_.BlobPaths().empty()) std::this_thread::yield();
  context.TryCancel();
  while (!disk_.BlobPaths().empty()) std::this_thread::yield();
  EXPECT_THAT(Must(Call(&Signals::ListSignals, {})).signals(), IsEmpty());
}

TEST_F(RpcTest, FitAndRenderAnswersAsAJobWouldAndStoresNothing) {
  const auto responses = Must(Call(&Queries::FitAndRender, {EnlargeRequest(kSteps)}));
  const auto header = std::ranges::find_if(responses, &v1::FitAndRenderResponse::has_header);
  ASSERT_TRUE(header != responses.begin() && header != responses.end());
  EXPECT_EQ(header[-1].progress().step(), kSteps);
  EXPECT_THAT(header->header().shape(), ElementsAre(32, 48, 3));
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
  EXPECT_THAT(Must(Call(&Jobs::ListJobs, {})).jobs(), IsEmpty());
  EXPECT_THAT(Must(Call(&Models::ListModels, {})).models(), IsEmpty());
  Fit(FitRequest("ramp"));
  EXPECT_TRUE(JoinChunks(responses) == JoinChunks(Must(Call(&Queries::Render, RenderOf("ramp", 48, 32)))));

  // Refused before the fit, or these would not return.
  v1::FitAndRenderRequest request = EnlargeRequest(kEndlessSteps);
  request.mutable_view()->set_scale(-1);
  EXPECT_THAT(Call(&Queries::FitAndRender, {request}), FailsWith(kInvalidArgument, "scale"));
  request.mutable_view()->set_scale(1000);
  request.mutable_view()->set_format(v1::View::WEBP);
  EXPECT_THAT(Call(&Queries::FitAndRender, {request}), FailsWith(kInvalidArgument));
}

TEST_F(RpcTest, FitAndRenderIsBoundedAndStopsWhenItsCallerLeaves) {
  std::vector<grpc::ClientContext> contexts(QueryApi::kMaxFitAndRenderCalls);
  std::vector<std::unique_ptr<grpc::ClientReaderWriter<v1::FitAndRenderRequest, v1::FitAndRenderResponse>>> streams;
  v1::FitAndRenderResponse response;
  for (grpc::ClientContext& context : contexts) {
    streams.push_back(Queries(channel_).FitAndRender(&context));
    streams.back()->WriteLast(EnlargeRequest(kEndlessSteps), {});
    if (streams.size() > QueryApi::kMaxDirectFits) continue;
    while (streams.back()->Read(&response) && response.progress().step() == 0) continue;
  }
  for (size_t i = QueryApi::kMaxDirectFits; i < streams.size(); ++i) {
    ASSERT_TRUE(streams[i]->Read(&response));
    EXPECT_EQ(response.progress().step(), 0);
  }
  EXPECT_THAT(Call(&Queries::FitAndRender, {EnlargeRequest(1)}), FailsWith(kResourceExhausted, "FitAndRender"));
  contexts.front().TryCancel();
  AwaitEnd("FitAndRender", "CANCELLED");
  for (grpc::ClientContext& context : contexts) context.TryCancel();
  EXPECT_THAT(Call(&Queries::FitAndRender, {EnlargeRequest(1)}), IsOk());
}

TEST_F(RpcTest, HealthAndCancelAnswerWhenStreamsAreFull) {
  Submit(FitRequest("", kEndlessSteps));
  const Job queued = Submit(FitRequest(""));
  const auto request = About<v1::WatchJobRequest>(queued.id());
  std::vector<grpc::ClientContext> contexts(Calls::kMaxCalls);
  std::vector<std::unique_ptr<grpc::ClientReader<v1::WatchJobResponse>>> watches;
  v1::WatchJobResponse response;
  for (grpc::ClientContext& context : contexts) {
    watches.push_back(Jobs(channel_).WatchJob(&context, request));
    ASSERT_TRUE(watches.back()->Read(&response));
  }
  EXPECT_THAT(Call(&Jobs::WatchJob, request), FailsWith(kResourceExhausted, "256 streams"));
  EXPECT_EQ(Health(""), 1);
  Cancel(queued);
  for (const auto& watch : watches) {
    EXPECT_EQ(Must(ReadAll<v1::WatchJobResponse>(*watch)).back().job().state(), Job::CANCELLED);
  }
}

TEST_F(RpcTest, DescribesItself) {
  EXPECT_THAT(Must(Call(&v1::ArchitectureService::Stub::ListArchitectures, {})).architectures(),
              testing::Contains(testing::Property(&v1::Architecture::name, "siren")));
  EXPECT_EQ(Health("inr.v1.QueryService"), 1);
}

}  // namespace
}  // namespace inr
