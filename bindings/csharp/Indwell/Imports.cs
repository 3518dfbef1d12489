namespace Indwell;

public enum HandleKind
{
    VulkanMemoryFd = INDWELL_HANDLE_VULKAN_MEMORY_FD, VulkanMemoryWin32, D3D12Resource, D3D12Heap, VulkanBinarySemaphoreFd,
    VulkanBinarySemaphoreWin32, VulkanTimelineSemaphoreFd, VulkanTimelineSemaphoreWin32, D3D12Fence,
}

public enum TextureFormat { Rgba8 = INDWELL_TEXTURE_RGBA8, Bgra8, R8, Rgba16F, Rgba32F, Rgba16, Rgb10A2, R16, R16F, R32F, Rg8, Rg16 }
public enum TextureTiling { Optimal, Linear }

/// <summary>A file descriptor or an NT handle. It stays yours, whether an import succeeds or fails.</summary>
public readonly unsafe record struct ExternalHandle(HandleKind Kind, nint Value)
{
    internal indwell_handle ToNative() =>
        Kind is HandleKind.VulkanMemoryFd or HandleKind.VulkanBinarySemaphoreFd or HandleKind.VulkanTimelineSemaphoreFd
            ? new() { kind = (int)Kind, fd = checked((int)Value) }
            : new() { kind = (int)Kind, win32 = (void*)Value };
}

/// <summary>One allocation of the graphics API, and where a buffer or texture starts in it.</summary>
public sealed unsafe record ExternalMemory(ExternalHandle Handle, ulong AllocationSize, ulong Offset = 0, bool Dedicated = false)
{
    internal indwell_external_memory ToNative() => new()
    {
        struct_size = (ulong)sizeof(indwell_external_memory), handle = Handle.ToNative(), allocation_size = AllocationSize,
        offset = Offset, dedicated = Switch(Dedicated),
    };
}

/// <summary>A 2D image of one layer and one sample, as the graphics API made it.</summary>
public sealed unsafe record TextureInfo(TextureFormat Format, uint Width, uint Height)
{
    public TextureTiling Tiling { get; init; }
    /// <summary>In bytes, for linear tiling alone.</summary>
    public ulong RowPitch { get; init; }
    public uint MipLevels { get; init; } = 1;
    /// <summary>It was made as a colour attachment or render target, which can change its layout in memory.</summary>
    public bool RenderTarget { get; init; }

    internal indwell_texture_info ToNative() => new()
    {
        struct_size = (ulong)sizeof(indwell_texture_info), width = Width, height = Height, format = (int)Format,
        tiling = (int)Tiling, row_pitch = RowPitch, mip_levels = MipLevels, render_target = Switch(RenderTarget),
    };
}

/// <summary>An imported image. The image operations take it in place.</summary>
public sealed unsafe class DeviceTexture(indwell_texture* pointer) : Handle<indwell_texture>(pointer)
{
    /// <summary>Queues a copy of all pixels, unconverted, to device or pinned memory.</summary>
    public void CopyTo<T>(Buffer<T> target, DeviceStream stream, ulong rowPitch = 0) where T : unmanaged
    {
        using var call = new CallScope();
        Check(indwell_texture_copy_to_buffer(call.Use(this), call.Use(target), 0, rowPitch, call.Use(stream)));
    }

    public void CopyFrom<T>(Buffer<T> source, DeviceStream stream, ulong rowPitch = 0) where T : unmanaged
    {
        using var call = new CallScope();
        Check(indwell_texture_copy_from_buffer(call.Use(this), call.Use(source), 0, rowPitch, call.Use(stream)));
    }

    protected override bool ReleaseHandle()
    {
        indwell_texture_release((indwell_texture*)handle);
        return true;
    }
}

/// <summary>A Vulkan semaphore or a D3D12 fence. A binary one takes the value 0. No call blocks.</summary>
public sealed unsafe class DeviceSemaphore(indwell_semaphore* pointer) : Handle<indwell_semaphore>(pointer)
{
    /// <summary>The stream's later work waits for the value. Say so if its signal is still to be submitted.</summary>
    public void Wait(DeviceStream stream, ulong value = 0, bool signalledLater = false)
    {
        using var call = new CallScope();
        Check(indwell_stream_wait_semaphore(call.Use(stream), call.Use(this), value,
            signalledLater ? INDWELL_SIGNALLED_LATER : INDWELL_SIGNALLED_ALREADY));
    }

    /// <summary>Follows the stream's earlier work. Call it in a <c>finally</c> if the renderer waits for it.</summary>
    public void Signal(DeviceStream stream, ulong value = 0)
    {
        using var call = new CallScope();
        Check(indwell_stream_signal_semaphore(call.Use(stream), call.Use(this), value));
    }

    /// <summary>Says that the signals up to the value have now been submitted.</summary>
    public void MarkSubmitted(ulong value)
    {
        using var self = Borrow();
        indwell_semaphore_mark_submitted(self.Pointer, value);
    }

    protected override bool ReleaseHandle()
    {
        indwell_semaphore_release((indwell_semaphore*)handle);
        return true;
    }
}

/// <summary>Memory, textures and semaphores of Vulkan, Direct3D, OpenGL and CUDA.</summary>
public static unsafe class Imports
{
    /// <summary>The index for <see cref="Device.Cuda"/> of the GPU that Vulkan names by these 16 bytes.</summary>
    public static int FindDeviceByUuid(ReadOnlySpan<byte> uuid)
    {
        if (uuid.Length != 16) throw new ArgumentException($"a UUID has 16 bytes, not {uuid.Length}");
        int index;
        fixed (byte* bytes = uuid) Check(indwell_find_device_by_uuid(bytes, &index));
        return index;
    }

    /// <summary>The same for an adapter's LUID.</summary>
    public static int FindDeviceByLuid(long luid)
    {
        int index;
        Check(indwell_find_device_by_luid((byte*)&luid, &index));
        return index;
    }

    public static bool CanImport(this Device device, HandleKind kind)
    {
        using var self = device.Borrow();
        var support = new indwell_graphics_support { struct_size = (ulong)sizeof(indwell_graphics_support) };
        Check(indwell_device_get_graphics_support(self.Pointer, &support));
        return Enum.IsDefined(kind) && (support.handle_kinds >> (int)kind & 1) != 0;
    }

    /// <summary>A length of 0 means up to the allocation's end.</summary>
    public static Buffer<T> ImportBuffer<T>(this Device device, ExternalMemory memory, long length = 0) where T : unmanaged
    {
        using var self = device.Borrow();
        var native = memory.ToNative();
        indwell_buffer* buffer;
        Check(indwell_buffer_import(self.Pointer, &native, Bytes<T>(length), &buffer));
        return new(buffer);
    }

    public static DeviceTexture ImportTexture(this Device device, ExternalMemory memory, TextureInfo info)
    {
        using var self = device.Borrow();
        var (native, described) = (memory.ToNative(), info.ToNative());
        indwell_texture* texture;
        Check(indwell_texture_import(self.Pointer, &native, &described, &texture));
        return new(texture);
    }

    /// <summary>Borrows a CUarray or cudaArray_t, which must outlive the work that is queued on it.</summary>
    public static DeviceTexture TextureFromCudaArray(this Device device, nint array, TextureFormat? format = null)
    {
        using var self = device.Borrow();
        indwell_texture* texture;
        Check(indwell_texture_from_cuda_array(self.Pointer, (void*)array, (int)(format ?? 0), null, null, &texture));
        return new(texture);
    }

    /// <summary>Use and dispose of it where the OpenGL context is current. A target of 0 means GL_TEXTURE_2D.</summary>
    public static DeviceTexture TextureFromGlTexture(this Device device, uint name, uint target = 0, TextureFormat? format = null)
    {
        using var self = device.Borrow();
        indwell_texture* texture;
        Check(indwell_texture_from_gl_texture(self.Pointer, name, target, (int)(format ?? 0), &texture));
        return new(texture);
    }

    /// <summary>The same for rows of pixels in a buffer object.</summary>
    public static DeviceTexture TextureFromGlBuffer(this Device device, uint name, TextureInfo info, ulong offset = 0)
    {
        using var self = device.Borrow();
        var described = info.ToNative();
        indwell_texture* texture;
        Check(indwell_texture_from_gl_buffer(self.Pointer, name, offset, &described, &texture));
        return new(texture);
    }

    /// <summary>One layer of an ID3D11Texture2D. Use and dispose of it where the immediate context may be used.</summary>
    public static DeviceTexture TextureFromD3D11(this Device device, nint texture2D, TextureFormat format, uint layer = 0)
    {
        using var self = device.Borrow();
        indwell_texture* texture;
        Check(indwell_texture_from_d3d11(self.Pointer, (void*)texture2D, layer, (int)format, &texture));
        return new(texture);
    }

    public static DeviceSemaphore ImportSemaphore(this Device device, ExternalHandle handle)
    {
        using var self = device.Borrow();
        var native = handle.ToNative();
        indwell_semaphore* semaphore;
        Check(indwell_semaphore_import(self.Pointer, &native, &semaphore));
        return new(semaphore);
    }
}
