#include "engine/lowering.hpp"

#include <algorithm>

#include "passes/passes.hpp"

namespace iw::engine {
namespace {

using ir::axes_between;
using ir::mixed;

const Axes kChannelsLast{0, 2, 3, 1};

u64 hash_of(const Access& x, u64 seed) {
  seed = mixed(mixed(seed, x.offset.hash()), x.padded);
  for (int axis = 0; axis < x.rank(); ++axis) seed = mixed(mixed(seed, x.dims[axis].hash()), x.strides[axis].hash());
  return seed;
}

Access sliced(Access x, int axis, Dim start, Dim length, Dim step) {
  x.offset = x.offset + start * x.strides[axis];
  x.dims[axis] = length;
  x.strides[axis] = length == 1 ? 0 : x.strides[axis] * step;
  if (x.padded == axis) x.padded = -1;
  x.whole = false;
  return x;
}

/// The order for a copy that reshapes x: an image keeps the order of the axes that it is merged from.
Axes order_for_reshape(const Access& x, const Dims& dims, Sizes& sizes) {
  Axes order = axes_between(0, static_cast<int>(dims.size()));
  std::vector<i64> strides;
  int next = 0;
  for (const Dim dim : dims) {
    strides.push_back(dim == 1 ? INT64_MAX : 0);
    for (Dim merged = 1; !sizes.same(merged, dim); ++next) {
      if (next == x.rank()) return order;
      merged = merged * x.dims[next];
      strides.back() = std::max(strides.back(), sizes.typical(x.strides[next]));
    }
  }
  if (dims.size() == 4 && strides[1] < std::min(strides[2], strides[3])) return kChannelsLast;
  return order;
}

}  // namespace

Lowering::Lowering(const ir::Graph& graph, Program& program)
    : graph_(graph), program_(program), exact_(passes::find_exact_values(graph)), accesses_(graph.value_count()) {
  constexpr int kDeepestNesting = 256;  // since placing a part first places its whole
  std::vector<int> depths(graph.value_count());
  for (const Node* node : graph.nodes) {
    const auto* const concat = std::get_if<ir::Concat>(&node->op);
    if (concat == nullptr || node->when != 1 || std::ranges::any_of(node->outputs[0].dims(), &Dim::depends_on_data))
      continue;
    Dim start = 0;
    for (const Ref part : node->inputs) {
      const Ref whole = node->outputs[0];
      if (!part->fixed && !whole->fixed && depths[part->id] < kDeepestNesting &&
          parts_.try_emplace(part->id, Part{whole, concat->axis, start}).second) {
        depths[whole->id] = std::max(depths[whole->id], depths[part->id] + 1);
      }
      start = start + part.dim(concat->axis);
    }
  }
  find_surrounded_values();
  exported_.resize(graph.value_count());
  for (const Ref output : graph.outputs) exported_[output->id] = true;
  read_as_image_.resize(graph.value_count());
  for (const Node* node : graph.nodes) {
    const auto* const resize = std::get_if<ir::Resize>(&node->op);
    if (std::holds_alternative<ir::Conv>(node->op) || (resize != nullptr && resize->stretches.size() == 2))
      read_as_image_[node->inputs[0]->id] = true;
  }
}

/// Other kernels would need a copy of rows that are not evenly spaced.
void Lowering::find_surrounded_values() {
  std::vector<int> map_readers(graph_.value_count());
  for (const Node* node : graph_.nodes) {
    if (!std::holds_alternative<ir::Elementwise>(node->op)) continue;
    for (const Ref input : node->inputs) ++map_readers[input->id];
  }
  for (const Node* node : graph_.nodes) {
    if (!std::holds_alternative<ir::Pad>(node->op)) continue;
    const Ref x = node->inputs[0];
    const Ref y = node->outputs[0];
    int borders = 0;
    for (int axis = 0; axis < x.rank(); ++axis) borders += x.dim(axis) != y.dim(axis) ? 1 : 0;
    const bool suits_any_strides = x.made_by<ir::Elementwise>() || x.made_by<ir::GroupNorm>() || x.made_by<ir::Conv>();
    if (suits_any_strides && x->readers == 1 + map_readers[x->id] && !x->fixed && node->when == 1 &&
        borders <= kernels::kMostBorders && x.rank() + borders <= kernels::kMostAxes &&
        std::ranges::none_of(y.dims(), &Dim::depends_on_data)) {
      paddings_[x->id] = node;
    }
  }
}

Access Lowering::place_inside(Ref value, const Node& padding, const Axes& order, bool pads) {
  const Ref whole = padding.outputs[0];
  const auto& op = std::get<ir::Pad>(padding.op);
  const bool keeps_zeros = op.padding != kernels::Padding::kConstant || ir::uniform_number(padding.inputs[1]) == 0;
  if (whole.dim(order.back()) != value.dim(order.back()) || (pads && !keeps_zeros)) return {};
  Access inside = accesses_[whole->id] = allocate(value.type(), whole.dims(), order, pads, std::nullopt);
  program_.buffers[inside.buffer].whole = inside.buffer;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (whole.dim(axis) != value.dim(axis)) inside = sliced(inside, axis, op.begins[axis], value.dim(axis), 1);
  }
  inside.whole = true;
  inside.buffer = add_buffer({.type = value.type(), .whole = inside.buffer});
  return inside;
}

void Lowering::place_input(int port) {
  const Ref value = graph_.inputs[port];
  const Program::Input& input = program_.inputs[port];
  Dims dims = value.dims();
  if (input.room) dims[input.room.axis] = input.places;
  Access& x = accesses_[value->id] =
      allocate(value.type(), std::move(dims), axes_between(0, value.rank()), false, std::nullopt);
  Buffer& buffer = program_.buffers[x.buffer];
  buffer.home = Buffer::Home::kInput;
  buffer.port = port;
  if (!input.room) return;
  buffer.whole = x.buffer;
  x.dims = value.dims();
  x.whole = false;
  const Ref grown = graph_.outputs[input.room.output];
  const auto* const concat = grown.made_by<ir::Concat>();
  if (concat != nullptr && concat->axis == input.room.axis && grown.input(0) == value)
    (accesses_[grown->id] = x).dims = grown.dims();
}

void Lowering::run() {
  for (int port = 0; port < std::ssize(graph_.inputs); ++port) place_input(port);
  for (const Node* node : graph_.nodes) {
    node_ = node;
    std::visit(
        [&]<typename Op>(const Op& op) {
          if constexpr (requires { lower(*this, *node, op); }) {
            lower(*this, *node, op);
          } else if constexpr (std::is_same_v<Op, ir::Concat>) {
            lower_concat(*node, op.axis);
          } else if constexpr (std::is_same_v<Op, ir::ReadBack>) {
            add({nullptr, op, {as_dense(read(node->inputs[0]))}});
            ++program_.stages;
          } else if constexpr (std::is_same_v<Op, ir::Choose>) {
            const Access y = concatenation(node->outputs[0], axes_between(0, node->outputs[0].rank()));
            for (const int side : {0, 1}) {
              Node branch{.when = node->when * (side == 0 ? op.condition : 1 - op.condition), .origins = node->origins};
              node_ = &branch;
              copy(read(node->inputs[side]), y);
            }
          } else {
            lower_view(*node);
          }
        },
        node->op);
  }
  const Node outside;
  node_ = &outside;
  std::unordered_map<std::size_t, int> grown_from;
  for (int port = 0; port < std::ssize(program_.inputs); ++port) {
    if (const Room& room = program_.inputs[port].room) grown_from[room.output] = port;
  }
  for (const Ref output : graph_.outputs) {
    const auto found = grown_from.find(program_.outputs.size());
    found != grown_from.end() ? deliver_after(found->second, output)
                              : deliver(output, static_cast<int>(program_.outputs.size()));
  }
}

int Lowering::add_buffer(Buffer buffer) {
  program_.buffers.push_back(std::move(buffer));
  return static_cast<int>(program_.buffers.size()) - 1;
}

Access Lowering::allocate(Type type, Dims dims, const Axes& order, bool pads, std::optional<u64> key) {
  Dim count;
  Access x = laid_out(type, std::move(dims), order, pads, count);
  x.buffer = add_buffer({.type = type,
                         .count = count,
                         .fixed = key.has_value(),
                         .key = hash_of(x, mixed(key.value_or(0), static_cast<u64>(type)))});
  return x;
}

Access Lowering::place(Ref value, const Axes& order, bool pads) {
  if (const auto padding = paddings_.find(value->id); padding != paddings_.end()) {
    if (const Access inside = place_inside(value, *padding->second, order, pads)) return accesses_[value->id] = inside;
  }
  const auto found = value->producer != nullptr ? parts_.find(value->id) : parts_.end();
  if (found != parts_.end() && order.back() == found->second.axis) {
    const auto [whole, axis, start] = found->second;
    const auto in_chunks = [&](Dim length) { return exact_quotient(length, chunk_elements(value.type())).has_value(); };
    if (in_chunks(start) && in_chunks(value.dim(axis)) && in_chunks(whole.dim(axis))) {
      const Access all = concatenation(whole, order);
      if (all.strides[axis] == 1) {
        Access part = sliced(all, axis, start, value.dim(axis), 1);
        part.whole = true;
        part.buffer = add_buffer({.type = value.type(), .whole = buffer_of(all).whole});
        return accesses_[value->id] = part;
      }
    }
  }
  return accesses_[value->id] =
             allocate(value.type(), value.dims(), order, pads, value->fixed ? std::optional(value->key) : std::nullopt);
}

Access Lowering::place_densely(Ref value) {
  return accesses_[value->id] = allocate(value.type(), value.dims(), axes_between(0, value.rank()), false,
                                         value->fixed ? std::optional(value->key) : std::nullopt);
}

Access Lowering::place_image(Ref value, bool pads) {
  return permuted(place(value, kChannelsLast, pads), kChannelsLast);
}

Access Lowering::concatenation(Ref whole, const Axes& order) {
  if (!accesses_[whole->id]) {
    Buffer& buffer = program_.buffers[place(whole, order).buffer];
    if (buffer.whole < 0) buffer.whole = accesses_[whole->id].buffer;
  }
  return accesses_[whole->id];
}

void Lowering::lower_concat(const Node& node, int axis) {
  const Ref y = node.outputs[0];
  if (axis == 1 && read_as_image_[y->id] && !exported_[y->id] && !accesses_[y->id] &&
      lower_as_interleaving(*this, node))
    return;
  // The largest part that the run makes chooses the layout, unless the caller does.
  const Ref main = *std::ranges::max_element(node.inputs, {}, [&](Ref part) {
    return std::pair(part->producer != nullptr && !part->fixed, sizes().typical(part.dim(axis)));
  });
  const Access all = concatenation(y, exported_[y->id] ? axes_between(0, y.rank()) : order_of(read(main), sizes()));
  Dim start = 0;
  for (const Ref part : node.inputs) {
    const Access from = read(part);
    const Access to = sliced(all, axis, start, part.dim(axis), 1);
    if (buffer_of(from).whole != buffer_of(all).whole || from.offset != to.offset || from.strides != to.strides)
      copy(from, to);
    start = start + part.dim(axis);
  }
}

void Lowering::lower_view(const Node& node) {
  const Ref y = node.outputs[0];
  Access x = read(node.inputs[0]);
  if (const auto* transpose = std::get_if<ir::Transpose>(&node.op)) {
    x = permuted(x, transpose->order);
  } else if (const auto* slice = std::get_if<ir::Slice>(&node.op)) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (ir::takes_whole_axis(y, axis)) continue;
      x = sliced(std::move(x), axis, slice->starts[axis], y.dim(axis), slice->steps[axis]);
    }
  } else if (std::holds_alternative<ir::Expand>(node.op)) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!sizes().same(x.dims[axis], y.dim(axis))) x = sliced(x, axis, 0, y.dim(axis), 1 - equal(x.dims[axis], 1));
    }
  } else if (const auto view = reshaped(x, y.dims(), sizes())) {
    x = *view;
  } else {
    const Axes order = order_for_reshape(x, y.dims(), sizes());
    const Access made = order == kChannelsLast
                            ? place(y, order, is_real(x.type) && bytes_of(x.type) <= 4 && x.type != Type::kBfloat16)
                            : Access();
    const auto target = made ? reshaped(made, x.dims, sizes()) : std::nullopt;
    if (target && (target->padded >= 0) == (made.padded >= 0)) return copy(x, *target);
    x = as_reshaped(x, y.dims());
  }
  define(y, std::move(x));
}

Access Lowering::literal(Ref value) {
  const u64 name = mixed(value->key, value->fixed ? 1 : node_->when.hash());
  if (const auto found = made_.find(name); found != made_.end()) return found->second;
  const Access x = allocate(value.type(), value.dims(), axes_between(0, value.rank()), false,
                            value->fixed ? std::optional(value->key) : std::nullopt);
  if (value->constant) {
    program_.buffers[x.buffer].constant = value->constant;
  } else if (value->fixed) {
    std::string bytes;
    for (const Dim element : *value->contents) {
      const u64 bits = kernels::packed(element.value(), value.type());
      bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(value.type()));
    }
    const auto constant = std::make_shared<ir::Constant>();
    constant->own(std::move(bytes));
    program_.buffers[x.buffer].constant = constant;
  } else {
    Step step{&kLiteralForm, {}, {}, {x}};
    for (const Dim element : *value->contents) step.formula.terms.push_back({.constant = element});
    add(std::move(step));
  }
  return made_[name] = x;
}

Access Lowering::read(Ref value) {
  if (!value) return {};
  return value->constant || value->contents ? literal(value) : accesses_[value->id];
}

void Lowering::add(Step step) {
  const bool fixed = !step.outputs.empty() && buffer_of(step.outputs[0]).fixed;
  step.when = fixed ? 1 : node_->when;
  if (step.origins.empty()) step.origins = node_->origins;
  if (step.form != nullptr && step.form->takes_maps())
    step.formula.terms = {{.type = step.outputs[0].type, .source = Term::kOwnResult}};
  if (step.form == &kMapForm || (step.form != nullptr && step.form->has_epilogue))
    step.code = assemble(step.formula, step.form->has_epilogue);
  program_.steps.push_back(std::move(step));
}

void Lowering::copy(const Access& from, const Access& to) {
  Step step{.form = &kMapForm, .outputs = {to}, .sources = {from}, .formula = {{{.type = from.type, .source = 0}}}};
  if (from.type != to.type)
    step.formula.terms.push_back({.op = ir::Opcode::kCast, .type = to.type, .operands = {0, -1, -1}});
  add(std::move(step));
}

std::optional<u64> Lowering::derived_key(const Access& x, u64 name) const {
  return buffer_of(x).fixed && x.known() ? std::optional(hash_of(x, mixed(buffer_of(x).key, name))) : std::nullopt;
}

Access Lowering::once(const Access& x, u64 name, const std::function<Access()>& make) {
  const u64 key = derived_key(x, name).value_or(hash_of(x, mixed(mixed(x.buffer, name), node_->when.hash())));
  if (const auto found = made_.find(key); found != made_.end()) return found->second;
  return made_[key] = make();
}

Access Lowering::copied(const Access& x, Type type, const Axes& order, bool pads) {
  const u64 name = mixed(static_cast<u64>(type), pads ? 1 : 0);
  return once(x, name, [&] {
    const Access y = allocate(type, x.dims, order, pads, derived_key(x, name));
    copy(x, y);
    return y;
  });
}

Access Lowering::as_dense(const Access& x) {
  return !x || is_dense(x, sizes()) ? x : copied(x, x.type, axes_between(0, x.rank()), false);
}

Access Lowering::as_rows(const Access& x) {
  return pitch_of(x, sizes()) ? x : copied(x, x.type, axes_between(0, x.rank()), true);
}

Access Lowering::as_padded_floats(const Access& x, Type like) {
  if (!x) return x;
  const Dim length = quotient_up(x.dims.back(), chunk_elements(like)) * chunk_elements(like);
  const bool in_place =
      x.type == Type::kFloat && length == x.dims.back() && is_dense(x, sizes()) && pitch_of(x, sizes());
  const u64 name = mixed(length.hash(), 2);
  return in_place ? x : once(x, name, [&] {
    // A map pads only to its own chunks, which are half as many floats.
    Dims dims = x.dims;
    dims.back() = length;
    Access all = allocate(Type::kFloat, dims, axes_between(0, x.rank()), false, derived_key(x, name));
    program_.buffers[all.buffer].whole = all.buffer;
    const int last = x.rank() - 1;
    copy(x, sliced(all, last, 0, x.dims.back(), 1));
    if (length != x.dims.back()) {
      add({.form = &kMapForm,
           .outputs = {sliced(all, last, x.dims.back(), length - x.dims.back(), 1)},
           .formula = {{{.type = Type::kFloat}}}});
    }
    return all;
  });
}

Access Lowering::as_reshaped(const Access& x, const Dims& dims) {
  const auto view = reshaped(x, dims, sizes());
  return view ? *view : *reshaped(copied(x, x.type, axes_between(0, x.rank()), false), dims, sizes());
}

Access Lowering::read_image(Ref value) {
  Access x = permuted(read(value), kChannelsLast);
  if (value.dim(1).known()) x.dims[3] = value.dim(1);
  return as_rows(x);
}

void Lowering::deliver(Ref value, int port) {
  Access x = read(value);
  const Buffer& buffer = buffer_of(x);
  const bool owned =
      buffer.home == Buffer::Home::kScratch && !buffer.fixed && (buffer.whole < 0 || buffer.whole == x.buffer);
  if (!owned || !x.whole || x.padded >= 0 || buffer.count != product(x.dims) || !is_dense(x, sizes())) {
    const Access from = x;
    x = allocate(value.type(), from.dims, axes_between(0, value.rank()), false, std::nullopt);
    copy(from, x);
  }
  program_.buffers[x.buffer].home = Buffer::Home::kOutput;
  program_.buffers[x.buffer].port = port;
  program_.outputs.push_back({x.buffer, value.type(), value.dims(), value->contents.has_value()});
}

/// Another program showed that the value begins with the input. This one may have come by it in another way.
void Lowering::deliver_after(int input, Ref value) {
  Access all = read(graph_.inputs[input]);
  const int axis = program_.inputs[input].room.axis;
  const Dim start = all.dims[axis];
  all.dims = value.dims();
  if (const Access made = read(value); made != all) {
    const Dim length = value.dim(axis) - start;
    copy(sliced(made, axis, start, length, 1), sliced(all, axis, start, length, 1));
  }
  program_.outputs.push_back({all.buffer, value.type(), value.dims()});
}

Dims as_four_axes(const Dims& dims) {
  Dims four;
  std::copy_if(dims.begin(), dims.end() - 1, std::back_inserter(four), [](Dim dim) { return dim != 1; });
  if (four.size() < 3) four.insert(four.begin(), 3 - four.size(), 1);
  return {product(std::span(four).first(four.size() - 2)), four[four.size() - 2], four.back(), dims.back()};
}

Axes order_of_rows(const Access& x, Sizes& sizes) {
  Axes order = order_of(x, sizes);
  std::erase(order, x.rank() - 1);
  order.push_back(x.rank() - 1);
  return order;
}

}  // namespace iw::engine
