using System.Text;

namespace Indwell;

/// <summary>Strings, a sequence, a map or an optional value: a constant copy in host memory.</summary>
public sealed unsafe class Value : Handle<indwell_value>
{
    readonly indwell_value_info info;

    /// <summary>Takes over one reference.</summary>
    public Value(indwell_value* pointer) : base(pointer)
    {
        var about = new indwell_value_info { struct_size = (ulong)sizeof(indwell_value_info) };
        Check(indwell_value_get_info(pointer, &about));
        info = about;
        Shape = new Span<long>(info.shape, info.rank).ToArray();
    }

    /// <summary>Optional for an absent value.</summary>
    public ValueKind Kind => (ValueKind)info.kind;
    public ElementType Type => (ElementType)info.type;
    public long[] Shape { get; }

    public static Value Of<T>(ReadOnlySpan<T> values, long[] shape) where T : unmanaged
    {
        indwell_value* value;
        fixed (T* data = values)
        fixed (long* sizes = shape)
            Check(indwell_value_create_tensor((int)Tensor.TypeOf<T>(), sizes, shape.Length, data, Bytes<T>(values.Length), &value));
        return new(value);
    }

    public static Value Of(string[] texts, long[] shape)
    {
        using var call = new CallScope();
        byte[][] encoded = Array.ConvertAll(texts, Encoding.UTF8.GetBytes);
        var pointers = (byte**)call.Pin(Array.ConvertAll(encoded, bytes => (nint)call.Pin(bytes)));
        ulong* sizes = call.Pin(Array.ConvertAll(encoded, bytes => (ulong)bytes.Length));
        indwell_value* value;
        Check(indwell_value_create_strings(call.Pin(shape), shape.Length, pointers, sizes, (ulong)texts.Length, &value));
        return new(value);
    }

    public static Value Sequence(params Value[] items)
    {
        using var call = new CallScope();
        var pointers = (indwell_value**)call.Pin(Array.ConvertAll(items, item => (nint)call.Use(item)));
        indwell_value* value;
        Check(indwell_value_create_sequence(pointers, (ulong)items.Length, &value));
        return new(value);
    }

    public static Value Map(Value keys, Value values)
    {
        using var call = new CallScope();
        indwell_value* value;
        Check(indwell_value_create_map(call.Use(keys), call.Use(values), &value));
        return new(value);
    }

    public T[] ToArray<T>() where T : unmanaged
    {
        using var self = BorrowTensor(Tensor.TypeOf<T>());
        return new Span<T>(info.data, checked((int)info.count)).ToArray();
    }

    public string[] ToStrings()
    {
        using var self = BorrowTensor(ElementType.String);
        var texts = new string[info.count];
        for (int i = 0; i < texts.Length; i++)
        {
            int size = checked((int)(info.offsets[i + 1] - info.offsets[i]));
            texts[i] = Encoding.UTF8.GetString(new Span<byte>((byte*)info.data + info.offsets[i], size));
        }
        return texts;
    }

    /// <summary>A sequence's items, or a map's keys and its values.</summary>
    public Value[] GetItems()
    {
        using var self = Borrow();
        var items = new Value[Kind switch { ValueKind.Map => 2, ValueKind.Sequence => info.count, _ => 0 }];
        for (int i = 0; i < items.Length; i++)
        {
            indwell_value* item;
            Check(indwell_value_get_item(self.Pointer, (ulong)i, &item));
            items[i] = new(item);
        }
        return items;
    }

    protected override bool ReleaseHandle()
    {
        indwell_value_release((indwell_value*)handle);
        return true;
    }

    Lease BorrowTensor(ElementType wanted) =>
        Kind == ValueKind.Tensor && Type == wanted ? Borrow() : throw new InvalidCastException($"the value is not a tensor of {wanted}");
}
