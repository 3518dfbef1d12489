// Element-wise steps join the step that makes their input. The test is made on memory, and not on the graph: a step
// that reads each element of a buffer once can run where that element is made, whatever views lie between.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "engine/lowering.hpp"

namespace iw::engine {
namespace {

/// Restates accesses that go with `from`, as accesses that go with `to`: another view of all the same elements.
class Restatement {
 public:
  Restatement(const Access& from, const Access& to, Sizes& sizes)
      : sizes_(sizes),
        from_order_(order_of(from, sizes)),
        to_order_(order_of(to, sizes)),
        dims_(permuted(to, to_order_).dims) {
    const auto same = from.whole && to.whole ? (*this)(from) : std::nullopt;
    valid_ = same && same->offset == to.offset && same->strides == to.strides;
  }

  explicit operator bool() const noexcept { return valid_; }

  std::optional<Access> operator()(const Access& x) const {
    const auto flat = reshaped(permuted(x, from_order_), dims_, sizes_);
    return flat ? std::optional(permuted(*flat, inverse(to_order_))) : std::nullopt;
  }

  /// An output's readers count on its padding.
  [[nodiscard]] std::optional<Access> output(const Access& x) const {
    auto y = (*this)(x);
    return y && (y->padded >= 0) == (x.padded >= 0) ? y : std::nullopt;
  }

 private:
  Sizes& sizes_;
  Axes from_order_;
  Axes to_order_;
  Dims dims_;
  bool valid_ = false;
};

/// A step with those that it has taken in so far.
struct Chain {
  struct Link {
    Access written;
    int term;
  };

  Step step;
  std::map<int, Link> links;  // by buffer
  std::vector<int> members;

  bool restate(const Restatement& restated) {
    const auto change = [&](Access& x) {
      const auto y = restated(x);
      if (y) x = *y;
      return y.has_value();
    };
    return std::ranges::all_of(step.sources, change) &&
           std::ranges::all_of(links, [&](auto& link) { return change(link.second.written); });
  }
};

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), steps_(program.steps), readers_(program.buffers.size()) {
    for (int index = 0; index < std::ssize(steps_); ++index) {
      steps_[index].for_each_read([&](const Access& x) { readers_[x.buffer].insert(index); });
    }
  }

  void run() {
    // A kernel can then take such a map along with the one that it joined, as in the residual of a quantised network.
    for (int index = 0; index < std::ssize(steps_); ++index) {
      if (widens_a_kernels_input(steps_[index])) grow(index, /*to_second_source=*/true);
    }
    // Kernels with real work choose first, since a map that has grown may no longer fit their epilogue.
    for (const bool maps : {false, true}) {
      for (int index = 0; index < std::ssize(steps_); ++index) {
        const Form* const form = steps_[index].form;
        if (form != nullptr && !steps_[index].outputs.empty() && (maps ? form == &kMapForm : form->takes_maps()))
          grow(index);
      }
    }
    std::erase_if(steps_, [](const Step& step) { return step.form != nullptr && step.outputs.empty(); });
  }

 private:
  [[nodiscard]] bool is_seen_elsewhere(int buffer) const {
    return program_.buffers[buffer].whole >= 0 || program_.buffers[buffer].home != Buffer::Home::kScratch;
  }

  /// A map that spreads small tensors over a large one stays apart from several readers.
  [[nodiscard]] bool is_shared_table(const Step& step) const {
    const auto spreads = [](const Access& x) {
      return !x.whole && std::ranges::count(x.strides, 0) > std::ranges::count(x.dims, 1);
    };
    return step.form == &kMapForm && step.sources.size() > 1 && std::ranges::all_of(step.sources, spreads) &&
           readers_[step.outputs[0].buffer].size() > 1;
  }

  [[nodiscard]] bool widens_a_kernels_input(const Step& step) const {
    const auto is_kernel = [&](int reader) { return steps_[reader].form != &kMapForm; };
    return step.form == &kMapForm && step.sources.size() == 1 &&
           bytes_of(step.sources[0].type) < bytes_of(step.outputs[0].type) &&
           std::ranges::any_of(readers_[step.sources[0].buffer], is_kernel);
  }

  void grow(int first, bool to_second_source = false) {
    if (is_shared_table(steps_[first])) return;
    const Access& own = steps_[first].outputs[0];
    Chain chain{
        steps_[first], {{own.buffer, {own, static_cast<int>(steps_[first].formula.terms.size()) - 1}}}, {first}};
    std::optional<Chain> best;
    std::set<int> waiting;  // steps outside the chain that read what it makes
    while (!is_seen_elsewhere(chain.step.outputs[0].buffer) && chain.members.size() <= kernels::kMostInstructions) {
      const std::set<int>& more = readers_[chain.step.outputs[0].buffer];
      if (more.size() > kernels::kMostInstructions) break;
      waiting.insert(more.begin(), more.end());
      if (waiting.empty() || !take(chain, waiting.extract(waiting.begin()).value())) break;
      const bool ends = to_second_source && chain.step.sources.size() > 1;
      if (waiting.empty() && ends == to_second_source && is_runnable(chain)) best = chain;
      if (ends) break;
    }
    if (!best) return;
    const int place = best->members.back();
    for (const int member : best->members) {
      steps_[member].for_each_read([&](const Access& x) { readers_[x.buffer].erase(member); });
      steps_[member] = {.form = &kMapForm};
    }
    steps_[place] = std::move(best->step);
    steps_[place].for_each_read([&](const Access& x) { readers_[x.buffer].insert(place); });
  }

  bool is_runnable(Chain& chain) const {
    Step& step = chain.step;
    step.code = assemble(step.formula, step.form->has_epilogue);
    if (step.form->can_finish != nullptr) return step.code && step.form->can_finish(step);
    const Access& output = step.outputs[0];
    // The general kernel is several times slower than two fast maps.
    const auto is_general = [&](int member) { return !steps_[member].code; };
    if (!step.form->has_epilogue)
      return step.code || (output.padded < 0 && std::ranges::any_of(chain.members, is_general));
    return step.code && (output.padded < 0 || (output.padded == 3 && output.type == step.formula.terms[0].type));
  }

  bool take(Chain& chain, int index) {
    const Step& next = steps_[index];
    if (next.form != &kMapForm || next.when != chain.step.when ||
        program_.buffers[next.outputs[0].buffer].fixed != program_.buffers[chain.step.outputs[0].buffer].fixed) {
      return false;
    }
    const Access& read =
        *std::ranges::find_if(next.sources, [&](const Access& x) { return chain.links.contains(x.buffer); });
    const Access written = chain.links.at(read.buffer).written;
    if (append(chain, next, Restatement(read, written, *program_.sizes))) return chain.members.push_back(index), true;
    // A map can as well work in the reader's terms.
    const Restatement back(written, read, *program_.sizes);
    if (chain.step.form != &kMapForm || !back || !chain.restate(back) ||
        !append(chain, next, Restatement(read, read, *program_.sizes)))
      return false;
    chain.members.push_back(index);
    return true;
  }

  static bool append(Chain& chain, const Step& next, const Restatement& restated) {
    const auto output = restated ? restated.output(next.outputs[0]) : std::nullopt;
    if (!output) return false;
    std::vector<Access> sources = chain.step.sources;
    std::vector<Term> terms = chain.step.formula.terms;
    std::vector<int> places;
    for (Term term : next.formula.terms) {
      if (term.source >= 0) {
        const auto x = restated(next.sources[term.source]);
        if (!x) return false;
        if (const auto link = chain.links.find(x->buffer); link != chain.links.end()) {
          if (!x->whole || x->offset != link->second.written.offset || x->strides != link->second.written.strides)
            return false;
          places.push_back(link->second.term);
          continue;
        }
        term.source = static_cast<int>(std::ranges::find(sources, *x) - sources.begin());
        if (term.source == std::ssize(sources)) sources.push_back(*x);
        if (const auto known = std::ranges::find(terms, term.source, &Term::source); known != terms.end()) {
          places.push_back(static_cast<int>(known - terms.begin()));
          continue;
        }
      }
      for (int& operand : term.operands) operand = operand >= 0 ? places[operand] : -1;
      places.push_back(static_cast<int>(terms.size()));
      terms.push_back(term);
    }
    if (sources.size() > kernels::kMostSources || terms.size() > kernels::kMostInstructions ||
        places.back() + 1 != std::ssize(terms))
      return false;

    Step& step = chain.step;
    step.sources = std::move(sources);
    step.formula = {std::move(terms), step.formula.exact || next.formula.exact};
    step.outputs[0] = *output;
    chain.links[output->buffer] = {*output, places.back()};
    std::ranges::copy_if(next.origins, std::back_inserter(step.origins),
                         [&](int origin) { return std::ranges::count(step.origins, origin) == 0; });
    return true;
  }

  Program& program_;
  std::vector<Step>& steps_;
  std::vector<std::set<int>> readers_;
};

/// Also gives the parts of concatenations their whole's number, if `joins`.
void drop_unread(Program& program, bool joins) {
  const auto root = [&](int buffer) {
    return program.buffers[buffer].whole >= 0 ? program.buffers[buffer].whole : buffer;
  };
  std::vector<bool> needed(program.buffers.size());
  for (const Program::Output& output : program.outputs) needed[output.buffer] = true;
  std::vector<Step> kept;
  for (Step& step : std::views::reverse(program.steps)) {
    if (step.form != nullptr &&
        std::ranges::none_of(step.outputs, [&](const Access& x) { return needed[root(x.buffer)]; }))
      continue;
    step.for_each_read([&](const Access& x) { needed[root(x.buffer)] = true; });
    for (auto* list : {&step.inputs, &step.outputs, &step.sources}) {
      for (Access& x : *list) x.buffer = x && joins ? root(x.buffer) : x.buffer;
    }
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  program.steps = std::move(kept);
}

}  // namespace

void fuse_steps(Program& program) {
  drop_unread(program, false);
  Fuser(program).run();
  drop_unread(program, true);
}

}  // namespace iw::engine
