#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "support/fixture.hpp"

namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

fs::path given(const fs::path& name) {
  return support::models_folder() / "files" / name;
}

std::string contents(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Each test has an empty folder to lay files out in.
class Files : public support::OnDevice {
 protected:
  void TearDown() override {
    OnDevice::TearDown();
    std::error_code ignored;
    fs::remove_all(root, ignored);
  }

  fs::path write(const fs::path& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << bytes;
    return root / name;
  }
  fs::path place(const fs::path& name, const fs::path& source) const { return write(name, contents(given(source))); }
  fs::path link(const fs::path& name, const fs::path& target) const {
    fs::create_directories((root / name).parent_path());
    fs::create_symlink(target, root / name);
    return root / name;
  }

  indwell::Session from_bytes(const fs::path& file, const fs::path& base_folder = {}) const {
    const std::string bytes = contents(file);
    return device.load_bytes(std::as_bytes(std::span(bytes)), {.base_folder = base_folder});
  }

  static void expect_right(const indwell::Session& session) {
    EXPECT_THAT(session.run({{"x", std::vector<float>{1, 2, 3, 4}}})[0].read<float>(),
                testing::ElementsAre(11, 22, 33, 44));
  }
  void expect_right_both_ways(const fs::path& file) const {
    SCOPED_TRACE(file);
    expect_right(device.load(file));
    expect_right(from_bytes(file, file.parent_path()));
  }

  const fs::path root = fs::temp_directory_path() / ("indwell-" + std::to_string(std::random_device()()));
};
ON_BOTH_DEVICES(Files);

TEST_P(Files, AMissingModelHasTheApplicationsHint) {
  EXPECT_FAILS(FILE_NOT_FOUND, ("absent.onnx", "does not exist", "Run {setup}."),
               device.load(root / "absent.onnx", {.missing_hint = "Run {setup}."}));
  EXPECT_FAILS(FILE_NOT_FOUND, ("current folder"), device.load("absent.onnx"));
  EXPECT_FAILS(INVALID_ARGUMENT, ("empty"), device.load(""));
  place("repository/onnx/model.onnx", "plain.onnx");
  EXPECT_FAILS(FILE_UNREADABLE, ("is a folder", "model.onnx"), device.load(root / "repository"));
}

TEST_P(Files, EachWrongFileIsCalledWhatItIs) {
  const std::string model = contents(given("plain.onnx"));
  const std::string ort = contents(given("plain.ort"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n", "git lfs pull"},
      {"\xef\xbb\xbf\r\n<!DOCTYPE html><html></html>", "web page"},
      {"Entry not found", "begins \"Entry not found\""},
      {R"({"error":"Invalid credentials"})", "Invalid credentials"},
      {"../../blobs/0123abcd", "symbolic link"},
      {model.substr(0, model.size() / 2), "truncated"},
      {ort.substr(0, ort.size() / 2), "truncated or damaged .ort"},
      {"\x08\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", "damaged"},
      {"PK\x03\x04\0\0archive/data.pkl"s, "PyTorch checkpoint"},
      {"PK\x03\x04\0\0config.json"s, "zip archive"},
      {"\x80\x02\x8a\nl\xfc\x9c", "pickle"},
      {"\x08\x01\0\0\0\0\0\0{\"w\":{}}"s, "safetensors"},
      {"GGUF\x03\0\0\0"s, "GGUF"},
      {"\x89HDF\r\n\x1a\n", "Keras"},
      {"\x1c\0\0\0TFL3"s, "TensorFlow Lite"},
      {"\x1f\x8b\x08\0"s, "gzip"},
      {"\x01\x02\x03", "nor of any format"},
  };
  for (const auto& [bytes, words] : cases) {
    const fs::path file = write("wrong.onnx", bytes);
    EXPECT_FAILS(INVALID_MODEL, ("wrong.onnx", words), device.load(file));
    EXPECT_FAILS(INVALID_MODEL, ("given as bytes", words), from_bytes(file));
  }
  expect_right(device.load(given("plain.onnx")));
}

TEST_P(Files, AModelThatIsTooNewGivesBothNumbers) {
  EXPECT_FAILS(MODEL_TOO_NEW, ("IR version 99", "reads up to 1"), device.load(given("ir_99.onnx")));
  EXPECT_FAILS(MODEL_TOO_NEW, ("opset 99 of ai.onnx", "supports up to 2"), device.load(given("opset_99.onnx")));
}

TEST_P(Files, AnUnknownOperatorIsNamedWithNoControlCharacters) {
  EXPECT_FAILS(UNSUPPORTED, ("Frobnicate", "clear\\x1b[2J"), device.load(given("unknown_operator.onnx")));
}

TEST_P(Files, ModelsLoadByAnyPathAndWhateverTheirExtension) {
  const fs::path odd = u8"mödel 模型 😀/{0} %s #1 'a';b";
  place(odd / "weights.bin", "weights.bin");
  for (const char* source : {"plain.onnx", "plain.ort", "external_beside.onnx"}) {
    for (const char* name : {"m.onnx", "m.ort", "M.ORT", "-no extension"})
      expect_right_both_ways(place(odd / name, source));
  }
  const fs::path before = fs::current_path();
  fs::current_path(root / odd);
  for (const fs::path& path : {fs::path("m.onnx"), fs::path("./m.onnx"), ".." / odd.filename() / "m.onnx"}) {
    EXPECT_NO_THROW(expect_right(device.load(path)));
  }
  fs::current_path(before);
}

TEST_P(Files, WeightsListedAsInputsAreNotAskedFor) {
  const indwell::Session session = device.load(given("weights_as_inputs.onnx"));
  EXPECT_EQ(session.inputs().size(), 1);
  expect_right(session);
}

const std::vector<std::string> kLayouts{"beside",    "dotted",    "subfolder", "backslash",
                                        "no_length", "two_files", "constant",  "subgraph"};

TEST_P(Files, ExternalWeightsLoadAsExportersLayThemOut) {
  place("weights.bin", "weights.bin");
  place("data/weights.bin", "weights.bin");
  for (const std::string& layout : kLayouts) expect_right_both_ways(place(layout, "external_" + layout + ".onnx"));
}

TEST_P(Files, AFaultyDataFileIsNamed) {
  for (const char* layout : {"external_beside.onnx", "external_no_length.onnx", "external_subgraph.onnx"}) {
    const fs::path model = place(fs::path(layout) / "m.onnx", layout);
    const fs::path data = fs::path(layout) / "weights.bin";
    EXPECT_FAILS(EXTERNAL_DATA, ("weights.bin", "missing"), device.load(model));
    write(data, std::string(79, '\0'));
    EXPECT_FAILS(EXTERNAL_DATA, ("weights.bin", "79 bytes", "needs 80"), device.load(model));
    write(data, "version https://git-lfs.github.com/spec/v1\n" + std::string(90, 'x'));
    EXPECT_FAILS(EXTERNAL_DATA, ("weights.bin", "git lfs pull"), device.load(model));
  }
}

TEST_P(Files, BytesNeedABaseFolderThatNoPathLeaves) {
  EXPECT_FAILS(EXTERNAL_DATA, ("weights.bin", "base_folder"), from_bytes(given("external_beside.onnx")));
  EXPECT_FAILS(EXTERNAL_DATA, ("not a folder"), from_bytes(given("external_beside.onnx"), root / "absent"));
  place("weights.bin", "weights.bin");
  for (const char* layout : {"external_parent.onnx", "external_absolute.onnx"}) {
    const fs::path model = place("inner/m.onnx", layout);
    EXPECT_FAILS(EXTERNAL_DATA, ("not a path inside"), from_bytes(model, root / "inner"));
    EXPECT_FAILS(EXTERNAL_DATA, ("not a path inside"), device.load(model));
  }
}

#ifndef _WIN32  // where making a link needs a privilege

TEST_P(Files, HuggingFacesCacheLoads) {
  const fs::path repository = "hub/models--some--model";
  place(repository / "blobs/1111", "weights.bin");
  place("hub/blobs/22/2222", "weights.bin");  // shared between repositories
  link(repository / "blobs/2222", "../../blobs/22/2222");
  link(repository / "snapshots/abc/onnx/weights.bin", "../../../blobs/1111");
  link(repository / "snapshots/abc/onnx/data/weights.bin", "../../../../blobs/2222");
  for (const std::string& layout : kLayouts) {
    place(repository / "blobs" / layout, "external_" + layout + ".onnx");
    expect_right_both_ways(link(repository / "snapshots/abc/onnx" / (layout + ".onnx"), "../../../blobs/" + layout));
  }
}

TEST_P(Files, LinksToModelsAndFoldersAreFollowed) {
  const fs::path model = place("store/m.onnx", "external_beside.onnx");
  place("store/real.bin", "weights.bin");
  link("store/weights.bin", "real.bin");
  expect_right_both_ways(model);
  expect_right(device.load(link("elsewhere/latest.onnx", model)));
  expect_right_both_ways(link("alias", "store") / "m.onnx");
  EXPECT_FAILS(FILE_NOT_FOUND, ("a link to 'gone'"), device.load(link("broken.onnx", "gone")));
}

TEST_P(Files, ALinkCannotLeadWeightsOutOfTheFolder) {
  const fs::path model = place("download/m.onnx", "external_beside.onnx");
  link("download/weights.bin", place("download-private/secret", "weights.bin"));
  EXPECT_FAILS(EXTERNAL_DATA, ("leads out", "secret"), device.load(model));
  EXPECT_FAILS(EXTERNAL_DATA, ("leads out", "secret"), from_bytes(model, root / "download"));
}

#endif

TEST(Libraries, ConfigureAcceptsOnlyTheRuntimeThatIsLoaded) {
  static_cast<void>(indwell::Device::cpu().load(given("plain.onnx")));
  const auto configure = [](const fs::path& place) {
    const std::string text = indwell::detail::utf8(place);
    const indwell_library_options options{sizeof(indwell_library_options), text.c_str(), nullptr};
    indwell::check(indwell_configure(&options));
  };
  EXPECT_FAILS(INVALID_ARGUMENT, ("another", "onnxruntime", "already loaded"), configure("another"));
  const char* const chosen = std::getenv("INDWELL_ONNXRUNTIME");
  EXPECT_NO_THROW(configure(chosen != nullptr ? chosen : support::models_folder() / "../bin/indwell-runtime"));
}

TEST(Plugin, AWrongLibraryOrNameIsExplained) {
  const auto load = [](const indwell::SessionOptions& options) {
    return indwell::Device::cpu().load(given("plain.onnx"), options);
  };
  EXPECT_FAILS(MISSING_LIBRARY, ("absent.so", "not a file"), load({.plugin_library = "absent.so"}));
  EXPECT_FAILS(MISSING_LIBRARY, ("weights.bin", "as a plugin provider"),
               load({.plugin_library = given("weights.bin")}));
  EXPECT_FAILS(UNKNOWN_NAME, ("Nonesuch", "CPUExecutionProvider"), load({.plugin_name = "Nonesuch"}));
}

TEST(Plugin, OpenVinoRunsAModelWithItsOptions) {
  const char* const library = std::getenv("INDWELL_TEST_PLUGIN");
  if (library == nullptr) GTEST_SKIP() << "the CTest test plugin-provider runs this";
  const auto cpu = indwell::Device::cpu();
  // With the fallback off, loading fails unless the plugin takes every node.
  indwell::SessionOptions options{
      .config = {{"session.disable_cpu_ep_fallback", "1"}},
      .provider_options = {{"load_config", R"({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})"}},
      .plugin_library = library};
  const indwell::Tensor x(cpu.create(support::small_numbers(3 * 48 * 192, 1)), {1, 3, 48, 192});
  const std::vector<float> expected = cpu.load(support::model_path("cls")).run({{"x", x}})[0].read<float>();
  for (const char* name : {"", "OpenVINOExecutionProvider"}) {
    options.plugin_name = name;
    EXPECT_THAT(cpu.load(support::model_path("cls"), options).run({{"x", x}})[0].read<float>(),
                testing::Pointwise(testing::FloatNear(1e-4F), expected));
  }
  options.provider_options["load_config"] = "not JSON";
  EXPECT_THROW(static_cast<void>(cpu.load(support::model_path("cls"), options)), indwell::Error);
}

using GpuPlugin = support::OnGpu;

// The CUDA provider's library can also be registered as a plugin, and so stands in for TensorRT RTX.
TEST_F(GpuPlugin, RunsOnTheCallersStream) {
  const indwell::Session built_in = load("affine");  // loads the libraries that both need
  const fs::path library = support::models_folder() / "../bin/indwell-runtime/libonnxruntime_providers_cuda.so";
  const indwell::Session session = load("affine", {.refuse_cpu_nodes = true, .plugin_library = library});
  const auto x = device.allocate<float>(64);
  for (unsigned round = 0; round < 20; ++round) {
    const std::vector<float> values = support::small_numbers(64, round);
    x.write(stream, values);
    const indwell::Result result = session.run(stream, {{"x", x}});
    EXPECT_EQ(result[0].read<float>(stream), support::affine(values));
    EXPECT_THAT(result.report.path_reason, testing::HasSubstr("plugin"));
  }
}

}  // namespace
