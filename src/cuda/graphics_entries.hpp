#pragma once

#include <cuda.h>

// The toolkit declares these in headers that include OpenGL's and Direct3D's own.
extern "C" {
CUresult CUDAAPI cuGraphicsGLRegisterImage(CUgraphicsResource* resource, unsigned name, unsigned target,
                                           unsigned flags);
CUresult CUDAAPI cuGraphicsGLRegisterBuffer(CUgraphicsResource* resource, unsigned name, unsigned flags);
CUresult CUDAAPI cuGraphicsD3D11RegisterResource(CUgraphicsResource* resource, void* texture, unsigned flags);
}
