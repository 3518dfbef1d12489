namespace Indwell;

/// <summary>Each queues its work on the stream. The input needs a shape, and a result with none is just room to write
/// in. Indices are long, int or byte, values are float, and either may be null.</summary>
public static unsafe class Reductions
{
    /// <summary>The greatest along the axis. Of equal values the first wins.</summary>
    public static void ArgMax(this DeviceStream stream, Tensor input, Tensor? indices, Tensor? values = null, int axis = -1) =>
        stream.TopK(input, 1, indices, values, axis);

    /// <summary>The <paramref name="k"/> greatest in order. With softmax the values are probabilities.</summary>
    public static void TopK(this DeviceStream stream, Tensor input, uint k, Tensor? indices, Tensor? values = null, int axis = -1,
        bool softmax = false)
    {
        using var call = new CallScope();
        var (source, places, scores) = (input.ToNative(call), indices?.ToNative(call) ?? default, values?.ToNative(call) ?? default);
        Check(indwell_top_k(call.Use(stream), &source, axis, k, Switch(softmax), indices is null ? null : &places,
            values is null ? null : &scores));
    }

    /// <summary>Writes 255 to a mask of bytes where the input is greater than the level, and 0 elsewhere.</summary>
    public static void Threshold(this DeviceStream stream, Tensor input, float level, Tensor mask)
    {
        using var call = new CallScope();
        var (source, target) = (input.ToNative(call), mask.ToNative(call));
        Check(indwell_threshold(call.Use(stream), &source, level, &target));
    }
}
