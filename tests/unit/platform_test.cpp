#include <gmock/gmock.h>

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include <limits>
#include <random>

#include "core/error.hpp"
#include "model/external_data.hpp"
#include "model/file_kind.hpp"
#include "model/source.hpp"
#include "ort/plugin_provider.hpp"
#include "platform/import_table.hpp"
#include "platform/system.hpp"
#include "support/fixture.hpp"

namespace iw {
namespace {

using platform::SharedLibrary;
using testing::Contains;
using testing::ElementsAre;
using testing::Pair;

std::filesystem::path fixture(const std::string& name) {
  return platform::own_folder() / "fixtures" / "imports" / ("lib" + name + (platform::kWindows ? ".dll" : ".so"));
}

int call_twice(const SharedLibrary& library, int value) {
  return reinterpret_cast<int (*)(int)>(library.symbol("call_twice"))(value);
}

void* original_twice = nullptr;

int twice_plus_one(int value) {
  return reinterpret_cast<int (*)(int)>(original_twice)(value) + 1;
}

TEST(ImportTable, RedirectsOneLibraryAloneHoweverItIsBound) {
  for (const char* name : {"now", "lazy"}) {
    SCOPED_TRACE(name);
#ifndef _WIN32
    ASSERT_NE(dlopen(fixture(name).c_str(), RTLD_LAZY), nullptr);  // as an application may have loaded it
#endif
    const auto library =
        platform::kWindows ? SharedLibrary::open(fixture(name)) : SharedLibrary::already_loaded(fixture(name));
    ASSERT_TRUE(library);
    for (int round = 0; round < 2; ++round) {
      ASSERT_TRUE(redirect_import(*library, "twice", reinterpret_cast<void*>(&twice_plus_one), &original_twice));
      EXPECT_EQ(call_twice(*library, 5), 11);
      EXPECT_EQ(call_twice(*library, 6), 13) << "the first call rebound the import";
    }
    EXPECT_FALSE(redirect_import(*library, "thrice", reinterpret_cast<void*>(&twice_plus_one), &original_twice));
    EXPECT_FALSE(redirect_import(*library, "call_twice", reinterpret_cast<void*>(&twice_plus_one), &original_twice));
  }
  EXPECT_EQ(call_twice(SharedLibrary::open(fixture("bystander")).value(), 5), 10);
}

TEST(ImportTable, ListsWhatAFileLinks) {
  EXPECT_THAT(platform::linked_libraries(fixture("now")), Contains(platform::to_utf8(fixture("exporter").filename())));
  EXPECT_THAT(platform::linked_libraries(fixture("absent")), ElementsAre());
}

TEST(Platform, PagesAreZeroedAndExhaustionIsNull) {
  for (const std::uint64_t size : {std::uint64_t{1}, (std::uint64_t{5} << 20U) + 3}) {
    auto* pages = static_cast<char*>(platform::allocate_pages(size));
    ASSERT_NE(pages, nullptr);
    EXPECT_EQ(pages[size - 1], 0);
    pages[size - 1] = 1;
    platform::free_pages(pages, size);
  }
  EXPECT_EQ(platform::allocate_pages(std::numeric_limits<std::uint64_t>::max()), nullptr);
  EXPECT_GT(platform::system_memory().total, platform::system_memory().free);
}

model::Source load(const char* name) {
  return model::Source::from_path(platform::to_utf8(support::models_folder() / "files" / name), "");
}

TEST(Survey, TellsShapeArithmeticFromCompute) {
  const model::Survey survey = load("survey.onnx").survey();
  EXPECT_THAT(survey.shape_nodes, ElementsAre("scale", "shape"));
  EXPECT_TRUE(survey.is_shape_node("", "Abs"));
  EXPECT_FALSE(survey.is_shape_node("", "Relu"));
  EXPECT_TRUE(survey.has_fp16_convolution);
  EXPECT_FALSE(load("plain.onnx").survey().has_fp16_convolution);
  EXPECT_THAT(survey.opsets, ElementsAre(Pair("", 17)));
  EXPECT_EQ(load("external_subgraph.onnx").survey().operators.at("Add"), 2);
}

TEST(Source, RefusesEveryPrefixOfAModel) {
  const model::Source whole = load("survey.onnx");
  for (std::size_t size = 1; size < whole.bytes().size(); ++size) {
    EXPECT_THAT([&] { model::Source::from_bytes(whole.bytes().first(size), ""); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("truncated")))
        << size;
  }
}

TEST(Source, DamagedBytesGiveOnlyModelErrors) {
  const model::Source whole = load("external_subgraph.onnx");
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::byte> bytes(whole.bytes().begin(), whole.bytes().end());
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    try {
      const auto source = model::Source::from_bytes(bytes, platform::to_utf8(whole.folder()));
      EXPECT_EQ(model::external_locations(model::relocate_weights(model::as_text(bytes), {{"weights.bin", "moved"}}))
                    .count("weights.bin"),
                0);
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), testing::AnyOf(INDWELL_ERROR_INVALID_MODEL, INDWELL_ERROR_EXTERNAL_DATA));
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(PluginOptions, TensorRtRtxIsToldOfTheStreamAndTheSharedQueue) {
  auto* const stream = reinterpret_cast<cuda::NativeStream>(4096);
  const auto options = [&](const char* name, const cuda::Capabilities& context, bool plain,
                           std::map<std::string, std::string> given = {}) {
    return ort::plugin_options(name, std::move(given), {context, stream, plain});
  };
  const char* const rtx = "NvTensorRTRTXExecutionProvider";
  EXPECT_THAT(options(rtx, {}, false),
              ElementsAre(Pair("has_user_compute_stream", "1"), Pair("user_compute_stream", "4096")));
  EXPECT_THAT(options(rtx, {}, true), Contains(Pair("nv_use_sync_gpu_allocator", "1")));

  const cuda::Capabilities shared{.shared_memory_cap = 49152, .shares_queue = true};
  EXPECT_THAT(options(rtx, shared, false),
              testing::IsSupersetOf({Pair("nv_max_shared_mem_size", "49152"), Pair("nv_use_sync_gpu_allocator", "1"),
                                     Pair("nv_length_aux_stream_array", "0"), Pair("enable_cuda_graph", "0")}));
  EXPECT_THAT(options(rtx, shared, false, {{"nv_max_shared_mem_size", "1024"}}),
              Contains(Pair("nv_max_shared_mem_size", "1024")));
  EXPECT_THROW(options(rtx, {}, false, {{"user_compute_stream", "1"}}), Error);
  EXPECT_THAT(options("Other", shared, true, {{"a", "b"}}), ElementsAre(Pair("a", "b")));
}

}  // namespace
}  // namespace iw
