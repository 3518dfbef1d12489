namespace Indwell;

/// <summary>On the CPU device all three are ordinary memory.</summary>
public enum MemoryKind { Device = INDWELL_MEMORY_DEVICE, Host = INDWELL_MEMORY_HOST, Pinned = INDWELL_MEMORY_PINNED }

/// <summary>Elements in host, pinned or device memory. Calls that are given no stream block.</summary>
public sealed unsafe class Buffer<T> : Handle<indwell_buffer> where T : unmanaged
{
    readonly long pressure;

    /// <summary>Takes over one reference. With <paramref name="ownsMemory"/>, tells the garbage collector its size.</summary>
    public Buffer(indwell_buffer* pointer, bool ownsMemory = false) : base(pointer)
    {
        var info = new indwell_buffer_info { struct_size = (ulong)sizeof(indwell_buffer_info) };
        Check(indwell_buffer_get_info(pointer, &info));
        (Data, Length, Memory) = ((nint)info.data, (long)info.size / sizeof(T), (MemoryKind)info.memory);
        pressure = ownsMemory ? (long)info.size : 0;
        if (pressure > 0) GC.AddMemoryPressure(pressure);
    }

    /// <summary>To hand to another library. Keep the buffer alive while it is used.</summary>
    public nint Data { get; }
    public long Length { get; }
    public MemoryKind Memory { get; }

    public Buffer<T> Slice(long start, long length)
    {
        using var self = Borrow();
        indwell_buffer* slice;
        Check(indwell_buffer_slice(self.Pointer, Bytes<T>(start), Bytes<T>(length), &slice));
        return new(slice);
    }

    /// <summary>Queues a copy. The values may be changed as soon as this returns.</summary>
    public void Write(ReadOnlySpan<T> values, DeviceStream? stream = null, long start = 0)
    {
        using var call = new CallScope();
        fixed (T* data = values)
            Check(indwell_buffer_write(call.Use(this), call.Use(stream), Bytes<T>(start), data, Bytes<T>(values.Length)));
    }

    /// <summary>Blocks until the stream's earlier work, and the copy, are done.</summary>
    public void Read(Span<T> values, DeviceStream? stream = null, long start = 0)
    {
        using var call = new CallScope();
        fixed (T* data = values)
            Check(indwell_buffer_read(call.Use(this), call.Use(stream), Bytes<T>(start), data, Bytes<T>(values.Length)));
    }

    public T[] ToArray(DeviceStream? stream = null)
    {
        var values = new T[Length];
        Read(values, stream);
        return values;
    }

    public void CopyFrom(Buffer<T> source, DeviceStream? stream = null, long start = 0)
    {
        using var call = new CallScope();
        Check(indwell_buffer_copy(call.Use(this), Bytes<T>(start), call.Use(source), 0, Bytes<T>(source.Length), call.Use(stream)));
    }

    /// <summary>Says that your own work, queued on the stream so far, uses <see cref="Data"/>.</summary>
    public void RecordUse(DeviceStream stream)
    {
        using var call = new CallScope();
        Check(indwell_buffer_record_use(call.Use(this), call.Use(stream)));
    }

    public static implicit operator Tensor(Buffer<T> buffer) => Tensor.Of(buffer);

    protected override bool ReleaseHandle()
    {
        indwell_buffer_release((indwell_buffer*)handle);
        if (pressure > 0) GC.RemoveMemoryPressure(pressure);
        return true;
    }
}
