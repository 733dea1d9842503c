// inrd: the server.
#include <pthread.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <string>

#include "absl/log/absl_log.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "server/base/status.h"
#include "server/inrd/server.h"

namespace inr {
namespace {

// CLI11 passes over an environment variable that fails a check. So flags are taken as text and checked afterwards.
struct Flags {
  std::string data_dir = "./inr-data";
  std::string listen = "127.0.0.1:50051";
  std::string http_listen = "127.0.0.1:8080";
  std::string threads = std::to_string(AvailableCores());
  std::string device = "auto";
  std::string model_cache = "1GiB";
};

void DefineFlags(CLI::App& app, Flags& flags) {
  const auto define = [&](const char* name, const char* variable, const char* type, std::string& value,
                          const char* help) {
    app.add_option(name, value, help)->envname(variable)->type_name(type)->capture_default_str();
  };
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "inrd " INR_VERSION);
  define("--data-dir", "INR_DATA_DIR", "DIR", flags.data_dir, "Where signals, jobs and models are kept");
  define("--listen", "INR_LISTEN", "HOST:PORT", flags.listen, "The address for gRPC; port 0 picks a free one");
  define("--http-listen", "INR_HTTP_LISTEN", "HOST:PORT", flags.http_listen, "The address for /metrics and /healthz");
  define("--threads", "INR_THREADS", "N", flags.threads, "Threads for training and queries");
  define("--device", "INR_DEVICE", "auto|cpu|cuda[:N]", flags.device,
         "What to compute on; auto takes a GPU if there is one");
  define("--model-cache", "INR_MODEL_CACHE", "SIZE", flags.model_cache, "Memory for loaded models, such as 512MiB");
}

absl::StatusOr<Address> ParseAddress(std::string_view flag, std::string_view text) {
  absl::StatusOr<Address> address = Address::Parse(text);
  INR_RETURN_IF_ERROR(Annotate(address.status(), flag));
  return address;
}

absl::StatusOr<int64_t> ParseSize(std::string_view flag, const std::string& text) {
  absl::Status invalid = Invalid(flag, " ", Quoted(text), " must be a size, such as 512MiB or 2GB");
  std::string digits = text;
  try {
    CLI::AsSizeValue(/*kb_is_1000=*/true)(digits);
  } catch (const CLI::ValidationError&) {
    return invalid;
  }
  int64_t bytes = 0;
  if (!absl::SimpleAtoi(digits, &bytes)) return invalid;
  return bytes;
}

absl::StatusOr<Server::Options> ToOptions(const Flags& flags) {
  constexpr int kMaxThreads = 1024;
  Server::Options options{.data_dir = flags.data_dir, .device = flags.device};
  if (flags.data_dir.empty()) return Invalid("--data-dir is empty");
  INR_ASSIGN_OR_RETURN(options.listen, ParseAddress("--listen", flags.listen));
  INR_ASSIGN_OR_RETURN(options.http_listen, ParseAddress("--http-listen", flags.http_listen));
  if (!absl::SimpleAtoi(flags.threads, &options.threads) || options.threads < 1 || options.threads > kMaxThreads) {
    return Invalid("--threads ", Quoted(flags.threads), " must be an integer from 1 to ", kMaxThreads);
  }
  INR_ASSIGN_OR_RETURN(options.model_cache_bytes, ParseSize("--model-cache", flags.model_cache));
  return options;
}

absl::Status ServeUntilSignalled(const Flags& flags) {
  INR_ASSIGN_OR_RETURN(const Server::Options options, ToOptions(flags));
  std::signal(SIGPIPE, SIG_IGN);
  // Blocked before any thread starts, so that all inherit the mask and only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  INR_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Start(options));
  std::cout << "inrd listening on " << server->grpc_address().ToString() << " (gRPC) and "
            << server->http_address().ToString() << " (HTTP)\n"
            << std::flush;
  int received = 0;
  sigwait(&stop_signals, &received);
  ABSL_LOG(INFO) << "stopping";
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  CLI::App app("Fits implicit neural representations and answers queries, over gRPC.", "inrd");
  Flags flags;
  DefineFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // For help or the version.
    return app.exit(request);
  }
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  const absl::Status status = ServeUntilSignalled(flags);
  if (!status.ok()) std::cerr << "inrd: " << status.message() << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace inr

int main(int argc, char** argv) {
  try {
    return inr::Main(argc, argv);
  } catch (const std::exception& exception) {
    std::cerr << "inrd: " << absl::StripPrefix(exception.what(), "inrd: ") << '\n';
    return EXIT_FAILURE;
  }
}
