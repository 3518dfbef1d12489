// A thread that meets a barrier keeps a stack of its own until it ends. The others run one after another on one.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "emulator/emulator.hpp"
#include "emulator/fiber.hpp"

namespace emulator {
namespace {

constexpr std::uint32_t kWarp = 32;

struct Barrier {
  std::uint32_t expected = 0;
  std::uint32_t arrived = 0;
  std::uint32_t generation = 0;

  void release_if_full() {
    if (arrived == 0 || arrived < expected) return;
    arrived = 0;
    ++generation;
  }
};

struct Worker : Fiber {
  using Fiber::Fiber;

  std::uint32_t thread = 0;
  const Barrier* awaits = nullptr;
  std::uint32_t generation = 0;
};

struct Warp {
  Barrier barrier;
  std::array<std::array<Offer, kWarp>, 2> offers{};
};

struct alignas(16) Chunk {
  std::array<char, 16> bytes;
};

class Block {
 public:
  static Block& get() {
    static auto* const block = new Block;
    return *block;
  }

  void run(const Kernel& kernel, const void* arguments) {
    kernel_ = &kernel;
    arguments_ = arguments;
    barrier_ = {blockDim.x};
    votes_ = {};
    warps_.resize((blockDim.x + kWarp - 1) / kWarp);
    for (std::uint32_t warp = 0; warp < warps_.size(); ++warp)
      warps_[warp].barrier = {std::min(kWarp, blockDim.x - warp * kWarp)};
    std::size_t used = 0;
    for (next_thread_ = 0; next_thread_ < blockDim.x; ++used)
      resume(used < fibers_.size() ? fibers_[used] : add_fiber());
    while (barrier_.expected > 0) {
      bool moved = false;
      for (std::size_t i = 0; i < used; ++i) {
        Worker& fiber = fibers_[i];
        if (fiber.awaits == nullptr || fiber.awaits->generation == fiber.generation) continue;
        threadIdx.x = fiber.thread;
        resume(fiber);
        moved = true;
      }
      if (moved) continue;
      std::fputs("a kernel's threads wait at different barriers\n", stderr);
      std::abort();
    }
  }

  bool synchronise(bool vote) {
    const std::uint32_t parity = barrier_.generation % 2;
    votes_.at(parity) = (barrier_.arrived > 0 && votes_.at(parity)) || vote;
    wait_at(barrier_);
    return votes_.at(parity);
  }

  void synchronise(std::uint32_t team, std::uint32_t threads) {
    teams_.at(team).expected = threads;
    wait_at(teams_.at(team));
  }

  const Offer* exchange(const Offer& own) {
    Warp& warp = warps_[threadIdx.x / kWarp];
    auto& offers = warp.offers.at(warp.barrier.generation % 2);
    offers.at(threadIdx.x % kWarp) = own;
    wait_at(warp.barrier);
    return offers.data();
  }

  std::vector<Chunk> shared;

 private:
  Worker& add_fiber() {
    return fibers_.emplace_back(+[] { get().serve(); });
  }

  void resume(Worker& fiber) {
    fiber.awaits = nullptr;
    current_ = &fiber;
    fiber.resume();
  }

  void serve() {
    for (;; current_->suspend()) {
      while (next_thread_ < blockDim.x) {
        threadIdx.x = current_->thread = next_thread_++;
        kernel_->run(arguments_);
        for (Barrier* barrier : {&barrier_, &warps_[threadIdx.x / kWarp].barrier}) {
          --barrier->expected;
          barrier->release_if_full();
        }
      }
    }
  }

  void wait_at(Barrier& barrier) {
    current_->awaits = &barrier;
    current_->generation = barrier.generation;
    ++barrier.arrived;
    barrier.release_if_full();
    current_->suspend();
  }

  std::deque<Worker> fibers_;
  Worker* current_ = nullptr;
  const Kernel* kernel_ = nullptr;
  const void* arguments_ = nullptr;
  std::uint32_t next_thread_ = 0;
  Barrier barrier_;
  std::array<Barrier, 4> teams_{};
  std::array<bool, 2> votes_{};
  std::vector<Warp> warps_;
};

auto& kernels() {
  static auto* const all = new std::map<std::string, Kernel, std::less<>>;
  return *all;
}

}  // namespace

bool add_kernel(std::string_view name, const Kernel& kernel) {
  return kernels().emplace(name, kernel).second;
}

const Kernel* find_kernel(std::string_view name) {
  const auto found = kernels().find(name);
  return found != kernels().end() ? &found->second : nullptr;
}

void run(const Kernel& kernel, Extent grid, std::uint32_t threads, std::size_t shared_bytes, const void* arguments) {
  Block& block = Block::get();
  blockDim = {threads};
  gridDim = grid;
  Chunk poison{};
  poison.bytes.fill('\xFF');
  for (std::uint64_t row = 0; row < std::uint64_t{grid.y} * grid.z; ++row) {
    blockIdx.y = static_cast<std::uint32_t>(row % grid.y);
    blockIdx.z = static_cast<std::uint32_t>(row / grid.y);
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      block.shared = std::vector((shared_bytes + sizeof poison - 1) / sizeof poison, poison);
      block.run(kernel, arguments);
    }
  }
}

char* shared_bytes() {
  return reinterpret_cast<char*>(Block::get().shared.data());
}

bool synchronise_block(bool vote) {
  return Block::get().synchronise(vote);
}

void synchronise_team(std::uint32_t team, std::uint32_t threads) {
  Block::get().synchronise(team, threads);
}

const Offer* exchange_in_warp(const Offer& own) {
  return Block::get().exchange(own);
}

}  // namespace emulator
