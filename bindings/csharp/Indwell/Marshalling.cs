using System.Buffers;

namespace Indwell;

public sealed class IndwellException(int code, string message, ulong bytesNeeded, ulong bytesHeld) : Exception(message)
{
    /// <summary>One of <c>Native.INDWELL_ERROR_*</c>.</summary>
    public int Code { get; } = code;
    public ulong BytesNeeded { get; } = bytesNeeded;
    public ulong BytesHeld { get; } = bytesHeld;

    /// <summary>Throws the result of a call of <see cref="Native"/>, if it is an error.</summary>
    public static unsafe void ThrowIf(indwell_error* error)
    {
        if (error == null) return;
        var exception = new IndwellException(indwell_error_get_code(error), Text(indwell_error_get_message(error)),
            indwell_error_get_bytes_needed(error), indwell_error_get_bytes_held(error));
        indwell_error_release(error);
        throw exception;
    }
}

static unsafe class Marshalling
{
    public static void Check(indwell_error* error) => IndwellException.ThrowIf(error);
    public static string Text(byte* text) => Marshal.PtrToStringUTF8((nint)text) ?? "";
    public static int Switch(bool? value) => value switch { null => INDWELL_DEFAULT, true => INDWELL_ON, _ => INDWELL_OFF };
    public static ulong Bytes<T>(long count) where T : unmanaged => checked((ulong)count * (ulong)sizeof(T));

    public static string Take(indwell_text* text)
    {
        string result = Marshal.PtrToStringUTF8((nint)indwell_text_get_data(text), checked((int)indwell_text_get_size(text)));
        indwell_text_release(text);
        return result;
    }
}

/// <summary>Keeps strings, arrays and handles in place for the length of one call.</summary>
sealed unsafe class CallScope : IDisposable
{
    readonly List<IDisposable> held = [];

    public T* Pin<T>(ReadOnlyMemory<T> memory) where T : unmanaged => (T*)Hold(memory.Pin());
    public T* Pin<T>(T[] array) where T : unmanaged => Pin<T>(array.AsMemory());

    public void* Hold(MemoryHandle pinned)
    {
        held.Add(pinned);
        return pinned.Pointer;
    }

    public byte* Utf8(string? text)
    {
        if (text is null) return null;
        if (text.Contains('\0')) throw new ArgumentException($"'{text.Replace("\0", "\\0")}' holds a null character");
        return Pin(System.Text.Encoding.UTF8.GetBytes(text + '\0'));
    }

    public T* Use<T>(Handle<T>? handle) where T : unmanaged
    {
        if (handle is null) return null;
        var lease = handle.Borrow();
        held.Add(lease);
        return lease.Pointer;
    }

    public void Dispose() => held.ForEach(item => item.Dispose());
}
