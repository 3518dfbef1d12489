// Cases that run one workload on indwell and on stock ONNX Runtime.
#pragma once

#include "engine.hpp"

namespace bench {

/// The ratio is the fastest baseline's time over indwell's. --quick tries only the first.
Case speed_case(std::string id, double target, const Workload& workload, const std::vector<StockOptions>& baselines);

/// The ratio is plain ONNX Runtime's GPU memory over indwell's, after one pass over the steps.
Case memory_case(std::string id, double target, const Workload& workload);

}  // namespace bench
