#include "server/api/view_stream.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

#include "server/api/chunk_sender.h"
#include "server/base/append_to.h"
#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/formats/catch_exceptions.h"
#include "server/formats/npy.h"
#include "server/formats/spool_file.h"
#include "server/worker/background_task.h"

namespace inr {
namespace {

using Request = v1::RenderViewsRequest;
using Response = v1::RenderViewsResponse;

// Encoders read this many pixels at a time, which stay in the cache.
constexpr int64_t kEncodingPixels = int64_t{1} << 14;

std::span<float>& BufferOf(Request::Output kind, ViewBuffers& buffers) {
  if (kind == Request::COLOUR) return buffers.colour;
  if (kind == Request::DEPTH) return buffers.depth;
  return kind == Request::OPACITY ? buffers.opacity : buffers.normals;
}

int64_t RowValues(const v1::Camera& camera, const ViewPlan::Output& output) {
  return int64_t{camera.width()} * output.values.channels();
}

std::vector<int64_t> ShapeOf(const v1::Camera& camera, const ViewPlan::Output& output) {
  if (output.values.channels() == 1) return {camera.height(), camera.width()};
  return {camera.height(), camera.width(), output.values.channels()};
}

bool IsEncoded(const ViewPlan::Output& output) {
  return output.format != v1::View::RAW && output.format != v1::View::NPY;
}

// Lets threads go one after another, in the order of their tickets, until one fails.
class Turns {
 public:
  absl::Status Take(int64_t ticket, absl::FunctionRef<absl::Status()> action) {
    {
      const absl::MutexLock lock(mutex_);
      while (next_ != ticket && status_.ok()) changed_.Wait(&mutex_);
      INR_RETURN_IF_ERROR(status_);
    }
    const absl::Status status = CatchExceptions(action);
    const absl::MutexLock lock(mutex_);
    status_ = status;
    ++next_;
    changed_.SignalAll();
    return status_;
  }

 private:
  absl::Mutex mutex_;
  absl::CondVar changed_;
  int64_t next_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

class ViewStream {
 public:
  ViewStream(const Caller& caller, const SceneModel& model, const ViewPlan& plan, const ViewPacing& pacing,
             Sender<Response> send)
      : caller_(caller),
        model_(model),
        plan_(plan),
        pacing_(pacing),
        send_(send),
        chunks_(send),
        lanes_(CountLanes()) {}

  absl::Status Run() {
    int64_t ticket = 0;
    for (int frame = 0; frame < std::ssize(plan_.cameras); ++frame) {
      if (FitsLane(plan_.cameras[frame])) {
        INR_RETURN_IF_ERROR(StartWhole(frame, ticket++));
      } else {
        INR_RETURN_IF_ERROR(Drain());
        INR_RETURN_IF_ERROR(SendInBands(frame));
      }
    }
    return Drain();
  }

 private:
  // A frame on its way. The vectors have an entry per output.
  struct Lane {
    std::vector<std::vector<float>> values;
    std::vector<std::string> files;
    BackgroundTask task;  // Last, so that it ends first.
  };

  int64_t FrameBytes(const v1::Camera& camera) const {
    int64_t values = 0;
    for (const ViewPlan::Output& output : plan_.outputs) values += RowValues(camera, output) * camera.height();
    return values * int64_t{sizeof(float)};
  }

  bool FitsLane(const v1::Camera& camera) const { return 2 * FrameBytes(camera) <= pacing_.buffer_bytes; }

  int64_t CountLanes() const {
    int64_t lanes = pacing_.lanes;
    for (const v1::Camera& camera : plan_.cameras) {
      if (FitsLane(camera)) lanes = std::min(lanes, pacing_.buffer_bytes / FrameBytes(camera));
    }
    return lanes;
  }

  absl::Status Drain() {
    for (Lane& lane : lanes_) INR_RETURN_IF_ERROR(lane.task.Wait());
    return absl::OkStatus();
  }

  // `buffers` has the place for each output's rows. How many go to the model at once follows how long they take, since
  // fields differ in speed a thousandfold.
  absl::Status Render(const v1::Camera& camera, int64_t first_row, std::vector<std::span<float>> buffers) {
    constexpr absl::Duration kPatience = absl::Milliseconds(500);
    for (int64_t row = first_row; !buffers[0].empty();) {
      INR_RETURN_IF_ERROR(caller_.CheckActive());
      const int64_t left = std::ssize(buffers[0]) / RowValues(camera, plan_.outputs[0]);
      const int64_t rows = CeilDiv(left, CeilDiv(left, std::max<int64_t>(1, rays_at_once_ / camera.width())));
      ViewBuffers band;
      for (size_t i = 0; i < buffers.size(); ++i) {
        const int64_t count = rows * RowValues(camera, plan_.outputs[i]);
        BufferOf(plan_.outputs[i].kind, band) = buffers[i].first(count);
        buffers[i] = buffers[i].subspan(count);
      }
      const absl::Time start = absl::Now();
      INR_RETURN_IF_ERROR(model_.RenderView(camera, row, rows, plan_.background, band));
      // Rays through empty space say little about the next ones, so the number grows by steps.
      const double room = std::min(absl::FDivDuration(kPatience, absl::Now() - start), 4.0);
      rays_at_once_ = std::clamp<int64_t>(std::max(room, 0.0) * rays_at_once_, 1, pacing_.band_rays);
      row += rows;
    }
    return absl::OkStatus();
  }

  absl::Status SendPart(int frame, const ViewPlan::Output& output, absl::FunctionRef<absl::Status(ByteSink)> write) {
    Response response;
    Response::Part& part = *response.mutable_part();
    part.set_frame(frame);
    part.set_frames(plan_.cameras.size());
    *part.mutable_camera() = plan_.cameras[frame];
    part.set_output(output.kind);
    for (const int64_t size : ShapeOf(part.camera(), output)) part.mutable_header()->add_shape(size);
    part.mutable_header()->set_format(output.format);
    INR_RETURN_IF_ERROR(send_(response));
    INR_RETURN_IF_ERROR(write([&](std::string_view bytes) { return chunks_.Append(bytes); }));
    return chunks_.Flush();
  }

  // Renders a frame into a lane, whose thread does the rest.
  absl::Status StartWhole(int frame, int64_t ticket) {
    const v1::Camera& camera = plan_.cameras[frame];
    Lane& lane = lanes_[ticket % std::ssize(lanes_)];
    INR_RETURN_IF_ERROR(lane.task.Wait());
    lane.values.resize(plan_.outputs.size());
    for (size_t i = 0; i < plan_.outputs.size(); ++i)
      lane.values[i].resize(camera.height() * RowValues(camera, plan_.outputs[i]));
    INR_RETURN_IF_ERROR(Render(camera, 0, {lane.values.begin(), lane.values.end()}));
    lane.task.Start([this, frame, ticket, &lane] {
      const absl::Status encoded = CatchExceptions([&] { return Encode(plan_.cameras[frame], lane); });
      return turns_.Take(ticket, [&] { return encoded.ok() ? SendWhole(frame, lane) : encoded; });
    });
    return absl::OkStatus();
  }

  // Bare values are sent from where they are, so their file is only what precedes them.
  absl::Status Encode(const v1::Camera& camera, Lane& lane) const {
    lane.files.resize(plan_.outputs.size());
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const ViewPlan::Output& output = plan_.outputs[i];
      lane.files[i].clear();
      if (output.format == v1::View::NPY) lane.files[i] = NpyFloatHeader(ShapeOf(camera, output));
      if (!IsEncoded(output)) continue;
      const auto read = [&](int64_t first_row, std::span<float> values) {
        std::copy_n(&lane.values[i][first_row * RowValues(camera, output)], values.size(), values.begin());
        return absl::OkStatus();
      };
      INR_RETURN_IF_ERROR(
          EncodePicture(output.LayoutFor(camera, kEncodingPixels / camera.width()), read, AppendTo(lane.files[i])));
    }
    return absl::OkStatus();
  }

  absl::Status SendWhole(int frame, const Lane& lane) {
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      INR_RETURN_IF_ERROR(SendPart(frame, plan_.outputs[i], [&](ByteSink sink) {
        INR_RETURN_IF_ERROR(sink(lane.files[i]));
        if (IsEncoded(plan_.outputs[i])) return absl::OkStatus();
        return sink({reinterpret_cast<const char*>(lane.values[i].data()), std::span(lane.values[i]).size_bytes()});
      }));
    }
    return absl::OkStatus();
  }

  // The first output goes out as it is rendered. The others wait in temporary files.
  absl::Status SendInBands(int frame) {
    const v1::Camera& camera = plan_.cameras[frame];
    const std::vector<ViewPlan::Output>& outputs = plan_.outputs;
    std::vector<SpoolFile> spools;
    for (size_t i = 1; i < outputs.size(); ++i) {
      INR_ASSIGN_OR_RETURN(SpoolFile spool, SpoolFile::Create());
      spools.push_back(std::move(spool));
    }
    // `move` is std::fread or std::fwrite.
    const auto transfer = [&](auto move, size_t i, int64_t first_row, std::span<float> values) {
      std::FILE* stream = spools[i - 1].stream();
      const bool done = fseeko(stream, first_row * RowValues(camera, outputs[i]) * sizeof(float), SEEK_SET) == 0 &&
                        move(values.data(), sizeof(float), values.size(), stream) == values.size();
      return done ? absl::OkStatus() : absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot use a temporary file");
    };
    std::vector<std::vector<float>> bands(outputs.size());
    const auto render = [&](int64_t first_row, std::span<float> values) {
      const int64_t rows = std::ssize(values) / RowValues(camera, outputs[0]);
      for (size_t i = 1; i < outputs.size(); ++i) bands[i].resize(rows * RowValues(camera, outputs[i]));
      std::vector<std::span<float>> buffers(bands.begin(), bands.end());
      buffers[0] = values;
      INR_RETURN_IF_ERROR(Render(camera, first_row, std::move(buffers)));
      for (size_t i = 1; i < outputs.size(); ++i) INR_RETURN_IF_ERROR(transfer(std::fwrite, i, first_row, bands[i]));
      return absl::OkStatus();
    };
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto rows = [&](int64_t first_row, std::span<float> values) {
        if (i == 0) return render(first_row, values);
        INR_RETURN_IF_ERROR(caller_.CheckActive());
        return transfer(std::fread, i, first_row, values);
      };
      INR_RETURN_IF_ERROR(SendPart(frame, outputs[i], [&](ByteSink sink) {
        return EncodePicture(outputs[i].LayoutFor(camera, pacing_.band_rays / camera.width()), rows, sink);
      }));
    }
    return absl::OkStatus();
  }

  const Caller& caller_;
  const SceneModel& model_;
  const ViewPlan& plan_;
  const ViewPacing& pacing_;
  Sender<Response> send_;
  ChunkSender<Response> chunks_;
  int64_t rays_at_once_ = std::max<int64_t>(1, pacing_.band_rays / 16);
  Turns turns_;
  std::vector<Lane> lanes_;
};

}  // namespace

ViewPacing ViewPacing::For(const Device& device) {
  // A CPU renders far more slowly than it encodes. A GPU takes a frame of 1920x1080 at once, and outruns several cores.
  if (!device.is_gpu()) return {.band_rays = int64_t{1} << 16, .lanes = 2};
  return {.band_rays = int64_t{1} << 21, .lanes = std::clamp(device.pool().threads(), 3, 12)};
}

absl::Status SendViews(const Caller& caller, const SceneModel& model, const ViewPlan& plan, const ViewPacing& pacing,
                       Sender<Response> send) {
  return ViewStream(caller, model, plan, pacing, send).Run();
}

}  // namespace inr
