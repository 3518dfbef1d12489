#include "core/budget.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"

namespace iw {
namespace {

constexpr std::array<const char*, kPurposes> kPurposeNames{"weights", "scratch", "a graph", "staging", "a buffer"};

[[noreturn]] void fail_exhausted(Purpose purpose, std::uint64_t needed, const BudgetUsage& usage, bool by_budget) {
  const std::string cause =
      by_budget ? format("the budget is {}. Raise it, release buffers or sessions, or use a smaller input", usage.limit)
                : "the device has no more. Release buffers or sessions, or use a smaller input";
  throw Error(INDWELL_ERROR_OUT_OF_MEMORY,
              format("out of memory: {} more bytes are needed for {}, {} are held, and {}", needed,
                     kPurposeNames[static_cast<std::size_t>(purpose)], usage.reserved, cause),
              needed, usage.reserved);
}

}  // namespace

Charge::Charge(Charge&& other) noexcept
    : budget_(other.budget_), purpose_(other.purpose_), bytes_(std::exchange(other.bytes_, 0)) {}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(purpose_, other.purpose_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

void Charge::reduce_to(std::uint64_t bytes) noexcept {
  if (bytes < bytes_) budget_->refund(purpose_, std::exchange(bytes_, bytes) - bytes);
}

void Charge::absorb(Charge other) noexcept {
  bytes_ += std::exchange(other.bytes_, 0);
}

Budget::Budget(std::uint64_t limit, Reclaim reclaim, OnRetire on_retire)
    : reclaim_(std::move(reclaim)), on_retire_(std::move(on_retire)) {
  usage_.limit = limit;
}

std::optional<Charge> Budget::try_charge(Purpose purpose, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (usage_.limit != 0 && bytes > usage_.limit - usage_.reserved) return std::nullopt;
  usage_.reserved += bytes;
  usage_.by_purpose[static_cast<std::size_t>(purpose)] += bytes;
  return Charge(*this, purpose, bytes);
}

void Budget::refund(Purpose purpose, std::uint64_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  usage_.reserved -= bytes;
  usage_.by_purpose[static_cast<std::size_t>(purpose)] -= bytes;
}

Charge Budget::obtain(Purpose purpose, std::uint64_t needed, std::uint64_t wanted,
                      const std::function<bool(std::uint64_t)>& take) {
  for (std::uint64_t bytes = std::max(needed, wanted);; bytes = needed) {
    std::optional<Charge> charge = try_charge(purpose, bytes);
    if (charge && take(bytes)) {
      const std::lock_guard lock(mutex_);
      usage_.peak = std::max(usage_.peak, usage_.reserved);
      return std::move(*charge);
    }
    const bool by_budget = !charge;
    charge.reset();
    if (bytes > needed) continue;

    const BudgetUsage now = usage();
    if (by_budget && (now.limit == 0 || needed <= now.limit - now.reserved)) continue;  // another thread made room
    const bool hopeless = by_budget && needed > now.limit;
    const std::uint64_t shortfall = by_budget ? now.reserved + needed - now.limit : needed;
    if (hopeless || !give_back(shortfall, now.reserved)) fail_exhausted(purpose, needed, usage(), by_budget);
  }
}

Reservation Budget::reserve(MemorySource& source, Purpose purpose, std::uint64_t needed, std::uint64_t wanted,
                            bool resizable) {
  std::unique_ptr<Extent> extent;
  Charge charge = obtain(purpose, needed, wanted, [&](std::uint64_t bytes) {
    extent = source.allocate(bytes, resizable);
    return extent != nullptr;
  });
  return {std::move(charge), std::move(extent)};
}

void Budget::grow(Reservation& reservation, Purpose purpose, std::uint64_t needed, std::uint64_t wanted) {
  Extent& extent = *reservation.extent;
  reservation.charge.absorb(
      obtain(purpose, needed, wanted, [&](std::uint64_t bytes) { return extent.grow_to(extent.size() + bytes); }));
}

Charge Budget::charge(Purpose purpose, std::uint64_t bytes) {
  return obtain(purpose, bytes, bytes, [](std::uint64_t) { return true; });
}

void Budget::retire(Reservation reservation, const FenceSet& uses) {
  {
    auto retired = std::make_unique<Retired>(Retired{std::move(reservation), uses});
    const std::lock_guard lock(mutex_);
    retired_.push_back(std::move(retired));
  }
  on_retire_(uses);
}

bool Budget::give_back(std::uint64_t bytes, std::uint64_t held) {
  collect();
  return usage().reserved < held || reclaim_(bytes);
}

void Budget::collect() {
  const std::lock_guard one_at_a_time(collect_mutex_);  // so that on return, what was unused has been freed
  std::vector<std::unique_ptr<Retired>> unused;         // destroyed after the lock is dropped
  const std::lock_guard lock(mutex_);
  for (auto& retired : retired_) {
    if (retired->uses.done()) unused.push_back(std::move(retired));
  }
  std::erase(retired_, nullptr);
}

FenceSet Budget::retired_uses() const {
  const std::lock_guard lock(mutex_);
  FenceSet uses;
  for (const auto& retired : retired_) uses.add(retired->uses);
  return uses;
}

void Budget::set_limit(std::uint64_t limit) {
  while (true) {
    std::unique_lock lock(mutex_);
    const std::uint64_t held = usage_.reserved;
    if (limit == 0 || held <= limit) {
      usage_.limit = limit;
      return;
    }
    lock.unlock();
    if (!give_back(held - limit, held)) {
      throw Error(
          INDWELL_ERROR_OUT_OF_MEMORY,
          format("cannot lower the budget to {} bytes: {} are in use. Release buffers or sessions first", limit, held),
          limit, held);
    }
  }
}

BudgetUsage Budget::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace iw
