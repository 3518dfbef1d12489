#pragma once

/* Just enough of Direct3D 12 for <indwell/d3d12.hpp>, since Wine's shares nothing. Each call gives the same object. */

#ifdef __cplusplus
extern "C" {
#endif

/* Their device has the LUID of the recording driver's GPU 1, and rounds allocations up to 64 KiB. */
ID3D12CommandQueue* stand_in_queue(void);
ID3D12Fence* stand_in_fence(void);
ID3D12Heap* stand_in_heap(UINT64 size);
ID3D12Resource* stand_in_resource(const D3D12_RESOURCE_DESC* description);

#ifdef __cplusplus
}
#endif
