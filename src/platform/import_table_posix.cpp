#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <span>

#include "platform/import_table.hpp"
#include "platform/mapped_file.hpp"

namespace iw::platform {
namespace {

#if defined(__aarch64__)
constexpr unsigned kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr unsigned kAddressSlot = R_AARCH64_GLOB_DAT;
#else
constexpr unsigned kCallSlot = R_X86_64_JUMP_SLOT;
constexpr unsigned kAddressSlot = R_X86_64_GLOB_DAT;
#endif

template <typename T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF tables hold addresses as numbers
}

std::uintptr_t page_size() {
  return static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
}

/// The dynamic section of a loaded library.
class DynamicSection {
 public:
  explicit DynamicSection(const link_map& map) : map_(map) {}

  [[nodiscard]] std::uintptr_t value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = map_.l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  /// The loader makes some entries absolute, and leaves others relative to the library.
  template <typename T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const std::uintptr_t address = value(tag);
    if (address == 0) return nullptr;
    return at_address<const T>(address < map_.l_addr ? address + map_.l_addr : address);
  }

  [[nodiscard]] std::span<const Elf64_Rela> relocations(Elf64_Sxword tag, Elf64_Sxword size_tag) const {
    return {table<Elf64_Rela>(tag), value(size_tag) / sizeof(Elf64_Rela)};
  }

  /// The version that an imported symbol asks for, or null.
  [[nodiscard]] const char* version_of(std::size_t symbol) const {
    const auto* versions = table<Elf64_Half>(DT_VERSYM);
    if (versions == nullptr) return nullptr;
    const auto step = [](const auto* from, Elf64_Word bytes) { return reinterpret_cast<std::uintptr_t>(from) + bytes; };
    const auto* need = table<Elf64_Verneed>(DT_VERNEED);
    for (std::uintptr_t left = value(DT_VERNEEDNUM); left > 0; --left) {
      const auto* version = at_address<const Elf64_Vernaux>(step(need, need->vn_aux));
      for (int i = 0; i < need->vn_cnt; ++i) {
        if (version->vna_other == (versions[symbol] & 0x7fffU)) return table<char>(DT_STRTAB) + version->vna_name;
        version = at_address<const Elf64_Vernaux>(step(version, version->vna_next));
      }
      need = at_address<const Elf64_Verneed>(step(need, need->vn_next));
    }
    return nullptr;
  }

 private:
  const link_map& map_;
};

/// Whether the loader made this page read-only once it had relocated it.
bool is_sealed(std::uintptr_t page) {
  const auto seals = [](dl_phdr_info* info, std::size_t, void* wanted) {
    const std::uintptr_t address = *static_cast<std::uintptr_t*>(wanted);
    for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_GNU_RELRO) continue;
      const std::uintptr_t start = info->dlpi_addr + segment.p_vaddr;
      const std::uintptr_t mask = ~(page_size() - 1);
      if (address >= (start & mask) && address < ((start + segment.p_memsz) & mask)) return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(seals, &page) != 0;
}

bool write_slot(void** slot, void* value) {
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(slot) & ~(page_size() - 1);
  const bool sealed = is_sealed(page);
  if (sealed && mprotect(at_address<void>(page), page_size(), PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(value, std::memory_order_release);
  if (sealed) mprotect(at_address<void>(page), page_size(), PROT_READ);
  return true;
}

/// A slot that is bound lazily points back into its library until the first call, and going there would rebind it.
void* bound_target(const SharedLibrary& library, const link_map& map, void* current, const char* name,
                   const char* version) {
  Dl_info info{};
  link_map* owner = nullptr;
  if (dladdr1(current, &info, reinterpret_cast<void**>(&owner), RTLD_DL_LINKMAP) == 0 || owner != &map) return current;
  for (void* scope : {static_cast<void*>(RTLD_DEFAULT), library.native()}) {
    if (void* found = version != nullptr ? dlvsym(scope, name, version) : dlsym(scope, name)) return found;
  }
  return nullptr;
}

}  // namespace

bool redirect_import(const SharedLibrary& library, const char* name, void* replacement, void** original) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  link_map* map = nullptr;
  if (dlinfo(library.native(), RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return false;
  const DynamicSection dynamic(*map);
  const auto* symbols = dynamic.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = dynamic.table<char>(DT_STRTAB);

  bool redirected = false;
  for (const auto table : {dynamic.relocations(DT_JMPREL, DT_PLTRELSZ), dynamic.relocations(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation : table) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCallSlot && type != kAddressSlot) continue;
      const std::size_t index = ELF64_R_SYM(relocation.r_info);
      if (symbols[index].st_shndx != SHN_UNDEF || std::strcmp(names + symbols[index].st_name, name) != 0) continue;

      auto* slot = at_address<void*>(map->l_addr + relocation.r_offset);
      if (*slot != replacement) {
        if (!redirected) {
          void* target = bound_target(library, *map, *slot, name, dynamic.version_of(index));
          if (target == nullptr) return false;
          *original = target;
        }
        if (!write_slot(slot, replacement)) return false;
      }
      redirected = true;
    }
  }
  return redirected;
}

std::vector<std::string> linked_libraries(const std::filesystem::path& file) {
  const auto mapped = MappedFile::open(file);
  if (!mapped) return {};
  const auto header = mapped->read<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return {};

  std::vector<Elf64_Phdr> segments;
  for (std::uint64_t i = 0; i < header->e_phnum; ++i) {
    if (const auto segment = mapped->read<Elf64_Phdr>(header->e_phoff + i * sizeof(Elf64_Phdr))) {
      segments.push_back(*segment);
    }
  }
  std::vector<std::uint64_t> needed;
  std::uint64_t names = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (std::uint64_t offset = segment.p_offset;; offset += sizeof(Elf64_Dyn)) {
      const auto entry = mapped->read<Elf64_Dyn>(offset);
      if (!entry || entry->d_tag == DT_NULL) break;
      if (entry->d_tag == DT_NEEDED) needed.push_back(entry->d_un.d_val);
      if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    }
  }
  std::vector<std::string> result;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || names < segment.p_vaddr || names - segment.p_vaddr >= segment.p_filesz) continue;
    for (const std::uint64_t name : needed) {
      result.push_back(mapped->read_text(names - segment.p_vaddr + segment.p_offset + name));
    }
  }
  return result;
}

}  // namespace iw::platform
