#include <windows.h>

#include <cstring>
#include <mutex>

#include "platform/import_table.hpp"
#include "platform/mapped_file.hpp"

namespace iw::platform {
namespace {

/// A loaded module's imports, ordinary and delayed.
class Imports {
 public:
  explicit Imports(const SharedLibrary& library)
      : base_(static_cast<std::byte*>(library.native())),
        header_(at<IMAGE_NT_HEADERS>(at<IMAGE_DOS_HEADER>(0)->e_lfanew)->OptionalHeader) {}

  struct Slot {
    void** address;
    const char* module;
  };

  [[nodiscard]] std::vector<Slot> slots_of(const char* name) const {
    std::vector<Slot> slots;
    const auto search = [&](DWORD module, DWORD names, DWORD addresses) {
      const auto* entries = at<IMAGE_THUNK_DATA>(names);
      for (std::size_t i = 0; names != 0 && entries[i].u1.AddressOfData != 0; ++i) {
        if (IMAGE_SNAP_BY_ORDINAL(entries[i].u1.Ordinal)) continue;
        const char* text = at<char>(entries[i].u1.AddressOfData + offsetof(IMAGE_IMPORT_BY_NAME, Name));
        if (std::strcmp(text, name) == 0) slots.push_back({at<void*>(addresses) + i, at<char>(module)});
      }
    };
    if (const DWORD table = header_.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress; table != 0) {
      for (const auto* entry = at<IMAGE_IMPORT_DESCRIPTOR>(table); entry->Name != 0; ++entry) {
        search(entry->Name, entry->OriginalFirstThunk, entry->FirstThunk);
      }
    }
    if (const DWORD table = header_.DataDirectory[IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT].VirtualAddress; table != 0) {
      for (const auto* entry = at<IMAGE_DELAYLOAD_DESCRIPTOR>(table); entry->DllNameRVA != 0; ++entry) {
        search(entry->DllNameRVA, entry->ImportNameTableRVA, entry->ImportAddressTableRVA);
      }
    }
    return slots;
  }

  [[nodiscard]] bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(base_) < header_.SizeOfImage;
  }

 private:
  template <typename T>
  [[nodiscard]] T* at(std::uint64_t offset) const {
    return reinterpret_cast<T*>(base_ + offset);
  }

  std::byte* base_;
  const IMAGE_OPTIONAL_HEADER& header_;
};

bool write_slot(void** slot, void* value) {
  // Some linkers put the table on a page of code, which must stay executable meanwhile.
  MEMORY_BASIC_INFORMATION page{};
  if (VirtualQuery(slot, &page, sizeof(page)) == 0) return false;
  const bool code = (page.Protect & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY)) != 0;
  DWORD before = 0;
  if (VirtualProtect(slot, sizeof(*slot), code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before) == 0) return false;
  InterlockedExchangePointer(slot, value);
  VirtualProtect(slot, sizeof(*slot), before, &before);
  return true;
}

}  // namespace

bool redirect_import(const SharedLibrary& library, const char* name, void* replacement, void** original) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  const Imports imports(library);
  const std::vector<Imports::Slot> slots = imports.slots_of(name);
  for (const Imports::Slot& slot : slots) {
    void* target = *slot.address;
    if (target == replacement) continue;
    // A delayed import points back into its library until the first call, and going there would rebind it.
    if (imports.holds(target)) {
      const auto exporter = SharedLibrary::open(slot.module);
      target = exporter ? exporter->symbol(name) : nullptr;
      if (target == nullptr) return false;
    }
    *original = target;
    if (!write_slot(slot.address, replacement)) return false;
  }
  return !slots.empty();
}

std::vector<std::string> linked_libraries(const std::filesystem::path& file) {
  const auto mapped = MappedFile::open(file);
  const auto stub = mapped ? mapped->read<IMAGE_DOS_HEADER>(0) : std::nullopt;
  if (!stub || stub->e_magic != IMAGE_DOS_SIGNATURE) return {};
  const auto start = static_cast<std::uint64_t>(stub->e_lfanew);
  const auto header = mapped->read<IMAGE_NT_HEADERS>(start);
  if (!header || header->Signature != IMAGE_NT_SIGNATURE) return {};

  const std::uint64_t sections =
      start + offsetof(IMAGE_NT_HEADERS, OptionalHeader) + header->FileHeader.SizeOfOptionalHeader;
  const auto in_file = [&](DWORD address) -> std::uint64_t {
    for (std::uint64_t i = 0; i < header->FileHeader.NumberOfSections; ++i) {
      const auto section = mapped->read<IMAGE_SECTION_HEADER>(sections + i * sizeof(IMAGE_SECTION_HEADER));
      if (section && address - section->VirtualAddress < section->SizeOfRawData) {
        return std::uint64_t{address} - section->VirtualAddress + section->PointerToRawData;
      }
    }
    return mapped->bytes().size();
  };

  std::vector<std::string> result;
  const auto collect = [&]<typename Entry>(int directory, DWORD Entry::* name) {
    for (std::uint64_t at = in_file(header->OptionalHeader.DataDirectory[directory].VirtualAddress);;
         at += sizeof(Entry)) {
      const auto entry = mapped->read<Entry>(at);
      if (!entry || (*entry).*name == 0) break;
      result.push_back(mapped->read_text(in_file((*entry).*name)));
    }
  };
  collect(IMAGE_DIRECTORY_ENTRY_IMPORT, &IMAGE_IMPORT_DESCRIPTOR::Name);
  collect(IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, &IMAGE_DELAYLOAD_DESCRIPTOR::DllNameRVA);
  return result;
}

}  // namespace iw::platform
