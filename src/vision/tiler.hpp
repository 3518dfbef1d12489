#pragma once

#include <functional>
#include <mutex>

#include "image/views.hpp"
#include "vision/tile_choice.hpp"

namespace iw::vision {

/// Runs a model over frames of one size, a tile at a time. Any thread may use it.
class Tiler {
 public:
  Tiler(std::shared_ptr<Session> session, const Stream& stream, Pair frame, const indwell_tiler_options& options);

  [[nodiscard]] const DevicePtr& device() const noexcept { return model_.device(); }
  [[nodiscard]] indwell_tiler_info info() const;

  /// Each checks its arguments, then queues its work on the operation, which is on `stream`.
  void run(Operation& operation, const Stream& stream, const Tensor& input, const Tensor& output);
  void run(Operation& operation, const Stream& stream, const image::Pictures& source, const image::Pictures& target,
           const indwell_image_options& source_options, const indwell_image_options& target_options);

 private:
  /// In the output's pixels: where a tile's result lies in the whole, and the part of the whole that it is to give.
  struct Window {
    Pair origin;
    Pair begin;
    Pair end;
  };
  struct Frames {
    /// Fills a tile from this place of the source on. Past the source's edge, the edge repeats.
    std::function<void(const Tensor& tile, Pair origin)> load;
    /// Tiles come last first, so whatever this writes above the window or to its left is written again later.
    std::function<void(const Tensor& tile, const Window& window)> store;
  };

  [[nodiscard]] Pair frame() const { return {rules_.sides[0].size, rules_.sides[1].size}; }
  [[nodiscard]] TileChoice choice() const;
  void cover(const Stream& stream, const Frames& frames);
  void cover_with(const Grid& grid, const Stream& stream, const Frames& frames) const;

  indwell_tiler_options options_;
  TiledModel model_;
  TileRules rules_;
  mutable std::mutex mutex_;
  TileChoice choice_;
};

}  // namespace iw::vision
