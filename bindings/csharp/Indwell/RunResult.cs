namespace Indwell;

public enum RunPath { Plain = INDWELL_PATH_PLAIN, Replay = INDWELL_PATH_REPLAY, ReplayViaSlots = INDWELL_PATH_REPLAY_VIA_SLOTS }

public sealed record Report(RunPath Path, bool Captured, bool Waited, ulong BytesUploaded, ulong BytesDownloaded,
    ulong BytesCopied, string PathReason, string WaitReason);

/// <summary>A run's outputs, each with its true shape. Disposing it gives the pooled ones back.</summary>
public sealed class RunResult : IDisposable
{
    readonly Dictionary<string, Tensor> tensors = [];
    readonly Dictionary<string, Value> values = [];
    readonly List<IDisposable> pooled = [];

    internal RunResult(Report report) => Report = report;

    public Report Report { get; }
    public IReadOnlyDictionary<string, Tensor> Tensors => tensors;
    /// <summary>The outputs that are not numeric tensors.</summary>
    public IReadOnlyDictionary<string, Value> Values => values;
    public Tensor this[string name] => tensors[name];

    public void Dispose() => pooled.ForEach(buffer => buffer.Dispose());

    internal unsafe void Add(string name, Tensor? given, indwell_output output)
    {
        if (output.value != null)
        {
            pooled.Add(values[name] = new Value(output.value));
            return;
        }
        if (given is null)
        {
            given = Tensor.Of(new Buffer<byte>(output.tensor.buffer, ownsMemory: true));
            pooled.Add(given.Buffer!);
        }
        long[] shape = new Span<long>(output.tensor.shape, output.tensor.rank).ToArray();
        tensors[name] = given with { Type = (ElementType)output.tensor.type, Shape = shape };
    }
}
