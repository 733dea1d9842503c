// The host's binding of the GPU kernels: the counterpart of server/kernels/cuda/cuda_kernels.cu.
#include "tests/support/emulated_gpu.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "absl/log/absl_check.h"
#include "c10/util/BFloat16.h"
#include "c10/util/Half.h"

#include "server/kernels/cuda/cuda_kernels.h"

#define INR_GPU emulated
#define INR_DEVICE inline
#define INR_HOST_DEVICE inline
#define INR_UNROLL
#define INR_NO_UNROLL

namespace inr::kernels::emulated {

// Memory that was never written reads as NaN in every format, and writing past its end is caught.
class PoisonedMemory {
 public:
  explicit PoisonedMemory(int64_t bytes) : bytes_(bytes + kGuardBytes, kPoison) {}
  PoisonedMemory(const PoisonedMemory&) = delete;
  ~PoisonedMemory() { ABSL_CHECK_EQ(std::count(bytes_.end() - kGuardBytes, bytes_.end(), kPoison), kGuardBytes); }

  char* data() { return bytes_.data(); }

 private:
  static constexpr int kGuardBytes = 4096;
  static constexpr char kPoison = -1;
  std::vector<char> bytes_;
};

// A block's threads are fibers that take turns, each running until it must wait for the others. The lanes of a warp
// wait equally often, so one round of turns is a barrier for them.
class Block {
 public:
  // What the lanes of a warp show each other.
  using Registers = std::array<uint32_t, 12>;

  static inline thread_local Block* current = nullptr;

  Block(int index, int count, int threads, int shared_bytes, std::function<void()> kernel)
      : index(index), count(count), shared(shared_bytes), kernel_(std::move(kernel)), fibers_(threads) {}

  void Run() {
    constexpr size_t kStackBytes = 64 << 10;
    const auto stacks = std::make_unique_for_overwrite<char[]>(fibers_.size() * kStackBytes);
    current = this;
    for (size_t i = 0; i < fibers_.size(); ++i) {
      ucontext_t& context = fibers_[i].context;
      getcontext(&context);
      context.uc_stack = {.ss_sp = &stacks[i * kStackBytes], .ss_size = kStackBytes};
      context.uc_link = &scheduler_;
      makecontext(
          &context,
          [] {
            current->kernel_();
            current->fibers_[current->thread].done = true;
          },
          0);
    }
    for (; !std::ranges::all_of(fibers_, &Fiber::done); ++round_) {
      // The order alternates, so that no kernel gets by on a lucky one.
      for (int turn = 0; turn < threads(); ++turn) {
        thread = round_ % 2 == 0 ? turn : threads() - 1 - turn;
        if (!fibers_[thread].done && !Held(fibers_[thread])) swapcontext(&scheduler_, &fibers_[thread].context);
      }
    }
    current = nullptr;
  }

  int threads() const { return static_cast<int>(fibers_.size()); }
  void Wait() { swapcontext(&fibers_[thread].context, &scheduler_); }

  // Waits for the whole block. All go on in the same round, which keeps each warp's lanes in step.
  void Meet() {
    const int64_t meeting = fibers_[thread].meeting = arrivals_++ / threads();
    if (arrivals_ % threads() == 0) last_met_ = {meeting, round_};
    Wait();
  }

  // Shows `registers` to the warp, and waits for it. Then Shown gives any lane's.
  void Show(const Registers& registers) {
    fibers_[thread].shown[round_ % 2] = {round_, registers};
    Wait();
  }
  const Registers& Shown(int lane) const {
    const auto& [round, registers] = fibers_[thread / 32 * 32 + lane].shown[(round_ - 1) % 2];
    ABSL_CHECK_EQ(round, round_ - 1) << "a warp instruction was reached by only some lanes";
    return registers;
  }

  const int index;
  const int count;
  PoisonedMemory shared;
  int thread = 0;

 private:
  struct Fiber {
    ucontext_t context;
    bool done = false;
    int64_t meeting = -1;  // The last that it came to.
    std::pair<int64_t, Registers> shown[2] = {{-1, {}}, {-1, {}}};
  };

  bool Held(const Fiber& fiber) const {
    return fiber.meeting > last_met_.first || std::pair(fiber.meeting, round_) == last_met_;
  }

  std::function<void()> kernel_;
  std::vector<Fiber> fibers_;
  ucontext_t scheduler_;
  int64_t round_ = 0;
  int64_t arrivals_ = 0;
  std::pair<int64_t, int64_t> last_met_ = {-1, -1};  // The last complete meeting, and its round.
};

inline int ThreadInBlock() { return Block::current->thread; }
inline int BlockThreads() { return Block::current->threads(); }
inline int BlockIndex() { return Block::current->index; }
inline int BlockCount() { return Block::current->count; }
inline void SyncBlock() { Block::current->Meet(); }
inline char* SharedMemory() { return Block::current->shared.data(); }

inline float WarpSum(float value) {
  Block::current->Show({std::bit_cast<uint32_t>(value)});
  float sum = 0;
  for (int lane = 0; lane < 32; ++lane) sum += std::bit_cast<float>(Block::current->Shown(lane)[0]);
  return sum;
}

inline void AtomicIncrement(uint32_t* to) { ++*to; }

template <int kCount>
void AtomicAdd(float* to, const float* values) {
  ABSL_CHECK(kCount == 3 || reinterpret_cast<uintptr_t>(to) % (kCount * sizeof(float)) == 0);
  for (int i = 0; i < kCount; ++i) to[i] += values[i];
}

template <bool kBfloat>
using Number = std::conditional_t<kBfloat, c10::BFloat16, c10::Half>;

template <bool kBfloat>
uint32_t PackPair(float low, float high) {
  return Number<kBfloat>(low).x | uint32_t{Number<kBfloat>(high).x} << 16;
}

inline float RoundToHalf(float value) { return c10::Half(value); }

inline uint16_t HalfOf(uint32_t pair, int which) { return static_cast<uint16_t>(pair >> (16 * which)); }

// PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type". A lane's group is its number over four.
template <bool kBfloat>
void MmaM16N8K16(const uint32_t* a, uint32_t b0, uint32_t b1, float* c) {
  Block& block = *Block::current;
  const uint32_t pairs[] = {a[0], a[1], a[2], a[3], b0, b1};
  Block::Registers numbers;
  for (int i = 0; i < 12; ++i) {
    numbers[i] =
        std::bit_cast<uint32_t, float>(Number<kBfloat>(HalfOf(pairs[i / 2], i % 2), Number<kBfloat>::from_bits()));
  }
  block.Show(numbers);
  const int lane = block.thread % 32;
  for (int member = 0; member < 4; ++member) {
    const Block::Registers& rows = block.Shown(lane / 4 * 4 + member);
    for (int i = 0; i < 4; ++i) {
      const Block::Registers& column = block.Shown(4 * (lane % 4 * 2 + i % 2) + member);
      // Each member of a group holds four of the 16 steps of depth.
      for (int k = 0; k < 4; ++k)
        c[i] += std::bit_cast<float>(rows[k / 2 * 4 + i / 2 * 2 + k % 2]) * std::bit_cast<float>(column[8 + k]);
    }
  }
}

// PTX ISA, "movmatrix": four consecutive lanes hold a row.
inline uint32_t TransposeM8N8(uint32_t pair) {
  Block& block = *Block::current;
  block.Show({pair});
  const auto element = [&](int row, int column) -> uint32_t {
    return HalfOf(block.Shown(4 * row + column / 2)[0], column % 2);
  };
  const int lane = block.thread % 32;
  return element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
}

// PTX ISA, "ldmatrix": eight consecutive lanes name the rows of each matrix.
inline void LoadTransposedM8N8X4(const void* row, uint32_t* pairs) {
  Block& block = *Block::current;
  Block::Registers words = {};
  std::memcpy(words.data(), row, 16);
  block.Show(words);
  const int lane = block.thread % 32;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int at) -> uint32_t {
      return HalfOf(block.Shown(8 * matrix + at)[lane / 8], lane / 4 % 2);
    };
    pairs[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
  }
}

inline void StoreOnce(uint32_t* to, const uint32_t* words) { std::memcpy(to, words, 16); }

template <typename Kernel>
void Launch(const GpuHost& host, const Kernel& kernel, int64_t blocks, int threads, int shared_bytes = 0) {
  ABSL_CHECK(threads > 0 && threads <= Kernel::kMaxThreads && threads % 32 == 0 && shared_bytes <= host.shared_bytes);
  for (int index = 0; index < blocks; ++index) Block(index, blocks, threads, shared_bytes, std::cref(kernel)).Run();
}

}  // namespace inr::kernels::emulated

#include "server/kernels/cuda/launches.h"

namespace inr {

EmulatedGpu::EmulatedGpu(ComputePool& pool, int shared_bytes) : Device(pool) {
  const auto allocate = [](int64_t bytes) {
    const auto memory = std::make_shared<kernels::emulated::PoisonedMemory>(bytes);
    return std::shared_ptr<void>(memory, memory->data());
  };
  // Small, so that a few hundred points already make warps loop and backward passes repeat.
  kernels_ = std::make_unique<kernels::emulated::GpuKernels>(kernels::GpuHost{
      .multiprocessors = 1, .shared_bytes = shared_bytes, .pass_bytes = 64 << 10, .allocate = allocate});
}

}  // namespace inr
