#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace inr::cli {

// The command line, as it was typed. Each command reads the fields that it has flags for.
struct Arguments {
  std::string server;
  bool json = false;

  std::string input;   // A path.
  std::string output;  // A path.
  std::string job;
  std::string model;
  std::string signal;

  // How a new resource is kept.
  bool replace = false;
  std::optional<std::string> expire;
  std::vector<std::string> labels;

  // How to fit.
  std::string task;
  std::string architecture;
  std::string preset;
  std::string encoding;
  std::vector<std::string> settings;
  std::optional<int64_t> steps;
  std::optional<std::string> time;
  std::optional<double> target_psnr;
  std::optional<int64_t> max_parameters;
  std::optional<int64_t> batch_size;
  std::optional<uint64_t> seed;
  std::optional<double> hold_out;
  std::optional<std::string> bounds;
  std::optional<std::string> from_model;
  std::optional<std::string> extractor;  // A file's path.
  bool detach = false;

  // How to score.
  std::optional<std::string> reference;  // A path.
  bool gradient_psnr = false;

  // What to compare. `architecture` is then a list, and `output` a folder.
  std::vector<std::string> inputs;  // Paths of files and folders.
  std::optional<std::string> sweep;
  int seeds = 1;
  bool keep = false;

  // What to render or query.
  std::optional<double> scale;
  std::optional<std::string> size;
  std::optional<std::string> region;
  std::optional<int> level;
  std::optional<std::string> derivative;
  std::optional<std::string> rays;  // A file's path.

  // What to render of a scene. `output` is then a folder.
  std::optional<std::string> cameras;  // A path.
  std::optional<std::string> split;
  std::optional<int> orbit;
  std::optional<int> frames;
  std::optional<std::string> background;
  bool depth = false;
  bool opacity = false;
  bool normals = false;

  // How to make a mesh.
  std::optional<int> resolution;
  std::optional<double> threshold;

  // Which jobs to list.
  std::optional<std::string> state;
};

}  // namespace inr::cli
