namespace Indwell;

public enum ValueKind { Tensor, Sequence, Map, Optional }

/// <summary>An input or output as the model declares it. An open dimension is -1; an unknown rank is a null shape.</summary>
public sealed record Port(string Name, ValueKind Kind, ElementType Type, long[]? Shape, string[] DimensionNames);

/// <summary>A loaded model.</summary>
public sealed class Session : Handle<indwell_session>
{
    readonly long pressure;

    /// <summary>Takes over one reference.</summary>
    public unsafe Session(indwell_session* pointer) : base(pointer)
    {
        Inputs = Ports(pointer, indwell_session_get_input_count(pointer), &indwell_session_get_input);
        Outputs = Ports(pointer, indwell_session_get_output_count(pointer), &indwell_session_get_output);
        pressure = (long)GetStats().weights;
        if (pressure > 0) GC.AddMemoryPressure(pressure);
    }

    public IReadOnlyList<Port> Inputs { get; }
    public IReadOnlyList<Port> Outputs { get; }

    /// <summary>Returns once the work is queued; with no stream, once it is done. An output whose tensor is null goes to
    /// a pooled buffer, as all do when none is named.</summary>
    public RunResult Run(DeviceStream? stream, (string Name, Tensor Tensor)[] inputs, (string Name, Tensor? Tensor)[]? outputs = null,
        State? state = null) => Submit(stream, inputs, outputs ?? AllOutputs(), state, warmUp: false);

    public RunResult Run((string Name, Tensor Tensor)[] inputs, (string Name, Tensor? Tensor)[]? outputs = null, State? state = null) =>
        Run(null, inputs, outputs, state);

    /// <summary>Queues the run on this thread, and completes when it is done.</summary>
    public async Task<RunResult> RunAsync(DeviceStream stream, (string Name, Tensor Tensor)[] inputs,
        (string Name, Tensor? Tensor)[]? outputs = null, State? state = null, CancellationToken cancellation = default)
    {
        cancellation.ThrowIfCancellationRequested();
        var result = Run(stream, inputs, outputs, state);
        try
        {
            using var done = stream.Record();
            await done.WaitAsync(cancellation).ConfigureAwait(false);
            return result;
        }
        catch
        {
            result.Dispose();
            throw;
        }
    }

    /// <summary>Plans and captures, so that the first run with these arguments replays. Writes no output.</summary>
    public Report WarmUp(DeviceStream? stream, (string Name, Tensor Tensor)[] inputs, (string Name, Tensor? Tensor)[]? outputs = null,
        State? state = null) => Submit(stream, inputs, outputs ?? [], state, warmUp: true).Report;

    /// <summary>JSON: the time of each kernel of a run, with arguments as for <see cref="WarmUp"/>. Only the engine profiles.</summary>
    public unsafe string Profile(DeviceStream? stream, (string Name, Tensor Tensor)[] inputs, (string Name, Tensor? Tensor)[]? outputs = null,
        State? state = null)
    {
        using var call = new CallScope();
        var run = ToNative(call, stream, inputs, outputs ?? [], state);
        indwell_text* json;
        Check(indwell_session_profile(call.Use(this), &run, &json));
        return Take(json);
    }

    /// <summary>Name the state in each run, and leave its inputs out.</summary>
    public unsafe State CreateState(params Feedback[] feedbacks)
    {
        using var call = new CallScope();
        var native = Array.ConvertAll(feedbacks, feedback => new indwell_feedback
        {
            output = call.Utf8(feedback.Output),
            input = call.Utf8(feedback.Input),
            initial = feedback.Initial?.ToNative(call) ?? default,
        });
        indwell_state* state;
        Check(indwell_state_create(call.Use(this), call.Pin(native), (ulong)native.Length, (ulong)sizeof(indwell_feedback), &state));
        return new(state);
    }

    public unsafe string? GetMetadata(string key)
    {
        using var call = new CallScope();
        indwell_text* value;
        Check(indwell_session_get_metadata(call.Use(this), call.Utf8(key), &value));
        return value == null ? null : Take(value);
    }

    /// <summary>JSON: ports, metadata, the nodes left on the CPU, and whether runs can replay.</summary>
    public unsafe string Describe()
    {
        using var self = Borrow();
        indwell_text* json;
        Check(indwell_session_describe(self.Pointer, &json));
        return Take(json);
    }

    public unsafe indwell_memory_stats GetStats()
    {
        using var self = Borrow();
        var stats = new indwell_memory_stats { struct_size = (ulong)sizeof(indwell_memory_stats) };
        Check(indwell_session_get_stats(self.Pointer, &stats));
        return stats;
    }

    protected override unsafe bool ReleaseHandle()
    {
        indwell_session_release((indwell_session*)handle);
        if (pressure > 0) GC.RemoveMemoryPressure(pressure);
        return true;
    }

    internal unsafe delegate indwell_error* Loader(indwell_session_options* options, indwell_session** session);

    internal static unsafe Session Load(CallScope call, SessionOptions? options, Loader load)
    {
        var native = (options ?? new()).ToNative(call);
        indwell_session* session = null;
        try
        {
            Check(load(&native, &session));
        }
        catch when (native.log_user_data != null)
        {
            GCHandle.FromIntPtr((nint)native.log_user_data).Free();
            throw;
        }
        return new(session);
    }

    (string, Tensor?)[] AllOutputs() => Outputs.Select(port => (port.Name, (Tensor?)null)).ToArray();

    static unsafe indwell_run ToNative(CallScope call, DeviceStream? stream, (string Name, Tensor Tensor)[] inputs,
        (string Name, Tensor? Tensor)[] outputs, State? state)
    {
        var sources = Array.ConvertAll(inputs, input => new indwell_input
        {
            name = call.Utf8(input.Name),
            tensor = input.Tensor.ToNative(call),
            value = call.Use(input.Tensor.Value),
        });
        var targets = Array.ConvertAll(outputs, output => new indwell_output
        {
            name = call.Utf8(output.Name),
            place = output.Tensor is null ? INDWELL_PLACE_POOLED : output.Tensor.Shape is null ? INDWELL_PLACE_BUFFER : INDWELL_PLACE_TENSOR,
            tensor = output.Tensor?.ToNative(call) ?? default,
        });
        return new indwell_run
        {
            struct_size = (ulong)sizeof(indwell_run),
            stream = call.Use(stream),
            state = call.Use(state),
            inputs = call.Pin(sources),
            input_count = (ulong)sources.Length,
            input_stride = (ulong)sizeof(indwell_input),
            outputs = call.Pin(targets),
            output_count = (ulong)targets.Length,
            output_stride = (ulong)sizeof(indwell_output),
        };
    }

    unsafe RunResult Submit(DeviceStream? stream, (string Name, Tensor Tensor)[] inputs, (string Name, Tensor? Tensor)[] outputs,
        State? state, bool warmUp)
    {
        using var call = new CallScope();
        var run = ToNative(call, stream, inputs, outputs, state);
        var report = new indwell_report { struct_size = (ulong)sizeof(indwell_report) };
        Check(warmUp ? indwell_session_warm_up(call.Use(this), &run, &report) : indwell_session_run(call.Use(this), &run, &report));

        var result = new RunResult(new((RunPath)report.path, report.captured != 0, report.waited != 0, report.bytes_uploaded,
            report.bytes_downloaded, report.bytes_copied, Text(report.path_reason), Text(report.wait_reason)));
        for (int i = 0; i < outputs.Length && !warmUp; i++) result.Add(outputs[i].Name, outputs[i].Tensor, run.outputs[i]);
        return result;
    }

    static unsafe Port[] Ports(indwell_session* session, uint count, delegate*<indwell_session*, uint, indwell_port*, indwell_error*> get)
    {
        var ports = new Port[count];
        for (uint index = 0; index < count; index++)
        {
            var port = new indwell_port { struct_size = (ulong)sizeof(indwell_port) };
            Check(get(session, index, &port));
            var names = new string[Math.Max(port.rank, 0)];
            for (int axis = 0; axis < names.Length; axis++) names[axis] = Text(port.dimension_names[axis]);
            long[]? shape = port.rank < 0 ? null : new Span<long>(port.shape, port.rank).ToArray();
            ports[index] = new(Text(port.name), (ValueKind)port.kind, (ElementType)port.type, shape, names);
        }
        return ports;
    }
}
