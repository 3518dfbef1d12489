#pragma once

#include "kernels/common/machine.hpp"
#include "kernels/common/walk.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kMostGridAxes = 3;
constexpr int kResizeStrip = 4;  // rows

enum class Interpolation : u8 { kNearest, kLinear, kCubic };
/// As Resize's attributes name them.
enum class Coordinates : u8 {
  kHalfPixel,
  kSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixel,
  kCrop
};
enum class Rounding : u8 { kHalfDown, kHalfUp, kFloor, kCeil };
enum class Border : u8 { kZeros, kEdge, kReflect };

struct Filter {
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  bool antialias = false;
  bool excludes_outside = false;
  float cubic = -0.75F;

  bool operator==(const Filter&) const = default;
};

/// One axis of a resize.
struct Ruler {
  int from = 0;
  int to = 0;
  float scale = 1;
  float start = 0;  // of the crop
  float end = 1;
};

/// Nearest or linear, on channels-last images with each pixel padded to whole chunks.
struct ResizeImageArguments {
  const void* input = nullptr;
  u32 pitch = 0;
  Filter filter;
  Ruler y;
  Ruler x;
  Walk walk;         // of the first vectors of each pixel, or of strips
  u32 channels = 0;  // padded
  Epilogue epilogue;
};

struct ResizeAxisArguments {
  const void* input = nullptr;
  void* output = nullptr;
  i64 step = 0;  // of the input along the axis
  Filter filter;
  Ruler ruler;
  float outside = 0;  // what a crop gives beyond the input
  Type type = Type::kNone;
  Space<3> space;  // output, input, and the coordinate on the axis
};

struct GridArguments {
  const void* input = nullptr;
  const void* grid = nullptr;
  void* output = nullptr;
  i64 grid_step = 0;
  int channels = 1;  // that a thread samples at its point, these steps apart
  i64 input_step = 0;
  i64 output_step = 0;
  i64 strides[kMostGridAxes] = {};  // x first, as in the grid
  int sizes[kMostGridAxes] = {};
  Interpolation interpolation = Interpolation::kLinear;
  Border border = Border::kZeros;
  bool aligns_corners = false;
  bool in_pixels = false;  // and not from -1 to 1
  Type type = Type::kNone;
  Type grid_type = Type::kNone;
  Space<3> space;  // output, input, grid
};

/// Dense floats, but for the input.
struct RoiArguments {
  const void* input = nullptr;
  const float* regions = nullptr;
  const i64* images = nullptr;
  float* output = nullptr;
  i64 count = 0;
  i64 strides[4] = {};
  int sizes[4] = {};
  int height = 1;
  int width = 1;
  int samples = 0;
  float scale = 1;
  bool half_pixel = false;
  bool takes_max = false;
  Type type = Type::kNone;
  FaultReport fault;
};

/// One pass of Stockham's transform over dense rows of complex floats: it joins `radix` transforms of length `done`.
struct FourierArguments {
  const float* input = nullptr;
  float* output = nullptr;
  i64 count = 0;
  i64 length = 0;
  i64 done = 1;
  i64 radix = 1;
  float sign = -1;
  float scale = 1;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
