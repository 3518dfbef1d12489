#include "run/captured_graph.hpp"

#include "core/process.hpp"
#include "cuda/pending_waits.hpp"

namespace iw {

CapturedGraph::~CapturedGraph() {
  executable.reset();
  for (BlockPool::Block& block : constants) {
    block.uses.add(last_use);
    constants_pool.release(std::move(block));
  }
  if (holds.empty()) return;
  const auto let_go = [owner = context, held = std::make_shared<std::vector<ort::Hold>>(std::move(holds))] {
    cuda::free_when_safe(owner, [held] { held->clear(); });
  };
  if (precedes(last_use, kNoStream)) {
    let_go();
  } else {
    defer([fence = last_use] { return fence->done(); }, let_go);
  }
}

}  // namespace iw
