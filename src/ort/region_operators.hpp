#pragma once

#include <onnxruntime_c_api.h>

#include <deque>
#include <functional>
#include <span>

#include "core/model_info.hpp"
#include "ort/environment.hpp"
#include "ort/regions.hpp"

namespace iw::ort {

/// A custom operator of the CUDA provider for each region. It must outlive the session that it is added to.
class RegionOperators {
 public:
  /// Has ONNX Runtime allocate an output of that shape.
  using MakeOutput = std::function<std::byte*(const Fetch&)>;
  /// Queues a region's work on the session's stream, and makes each of its outputs once.
  using Compute = std::function<void(std::size_t region, std::span<const Feed>, const MakeOutput&)>;

  RegionOperators(Partition partition, Compute compute);
  RegionOperators(const RegionOperators&) = delete;
  RegionOperators& operator=(const RegionOperators&) = delete;

  [[nodiscard]] const Partition& partition() const noexcept { return partition_; }
  void add_to(OrtSessionOptions& options) const;

 private:
  struct Operator : OrtCustomOp {
    Operator(const RegionOperators& all, std::size_t region);
    void compute(OrtKernelContext* context) const;

    const RegionOperators& owner;
    std::size_t index;
    std::string name;
    const onnx::Graph& graph;
  };

  Partition partition_;
  Compute compute_;
  std::deque<Operator> operators_;
  Owned<OrtCustomOpDomain> domain_;
};

}  // namespace iw::ort
