#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/shape.hpp"
#include "core/value.hpp"
#include "model/source.hpp"
#include "ort/allocator.hpp"
#include "ort/model_info.hpp"
#include "ort/session_options.hpp"

namespace iw::ort {

/// An output where ONNX Runtime left it, which need not be where it was asked to. Valid while this lives.
struct Produced {
  Owned<OrtValue> value{nullptr, nullptr};
  std::byte* data = nullptr;
  Shape shape;
  std::uint64_t size = 0;
  bool on_device = false;

  /// For a port that gives a value, once the work is done. The fields above then describe an empty tensor.
  [[nodiscard]] ValuePtr read_value() const;
};

class RegionOperators;

/// How a session differs from one of the whole model on its own device.
struct Variant {
  /// They must outlive it.
  const RegionOperators* regions = nullptr;
  /// It is on the CPU, and describes itself as a GPU's session with every node and port on the host.
  bool stands_in_for_gpu = false;
};

/// One of ONNX Runtime's sessions, allocating through ours. On a GPU, use it only inside a `ProviderCall`.
class Session {
 public:
  Session(const model::Source& source, SessionOptions options, const Placement& placement,
          std::vector<const Allocator*> allocators, const Variant& variant = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const ModelInfo& info() const noexcept { return info_; }
  [[nodiscard]] const SessionOptions& options() const noexcept { return options_; }

  /// `clean_up` has the provider wait for its stream at the end, which is the only time it frees its pinned blocks.
  std::vector<Produced> run(std::span<const Feed> feeds, std::span<const Fetch> fetches, bool clean_up = false) const;

 private:
  [[nodiscard]] Owned<OrtValue> wrap(const Port& port, std::byte* data, const Shape& shape) const;
  std::vector<Produced> execute(std::span<const Feed> feeds, std::span<const Fetch> fetches, bool clean_up) const;
  void rethrow_allocation_failure(const Error& error) const;

  SessionOptions options_;
  std::vector<const Allocator*> allocators_;
  const OrtMemoryInfo& host_memory_;
  const OrtMemoryInfo& device_memory_;
  Owned<OrtRunOptions> no_wait_;
  Owned<OrtRunOptions> wait_;
  Owned<OrtSession> session_;
  ModelInfo info_;
};

}  // namespace iw::ort
