namespace Indwell;

/// <summary>An output that feeds an input of the next run. With no initial tensor, the input starts as zeros.</summary>
public sealed record Feedback(string Output, string Input, Tensor? Initial = null);

/// <summary>One sequence of runs, whose fed-back tensors stay on the device. See <see cref="Session.CreateState"/>.</summary>
public sealed unsafe class State(indwell_state* pointer) : Handle<indwell_state>(pointer)
{
    /// <summary>The next run starts from the initial values.</summary>
    public void Reset()
    {
        using var self = Borrow();
        indwell_state_reset(self.Pointer);
    }

    /// <summary>Waits for a copy of what the next run would give that input.</summary>
    public T[] Read<T>(string input, out long[] shape, DeviceStream? stream = null) where T : unmanaged
    {
        using var call = new CallScope();
        indwell_tensor native;
        Check(indwell_state_read(call.Use(this), call.Use(stream), call.Utf8(input), &native));
        using var buffer = new Buffer<byte>(native.buffer, ownsMemory: true);
        shape = new Span<long>(native.shape, native.rank).ToArray();
        return (Tensor.Of(buffer, shape) with { Type = (ElementType)native.type }).ToArray<T>(stream);
    }

    /// <summary>A state that goes on from the same values, on its own. With no stream this blocks, as do the next two.</summary>
    public State Copy(DeviceStream? stream = null)
    {
        using var call = new CallScope();
        indwell_state* copy;
        Check(indwell_state_copy(call.Use(this), call.Use(stream), &copy));
        return new(copy);
    }

    /// <summary>Keeps the first places along an axis of these inputs, or of all.</summary>
    public void Truncate(int axis, long length, string[]? inputs = null, DeviceStream? stream = null)
    {
        using var call = new CallScope();
        Check(indwell_state_truncate(call.Use(this), call.Use(stream), Names(call, inputs), (ulong)(inputs?.Length ?? 0), axis, length));
    }

    /// <summary>Keeps the places at <paramref name="indices"/>, in that order, as a beam search does. They may repeat.</summary>
    public void Reorder(int axis, long[] indices, string[]? inputs = null, DeviceStream? stream = null)
    {
        using var call = new CallScope();
        Check(indwell_state_reorder(call.Use(this), call.Use(stream), Names(call, inputs), (ulong)(inputs?.Length ?? 0), axis,
            call.Pin(indices), (ulong)indices.Length));
    }

    static byte** Names(CallScope call, string[]? names) =>
        (byte**)call.Pin((names ?? []).Select(name => (nint)call.Utf8(name)).ToArray());

    protected override bool ReleaseHandle()
    {
        indwell_state_release((indwell_state*)handle);
        return true;
    }
}
