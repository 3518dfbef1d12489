#include <fmt/core.h>
#include <indwell/indwell.h>

#include <CLI/CLI.hpp>

#include "arguments.hpp"
#include "commands.hpp"
#include "text.hpp"

namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

std::string check_device(const std::string& name) {
  const bool numbered =
      name.starts_with("cuda:") && name.size() > 5 && name.find_first_not_of("0123456789", 5) == std::string::npos;
  return numbered || name == "auto" || name == "cpu" || name == "cuda" ? "" : "use auto, cpu, cuda or cuda:N";
}

int parse_and_run(int argc, char** argv) {
  cli::Options options;
  CLI::App app("Runs ONNX models on the CPU or an NVIDIA GPU.", "indwell");
  app.set_version_flag("--version", indwell_get_version());
  app.allow_windows_style_options(false);  // a path may begin with a slash there too
  app.require_subcommand(0, 1);
  auto* doctor = app.add_subcommand("doctor", "Show the libraries and GPUs found, and how to get what is missing");
  auto* inspect = app.add_subcommand("inspect", "Show a model's inputs, outputs and metadata");
  auto* run = app.add_subcommand("run", "Run a model once, on .npy files");
  auto* bench = app.add_subcommand("bench", "Time a model, and show the memory that it takes");
  auto* profile = app.add_subcommand("profile", "Time each kernel of a model on the GPU");
  auto* check = app.add_subcommand("check", "Compare a model's outputs with the CPU's, and find where they part");
  for (auto* command : {doctor, inspect, bench, profile, check})
    command->add_flag("--json", options.json, "Print JSON");
  for (auto* command : {inspect, run, bench, profile, check}) {
    command->add_option("MODEL", options.model, "An .onnx or .ort file")->required();
    command->add_option("--device", options.device, "auto (the default), cpu, cuda or cuda:N")->check(check_device);
    command
        ->add_option("--executor", options.executor, "What runs the model: auto (the default), engine or onnxruntime")
        ->check(CLI::IsMember({"auto", "engine", "onnxruntime"}).description(""));
    command->add_option("--precision", options.precision, "model (the default), or fp16 to run an fp32 model on halves")
        ->check(CLI::IsMember({"model", "fp16"}).description(""));
    command->add_flag("--no-fusion", options.no_fusion, "Leave everything to ONNX Runtime's own kernels");
  }
  for (auto* command : {run, bench, profile, check}) {
    command->add_option("--input", options.inputs, "An input's values")
        ->type_name("NAME=FILE.npy")
        ->allow_extra_args(false);
    command->add_option("--budget", options.budget, "The most memory to hold, such as 512MiB")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
        ->type_name("SIZE");
  }
  run->add_option("--output-dir", options.output_dir, "Write output_0.npy, output_1.npy... here")->type_name("DIR");
  bench->add_option("--shape", options.shapes, "An input's shape. Give a name several to run them in turn")
      ->type_name("NAME=1x3x224x224")
      ->allow_extra_args(false);
  for (auto* command : {profile, check}) {
    command->add_option("--shape", options.shapes, "An input's shape")
        ->type_name("NAME=1x3x224x224")
        ->allow_extra_args(false);
  }
  check->add_option("--tolerance", options.tolerance, "The largest error that passes (0.01)");
  profile->add_option("--trace", options.trace, "Also write a trace that Perfetto opens")->type_name("FILE");
  bench->add_option("--seconds", options.seconds, "How long to measure (1)")->check(CLI::Range(0.0, 86400.0));
  bench->add_flag("--no-graphs", options.no_graphs, "Run plainly, with no CUDA graphs");

  try {
    const std::vector<std::string> arguments = cli::utf8_arguments(argc, argv);
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));  // CLI11 takes them last first
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw std::invalid_argument(error.what());
  }
  options.describe_fusion = inspect->parsed();
  if (*doctor) return cli::doctor(options);
  if (*inspect) return cli::inspect(options);
  if (*run) return cli::run(options);
  if (*bench) return cli::bench(options);
  if (*profile) return cli::profile(options);
  if (*check) return cli::check(options);
  fmt::print(stderr, "{}", app.help());
  return kWrongUsage;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int status = parse_and_run(argc, argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "indwell: {}\nSee indwell --help.\n", cli::printable(error.what()));
    return kWrongUsage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "indwell: {}\n", cli::printable(error.what()));
    return kFailed;
  }
}
