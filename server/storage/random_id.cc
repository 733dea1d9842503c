#include "server/storage/random_id.h"

#include <openssl/rand.h>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"

namespace inr {

std::string RandomId(int bytes) {
  std::string random(bytes, '\0');
  ABSL_CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), bytes), 1);
  return absl::BytesToHexString(random);
}

}  // namespace inr
