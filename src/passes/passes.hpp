#pragma once

// Rewrites of a graph. Each may change rounding, and nothing else.

#include <functional>
#include <string_view>

#include "ir/build.hpp"

namespace iw::passes {

using namespace ir;  // NOLINT(google-build-using-namespace): passes are written in its terms

struct Options {
  bool tf32 = true;
  /// Is shown the graph after the import and after each pass.
  std::function<void(std::string_view pass, const Graph&)> observe{};
};

void optimise(Graph& graph, const Options& options);

void use_quantised_forms(Graph& graph, const Options& options);
void drop_idle_work(Graph& graph, const Options& options);
/// Exporters spell a phase as atan(b / a). Where a frequency cancels, ONNX Runtime leaves noise in a and b, and the
/// engine may leave zeros, so this makes their phase 0 and not NaN. It is the one rewrite that changes a value.
void settle_empty_phases(Graph& graph, const Options& options);
void slice_before_resizing(Graph& graph, const Options& options);
void nest_concatenations(Graph& graph, const Options& options);
void view_exchanged_halves(Graph& graph, const Options& options);
void gather_moved_rows(Graph& graph, const Options& options);
void fuse_norms(Graph& graph, const Options& options);
void fuse_attention(Graph& graph, const Options& options);
void fold_padding(Graph& graph, const Options& options);
void fold_constants_into_weights(Graph& graph, const Options& options);
void fold_upsampling(Graph& graph, const Options& options);
void merge_projections(Graph& graph, const Options& options);
void tie_embeddings(Graph& graph, const Options& options);

/// For each value: whether element-wise work leads from it to a Floor, a comparison or the like, where a change of
/// rounding becomes a change of result.
std::vector<bool> find_exact_values(const Graph& graph);

// For matching.
bool is(Ref x, Opcode op);
/// It has one reader, in the branch that it is made in.
bool is_private(Ref x);
/// Sizes that are known to be equal count as the same.
bool has_dims(Ref x, const Dims& dims);
/// Its value, if it is one number that does not broadcast what it meets.
std::optional<double> number_beside(Ref x, Ref result);
/// If x is `op` of a value and such a number: those two. The number may come first, except in a division.
std::optional<std::pair<Ref, double>> with_number(Ref x, Opcode op);

}  // namespace iw::passes
