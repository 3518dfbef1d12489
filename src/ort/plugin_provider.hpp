#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <string>

#include "cuda/context.hpp"

namespace iw::ort {

/// An execution provider in a library of its own. With no library, one that the application has registered.
struct Plugin {
  std::string library;
  std::string name;

  explicit operator bool() const noexcept { return !library.empty() || !name.empty(); }
};

struct PluginOnGpu {
  cuda::Capabilities context;
  cuda::NativeStream stream = nullptr;
  bool plain_allocation = false;
  int index = 0;
};

/// The caller's options, with what the provider must know of the stream and the context.
std::map<std::string, std::string> plugin_options(const std::string& provider, std::map<std::string, std::string> given,
                                                  const PluginOnGpu& gpu);

/// Registers the library, once for the process, and adds its provider to a session. `gpu` is null for the CPU device.
void append_plugin(OrtSessionOptions& session, const Plugin& plugin, const std::map<std::string, std::string>& options,
                   const PluginOnGpu* gpu);

}  // namespace iw::ort
