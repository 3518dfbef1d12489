#include "run/cpu_session.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "core/element_type.hpp"
#include "core/scope_exit.hpp"

namespace iw {
namespace {

constexpr const char* kNoGraphs = "the CPU has no graphs";

bool is_aligned(const Buffer& memory, const Port& port) {
  return reinterpret_cast<std::uintptr_t>(memory.data) % std::max(type_bits(port.type) / 8, 1U) == 0;
}

std::uint64_t stored_size(const model::Source& source) {
  std::uint64_t size = source.bytes().size();
  for (const auto& [location, file] : source.weight_files()) size += std::filesystem::file_size(file);
  return size;
}

void copy_bytes(const Buffer& target, const std::byte* source, std::uint64_t size) {
  if (size > 0 && target.data != source) std::memcpy(target.data, source, size);
}

}  // namespace

CpuSession::Heap::~Heap() {
  for (auto& [data, entry] : blocks_) {
    if (entry.pool != nullptr) entry.pool->release(std::move(entry.block));
  }
}

void* CpuSession::Heap::allocate(std::uint64_t size) {
  const bool loading = loader.load() == std::this_thread::get_id();
  if (!loading && runs == 0) return nullptr;
  BlockPool& pool = loading ? weights_ : scratch_;
  // Some of the CPU's kernels read a vector's width past the end.
  constexpr std::uint64_t kOverread = 64;
  BlockPool::Block block = pool.allocate(std::max(size, size + kOverread));
  void* data = block.data;
  const std::lock_guard lock(mutex_);
  if (!loading) most_scratch_ = std::max(most_scratch_, scratch_bytes_ += block.size);
  blocks_.emplace(data, Entry{&pool, std::move(block)});
  return data;
}

bool CpuSession::Heap::free(void* data) {
  const std::lock_guard lock(mutex_);
  auto found = blocks_.extract(data);
  if (found.empty()) return false;
  Entry& entry = found.mapped();
  if (entry.pool == &scratch_) scratch_bytes_ -= entry.block.size;
  if (entry.pool != nullptr) entry.pool->release(std::move(entry.block));
  return true;
}

std::optional<BlockPool::Block> CpuSession::Heap::take_over(const void* data) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(data);
  if (found == blocks_.end() || found->second.pool != &scratch_) return std::nullopt;
  found->second.pool = nullptr;
  scratch_bytes_ -= found->second.block.size;
  return std::move(found->second.block);
}

std::uint64_t CpuSession::Heap::take_peak() {
  const std::lock_guard lock(mutex_);
  return std::exchange(most_scratch_, scratch_bytes_);
}

CpuSession::CpuSession(DevicePtr device, const model::Source& source, const ort::SessionOptions& options)
    : Session(std::move(device)),
      heap_(*weights_, device_->memory().host_scratch()),
      allocator_(ort::HeapKind::kCpu, 0, heap_) {
  if (options.graphs == INDWELL_GRAPHS_REQUIRED)
    fail(INDWELL_ERROR_GRAPH_REQUIRED, "graphs are required, but {}", kNoGraphs);
  heap_.loader = std::this_thread::get_id();
  device_->memory().with_room(
      [&] { model_.emplace(source, options, ort::Placement{}, std::vector<const ort::Allocator*>{&allocator_}); });
  heap_.loader = std::thread::id();
  // ONNX Runtime keeps the weights that it need not repack where it parsed them, so count those by the files' size.
  const std::uint64_t stored = stored_size(source);
  const std::uint64_t unseen = stored - std::min(stored, weights_->usage().in_use);
  other_weights_ =
      device_->memory().with_room([&] { return device_->memory().budget().charge(Purpose::kWeights, unseen); });
}

std::string CpuSession::replay_obstacle() const {
  return kNoGraphs;
}

Outcome CpuSession::run(Operation& operation, Request& request) {
  for (const BoundInput& input : request.inputs) operation.use(input.memory);  // a GPU may be writing pinned memory
  for (const BoundOutput& output : request.outputs) operation.use(output.memory);
  ++heap_.runs;
  const ScopeExit done([this] { --heap_.runs; });
  note_scratch(heap_.take_peak());
  device_->memory().with_room([&] { attempt(request); });
  note_scratch(request.scratch = heap_.take_peak());
  count(&RunCounters::plain_runs);
  return {INDWELL_PATH_PLAIN, false, kNoGraphs};
}

std::vector<ort::Produced> CpuSession::compute(const Request& request, const std::vector<Feed>& feeds) {
  std::vector<Fetch> fetches;
  for (const BoundOutput& output : request.outputs) {
    const Port& port = info().outputs[output.port];
    if (port.wired_to) continue;
    const bool in_place = output.place == INDWELL_PLACE_TENSOR && !request.warm_up && is_aligned(output.memory, port);
    fetches.push_back({output.port, in_place ? output.memory.data : nullptr, output.shape});
  }
  try {
    return model_->run(feeds, fetches);
  } catch (const Error& error) {
    const bool in_place = std::ranges::any_of(fetches, [](const Fetch& fetch) { return fetch.data != nullptr; });
    if (error.code() == INDWELL_ERROR_OUT_OF_MEMORY || !in_place) throw;
  }
  // If a tensor of the wrong shape was the cause, this finds the right shape for the message.
  for (Fetch& fetch : fetches) fetch.data = nullptr;
  return model_->run(feeds, fetches);
}

void CpuSession::attempt(Request& request) {
  std::vector<Buffer> copies;
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    const BoundInput& input = request.inputs[i];
    feeds.push_back({input.memory.data, input.shape, input.value.get()});
    if (!input.blank && is_aligned(input.memory, info().inputs[i])) continue;
    const Buffer& copy = copies.emplace_back(allocate_buffer(device_, INDWELL_MEMORY_HOST, input.memory.size));
    if (input.blank) {
      std::memset(copy.data, 0, copy.size);
    } else {
      copy_bytes(copy, input.memory.data, copy.size);
    }
    feeds.back().data = copy.data;
  }

  // Declared first, so that a block that is taken over cannot be reused before ONNX Runtime has let go of it.
  std::vector<Buffer> targets;
  const std::vector<ort::Produced> produced = compute(request, feeds);
  std::vector<Feed> results;
  const std::vector<const ort::Produced*> made = request.by_output(produced);
  for (std::size_t i = 0; i < made.size(); ++i) {
    BoundOutput& output = request.outputs[i];
    const Port& port = info().outputs[output.port];
    if (port.takes_value()) output.value = made[i]->read_value();
    const Feed& result =
        results.emplace_back(port.wired_to ? feeds[*port.wired_to] : Feed{made[i]->data, made[i]->shape});
    const std::uint64_t size = request.check_fit(output, result.shape);
    if (output.place != INDWELL_PLACE_POOLED || request.warm_up) {
      targets.push_back(request.warm_up ? Buffer{} : output.memory.slice(0, size));
      continue;
    }
    // A large output stays where it was made. An input may be such a block too, but is then no longer the heap's.
    auto block = size > kMiB ? heap_.take_over(result.data) : std::nullopt;
    targets.push_back(block ? Buffer{std::make_shared<Storage>(device_, INDWELL_MEMORY_DEVICE,
                                                               device_->memory().host_scratch(), std::move(*block)),
                                     result.data, size, Space::kPageable}
                            : allocate_buffer(device_, INDWELL_MEMORY_DEVICE, size));
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    copy_bytes(targets[i], results[i].data, targets[i].size);
    request.outputs[i].shape = results[i].shape;
    request.outputs[i].memory = targets[i];
  }
}

}  // namespace iw
