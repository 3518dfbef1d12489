// A provider finds its runtime through a small library, the bridge, which holds one pointer: the host. Each copy of the
// runtime loads the bridge beside it and sets that, but a provider is bound to the first bridge in the process.
#include "ort/provider_bridge.hpp"

#include <optional>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "ort/libraries.hpp"
#include "platform/import_table.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

namespace fs = std::filesystem;
using platform::SharedLibrary;

constexpr const char* kBridgeFile =
    platform::kWindows ? "onnxruntime_providers_shared.dll" : "libonnxruntime_providers_shared.so";
constexpr const char* kGetHost = "Provider_GetHost";
constexpr const char* kSetHost = "Provider_SetHost";

struct Handover {
  fs::path provider;
  SharedLibrary first_bridge;
  SharedLibrary our_bridge;
};
thread_local const Handover* handover = nullptr;
void* original_open = nullptr;

void* host_of(const SharedLibrary& bridge) {
  return reinterpret_cast<void* (*)()>(bridge.symbol(kGetHost))();
}

void set_host(const SharedLibrary& bridge, void* host) {
  reinterpret_cast<void (*)(void*)>(bridge.symbol(kSetHost))(host);
}

/// The runtime sets its host just before it opens the provider, whose initialisers read the host.
void* open_with_our_host(const char* name, int flags) {
  const auto open = reinterpret_cast<void* (*)(const char*, int)>(original_open);
  if (handover == nullptr || name == nullptr || fs::path(name).filename() != handover->provider.filename())
    return open(name, flags);
  void* theirs = host_of(handover->first_bridge);
  set_host(handover->first_bridge, host_of(handover->our_bridge));
  void* opened = open(name, flags);
  set_host(handover->first_bridge, theirs);
  // It asks again later.
  if (const auto provider = SharedLibrary::already_loaded(name)) {
    void* replaced = nullptr;
    platform::redirect_import(*provider, kGetHost, handover->our_bridge.symbol(kGetHost), &replaced);
  }
  return opened;
}

bool is_bridge(const std::optional<SharedLibrary>& library) {
  return library && library->symbol(kGetHost) != nullptr && library->symbol(kSetHost) != nullptr;
}

}  // namespace

void load_for_our_runtime(const fs::path& provider, const std::function<void()>& load) {
  const auto first = SharedLibrary::already_loaded(kBridgeFile);
  const auto ours = first ? SharedLibrary::open(provider.parent_path() / kBridgeFile) : std::nullopt;
  if (!is_bridge(first) || !is_bridge(ours) || first->native() == ours->native()) {
    load();
    return;
  }
  const std::optional<SharedLibrary> runtime = find_runtime().library;
  if (!runtime ||
      !platform::redirect_import(*runtime, "dlopen", reinterpret_cast<void*>(&open_with_our_host), &original_open)) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "another copy of ONNX Runtime, in '{}', is in this process, and the provider '{}' would call into it. Use one "
         "copy for both, or load a model on the GPU before the other copy is loaded",
         platform::to_utf8(first->path().parent_path()), platform::to_utf8(provider));
  }
  const Handover pending{provider, *first, *ours};
  handover = &pending;
  const ScopeExit done([] { handover = nullptr; });
  load();
}

}  // namespace iw::ort
