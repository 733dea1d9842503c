#include "server/inrd/server.h"

#include <memory>

#include "tests/support/http_get.h"
#include "tests/support/test_data_folder.h"

namespace inr {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using enum absl::StatusCode;

TEST(AddressTest, ReadsHostAndPort) {
  const Address address = Must(Address::Parse("[::1]:50051"));
  EXPECT_EQ(address.host, "::1");
  EXPECT_EQ(address.port, 50051);
  EXPECT_EQ(address.ToString(), "[::1]:50051");
  EXPECT_TRUE(address.IsLoopback());
  EXPECT_FALSE(Must(Address::Parse("0.0.0.0:0")).IsLoopback());
  for (const char* text : {"", "8080", ":8080", "localhost", "localhost:", "localhost:65536", "::1:80", "[]:80"}) {
    EXPECT_THAT(Address::Parse(text), FailsWith(kInvalidArgument, "HOST:PORT")) << text;
  }
}

class ServerTest : public testing::Test {
 protected:
  TestDataFolder disk_;
  std::unique_ptr<Server> server_ = Must(Server::Start({.data_dir = disk_.path(), .threads = 1}));
};

TEST_F(ServerTest, AnswersOverHttp) {
  const int port = server_->http_address().port;
  EXPECT_THAT(HttpGet(port, "/healthz"), AllOf(StartsWith("HTTP/1.1 200"), EndsWith("\r\n\r\nok\n")));
  EXPECT_THAT(HttpGet(port, "/metrics"),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("\ninr_jobs{state=\"FAILED\"} 0\n"),
                    HasSubstr("\ninr_requests_total{code=\"OK\",method=\"Render\"} 0\n")));
  EXPECT_THAT(HttpGet(port, "/other"), StartsWith("HTTP/1.1 404"));
}

TEST_F(ServerTest, SharesNeitherItsFolderNorItsPorts) {
  const TestDataFolder other;
  EXPECT_THAT(Server::Start({.data_dir = disk_.path()}), FailsWith(kFailedPrecondition, "--data-dir"));
  EXPECT_THAT(Server::Start({.data_dir = other.path(), .listen = server_->grpc_address()}),
              FailsWith(kUnavailable, "--listen"));
  EXPECT_THAT(Server::Start({.data_dir = other.path(), .http_listen = server_->http_address()}),
              FailsWith(kUnavailable, "--http-listen"));
}

TEST_F(ServerTest, RestartsOnTheSamePorts) {
  const Server::Options same{
      .data_dir = disk_.path(), .listen = server_->grpc_address(), .http_listen = server_->http_address()};
  HttpGet(same.http_listen.port, "/healthz");  // Leaves a connection in TIME_WAIT.
  server_.reset();
  EXPECT_THAT(Server::Start(same), IsOk());
}

}  // namespace
}  // namespace inr
