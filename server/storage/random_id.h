#pragma once

#include <string>

namespace inr {

// `bytes` random bytes, in lower-case hexadecimal.
std::string RandomId(int bytes = 8);

}  // namespace inr
