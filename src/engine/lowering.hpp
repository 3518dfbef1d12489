#pragma once

// Turns nodes into steps. Each kernel chooses the layout that it writes, views only change accesses, and a kernel that
// cannot read what it is given gets a copy. Each family's file has its own `lower` functions, beside its emitters.

#include <unordered_map>

#include "engine/program.hpp"
#include "ir/build.hpp"

namespace iw::engine {

using ir::Node;
using ir::Ref;

class Lowering {
 public:
  Lowering(const ir::Graph& graph, Program& program);
  void run();

  [[nodiscard]] Sizes& sizes() const noexcept { return *program_.sizes; }
  [[nodiscard]] const Target& target() const noexcept { return program_.target; }
  [[nodiscard]] const Buffer& buffer_of(const Access& x) const { return program_.buffers[x.buffer]; }
  [[nodiscard]] bool is_exact(Ref value) const { return exact_[value->id]; }
  [[nodiscard]] bool is_read_as_image(Ref value) const { return read_as_image_[value->id]; }

  /// No buffer for no value.
  Access read(Ref value);
  /// Where a step is to write `value`: dense in `order`, or in its place in a concatenation.
  Access place(Ref value, const Axes& order, bool pads = false);
  Access place_densely(Ref value);
  /// Of a `Pad`'s result, if its input was placed inside it. Otherwise no buffer.
  [[nodiscard]] Access surrounding(Ref padded) const { return accesses_[padded->id]; }
  void define(Ref value, Access access) { accesses_[value->id] = std::move(access); }
  /// A buffer that holds no value. It is fixed if `key`, which names its contents, is given.
  Access allocate(Type type, Dims dims, const Axes& order, bool pads, std::optional<u64> key);
  /// The key of what a step of that `name` makes of x, if x is the same in every run.
  [[nodiscard]] std::optional<u64> derived_key(const Access& x, u64 name) const;
  /// What `make` gave when it was first called for this x and name.
  Access once(const Access& x, u64 name, const std::function<Access()>& make);

  /// Fills in the branch and the origins. An epilogue starts by storing the step's own result.
  void add(Step step);
  void copy(const Access& from, const Access& to);

  // Each of these copies only if it must.
  Access as_dense(const Access& x);
  /// With a `pitch_of`.
  Access as_rows(const Access& x);
  /// Dense rows of floats, padded as rows of `like` are.
  Access as_padded_floats(const Access& x, Type like);
  Access as_reshaped(const Access& x, const Dims& dims);
  /// A value of rank 4 as [image][y][x][channel], with a `pitch_of`.
  Access read_image(Ref value);
  /// Returns the access as [image][y][x][channel].
  Access place_image(Ref value, bool pads = true);

 private:
  void place_input(int port);
  void find_surrounded_values();
  Access place_inside(Ref value, const Node& padding, const Axes& order, bool pads);
  void lower_view(const Node& node);
  void lower_concat(const Node& node, int axis);
  Access concatenation(Ref whole, const Axes& order);
  Access literal(Ref value);
  Access copied(const Access& x, Type type, const Axes& order, bool pads);
  void deliver(Ref value, int port);
  void deliver_after(int input, Ref value);
  int add_buffer(Buffer buffer);

  const ir::Graph& graph_;
  Program& program_;
  std::vector<bool> exact_;
  std::vector<bool> exported_;
  std::vector<bool> read_as_image_;
  std::vector<Access> accesses_;
  struct Part {
    Ref whole;
    int axis;
    Dim start;
  };
  std::unordered_map<int, Part> parts_;
  std::unordered_map<int, const Node*> paddings_;  // of the values that may be written inside them
  std::unordered_map<u64, Access> made_;
  const Node* node_ = nullptr;
};

extern const Form kMapForm;
extern const Form kLiteralForm;

// clang-format off
void lower(Lowering& to, const Node& node, const ir::Elementwise& op);  // pointwise.cpp
void lower(Lowering& to, const Node& node, const ir::Generate& op);
void lower(Lowering& to, const Node& node, const ir::Conv& op);         // products.cpp
void lower(Lowering& to, const Node& node, const ir::Linear& op);
void lower(Lowering& to, const Node& node, const ir::MatMul& op);
void lower(Lowering& to, const Node& node, const ir::Pool& op);         // windows.cpp
void lower(Lowering& to, const Node& node, const ir::Attention& op);    // attention.cpp
void lower(Lowering& to, const Node& node, const ir::Normalise& op);    // norms.cpp
void lower(Lowering& to, const Node& node, const ir::GroupNorm& op);
void lower(Lowering& to, const Node& node, const ir::Reduce& op);       // reductions.cpp
void lower(Lowering& to, const Node& node, const ir::Scan& op);
void lower(Lowering& to, const Node& node, const ir::Sort& op);
void lower(Lowering& to, const Node& node, const ir::Pad& op);          // indexing.cpp
void lower(Lowering& to, const Node& node, const ir::Index& op);
void lower(Lowering& to, const Node& node, const ir::Suppress& op);
void lower(Lowering& to, const Node& node, const ir::Resize& op);       // resampling.cpp
void lower(Lowering& to, const Node& node, const ir::GridSample& op);
void lower(Lowering& to, const Node& node, const ir::RoiAlign& op);
void lower(Lowering& to, const Node& node, const ir::Fourier& op);
void lower(Lowering& to, const Node& node, const ir::Recurrent& op);    // recurrent.cpp
void lower(Lowering& to, const Node& node, const ir::DynamicQuantise& op);  // quantised.cpp
void lower(Lowering& to, const Node& node, const ir::QuantisedLinear& op);
// clang-format on

// These take the node only if one of their kernels suits it. They are in windows.cpp.
bool lower_as_window(Lowering& to, const Node& node, const ir::Conv& op);
bool lower_as_mean(Lowering& to, const Node& node, const ir::Reduce& op);
/// In interleaving.cpp: the same, for a `Concat` of images' channels.
bool lower_as_interleaving(Lowering& to, const Node& node);

/// In products.cpp: the weights of a `Linear`.
Access packed_matrix(Lowering& to, Ref matrix);

/// The last axis, and the others as three. Needs an access whose leading axes can be merged.
Dims as_four_axes(const Dims& dims);
/// x's axes in the order of memory, but with the last one last.
Axes order_of_rows(const Access& x, Sizes& sizes);

/// Takes element-wise steps into the steps that make their inputs, and drops what no output needs.
void fuse_steps(Program& program);
/// In quantised.cpp: a norm, an attention or a product of integers whose result is quantised by its range also gives
/// bounds for that.
void leave_bounds_for_quantising(Program& program);
/// After that: products of integers that are all that reads a `DynamicQuantise` get its input too, as their last.
void let_products_quantise(Program& program);

}  // namespace iw::engine
