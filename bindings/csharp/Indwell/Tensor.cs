using System.Buffers;

namespace Indwell;

/// <summary>The numbers are ONNX's own.</summary>
public enum ElementType
{
    Undefined, Float32, UInt8, Int8, UInt16, Int16, Int32, Int64, String, Bool, Float16, Float64, UInt32, UInt64,
    Complex64, Complex128, BFloat16, Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ, UInt4, Int4,
    Float4E2M1, Float8E8M0, UInt2, Int2,
}

/// <summary>A view of a buffer or of managed memory. With no shape it takes the model's as an input, and is just room
/// to write in as an output. Change its type or shape with <c>with</c>.</summary>
public sealed unsafe record Tensor
{
    static readonly Dictionary<Type, ElementType> Types = new()
    {
        [typeof(float)] = ElementType.Float32, [typeof(double)] = ElementType.Float64, [typeof(Half)] = ElementType.Float16,
        [typeof(sbyte)] = ElementType.Int8, [typeof(short)] = ElementType.Int16, [typeof(int)] = ElementType.Int32,
        [typeof(long)] = ElementType.Int64, [typeof(byte)] = ElementType.UInt8, [typeof(ushort)] = ElementType.UInt16,
        [typeof(uint)] = ElementType.UInt32, [typeof(ulong)] = ElementType.UInt64, [typeof(bool)] = ElementType.Bool,
    };

    Tensor() { }

    public ElementType Type { get; init; }
    public long[]? Shape { get; init; }
    internal Handle<indwell_buffer>? Buffer { get; private init; }
    internal Value? Value { get; private init; }
    Func<MemoryHandle>? Pin { get; init; }
    ulong PinnedSize { get; init; }

    public static Tensor Of<T>(Buffer<T> buffer, long[]? shape = null) where T : unmanaged =>
        new() { Buffer = buffer, Type = TypeOf<T>(), Shape = shape };

    /// <summary>Managed memory is pinned for the run's call, which copies an input and waits for an output.</summary>
    public static Tensor Of<T>(Memory<T> values, long[]? shape = null) where T : unmanaged =>
        new() { Pin = () => values.Pin(), PinnedSize = Bytes<T>(values.Length), Type = Types.GetValueOrDefault(typeof(T)), Shape = shape };

    public static Tensor Of<T>(T[] values, long[]? shape = null) where T : unmanaged => Of(values.AsMemory(), shape);

    /// <summary>A type and a shape with no memory, for <see cref="Session.WarmUp"/>.</summary>
    public static Tensor Blank(ElementType type, long[] shape) => new() { Type = type, Shape = shape };

    public static implicit operator Tensor(Value value) => new() { Value = value };
    public static implicit operator Tensor(float[] values) => Of(values);
    public static implicit operator Tensor(long[] values) => Of(values);

    /// <summary>The elements. <typeparamref name="T"/> is their type, or byte for their bytes.</summary>
    public T[] ToArray<T>(DeviceStream? stream = null) where T : unmanaged
    {
        if (typeof(T) != typeof(byte) && Types.GetValueOrDefault(typeof(T)) != Type)
            throw new InvalidCastException($"the tensor holds {Type}, not {typeof(T).Name}");
        if (Buffer is null || Shape is null)
            throw new InvalidOperationException("only a tensor with a buffer and a shape can be read");
        long bits = checked(Shape.Aggregate(1L, (count, size) => count * size) * indwell_type_get_bits((int)Type));
        var values = new T[(bits + 7) / 8 / sizeof(T)];
        using var call = new CallScope();
        Check(indwell_buffer_read(call.Use(Buffer), call.Use(stream), 0, call.Pin(values), Bytes<T>(values.Length)));
        return values;
    }

    internal static ElementType TypeOf<T>() => Types.GetValueOrDefault(typeof(T));

    internal indwell_tensor ToNative(CallScope call)
    {
        if (Shape?.Length > INDWELL_MAX_RANK) throw new ArgumentException($"a tensor's rank is at most {INDWELL_MAX_RANK}");
        var native = new indwell_tensor
        {
            buffer = call.Use(Buffer),
            data = PinnedSize == 0 ? null : call.Hold(Pin!()),
            size = PinnedSize,
            memory = Pin is null ? INDWELL_MEMORY_DEVICE : INDWELL_MEMORY_HOST,
            type = (int)Type,
            rank = Shape?.Length ?? INDWELL_RANK_UNKNOWN,
        };
        Shape?.CopyTo(new Span<long>(native.shape, INDWELL_MAX_RANK));
        return native;
    }
}
