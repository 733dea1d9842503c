#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string_view>
#include <vector>

#include "server/api/api_context.h"
#include "server/rpc/calls.h"

namespace inr {

struct NamedService {
  std::string_view name;  // With its package.
  std::unique_ptr<grpc::Service> service;
};

// The services of inr.v1, each of which hands its calls to a class under api/.
std::vector<NamedService> MakeServices(const ApiContext& api_context, Calls& calls);

}  // namespace inr
