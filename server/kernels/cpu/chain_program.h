#pragma once

#include <cstdint>
#include <vector>

#include "server/kernels/chain.h"
#include "server/kernels/cpu/scratch.h"

namespace inr::kernels {

// A Chain made ready for the CPU: where each of its tiles lies, and its weights in bfloat16 if it uses that. Immutable.
// Offsets are in floats.
class ChainProgram {
 public:
  static constexpr int64_t kAbsent = -1;

  enum class Purpose : uint8_t { kForward, kParameterGradients, kAllGradients };

  // How a layer's weight gradient is summed.
  enum class Shape : uint8_t {
    kDiagonal,
    kThin,   // A dot product per weight, in the task's slot.
    kSmall,  // A matrix product per tile, in the task's slot.
    kWide,   // Too large for a slot per task, so its operands are saved for WeightPass.
  };

  // The chain's input after the grid, or a layer.
  struct Node {
    // In a thread's tile memory. Tiles that are never needed at once share their place.
    int64_t affine = kAbsent;  // Absent if it is computed wherever it is needed.
    int64_t values = kAbsent;
    int64_t packed = kAbsent;    // The values with their rows paired in bfloat16.
    int64_t gradient = kAbsent;  // Absent if nothing that trains lies behind it.
    // In what each tile saves for WeightPass: the values with a point per row, and the affine map's gradient.
    int64_t saved_values = kAbsent;
    int64_t saved_gradient = kAbsent;
    // In a task's slot.
    int64_t weight_sums = kAbsent;
    int64_t bias_sums = kAbsent;

    Shape shape = Shape::kThin;
    // The weights with their columns paired, and with their rows paired. Null in float32.
    const float* forward_weights = nullptr;
    const float* backward_weights = nullptr;
    // Whether the operand already has a gradient from elsewhere when this layer gives it one.
    bool adds_to_gate = false;
    bool adds_to_addend = false;
    bool adds_to_source = false;
  };

  // The arrays of `chain` must outlive this, and must not change.
  ChainProgram(Chain chain, Purpose purpose);
  ChainProgram(const ChainProgram&) = delete;
  ChainProgram& operator=(const ChainProgram&) = delete;

  const Chain& chain() const { return chain_; }
  // Of a layer, or of Wiring::kInput.
  const Node& node(int index) const { return nodes_[index + 1]; }
  int width(int index) const { return index == Wiring::kInput ? chain_.encoded() : chain_.layers[index].outputs; }
  int last() const { return static_cast<int>(chain_.layers.size()) - 1; }

  bool backward() const { return purpose_ != Purpose::kForward; }
  // Whether the wide layers multiply in bfloat16. The activations are then only as exact as that needs.
  bool bfloat16() const { return bfloat16_; }
  // Rows of a tile of `rows` that go into a wide layer's product, or the same for its columns.
  int Operand(int rows) const { return bfloat16_ ? (rows + 1) / 2 : rows; }
  // Between the rows of Node::backward_weights. Not a power of two, since they are read down their columns.
  static int BackwardStride(const Layer& layer) { return layer.inputs + 16; }

  // Between the rows of Node::weight_sums.
  static int SumsPerRow(const Layer& layer, Shape shape);

  // The chain's own input, and a tile that any step may use.
  int64_t coordinates() const { return 0; }
  int64_t spare() const { return spare_; }
  int64_t output_gradient() const { return output_gradient_; }

  int64_t tile_floats() const { return tile_floats_; }
  int64_t saved_floats() const { return saved_floats_; }
  int64_t slot_floats() const { return slot_floats_; }

  // How many points make a task of a fraction of a millisecond.
  int64_t points_per_task() const { return points_per_task_; }

  // Maps `count` x inputs to `count` x outputs, on the calling thread.
  void Forward(const float* input, int64_t count, float* output) const;
  // Also writes `count` x outputs x inputs derivatives. For all gradients, of a chain that has no gradients to add to.
  void Differentiate(const float* input, int64_t count, float* output, float* jacobian) const;

 private:
  class TileMemory;

  Node& at(int index) { return nodes_[index + 1]; }
  // Whether the backward pass reads the layer's affine map.
  bool ReadsAffine(int index, const std::vector<bool>& learns) const;
  void PlaceForward(const std::vector<bool>& learns, TileMemory& memory);
  void PlaceBackward(const std::vector<bool>& learns, TileMemory& memory);
  void PackWeights();

  Chain chain_;
  Purpose purpose_;
  std::vector<Node> nodes_;
  bool bfloat16_ = false;
  int64_t spare_ = kAbsent;
  int64_t output_gradient_ = kAbsent;
  int64_t tile_floats_ = 0;
  int64_t saved_floats_ = 0;
  int64_t slot_floats_ = 0;
  int64_t points_per_task_ = 0;
  Scratch packed_weights_;
};

}  // namespace inr::kernels
