inr_library(threads SOURCES background_task.cc event.cc periodic_task.cc PUBLIC inr_base absl::any_invocable)

inr_library(worker
  SOURCES attempt.cc checkpoint_schedule.cc training_loop.cc worker.cc
  PUBLIC inr_metrics inr_queue inr_threads inr_training
  PRIVATE absl::cleanup inr_formats)
