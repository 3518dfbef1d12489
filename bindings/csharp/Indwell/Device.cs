namespace Indwell;

public enum DeviceKind { Auto = INDWELL_DEVICE_AUTO, Cpu = INDWELL_DEVICE_CPU, Cuda = INDWELL_DEVICE_CUDA }

public sealed record DeviceInfo(DeviceKind Kind, int Index, string Name, byte[] Uuid, int ComputeCapability,
    ulong TotalMemory, ulong FreeMemory);

/// <summary>The CPU, or a GPU with one CUDA context. It owns the memory budget.</summary>
public sealed unsafe class Device(indwell_device* pointer) : Handle<indwell_device>(pointer)
{
    public static Device Cpu(ulong budget = 0) => Open(new() { kind = INDWELL_DEVICE_CPU, budget = budget });
    /// <summary>In the GPU's primary context, which is the CUDA runtime's.</summary>
    public static Device Cuda(int index = 0, ulong budget = 0) =>
        Open(new() { kind = INDWELL_DEVICE_CUDA, index = index, budget = budget });
    /// <summary>GPU 0 if models can run on it, else the CPU.</summary>
    public static Device Auto(ulong budget = 0) => Open(new() { kind = INDWELL_DEVICE_AUTO, budget = budget });
    /// <summary>In the given CUcontext, or for 0 the thread's current one.</summary>
    public static Device Adopt(nint context = 0, ulong budget = 0) => Open(new()
    {
        kind = INDWELL_DEVICE_CUDA,
        context_kind = context == 0 ? INDWELL_CONTEXT_CURRENT : INDWELL_CONTEXT_GIVEN,
        context = (void*)context,
        budget = budget,
    });

    public static Device Open(indwell_device_options options)
    {
        options.struct_size = (ulong)sizeof(indwell_device_options);
        indwell_device* device;
        Check(indwell_device_open(&options, &device));
        return new(device);
    }

    /// <summary>The CPU, then each GPU.</summary>
    public static DeviceInfo[] List()
    {
        uint count;
        Check(indwell_count_devices(&count));
        var all = new DeviceInfo[count];
        for (uint position = 0; position < count; position++)
        {
            var info = new indwell_device_info { struct_size = (ulong)sizeof(indwell_device_info) };
            Check(indwell_describe_device(position, &info));
            all[position] = ToInfo(&info);
        }
        return all;
    }

    public DeviceInfo GetInfo()
    {
        using var self = Borrow();
        var info = new indwell_device_info { struct_size = (ulong)sizeof(indwell_device_info) };
        Check(indwell_device_get_info(self.Pointer, &info));
        return ToInfo(&info);
    }

    /// <summary>Why <see cref="Auto"/> chose the CPU, else "".</summary>
    public string FallbackReason
    {
        get
        {
            using var self = Borrow();
            return Text(indwell_device_get_fallback_reason(self.Pointer));
        }
    }

    /// <summary>The CUcontext, or 0 for the CPU.</summary>
    public nint Context
    {
        get
        {
            using var self = Borrow();
            return (nint)indwell_device_get_context(self.Pointer);
        }
    }

    public DeviceStream CreateStream()
    {
        using var self = Borrow();
        indwell_stream* stream;
        Check(indwell_stream_create(self.Pointer, &stream));
        return new(stream);
    }

    /// <summary>Borrows a cudaStream_t. 0 is the legacy default stream.</summary>
    public DeviceStream WrapStream(nint native)
    {
        using var self = Borrow();
        indwell_stream* stream;
        Check(indwell_stream_wrap(self.Pointer, (void*)native, &stream));
        return new(stream);
    }

    public Buffer<T> Allocate<T>(long length, MemoryKind memory = MemoryKind.Device) where T : unmanaged
    {
        using var self = Borrow();
        indwell_buffer* buffer;
        Check(indwell_buffer_allocate(self.Pointer, (int)memory, Bytes<T>(length), &buffer));
        return new(buffer, ownsMemory: true);
    }

    /// <summary>A copy of the values.</summary>
    public Buffer<T> Create<T>(ReadOnlySpan<T> values, MemoryKind memory = MemoryKind.Device) where T : unmanaged
    {
        using var self = Borrow();
        indwell_buffer* buffer;
        fixed (T* data = values) Check(indwell_buffer_create(self.Pointer, (int)memory, data, Bytes<T>(values.Length), &buffer));
        return new(buffer, ownsMemory: true);
    }

    /// <summary>Borrows native memory. <paramref name="release"/> runs on any thread, once no handle and no queued
    /// work needs the memory. It must not throw.</summary>
    public Buffer<T> Wrap<T>(nint data, long length, MemoryKind memory = MemoryKind.Device, Action? release = null)
        where T : unmanaged
    {
        using var self = Borrow();
        ulong size = Bytes<T>(length);
        var callback = release is null ? default : GCHandle.Alloc(release);
        indwell_buffer* buffer;
        var error = indwell_buffer_wrap(self.Pointer, (int)memory, (void*)data, size, release is null ? null : &OnRelease,
            (void*)GCHandle.ToIntPtr(callback), &buffer);
        if (error != null && callback.IsAllocated) callback.Free();
        Check(error);
        return new(buffer);
    }

    /// <summary>Borrows managed memory, which stays pinned until no handle and no queued work needs it.</summary>
    public Buffer<T> Wrap<T>(Memory<T> values) where T : unmanaged
    {
        var pinned = values.Pin();
        try
        {
            return Wrap<T>((nint)pinned.Pointer, values.Length, MemoryKind.Host, () => pinned.Dispose());
        }
        catch
        {
            pinned.Dispose();
            throw;
        }
    }

    public Session Load(string path, SessionOptions? options = null)
    {
        using var call = new CallScope();
        return Session.Load(call, options, (native, session) =>
            indwell_session_load(call.Use(this), call.Utf8(path), native, session));
    }

    public Session Load(ReadOnlyMemory<byte> model, SessionOptions? options = null)
    {
        using var call = new CallScope();
        return Session.Load(call, options, (native, session) =>
            indwell_session_load_bytes(call.Use(this), call.Pin(model), (ulong)model.Length, native, session));
    }

    /// <summary>0 lifts the limit.</summary>
    public void SetBudget(ulong bytes)
    {
        using var self = Borrow();
        Check(indwell_device_set_budget(self.Pointer, bytes));
    }

    public void Trim()
    {
        using var self = Borrow();
        Check(indwell_device_trim(self.Pointer));
    }

    public indwell_memory_stats GetStats()
    {
        using var self = Borrow();
        var stats = new indwell_memory_stats { struct_size = (ulong)sizeof(indwell_memory_stats) };
        Check(indwell_device_get_stats(self.Pointer, &stats));
        return stats;
    }

    protected override bool ReleaseHandle()
    {
        indwell_device_release((indwell_device*)handle);
        return true;
    }

    static DeviceInfo ToInfo(indwell_device_info* info) => new((DeviceKind)info->kind, info->index, Text(info->name),
        new Span<byte>(info->uuid, 16).ToArray(), info->compute_capability, info->total_memory, info->free_memory);

    [UnmanagedCallersOnly]
    static void OnRelease(void* userData)
    {
        var callback = GCHandle.FromIntPtr((nint)userData);
        var action = (Action)callback.Target!;
        callback.Free();
        action();
    }
}
