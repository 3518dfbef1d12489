#include "api/json.hpp"

#include <nlohmann/json.hpp>

#include "core/element_type.hpp"
#include "run/load.hpp"

namespace iw::api {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kKindNames{"tensor", "sequence", "map", "optional"};

/// Names come from the model, and need not be valid UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json to_object(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    list.push_back({{"name", port.name},
                    {"kind", kKindNames.at(static_cast<std::size_t>(port.kind))},
                    {"type", type_name(port.type)},
                    {"shape", port.ranked ? Json(port.shape) : Json()},
                    {"dimension_names", port.dimension_names},
                    {"on_host", port.on_host}});
  }
  return list;
}

Json to_object(const indwell_memory_stats& stats) {
  return {{"budget", stats.budget},
          {"in_use", stats.in_use},
          {"reserved", stats.reserved},
          {"peak", stats.peak},
          {"by_purpose",
           {{"weights", stats.weights},
            {"scratch", stats.scratch},
            {"graphs", stats.graphs},
            {"staging", stats.staging},
            {"buffers", stats.buffers}}},
          {"graphs_held", stats.graphs_held},
          {"plain_runs", stats.plain_runs},
          {"replays", stats.replays},
          {"captures", stats.captures},
          {"evictions", stats.evictions},
          {"driver_free", stats.driver_free},
          {"driver_total", stats.driver_total}};
}

Json to_object(const FusionReport& fusion) {
  Json layers = Json::array();
  for (const LayerReport& layer : fusion.layers) {
    layers.push_back({{"kind", layer.kind}, {"output", layer.output}, {"operators", layer.operators}});
  }
  return {{"active", fusion.active},
          {"reason", fusion.why_inactive},
          {"convolutions", fusion.convolutions},
          {"fused_convolutions", fusion.fused_convolutions},
          {"layers", layers}};
}

Json to_object(const Coverage& coverage) {
  Json uncovered = Json::array();
  for (const Uncovered& each : coverage.uncovered)
    uncovered.push_back({{"node", each.node}, {"op", each.op}, {"reason", each.reason}});
  return {{"covered", uncovered.empty()}, {"uncovered", uncovered}, {"steps", coverage.steps}};
}

Json to_object(const std::vector<PrecisionNote>& notes) {
  Json list = Json::array();
  for (const PrecisionNote& each : notes)
    list.push_back({{"node", each.node}, {"op", each.op}, {"reason", each.reason}});
  return list;
}

Json to_object(const PrecisionReport& precision) {
  return {{"requested", precision.requested ? "fp16" : "model"},
          {"active", precision.active},
          {"reason", precision.why_inactive.empty()
                         ? ""
                         : "the whole model is left in its own types, fp32 included: " + precision.why_inactive},
          {"fp32_products", to_object(precision.wide_products)},
          {"redone_runs", precision.redone_runs},
          {"overflowed", to_object(precision.overflowed)},
          {"pinned_bytes", precision.pinned_bytes}};
}

Json to_object(const SessionStats& session) {
  Json object = to_object(session.stats);
  object["model"] = session.label;
  return object;
}

}  // namespace

std::string describe(const Session& session) {
  const ModelInfo& info = session.info();
  Json cpu_nodes = Json::array();
  for (const NodeName& node : info.cpu_nodes)
    cpu_nodes.push_back({{"name", node.name}, {"operator", node.operator_type}});
  const std::string obstacle = session.replay_obstacle();
  return dump({{"device", session.device()->is_gpu() ? "cuda" : "cpu"},
               {"inputs", to_object(info.inputs)},
               {"outputs", to_object(info.outputs)},
               {"producer", info.producer},
               {"graph_name", info.graph_name},
               {"domain", info.domain},
               {"description", info.description},
               {"version", info.version},
               {"ir_version", info.ir_version},
               {"opsets", info.opsets},
               {"metadata", info.metadata},
               {"operators", info.operators},
               {"cpu_nodes", cpu_nodes},
               {"executor", session.executor_name()},
               {"engine", to_object(session.coverage())},
               {"fusion", to_object(session.fusion())},
               {"precision", to_object(session.precision())},
               {"nhwc", session.uses_nhwc()},
               {"replay", {{"possible", obstacle.empty()}, {"reason", obstacle}}}});
}

std::string describe(const EnginePreview& preview) {
  return dump({{"engine", to_object(preview.coverage)}, {"fusion", to_object(preview.fusion)}});
}

std::string to_json(const SessionStats& session) {
  return dump(to_object(session));
}

std::string to_json(const indwell_memory_stats& device, const std::vector<SessionStats>& sessions, bool gpu) {
  Json object = to_object(device);
  object["sessions"] = Json::array();
  for (const SessionStats& session : sessions) object["sessions"].push_back(to_object(session));
  object["not_counted"] = {"library code", "ONNX Runtime's copy of each graph, and its other host memory",
                           "borrowed and imported memory"};
  if (gpu) {
    object["not_counted"].push_back("the CUDA context, and the kernels loaded into it");
    object["not_counted"].push_back("cuDNN's and cuBLAS's own state, and blocks that operators take with cudaMalloc");
  }
  return dump(object);
}

}  // namespace iw::api
