#include "core/scratch_set.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace iw {
namespace {

// More streams than this take turns: a GPU gains nothing from running more models at once.
constexpr std::size_t kMostSharedRegions = 16;

}  // namespace

void ScratchSet::Lease::make_private(const RunCounters& session) {
  const std::lock_guard lock(set_.mutex_);
  entry_.private_to = &session;
}

ScratchSet::Entry& ScratchSet::choose(const Request& request) {
  Entry* of_stream = nullptr;
  Entry* of_session = nullptr;
  Entry* oldest = nullptr;
  std::size_t shared = 0;
  for (Entry& entry : entries_) {
    if (entry.private_to == request.session) return entry;
    if (entry.private_to != nullptr) continue;
    ++shared;
    if (entry.stream == request.stream) of_stream = &entry;
    if (&entry.region == request.last_region) of_session = &entry;
    if (oldest == nullptr || entry.last_leased < oldest->last_leased) oldest = &entry;
  }
  if (of_stream != nullptr) return *of_stream;

  // A region moves to another stream, graphs and all, wherever that adds no wait.
  const auto free_for_request = [&request](const Entry& entry) {
    return !entry.leased && (entry.last_use.get() == request.last_run || precedes(entry.last_use, request.stream));
  };
  if (of_session != nullptr && free_for_request(*of_session)) return *of_session;
  for (Entry& entry : entries_) {
    if (entry.private_to == nullptr && entry.stream_life.expired() && free_for_request(entry)) return entry;
  }
  return shared < kMostSharedRegions ? entries_.emplace_back(*this) : *oldest;
}

ScratchSet::Lease ScratchSet::lease(const Request& request) {
  std::unique_lock lock(mutex_);
  Entry* entry = &choose(request);
  for (; entry->leased; entry = &choose(request)) returned_.wait(lock);
  entry->leased = true;
  entry->last_leased = ++clock_;
  entry->stream = request.stream;
  entry->stream_life = request.stream_life;
  return {*this, *entry};
}

void ScratchSet::give_back(Entry& entry) noexcept {
  std::unique_lock lock(mutex_);
  while (std::exchange(entry.trim_due, false)) {
    lock.unlock();
    entry.region.trim();
    lock.lock();
  }
  entry.leased = false;
  entry.last_use = entry.region.last_use();
  entry.size = entry.region.size();
  returned_.notify_all();
}

void ScratchSet::end_session(const RunCounters& session, const std::function<void()>& unload) {
  std::unique_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, &session, &Entry::private_to);
  if (entry == entries_.end()) {
    lock.unlock();
    unload();
    return;
  }
  returned_.wait(lock, [&] { return !entry->leased; });
  entry->leased = true;
  entry->private_to = nullptr;
  entry->stream = kNoStream;
  entry->stream_life.reset();
  entry->trim_due = true;
  lock.unlock();
  const Lease held(*this, *entry);
  unload();
}

bool ScratchSet::release(std::uint64_t bytes) {
  std::unique_lock lock(mutex_);
  std::vector<Entry*> by_age;
  by_age.reserve(entries_.size());
  for (Entry& entry : entries_) by_age.push_back(&entry);
  std::ranges::sort(by_age, {}, &Entry::last_leased);
  for (Entry* entry : by_age) {
    if (entry->leased) continue;
    entry->leased = true;
    lock.unlock();
    if (Lease(*this, *entry).region().release(bytes)) return true;
    lock.lock();
  }
  return false;
}

void ScratchSet::trim_if(const std::function<bool(const Entry&)>& wanted) {
  std::unique_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (!wanted(entry)) continue;
    entry.trim_due = true;
    if (entry.leased) continue;
    entry.leased = true;
    lock.unlock();
    give_back(entry);
    lock.lock();
  }
}

void ScratchSet::trim() {
  trim_if([](const Entry&) { return true; });
}

void ScratchSet::age() {
  std::unique_lock lock(mutex_);
  const std::uint64_t since = std::exchange(aged_at_, clock_);
  lock.unlock();
  trim_if([since](const Entry& entry) {
    return entry.private_to == nullptr && entry.stream_life.expired() && entry.last_leased <= since && entry.size > 0;
  });
}

ScratchSet::Usage ScratchSet::usage() const {
  const std::lock_guard lock(mutex_);
  Usage usage;
  for (const Entry& entry : entries_) {
    if (!entry.leased && precedes(entry.last_use, kNoStream)) {
      usage.idle += entry.size;
    } else {
      usage.uses.add(entry.last_use);
    }
  }
  return usage;
}

}  // namespace iw
