#include "device/host_source.hpp"

#include "platform/system.hpp"

namespace iw {
namespace {

class Pages final : public Extent {
 public:
  Pages(void* data, std::uint64_t size) noexcept {
    data_ = static_cast<std::byte*>(data);
    size_ = size;
  }
  ~Pages() override { platform::free_pages(data_, size_); }
};

class HostSource final : public MemorySource {
 public:
  std::unique_ptr<Extent> allocate(std::uint64_t size, bool /*resizable*/) override {
    void* data = platform::allocate_pages(size);
    return data != nullptr ? std::make_unique<Pages>(data, size) : nullptr;
  }
};

}  // namespace

std::unique_ptr<MemorySource> make_host_source() {
  return std::make_unique<HostSource>();
}

}  // namespace iw
