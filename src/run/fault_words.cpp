#include "run/fault_words.hpp"

#include "engine/weights.hpp"

namespace iw {
namespace {

constexpr std::size_t kWordsInABlock = kAlignment / sizeof(std::uint32_t);

}  // namespace

FaultWords::~FaultWords() {
  for (const auto& [region, watch] : watches_) device_.faults().remove(*watch);
  for (BlockPool::Block& block : blocks_) device_.memory().kernel_staging().release(std::move(block));
}

void FaultWords::reserve() {
  if (watches_.size() < blocks_.size() * kWordsInABlock) return;
  blocks_.reserve(blocks_.size() + 1);
  blocks_.push_back(device_.memory().kernel_staging().allocate(kAlignment));
}

std::uint32_t* FaultWords::word_for(const ScratchRegion& region, const engine::Program& program) {
  {
    const std::lock_guard lock(names_mutex_);
    origins_ = program.origins;
  }
  if (const auto found = watches_.find(&region); found != watches_.end()) return found->second->word;
  reserve();
  std::uint32_t* const word = reinterpret_cast<std::uint32_t*>(blocks_.back().data) + watches_.size() % kWordsInABlock;
  *word = 0;
  const auto entry = watches_.emplace(&region, nullptr).first;
  try {
    entry->second = &device_.faults().add(word, [this](std::uint32_t code) {
      const std::lock_guard lock(names_mutex_);
      engine::fail_with_fault(*origins_, code);
    });
  } catch (...) {
    watches_.erase(entry);
    throw;
  }
  return word;
}

void FaultWords::assign(const ScratchRegion& region, StreamId stream) noexcept {
  if (const auto found = watches_.find(&region); found != watches_.end()) found->second->stream = stream;
}

}  // namespace iw
