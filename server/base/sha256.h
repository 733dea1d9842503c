#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace inr {

// The SHA-256 digest of bytes that arrive in pieces.
class Sha256 {
 public:
  static std::string Of(std::string_view bytes);

  Sha256();

  void Update(std::string_view bytes);
  // In lower-case hexadecimal. Call once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace inr
