#include "targets.hpp"

#include <cstdio>
#include <cstdlib>
#include <protozero/exception.hpp>
#include <stdexcept>

#include "core/error.hpp"
#include "fuse/rewrite.hpp"
#include "model/external_data.hpp"
#include "model/source.hpp"
#include "npy.hpp"
#include "text.hpp"

namespace fuzz {
namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::abort();
}

void npy(std::string_view input) {
  require(cli::to_utf8(cli::to_utf32(input)) == input, "any bytes survive UTF-32");
  require(cli::printable(input.substr(0, 256)).find_first_of("\x1b\n\r") == std::string::npos, "text stays text");
  cli::Array array;
  try {
    array = cli::parse_npy(input);
  } catch (const std::runtime_error&) {
    return;
  }
  const cli::Array again = cli::parse_npy(cli::format_npy(array));
  require(again.shape == array.shape && again.data == array.data && again.kind == array.kind,
          "an array survives saving");
}

void model(std::string_view input) {
  try {
    // With no base folder, a location that the input names is refused and never opened.
    static_cast<void>(iw::model::Source::from_bytes(std::as_bytes(std::span(input)), ""));
  } catch (const iw::Error&) {  // any other exception is a fault
  }
  try {
    std::map<std::string, std::string> moved;
    for (const auto& [location, size] : iw::model::external_locations(input)) moved[location] = location + ".moved";
    for (const auto& [location, size] : iw::model::external_locations(iw::model::relocate_weights(input, moved))) {
      require(location.empty() || location.ends_with(".moved"), "every location that is named is moved");
    }
  } catch (const protozero::exception&) {
  } catch (const iw::Error&) {
  }
}

void rewrite(std::string_view input) {
  // The input stands for its own file of weights too.
  const auto result = iw::fuse::rewrite(input, {.weight_files = [input](std::string_view) { return input; }});
  require(result.model.empty() != result.report.why_unchanged.empty(), "a model is changed, or there is a reason");
}

}  // namespace

void run(std::string_view target, std::string_view input) {
  if (target == "npy") return npy(input);
  if (target == "model") return model(input);
  require(target == "rewrite", "the target is npy, model or rewrite");
  rewrite(input);
}

}  // namespace fuzz
