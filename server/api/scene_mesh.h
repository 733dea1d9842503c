#pragma once

#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/api/call.h"
#include "server/meshing/mesh_file.h"
#include "server/serving/scene_model.h"

namespace inr {

struct SceneMesh {
  v1::ExtractMeshResponse::Header header;
  MeshFile file;
};

// Each vertex has the colour that it shows when seen head on. INVALID_ARGUMENT names the field, and gives the range of
// the densities if none is over the threshold.
absl::StatusOr<SceneMesh> MeshScene(const Caller& caller, const SceneModel& model, const v1::Scene& scene,
                                    const v1::ExtractMeshRequest& request);

}  // namespace inr
