#include "fuse/rewrite.hpp"

#include <algorithm>
#include <protozero/exception.hpp>

#include "fuse/network.hpp"
#include "fuse/windows.hpp"
#include "fuse/write.hpp"

namespace iw::fuse {

Rewrite rewrite(std::string_view model, const Options& options) {
  Rewrite unchanged;
  try {
    const Graph graph(model);
    const std::size_t convolutions = std::ranges::count_if(graph.nodes, is_convolution);
    unchanged.report.convolutions = convolutions;
    if (convolutions == 0) throw Declined("the model has no convolutions");
    ConstantTable constants(graph, options.weight_files);
    Network network = lift(graph, constants);
    if (std::ranges::none_of(network.steps, &Step::live))
      throw Declined("no convolution has a form that fusion covers");
    merge(network);
    Rewrite result = write(graph, constants, network, options.tf32);
    result.report.convolutions = convolutions;
    return result;
  } catch (const Declined& reason) {
    unchanged.report.why_unchanged = reason.what();
  } catch (const protozero::exception&) {
    unchanged.report.why_unchanged = "the model is not in ONNX's protobuf format";
  }
  return unchanged;
}

}  // namespace iw::fuse
