// No Vulkan program is cross-built, so this has the compiler check the header's Win32 half.
#include <indwell/vulkan.hpp>

template class indwell::vulkan::SharedBuffer<float>;
