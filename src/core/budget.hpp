#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/fence.hpp"
#include "core/memory_source.hpp"

namespace iw {

enum class Purpose : std::uint8_t { kWeights, kScratch, kGraphs, kStaging, kBuffers };
constexpr std::size_t kPurposes = 5;

class Budget;

/// Bytes counted against a budget for as long as this lives.
class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept;
  Charge& operator=(Charge&& other) noexcept;
  ~Charge() { reduce_to(0); }

  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  void reduce_to(std::uint64_t bytes) noexcept;
  /// `other` must be of the same budget and purpose.
  void absorb(Charge other) noexcept;

 private:
  friend class Budget;
  Charge(Budget& budget, Purpose purpose, std::uint64_t bytes) noexcept
      : budget_(&budget), purpose_(purpose), bytes_(bytes) {}

  Budget* budget_ = nullptr;
  Purpose purpose_ = Purpose::kBuffers;
  std::uint64_t bytes_ = 0;
};

/// Memory with its charge. The memory goes back first, so that the count is never below the truth.
struct Reservation {
  Charge charge;
  std::unique_ptr<Extent> extent;
};

struct BudgetUsage {
  std::uint64_t limit = 0;
  std::uint64_t reserved = 0;
  std::uint64_t peak = 0;
  std::array<std::uint64_t, kPurposes> by_purpose{};
};

/// The one account of a device's memory. Everything taken from a source is taken through it.
class Budget {
 public:
  /// Tries to give back that many bytes. False if it could give back none.
  using Reclaim = std::function<bool(std::uint64_t)>;
  /// Told when memory is retired, to arrange a call of `collect` after those fences.
  using OnRetire = std::function<void(const FenceSet&)>;

  Budget(std::uint64_t limit, Reclaim reclaim, OnRetire on_retire);

  /// The next three reclaim under pressure, so hold no lock that reclaiming takes. They prefer `wanted` bytes, settle
  /// for `needed`, and fail with OUT_OF_MEMORY.
  Reservation reserve(MemorySource& source, Purpose purpose, std::uint64_t needed, std::uint64_t wanted,
                      bool resizable = false);
  void grow(Reservation& reservation, Purpose purpose, std::uint64_t needed, std::uint64_t wanted);
  Charge charge(Purpose purpose, std::uint64_t bytes);

  /// Takes over memory that work in flight may still use, or whose release should not hold up the caller.
  void retire(Reservation reservation, const FenceSet& uses);
  /// Frees what was retired and is no longer used.
  void collect();
  [[nodiscard]] FenceSet retired_uses() const;

  /// Reclaims to get under a lower limit. Fails, keeping the old one, if it cannot.
  void set_limit(std::uint64_t limit);
  [[nodiscard]] BudgetUsage usage() const;

 private:
  friend class Charge;
  struct Retired {
    Reservation reservation;
    FenceSet uses;
  };

  std::optional<Charge> try_charge(Purpose purpose, std::uint64_t bytes);
  void refund(Purpose purpose, std::uint64_t bytes) noexcept;
  /// False if nothing could be freed since `held` bytes were reserved.
  bool give_back(std::uint64_t bytes, std::uint64_t held);
  /// Calls `take` with a number of bytes, already charged, until it succeeds.
  Charge obtain(Purpose purpose, std::uint64_t needed, std::uint64_t wanted,
                const std::function<bool(std::uint64_t)>& take);

  Reclaim reclaim_;
  OnRetire on_retire_;
  std::mutex collect_mutex_;
  mutable std::mutex mutex_;
  BudgetUsage usage_;
  std::vector<std::unique_ptr<Retired>> retired_;
};

}  // namespace iw
