#include "server/api/model_source.h"

#include "server/base/status.h"
#include "server/worker/event.h"

namespace inr {
namespace {

constexpr absl::Duration kPreviewTimeout = absl::Minutes(1);

}  // namespace

ModelSource::ModelSource(const ApiContext& context)
    : context_(context),
      removals_(
          context.store.models.OnRemoval([&cache = context.cache](std::string_view name) { cache.Forget(name); })) {}

ModelCache::Result ModelSource::Resolve(const Caller& caller, const v1::Source& source) {
  if (source.has_model()) return Stored(source.model());
  if (source.has_job()) return OfJob(caller, source.job());
  return Invalid("source: set model or job");
}

ModelCache::Result ModelSource::Stored(std::string_view name) {
  return context_.cache.Get(name, [&]() -> ModelCache::Result {
    INR_ASSIGN_OR_RETURN(const auto stored, context_.store.models.Open(name));
    return Model::Load(stored.file->bytes(), context_.device);
  });
}

ModelCache::Result ModelSource::OfJob(const Caller& caller, const std::string& id) {
  ModelCache::Result preview = Preview(caller, id);
  if (!absl::IsFailedPrecondition(preview.status())) return preview;
  INR_ASSIGN_OR_RETURN(const v1::Job job, context_.queue.Get(id));
  if (job.state() != v1::Job::SUCCEEDED) return preview;
  // The weights first: if the name is still this job's afterwards, it was when they were read.
  ModelCache::Result model = Stored(job.model());
  INR_ASSIGN_OR_RETURN(const v1::Model record, context_.store.models.Get(job.model()));
  if (record.job_id() != id) {
    return absl::NotFoundError(absl::StrCat("model ", Quoted(job.model()), " of job ", Quoted(id), " was replaced"));
  }
  return model;
}

ModelCache::Result ModelSource::Preview(const Caller& caller, const std::string& id) {
  Event changed;
  const Subscription subscription = context_.queue.OnChange(id, [&] { changed.Set(); });
  INR_ASSIGN_OR_RETURN(const int64_t ticket, context_.queue.RequestPreview(id));
  for (const absl::Time deadline = context_.clock() + kPreviewTimeout; context_.clock() < deadline;) {
    changed.Wait(Caller::kCheckInterval);
    INR_RETURN_IF_ERROR(caller.CheckActive());
    INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> file, context_.queue.ReadPreview(id, ticket));
    if (file != nullptr) return Model::Load(file->bytes(), context_.device);
  }
  return absl::UnavailableError(absl::StrCat("the worker of job ", Quoted(id), " has not sent its weights: try again"));
}

}  // namespace inr
