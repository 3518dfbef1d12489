/* In C, where an interface is a table, and the methods that nothing calls can be left out. */
#include <d3d12.h>
#include <string.h>

#include "driver/d3d12_objects.h"

static D3D12_RESOURCE_DESC resource_description;
static UINT64 heap_size;

static ULONG count_nothing(void* self) {
  (void)self;
  return 1;
}

static HRESULT share(ID3D12Device* self, ID3D12DeviceChild* object, const SECURITY_ATTRIBUTES* attributes, DWORD access,
                     const WCHAR* name, HANDLE* handle) {
  (void)self, (void)object, (void)access;
  *handle = CreateEventW((SECURITY_ATTRIBUTES*)attributes, FALSE, FALSE, name);
  return S_OK;
}

static LUID* get_luid(ID3D12Device* self, LUID* luid) {
  (void)self;
  return memset(luid, 0x11, sizeof *luid);
}

static D3D12_RESOURCE_ALLOCATION_INFO* get_allocation(ID3D12Device* self, D3D12_RESOURCE_ALLOCATION_INFO* info,
                                                      UINT mask, UINT count, const D3D12_RESOURCE_DESC* description) {
  (void)self, (void)mask, (void)count;
  info->Alignment = 1 << 16;
  info->SizeInBytes = (description->Width * description->Height / info->Alignment + 1) * info->Alignment;
  return info;
}

#define COUNTED .AddRef = (void*)count_nothing, .Release = (void*)count_nothing

static HRESULT get_device(void* self, REFIID kind, void** found) {
  static ID3D12DeviceVtbl methods = {COUNTED, .CreateSharedHandle = share, .GetAdapterLuid = get_luid,
                                     .GetResourceAllocationInfo = get_allocation};
  static ID3D12Device device = {&methods};
  (void)self, (void)kind;
  *found = &device;
  return S_OK;
}

#define CHILD COUNTED, .GetDevice = (void*)get_device

ID3D12CommandQueue* stand_in_queue(void) {
  static ID3D12CommandQueueVtbl methods = {CHILD};
  static ID3D12CommandQueue queue = {&methods};
  return &queue;
}

ID3D12Fence* stand_in_fence(void) {
  static ID3D12FenceVtbl methods = {CHILD};
  static ID3D12Fence fence = {&methods};
  return &fence;
}

static D3D12_HEAP_DESC* describe_heap(ID3D12Heap* self, D3D12_HEAP_DESC* description) {
  (void)self;
  *description = (D3D12_HEAP_DESC){.SizeInBytes = heap_size};
  return description;
}

ID3D12Heap* stand_in_heap(UINT64 size) {
  static ID3D12HeapVtbl methods = {CHILD, .GetDesc = describe_heap};
  static ID3D12Heap heap = {&methods};
  heap_size = size;
  return &heap;
}

static D3D12_RESOURCE_DESC* describe_resource(ID3D12Resource* self, D3D12_RESOURCE_DESC* description) {
  (void)self;
  *description = resource_description;
  return description;
}

ID3D12Resource* stand_in_resource(const D3D12_RESOURCE_DESC* description) {
  static ID3D12ResourceVtbl methods = {CHILD, .GetDesc = describe_resource};
  static ID3D12Resource resource = {&methods};
  resource_description = *description;
  return &resource;
}
