// Times one model in the engine and through gRPC, and prints the figures as JSON. Of a scene they are frames a
// second, on an orbit at 800x800.
//
//     query_bench ADDRESS MODEL [DEVICE]
#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/random/random.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/server_builder.h"
#include "inr/v1/query.grpc.pb.h"

#include "client/cpp/client.h"
#include "server/devices/open.h"
#include "server/scenes/camera.h"
#include "server/scenes/paths.h"
#include "server/serving/model.h"
#include "server/serving/scene_model.h"

namespace inr {
namespace {

using Work = absl::FunctionRef<void()>;

// The median seconds of each piece of work. They take turns, so that a slow spell of the machine affects all alike.
std::vector<double> MedianSeconds(int rounds, std::initializer_list<Work> works) {
  std::vector<std::vector<double>> times(works.size());
  for (int round = 0; round < rounds; ++round) {
    for (auto time = times.begin(); const Work work : works) {
      const absl::Time start = absl::Now();
      work();
      (time++)->push_back(absl::ToDoubleSeconds(absl::Now() - start));
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& time : times) {
    std::ranges::sort(time);
    medians.push_back(time[time.size() / 2]);
  }
  return medians;
}

absl::Status Discard(std::string_view /*bytes*/) { return absl::OkStatus(); }

v1::Tensor AsTensor(const std::vector<float>& points) {
  v1::Tensor tensor;
  tensor.add_shape(std::ssize(points) / 2);
  tensor.add_shape(2);
  tensor.set_data(reinterpret_cast<const char*>(points.data()), points.size() * sizeof(float));
  return tensor;
}

// Streams the same message again and again, with nothing to compute.
class BareStream final : public v1::QueryService::Service {
 public:
  BareStream(int64_t message_bytes, int64_t messages) : messages_(messages) {
    response_.mutable_chunk()->resize(message_bytes);
  }

  grpc::Status Render(grpc::ServerContext* /*context*/, const v1::RenderRequest* /*request*/,
                      grpc::ServerWriter<v1::RenderResponse>* writer) override {
    for (int64_t i = 0; i < messages_; ++i) writer->Write(response_);
    return grpc::Status::OK;
  }

  double Seconds() {
    int port = 0;
    const auto server = grpc::ServerBuilder()
                            .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                            .RegisterService(this)
                            .BuildAndStart();
    const client::Client client({.address = absl::StrCat("127.0.0.1:", port)});
    return MedianSeconds(9, {[&] { ABSL_CHECK_OK(client.Render({}, {}, Discard)); }})[0];
  }

 private:
  int64_t messages_;
  v1::RenderResponse response_;
};

class Bench {
 public:
  Bench(const std::string& address, const std::string& name, const std::string& device)
      : address_(address), client_({.address = address}) {
    source_.set_model(name);
    std::string file;
    ABSL_CHECK_OK(client_.ExportModel(name, [&](std::string_view bytes) {
      file.append(bytes);
      return absl::OkStatus();
    }));
    model_ = Model::Load(file, *(device_ = OpenDevice(device, pool_).value())).value();
  }

  void TimePoints() {
    const v1::Domain& domain = model_->description().domain();
    constexpr int64_t kCount = 1 << 22;
    std::vector<float> scattered(2 * kCount), centres(2 * kCount), values(domain.channels() * kCount);
    absl::InsecureBitGen random(std::seed_seq{0});
    std::ranges::generate(scattered, [&] { return absl::Uniform(random, 0.0F, 1.0F); });
    for (int64_t i = 0; i < kCount; ++i) {
      const int64_t row = i / domain.size(0) % domain.size(1);
      centres[2 * i] = (i % domain.size(0) + 0.5) / domain.size(0);
      centres[2 * i + 1] = (row + 0.5) / domain.size(1);
    }
    const v1::Tensor tensor = AsTensor(scattered);
    const auto seconds = MedianSeconds(9, {[&] { ABSL_CHECK_OK(model_->Query(scattered, values)); },
                                           [&] { ABSL_CHECK_OK(model_->Query(centres, values)); },
                                           [&] { ABSL_CHECK_OK(client_.Query(source_, tensor)); }});
    figures_["engine_scattered_rate"] = kCount / seconds[0];
    figures_["engine_centres_rate"] = kCount / seconds[1];
    figures_["grpc_scattered_rate"] = kCount / seconds[2];
  }

  void TimeRender() {
    v1::View view;
    view.set_scale(8);
    const RenderPlan plan = PlanRender(view, model_->description().domain()).value();
    std::vector<float> band(plan.band_rows * plan.row_values());
    const auto in_engine = [&] {
      for (int64_t row = 0; row < plan.y.size; row += plan.band_rows) {
        ABSL_CHECK_OK(model_->Render(
            plan, row, std::span(band).first(std::min(plan.band_rows, plan.y.size - row) * plan.row_values())));
      }
    };
    const auto through_grpc = [&](v1::View::Format format) {
      view.set_format(format);
      ABSL_CHECK_OK(client_.Render(source_, view, Discard));
    };
    const auto seconds =
        MedianSeconds(9, {in_engine, [&] { through_grpc(v1::View::RAW); }, [&] { through_grpc(v1::View::JPEG); }});
    const auto pixels = static_cast<double>(plan.x.size * plan.y.size);
    figures_["engine_render_rate"] = pixels / seconds[0];
    figures_["grpc_render_rate"] = pixels / seconds[1];
    figures_["bare_stream_rate"] =
        pixels / BareStream(band.size() * sizeof(float), plan.y.size / plan.band_rows).Seconds();
    figures_["grpc_jpeg_rate"] = pixels / seconds[2];
  }

  bool is_scene() const { return model_->scene() != nullptr; }

  void TimeFrames() {
    constexpr int kSide = 800;
    const int frames = device_->is_gpu() ? 100 : 2;
    const std::vector<v1::Camera> orbit = Orbit(model_->description().domain().scene(), frames);
    v1::RenderViewsRequest request;
    *request.mutable_source() = source_;
    for (const v1::Camera& camera : orbit) *request.add_cameras() = Resized(camera, kSide, kSide);
    std::vector<float> colour(size_t{3} * kSide * kSide);
    const auto in_engine = [&] {
      for (const v1::Camera& camera : request.cameras())
        ABSL_CHECK_OK(model_->scene()->RenderView(camera, 0, kSide, std::nullopt, {.colour = colour}));
    };
    const auto through_grpc = [&](v1::View::Format format) {
      request.set_format(format);
      ABSL_CHECK_OK(client_.RenderViews(request, [](const auto& /*part*/) { return absl::OkStatus(); }, Discard));
    };
    const auto seconds =
        MedianSeconds(3, {in_engine, [&] { through_grpc(v1::View::RAW); }, [&] { through_grpc(v1::View::PNG); }});
    figures_["engine_frame_rate"] = frames / seconds[0];
    figures_["grpc_frame_rate"] = frames / seconds[1];
    figures_["grpc_png_frame_rate"] = frames / seconds[2];
  }

  void TimeOnePoint() {
    const auto channel = grpc::CreateChannel(address_, grpc::InsecureChannelCredentials());
    grpc::health::v1::Health::Stub health(channel);
    v1::QueryService::Stub queries(channel);
    v1::QueryRequest request;
    *request.mutable_source() = source_;
    *request.mutable_points() = AsTensor({0.3F, 0.7F});
    const auto check = [&] {
      grpc::ClientContext context;
      grpc::health::v1::HealthCheckResponse response;
      ABSL_CHECK(health.Check(&context, {}, &response).ok());
    };
    const auto query = [&] {
      grpc::ClientContext context;
      v1::QueryResponse response;
      ABSL_CHECK(queries.Query(&context, request, &response).ok());
    };
    const auto seconds = MedianSeconds(3001, {check, query});
    figures_["health_seconds"] = seconds[0];
    figures_["one_point_seconds"] = seconds[1];
  }

  std::string Json() const { return "{\"" + absl::StrJoin(figures_, ", \"", absl::PairFormatter("\": ")) + "}"; }

 private:
  std::string address_;
  client::Client client_;
  v1::Source source_;
  ComputePool pool_{AvailableCores()};
  std::unique_ptr<Device> device_;
  std::shared_ptr<const Model> model_;
  std::map<std::string, double> figures_;
};

}  // namespace
}  // namespace inr

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a benchmark may end on an exception.
  ABSL_QCHECK(argc == 3 || argc == 4) << "usage: query_bench ADDRESS MODEL [DEVICE]";
  inr::Bench bench(argv[1], argv[2], argc == 4 ? argv[3] : "cpu");
  if (bench.is_scene()) {
    bench.TimeFrames();
  } else {
    bench.TimePoints();
    bench.TimeRender();
    bench.TimeOnePoint();
  }
  std::cout << bench.Json() << '\n';
}
