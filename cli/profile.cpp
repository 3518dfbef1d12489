#include "arrays.hpp"
#include "input_sets.hpp"
#include "profile_report.hpp"

namespace cli {

int profile(const Options& options) {
  const ShapesByName shapes = parse_single_shapes(options.shapes, "profile");
  const Opened model = open_model(options);
  const std::string report = model.session.profile(make_input_sets(model, shapes, options).front());
  if (!options.trace.empty()) save(profile_trace(report), to_path(options.trace));
  if (options.json) {
    print_json(report);
  } else {
    fmt::print("{}", profile_table(report));
  }
  return 0;
}

}  // namespace cli
