// The client against a scripted server on loopback, which has gRPC's default limits.
#include "client/cpp/client.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "gtest/gtest.h"
#include "inr/v1/job.grpc.pb.h"
#include "inr/v1/model.grpc.pb.h"
#include "inr/v1/query.grpc.pb.h"
#include "inr/v1/signal.grpc.pb.h"

namespace inr::client {
namespace {

using grpc::ServerContext;
using grpc::Status;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kSha256OfAbc[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

Status Unavailable() { return {grpc::UNAVAILABLE, "restarting"}; }

// Tests make one call at a time, and read these members only between calls.
struct FakeSignals : v1::SignalService::Service {
  Status UploadSignal(ServerContext*, grpc::ServerReader<v1::UploadSignalRequest>* reader,
                      v1::UploadSignalResponse* response) override {
    reader->Read(&first);
    file = first.chunk();
    for (v1::UploadSignalRequest request; reader->Read(&request);) file += request.chunk();
    response->mutable_signal()->set_id("uploaded");
    return Status::OK;
  }
  Status DeleteSignal(ServerContext*, const v1::DeleteSignalRequest* request, v1::DeleteSignalResponse*) override {
    deleted.push_back(request->id());
    return deletion;
  }

  v1::UploadSignalRequest first;
  std::string file;
  std::vector<std::string> deleted;
  Status deletion;
};

struct FakeJobs : v1::JobService::Service {
  Status CreateJob(ServerContext*, const v1::CreateJobRequest* request, v1::CreateJobResponse* response) override {
    created.push_back(*request);
    response->mutable_job()->set_id("job");
    return created.size() <= failures.size() ? failures[created.size() - 1] : Status::OK;
  }
  Status ListJobs(ServerContext*, const v1::ListJobsRequest* request, v1::ListJobsResponse* response) override {
    const std::string& token = request->page_token();
    if (token != "+") response->add_jobs()->set_id(absl::StrCat(token, request->state()));  // One page is empty.
    if (token != "++") response->set_next_page_token(token + "+");
    return Status::OK;
  }
  // The n-th watch reports step n, and ends as the n-th failure says. The one after the last reports success.
  Status WatchJob(ServerContext*, const v1::WatchJobRequest*,
                  grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    const size_t watch = watches++;
    v1::WatchJobResponse response;
    response.mutable_job()->set_steps(watch);
    response.mutable_job()->set_state(watch < failures.size() ? v1::Job::RUNNING : v1::Job::SUCCEEDED);
    writer->Write(response);
    return watch < failures.size() ? failures[watch] : Status::OK;
  }

  std::vector<Status> failures;
  std::vector<v1::CreateJobRequest> created;
  std::atomic<size_t> watches = 0;
};

struct FakeModels : v1::ModelService::Service {
  // Announces "abc", and sends the model's name.
  Status ExportModel(ServerContext*, const v1::ExportModelRequest* request,
                     grpc::ServerWriter<v1::ExportModelResponse>* writer) override {
    v1::ExportModelResponse response;
    response.mutable_file()->set_size_bytes(3);
    response.mutable_file()->set_sha256(kSha256OfAbc);
    for (const char byte : request->name()) {
      response.set_chunk(std::string(1, byte));
      writer->Write(response);
      response.Clear();
    }
    return Status::OK;
  }
};

struct FakeQueries : v1::QueryService::Service {
  // Answers each point with itself.
  Status StreamQuery(ServerContext*, grpc::ServerReaderWriter<v1::QueryResponse, v1::QueryRequest>* stream) override {
    for (v1::QueryRequest request; stream->Read(&request);) {
      if (request.source().model() == "missing") return {grpc::NOT_FOUND, "no such model"};
      if (request.has_source()) ++sources;
      questions.emplace(request.derivative(), request.level());
      v1::QueryResponse response;
      *response.mutable_values() = request.points();
      stream->Write(response);
      if (request.source().model() == "quitter") break;
    }
    return Status::OK;
  }
  // Fails before its first chunk, then after it.
  Status Render(ServerContext*, const v1::RenderRequest*, grpc::ServerWriter<v1::RenderResponse>* writer) override {
    v1::RenderResponse response;
    response.set_chunk("top");
    if (renders++ > 0) writer->Write(response);
    return Unavailable();
  }

  int sources = 0;
  std::set<std::pair<int, int>> questions;
  std::atomic<int> renders = 0;
};

class ClientTest : public testing::Test {
 protected:
  ClientTest() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&signals).RegisterService(&jobs).RegisterService(&models).RegisterService(&queries);
    server = builder.BuildAndStart();
    client = Client({.address = absl::StrCat("127.0.0.1:", port), .retry_time = absl::Minutes(1)});
  }

  absl::Status Keep(std::string_view bytes) {
    received += bytes;
    return absl::OkStatus();
  }

  FakeSignals signals;
  FakeJobs jobs;
  FakeModels models;
  FakeQueries queries;
  int port = 0;
  std::unique_ptr<grpc::Server> server;
  Client client;
  std::string received;
  const std::function<absl::Status(std::string_view)> sink = std::bind_front(&ClientTest::Keep, this);
};

std::string Counting(size_t size_bytes) {
  std::vector<uint32_t> numbers(size_bytes / 4 + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  return {reinterpret_cast<const char*>(numbers.data()), size_bytes};
}

v1::Source Model(const std::string& name) {
  v1::Source source;
  source.set_model(name);
  return source;
}

v1::Tensor Points(int64_t count) {
  v1::Tensor points;
  points.add_shape(count);
  points.add_shape(2);
  points.set_data(Counting(count * 8));
  return points;
}

TEST_F(ClientTest, UploadAnnouncesSizeAndDigest) {
  EXPECT_EQ(client.UploadSignal("abc").value().id(), "uploaded");
  EXPECT_EQ(signals.first.file().size_bytes(), 3);
  EXPECT_EQ(signals.first.file().sha256(), kSha256OfAbc);
  EXPECT_EQ(signals.file, "abc");
}

TEST_F(ClientTest, UploadsWhatIsWrittenInPieces) {
  const std::string file = Counting(5'000'000);
  const Content content([&](ByteSink out) {
    absl::Status status;
    for (size_t at = 0; at < file.size(); at += 70'001) status.Update(out(std::string_view(file).substr(at, 70'001)));
    return status;
  });
  ASSERT_EQ(client.UploadSignal(content).status(), absl::OkStatus());
  EXPECT_EQ(signals.first.file().size_bytes(), file.size());
  EXPECT_TRUE(signals.file == file);
}

TEST_F(ClientTest, AFileThatFailsAsItIsSentGivesItsOwnError) {
  int passes = 0;
  const Content content([&](ByteSink out) { return ++passes == 1 ? out("abc") : absl::NotFoundError("gone"); });
  EXPECT_EQ(client.UploadSignal(content).status(), absl::NotFoundError("gone"));
}

TEST_F(ClientTest, RetriesOfOneJobShareARequestId) {
  jobs.failures = {Unavailable(), Unavailable()};
  ASSERT_TRUE(client.Fit("abc").ok());
  ASSERT_TRUE(client.Fit("abc").ok());
  ASSERT_EQ(jobs.created.size(), 4);
  EXPECT_EQ(jobs.created[0].request_id(), jobs.created[2].request_id());
  EXPECT_NE(jobs.created[0].request_id(), jobs.created[3].request_id());
  EXPECT_EQ(jobs.created[2].signal_data(), "abc");
}

TEST_F(ClientTest, FitsFilesOnBothSidesOfTheMessageLimit) {
  ASSERT_EQ(client.Fit(Counting((4 << 20) - 256)).status(), absl::OkStatus());
  EXPECT_TRUE(jobs.created.back().has_signal_data());

  const std::string large = Counting((4 << 20) + 5);
  ASSERT_EQ(client.Fit(large).status(), absl::OkStatus());
  EXPECT_TRUE(signals.file == large);
  EXPECT_TRUE(signals.first.has_ttl());
  EXPECT_EQ(jobs.created.back().signal_id(), "uploaded");
  EXPECT_THAT(signals.deleted, ElementsAre("uploaded"));
}

TEST_F(ClientTest, ARefusedFitIsNotRetriedAndLeavesNoSignal) {
  jobs.failures = {{grpc::ALREADY_EXISTS, "taken"}};
  EXPECT_EQ(client.Fit(Counting(5 << 20)).status(), absl::AlreadyExistsError("taken"));
  EXPECT_EQ(jobs.created.size(), 1);
  EXPECT_THAT(signals.deleted, ElementsAre("uploaded"));
}

TEST_F(ClientTest, ADeletionIsTriedOnce) {
  signals.deletion = Unavailable();
  EXPECT_TRUE(absl::IsUnavailable(client.DeleteSignal("id")));
  EXPECT_EQ(signals.deleted.size(), 1);
}

TEST_F(ClientTest, RetriesEndWithTheServersAddress) {
  jobs.failures.assign(1000, Unavailable());
  const std::string address = absl::StrCat("127.0.0.1:", port);
  const absl::Status status = Client({.address = address, .retry_time = absl::Milliseconds(1)}).Fit("abc").status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status.message(), HasSubstr(address));
}

TEST_F(ClientTest, ListsEveryPageWithTheSameFilter) {
  const std::vector<v1::Job> listed = client.ListJobs(v1::Job::FAILED).value();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0].id(), "4");
  EXPECT_EQ(listed[1].id(), "++4");
}

TEST_F(ClientTest, AWatchResumesUntilTheJobEnds) {
  jobs.failures = {Unavailable(), Status::OK, Status::CANCELLED, {grpc::DEADLINE_EXCEEDED, ""}};
  std::vector<int64_t> steps;
  const v1::Job job = client.WatchJob("job", [&](const v1::Job& update) { steps.push_back(update.steps()); }).value();
  EXPECT_EQ(job.state(), v1::Job::SUCCEEDED);
  EXPECT_THAT(steps, ElementsAre(0, 1, 2, 3, 4));
}

TEST_F(ClientTest, AWatchEndsWithALastingErrorOrAStop) {
  jobs.failures.assign(100, Unavailable());
  jobs.failures[0] = {grpc::NOT_FOUND, "deleted"};
  EXPECT_EQ(client.WatchJob("job", [](const v1::Job&) {}).status(), absl::NotFoundError("deleted"));

  std::stop_source stop;
  const Client stoppable = client.StoppedBy(stop.get_token());
  EXPECT_TRUE(absl::IsCancelled(stoppable.WatchJob("job", [&](const v1::Job&) { stop.request_stop(); }).status()));
}

TEST_F(ClientTest, ExportChecksSizeAndDigest) {
  EXPECT_EQ(client.ExportModel("abc", sink).value().sha256(), kSha256OfAbc);
  EXPECT_EQ(received, "abc");
  EXPECT_TRUE(absl::IsDataLoss(client.ExportModel("ab", sink).status()));
  EXPECT_TRUE(absl::IsDataLoss(client.ExportModel("abd", sink).status()));
  EXPECT_EQ(client.ExportModel("abc", [](std::string_view) { return absl::ResourceExhaustedError("full"); }).status(),
            absl::ResourceExhaustedError("full"));
}

TEST_F(ClientTest, ALargeQueryIsStreamedAndJoinedInOrder) {
  const v1::Tensor points = Points(1'000'003);
  const v1::Tensor values = client.Query(Model("echo"), points).value();
  EXPECT_THAT(values.shape(), ElementsAre(1'000'003, 2));
  EXPECT_TRUE(values.data() == points.data());
  EXPECT_EQ(queries.sources, 1);
}

TEST_F(ClientTest, EveryMessageOfAStreamedQueryAsksTheSame) {
  ASSERT_TRUE(client.Query(Model("echo"), Points(100'000), {v1::QueryRequest::GRADIENT, 2}).ok());
  EXPECT_THAT(queries.questions, ElementsAre(testing::Pair(v1::QueryRequest::GRADIENT, 2)));
}

TEST_F(ClientTest, AQueryReportsWhatWentWrong) {
  v1::Tensor points = Points(1'000'000);
  EXPECT_EQ(client.Query(Model("missing"), points).status(), absl::NotFoundError("no such model"));
  EXPECT_TRUE(absl::IsDataLoss(client.Query(Model("quitter"), points).status()));
  points.set_shape(0, 5);
  EXPECT_TRUE(absl::IsInvalidArgument(client.Query(Model("echo"), points).status()));
}

TEST_F(ClientTest, ARenderIsRetriedOnlyBeforeItsFirstBytes) {
  EXPECT_TRUE(absl::IsUnavailable(client.Render(Model("any"), {}, sink).status()));
  EXPECT_EQ(queries.renders, 2);
  EXPECT_EQ(received, "top");
}

}  // namespace
}  // namespace inr::client
