#include "ort/held_objects.hpp"

#include <mutex>
#include <unordered_map>

namespace iw::ort {
namespace {

struct Entry {
  std::size_t holds = 0;
  std::function<void()> destroy;
};

struct Registry {
  std::mutex mutex;
  std::unordered_map<void*, Entry> held;
};

Registry& registry() {
  static auto* const instance = new Registry;  // the provider destroys objects during exit too
  return *instance;
}

void let_go(void* object) {
  std::unique_lock lock(registry().mutex);
  const auto entry = registry().held.find(object);
  if (--entry->second.holds > 0) return;
  const std::function<void()> destroy = std::move(entry->second.destroy);
  registry().held.erase(entry);
  lock.unlock();
  if (destroy) destroy();
}

}  // namespace

Hold hold(void* object) {
  {
    const std::lock_guard lock(registry().mutex);
    ++registry().held[object].holds;
  }
  return {object, let_go};
}

bool put_off_if_held(void* object, const std::function<void()>& destroy) {
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().held.find(object);
  if (entry == registry().held.end()) return false;
  entry->second.destroy = destroy;
  return true;
}

}  // namespace iw::ort
