#include <algorithm>
#include <cmath>
#include <limits>

#include "core/half.hpp"
#include "fuse/network.hpp"
#include "fuse/windows.hpp"

namespace iw::fuse {
namespace {

bool has_residual(const Step& step) {
  return step.layer.residual.value.present();
}

/// A map that only selects, gates or upsamples one value, which a reader can do as it loads.
bool is_view(const Step& step) {
  return step.layer.kind == Kind::kMap && step.layer.terms.size() == 1 && step.constants.weights.empty() &&
         !has_residual(step) && step.formula.is_identity();
}

/// Multiplies each output channel by `scale` and adds `shift`, unless the weights would overflow.
bool fold_into_weights(Step& step, const std::vector<float>& scale, const std::vector<float>& shift) {
  auto& [weights, bias, slopes] = step.constants;
  if (has_residual(step) || !step.formula.is_identity()) return false;
  if (weights.empty()) {
    if (step.layer.kind != Kind::kMap) return false;
    weights = scale;
    bias = shift;
    return true;
  }
  const std::size_t length = weights.size() / scale.size();
  const bool narrow = step.layer.half && step.layer.kind == Kind::kConvolution;
  const float limit = narrow ? kLargestHalf : std::numeric_limits<float>::max();
  for (std::size_t c = 0; c < scale.size(); ++c) {
    for (std::size_t i = c * length; i < (c + 1) * length; ++i) {
      if (!(std::abs(weights[i] * scale[c]) <= limit)) return false;
    }
  }
  for (std::size_t c = 0; c < scale.size(); ++c) {
    for (std::size_t i = c * length; i < (c + 1) * length; ++i) weights[i] *= scale[c];
    bias[c] = bias[c] * scale[c] + shift[c];
  }
  return true;
}

class Merger {
 public:
  explicit Merger(Network& network) : network_(network) {}

  void run() {
    for (Step& step : network_.steps) {
      if (!step.live) continue;
      const bool map = step.layer.kind == Kind::kMap;
      if (map && has_residual(step)) {
        if (!fold_shortcut_into_gate(step)) {
          std::swap(step.layer.terms.front(), step.layer.residual);
          fold_shortcut_into_gate(step);
        }
      }
      // Each lifted map does one thing: it scales, activates, adds a residual or is a view.
      if (map && has_residual(step) && rank(step.layer.residual) > rank(step.layer.terms.front())) {
        std::swap(step.layer.terms.front(), step.layer.residual);
      }
      if (has_residual(step)) read_through(step.layer.residual, {.upsampling = true});
      for (Term& term : step.layer.terms) read_through(term, {.upsampling = map, .gate = map});
      if (map && step.layer.terms.size() == 1) join_producer(step);
    }
  }

 private:
  struct Abilities {
    bool upsampling = false;
    bool gate = false;
  };

  Value& value(const Operand& operand) { return network_.values[operand.input]; }

  Step* producer(const Operand& operand) {
    return value(operand).step < 0 ? nullptr : &network_.steps[value(operand).step];
  }

  /// The producer, if nothing else sees its result.
  Step* own_producer(const Operand& operand) {
    return value(operand).reads == 1 && !value(operand).exported ? producer(operand) : nullptr;
  }

  void release(const Operand& operand) {
    Step* step = producer(operand);
    if (--value(operand).reads > 0 || value(operand).exported || step == nullptr) return;
    step->live = false;
    step->for_each_operand([&](const Operand& its) { --value(its).reads; });
  }

  /// How well suited a term's producer is to do an addition. Of equals the later is better: the other is ready by then.
  std::pair<int, int> rank(const Term& term) {
    const Step* step = own_producer(term.value);
    if (step == nullptr || has_residual(*step) || value(term.value).pooled) return {0, 0};
    return {is_view(*step) && !step->layer.terms.front().gate.present() ? 0 : 1, value(term.value).step};
  }

  /// Reads a view's source in place of the view.
  void read_through(Term& term, Abilities can) {
    if (term.gate.present()) {
      for (Operand* operand : {&term.value, &term.gate}) {
        Term alone{.value = *operand};
        read_through(alone, {});
        *operand = alone.value;
      }
      return;
    }
    const Step* step = producer(term.value);
    if (step == nullptr || !is_view(*step)) return;
    Term view = step->layer.terms.front();
    if (view.upsampled() && !can.upsampling) return;
    if (view.gate.present() && (!can.gate || own_producer(term.value) == nullptr)) return;
    view.up_y *= term.up_y;
    view.up_x *= term.up_x;
    if (std::max(view.up_y, view.up_x) > kMostUpsampling) return;
    view.channels = term.channels;
    for (Operand* operand : {&view.value, &view.gate}) {
      if (!operand->present()) continue;
      operand->first_channel += term.value.first_channel;
      ++value(*operand).reads;
    }
    release(term.value);
    term = view;
  }

  /// x g + x becomes x (g + 1).
  bool fold_shortcut_into_gate(Step& sum) {
    const Step* product = own_producer(sum.layer.terms.front().value);
    if (product == nullptr || !is_view(*product)) return false;
    const Term& factors = product->layer.terms.front();
    const Operand x = sum.layer.residual.value;
    if (!factors.gate.present() || factors.upsampled() || (factors.value != x && factors.gate != x)) return false;
    if (factors.channels != value(x).channels) return false;
    Step* gate = own_producer(factors.value == x ? factors.gate : factors.value);
    if (gate == nullptr || has_residual(*gate)) return false;
    const auto raised = gate->formula.scaled(1, 1);
    if (!raised) return false;
    gate->formula = *raised;
    sum.layer.residual = {};
    release(x);
    return true;
  }

  /// Has the producer do a map's work, if it still has a place for it.
  static bool absorb(Step& into, Step& map) {
    if (!map.constants.weights.empty()) return fold_into_weights(into, map.constants.weights, map.constants.bias);
    if (has_residual(map)) {
      if (has_residual(into)) return false;
      into.layer.residual = map.layer.residual;
      return true;
    }
    if (map.formula.is_identity()) return true;
    if (!into.formula.is_identity()) return false;
    const auto each = [&](double v) { return std::vector(into.layer.output.channels, static_cast<float>(v)); };
    // A scale that went into fp16 weights would round them a second time.
    if (map.formula.is_linear() && !into.layer.half &&
        fold_into_weights(into, each(map.formula.scale()), each(map.formula.shift()))) {
      return true;
    }
    into.formula = map.formula;
    into.constants.slopes = std::move(map.constants.slopes);
    into.layer.residual_first = true;
    return true;
  }

  void join_producer(Step& map) {
    const Term term = map.layer.terms.front();
    Step* into = own_producer(term.value);
    if (into == nullptr || term.gate.present() || term.upsampled() || term.channels != value(term.value).channels)
      return;
    const bool adds = has_residual(map);
    if (!absorb(*into, map)) return;
    if (adds) into->layer.residual_first = false;
    value(term.value).reads = 0;
    // The joined step takes the later place, where a residual is ready.
    into->live = false;
    map.layer = std::move(into->layer);
    map.constants = std::move(into->constants);
    map.formula = into->formula;
  }

  Network& network_;
};

}  // namespace

void merge(Network& network) {
  Merger(network).run();
}

}  // namespace iw::fuse
