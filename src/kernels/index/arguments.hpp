#pragma once

#include "kernels/common/scalar.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

/// Each point of `space` has an element of `listed`, and `depth` indices that choose an element of `table`.
struct IndexArguments {
  void* listed = nullptr;
  void* table = nullptr;
  const void* indices = nullptr;
  i64 index_step = 0;
  int depth = 1;
  int bytes = 0;
  Type type = Type::kNone;
  Type index_type = Type::kInt64;
  Opcode merge = Opcode::kConstant;  // how a scatter joins an update to the table; this one replaces
  FaultReport fault;
  i64 sizes[kMostAxes] = {};
  i64 strides[kMostAxes] = {};
  Space<3> space;  // listed, table, indices
};

/// The table is the packed weights of a product, and an index chooses a column. Its offsets in `space` are depths.
struct TiedArguments {
  IndexArguments index;
  bool tf32 = false;
};

enum class Padding : u8 { kConstant, kEdge, kReflect, kWrap };

constexpr int kMostBorders = 3;

struct PadArguments {
  void* output = nullptr;
  const void* input = nullptr;
  const void* fill = nullptr;
  int bytes = 0;
  int fill_bytes = 0;
  Padding padding = Padding::kConstant;
  i64 begins[kMostAxes] = {};
  i64 sizes[kMostAxes] = {};  // of the input
  Space<2> space;             // output, input
  /// Where the input already lies in its place, each blockIdx.y writes the two borders of one axis. `space` has their
  /// thickness, as an axis past its rank.
  int borders = 0;
  int border_axes[kMostBorders] = {};
  i64 border_counts[kMostBorders] = {};
};

/// Dense tensors, and a block for each class of each image.
struct SuppressArguments {
  const float* boxes = nullptr;   // [image][box][4]
  const float* scores = nullptr;  // [image][class][box]
  const i64* order = nullptr;     // the same shape: the boxes by falling score
  u8* kept = nullptr;             // for each entry of `order`
  u32* chosen = nullptr;          // workspace of the same shape
  u32 classes = 0;
  u32 count = 0;
  i64 most = 0;
  float most_overlap = 0;
  float least_score = 0;
  bool filters = false;
  bool centred = false;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
