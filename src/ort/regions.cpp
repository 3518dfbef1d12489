#include "ort/regions.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ops/coverage.hpp"

namespace iw::ort {
namespace {

// Each attempt leaves to ONNX Runtime the nodes that the last one could not compile.
constexpr int kMostAttempts = 8;
constexpr std::size_t kNoNode = SIZE_MAX;

using Names = std::unordered_set<std::string_view>;

enum class Role : std::uint8_t {
  kForeign,   // only ONNX Runtime runs it
  kConstant,  // follows from weights, and is copied to each side that reads it
  kSize,      // follows from weights and shapes, and is copied likewise, so that no size crosses a region's edge
  kWork,
};

/// A graph could not replay these, and a region with one would wait or go stale.
bool reads_back_or_draws(const onnx::Node& node) {
  static const Names kTypes{"NonZero", "Compress", "NonMaxSuppression", "Bernoulli", "Multinomial"};
  return kTypes.contains(node.type) || node.type.starts_with("Random") ||
         (node.type == "Dropout" && node.inputs.size() > 2);
}

bool is_product(const onnx::Node& node) {
  return node.type.ends_with("MatMul") || node.type.ends_with("Gemm");
}

bool is_heavy(const onnx::Node& node) {
  static const Names kTypes{"Einsum",   "LRN",        "RNN",      "LSTM", "GRU", "Resize",
                            "Upsample", "GridSample", "RoiAlign", "DFT",  "STFT"};
  const auto mentions = [&](std::string_view word) { return node.type.find(word) != std::string::npos; };
  return is_product(node) || kTypes.contains(node.type) ||
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"Conv", "Attention", "Normalization", "Softmax", "Pool", "Reduce"},
             mentions);
}

/// Gives the tensor a constant of the region's own, since each region copies or drops its constants by itself.
void borrow(onnx::Tensor& tensor, onnx::Model& region) {
  if (!tensor.constant) return;
  const std::string_view bytes = tensor.constant->bytes;
  tensor.constant = region.constants.emplace_back(std::make_shared<ir::Constant>());
  tensor.constant->bytes = bytes;
}

/// Nodes, in order, with what they read from outside.
struct Part {
  std::vector<std::size_t> nodes;
  std::vector<std::string_view> reads;
};

/// One attempt. A value's level counts how often the way to it has left the engine and come back. Connected nodes of
/// one level can be merged with no cycle, since each way out of them leads to a higher level.
class Partitioner {
 public:
  Partitioner(const onnx::Model& model, const Values& declared, engine::Target target, std::vector<bool>& refused)
      : model_(model),
        nodes_(model.graph.nodes),
        declared_(declared),
        target_(target),
        refused_(refused),
        values_(guess_types(model, declared)) {
    for (const onnx::Tensor& weight : model.graph.initializers) weights_[weight.name] = &weight;
    for (const onnx::Declaration& input : model.graph.inputs) proven_.insert(input.name);
    for (std::size_t index = 0; index < nodes_.size(); ++index) place(index);
  }

  /// `complete` becomes false if a region did not compile.
  Partition run(bool& complete) {
    const std::vector<std::vector<std::size_t>> groups = worthy_groups();
    std::vector<Part> parts;
    std::vector<bool> grouped(nodes_.size());
    for (const auto& group : groups) {
      for (const std::size_t index : group) grouped[index] = true;
      const Part& part = parts.emplace_back(with_copies(group));
      exported_.insert(part.reads.begin(), part.reads.end());
    }
    std::ranges::copy(rest(grouped).reads, std::inserter(exported_, exported_.end()));

    std::vector<std::size_t> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return places_[index].level; });
    auto next = order.begin();
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (; next != order.end() && places_[*next].level <= places_[groups[i].front()].level; ++next)
        guess_shapes(nodes_[*next], declared_, values_);
      if (add_region(parts[i], complete)) continue;
      for (const std::size_t index : groups[i]) grouped[index] = false;
    }

    const Part left = rest(grouped);
    result_.taken_nodes.assign(nodes_.size(), true);
    for (const std::size_t index : left.nodes) result_.taken_nodes[nodes_[index].position] = false;
    for (const auto& [name, weight] : weights_) {
      if (weight->constant) result_.taken_weights.emplace(name);
    }
    for (const std::string_view name : left.reads) result_.taken_weights.erase(std::string(name));
    result_.report.convolutions = ops::count_convolutions(model_);
    return std::move(result_);
  }

 private:
  struct Place {
    Role role = Role::kForeign;
    int level = 0;
    int level_outside = 0;  // of its outputs, when ONNX Runtime reads them
    std::size_t group = 0;  // a node of the same group, or itself
  };

  [[nodiscard]] std::size_t maker_of(std::string_view name) const {
    const auto found = makers_.find(name);
    return found != makers_.end() ? found->second : kNoNode;
  }

  [[nodiscard]] Role role_of_value(std::string_view name) const {
    const std::size_t maker = maker_of(name);
    return maker != kNoNode                          ? places_[maker].role
           : name.empty() || weights_.contains(name) ? Role::kConstant
                                                     : Role::kForeign;
  }

  static bool is_copied(Role role) { return role == Role::kConstant || role == Role::kSize; }

  [[nodiscard]] Role role_of(std::size_t index) const {
    const onnx::Node& node = nodes_[index];
    const ops::Operator* const op = ops::find_operator(node);
    if (op == nullptr || refused_[index] || reads_back_or_draws(node) || model_.functions.contains(function_key(node)))
      return Role::kForeign;
    const auto lacks_type = [&](const std::string& name) {
      return !name.empty() && !onnx::is_covered_type(values_.at(name).type);
    };
    const auto has_graph = [](const onnx::Attribute& attribute) { return !attribute.graphs.empty(); };
    if (std::ranges::any_of(node.inputs, lacks_type) || std::ranges::any_of(node.outputs, lacks_type) ||
        std::ranges::any_of(node.attributes, has_graph) || !ops::obstacle_in(model_, node).empty()) {
      return Role::kForeign;
    }
    Role role = Role::kConstant;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Role given = role_of_value(node.inputs[i]);
      if (!is_copied(given) && i < 8 && (op->host_inputs >> i & 1U) != 0) return Role::kForeign;
      role = std::max(role, is_copied(given) ? given : Role::kWork);
    }
    return role == Role::kWork && (node.type == "Shape" || node.type == "Size") ? Role::kSize : role;
  }

  std::size_t group_of(std::size_t index) {
    while (places_[index].group != index) index = places_[index].group = places_[places_[index].group].group;
    return index;
  }

  void place(std::size_t index) {
    const onnx::Node& node = nodes_[index];
    Place place{.role = role_of(index), .group = index};
    std::vector<std::size_t> makers;
    for (const auto* names : {&node.inputs, &node.captures}) {
      for (const std::string& name : *names) {
        if (maker_of(name) == kNoNode) continue;
        const Place& before = places_[makers.emplace_back(maker_of(name))];
        place.level = std::max(place.level, before.level);
        place.level_outside = std::max(place.level_outside, before.level_outside);
      }
    }
    if (place.role == Role::kForeign) place.level = place.level_outside;
    if (place.role == Role::kWork) place.level_outside = place.level + 1;
    places_.push_back(place);
    const auto joins = [](const Place& each) { return each.role == Role::kSize || each.role == Role::kWork; };
    for (const std::size_t maker : makers) {
      if (joins(place) && joins(places_[maker]) && places_[maker].level == place.level)
        places_[group_of(maker)].group = index;
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty()) makers_[name] = index;
    }
  }

  /// By level. A product with nothing to fuse stays with cuBLAS.
  std::vector<std::vector<std::size_t>> worthy_groups() {
    std::vector<std::vector<std::size_t>> groups(nodes_.size());
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (places_[index].role == Role::kWork) groups[group_of(index)].push_back(index);
    }
    const auto does_real_work = [&](std::size_t index) {
      const onnx::Node& node = nodes_[index];
      const bool has_output = !node.outputs.empty() && !node.outputs[0].empty();
      return is_heavy(node) && has_output && is_real(static_cast<ir::Type>(values_.at(node.outputs[0]).type));
    };
    std::erase_if(groups, [&](const auto& group) {
      return std::ranges::none_of(group, does_real_work) || (group.size() == 1 && is_product(nodes_[group[0]]));
    });
    std::ranges::stable_sort(groups, {}, [&](const auto& group) { return places_[group.front()].level; });
    return groups;
  }

  /// The nodes, and the constants and sizes that they and `wanted` need.
  [[nodiscard]] Part with_copies(const std::vector<std::size_t>& given,
                                 std::vector<std::string_view> wanted = {}) const {
    std::set<std::size_t> nodes(given.begin(), given.end());
    const auto want = [&](std::size_t index) {
      for (const auto* names : {&nodes_[index].inputs, &nodes_[index].captures})
        wanted.insert(wanted.end(), names->begin(), names->end());
    };
    std::ranges::for_each(given, want);
    Part part;
    Names seen{""};
    for (std::size_t next = 0; next < wanted.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      const std::string_view name = wanted[next];
      const std::size_t maker = maker_of(name);
      if (!seen.insert(name).second || nodes.contains(maker)) continue;
      if (maker != kNoNode && is_copied(places_[maker].role)) {
        nodes.insert(maker);
        want(maker);
      } else {
        part.reads.push_back(name);
      }
    }
    part.nodes.assign(nodes.begin(), nodes.end());
    return part;
  }

  /// What is left for ONNX Runtime.
  [[nodiscard]] Part rest(const std::vector<bool>& grouped) const {
    std::vector<std::size_t> nodes;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (!grouped[index] && !is_copied(places_[index].role)) nodes.push_back(index);
    }
    std::vector<std::string_view> outputs;
    for (const onnx::Declaration& output : model_.graph.outputs) outputs.push_back(output.name);
    return with_copies(nodes, std::move(outputs));
  }

  [[nodiscard]] onnx::Model extract(const Part& part, bool with_guesses) const {
    onnx::Model region{.ir_version = model_.ir_version, .opsets = model_.opsets};
    std::optional<std::size_t> image_rank;
    for (const std::size_t index : part.nodes) {
      onnx::Node& node = region.graph.nodes.emplace_back(nodes_[index]);
      for (onnx::Attribute& attribute : node.attributes) {
        if (attribute.tensor) borrow(*attribute.tensor, region);
      }
      for (const std::string& name : node.outputs) {
        if (places_[index].role == Role::kWork && exported_.contains(name))
          region.graph.outputs.push_back({name, values_.at(name).type});
      }
      const bool has_filter = node.type.starts_with("Conv") && node.inputs.size() > 1 && !node.inputs[1].empty();
      if (has_filter && !image_rank && values_.at(node.inputs[1]).ranked)
        image_rank = values_.at(node.inputs[1]).dims.size();
    }
    for (const std::string_view name : part.reads) {
      if (const auto weight = weights_.find(name); weight != weights_.end()) {
        borrow(region.graph.initializers.emplace_back(*weight->second), region);
        continue;
      }
      onnx::Declaration& input = region.graph.inputs.emplace_back(values_.at(std::string(name)));
      if (!input.ranked && image_rank) open_to_rank(input, *image_rank);
      if (!with_guesses && !(proven_.contains(name) && values_.at(input.name).ranked)) input = {input.name, input.type};
    }
    return region;
  }

  bool add_region(const Part& part, bool& complete) {
    auto region = std::make_shared<engine::Model>(extract(part, true), target_);
    if (!region->fault().empty()) region = std::make_shared<engine::Model>(extract(part, false), target_);
    const onnx::Graph& graph = region->proto().graph;
    Names lacking;
    for (const Uncovered& each : region->coverage().uncovered) lacking.insert(each.node);
    for (const std::size_t index : part.nodes) {
      if (lacking.empty() || !lacking.contains(ops::origin_of(nodes_[index]).identifier())) continue;
      refused_[index] = true;
      complete = false;
    }
    if (!lacking.empty() || graph.inputs.empty() || graph.outputs.empty() ||
        std::ranges::count(region->on_host(), true) > 0)
      return false;

    if (const auto& likely = region->likely()) {
      const auto is_proven = [&](const onnx::Declaration& input) {
        return proven_.contains(input.name) && values_.at(input.name).ranked;
      };
      const bool proven = likely->sizes->guards().empty() && std::ranges::all_of(graph.inputs, is_proven);
      for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
        onnx::Declaration& value = values_.at(graph.outputs[i].name);
        open_to_rank(value, likely->outputs[i].dims.size());
        std::ranges::transform(likely->outputs[i].dims, value.dims.begin(),
                               [](ir::Dim dim) { return dim.known() ? dim.value() : -1; });
        if (!proven) continue;
        proven_.insert(value.name);
        result_.proven[value.name] = value;
      }
      describe_steps(*likely, result_.report);
    } else {
      result_.report.fused_convolutions += ops::count_convolutions(region->proto());
    }
    region->accept_any_shapes();
    result_.regions.push_back(std::move(region));
    return true;
  }

  const onnx::Model& model_;
  const std::vector<onnx::Node>& nodes_;
  const Values& declared_;
  engine::Target target_;
  std::vector<bool>& refused_;
  Values values_;
  std::unordered_map<std::string_view, const onnx::Tensor*> weights_;
  std::unordered_map<std::string_view, std::size_t> makers_;
  std::vector<Place> places_;
  Names exported_;  // read outside the part that makes them
  Names proven_;
  Partition result_;
};

}  // namespace

Partition find_regions(const onnx::Model& model, const Values& declared, engine::Target target) {
  std::vector<bool> refused(model.graph.nodes.size());
  for (int attempt = 1;; ++attempt) {
    bool complete = true;
    Partition partition = Partitioner(model, declared, target, refused).run(complete);
    if (complete || attempt == kMostAttempts) return partition;
  }
}

}  // namespace iw::ort
