#pragma once

#include <array>
#include <memory>

#include "indwell/c/tiles.h"
#include "run/session.hpp"

namespace iw::vision {

/// A width and a height, or a column and a row.
using Pair = std::array<std::int64_t, 2>;

/// What a tensor of pixels holds, whatever its size.
struct PixelKind {
  indwell_type type = INDWELL_TYPE_UNDEFINED;
  std::int64_t channels = 0;
  bool channels_last = false;

  [[nodiscard]] Shape shape(Pair size, std::int64_t batch = 1) const;
  [[nodiscard]] std::uint64_t bytes(Pair size) const { return byte_size(type, shape(size).dimensions()); }
  /// In the stream's order. The operation marks it as used.
  [[nodiscard]] Tensor allocate(Operation& operation, Pair size) const;
};

/// A session, seen as a function from one picture to another.
class TiledModel {
 public:
  /// What a run on zeros showed.
  struct Trial {
    Pair size;
    PixelKind kind;
    /// The input's, the output's and the scratch.
    std::uint64_t bytes;
  };

  /// Fails unless the model's input and output can be pictures.
  TiledModel(std::shared_ptr<Session> session, const indwell_tiler_options& options);

  [[nodiscard]] const DevicePtr& device() const noexcept { return session_->device(); }
  [[nodiscard]] const PixelKind& input() const noexcept { return input_; }
  /// 0 for a side that the model leaves open.
  [[nodiscard]] Pair fixed_size() const noexcept { return fixed_size_; }

  [[nodiscard]] Trial try_size(const Stream& stream, Pair size) const;
  void run(const Stream& stream, const Tensor& input, const Tensor& output) const;

 private:
  Request queue(const Stream& stream, const Tensor& input, indwell_place place, const Tensor& output) const;

  std::shared_ptr<Session> session_;
  std::size_t output_port_;
  PixelKind input_;
  Pair fixed_size_{};
};

}  // namespace iw::vision
