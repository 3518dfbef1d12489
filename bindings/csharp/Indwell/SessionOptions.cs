namespace Indwell;

public enum Optimization { All, None, Basic, Extended }
public enum ConvSearch { Heuristic, Exhaustive, Fallback }
public enum Graphs { Auto, Off, Required, WarmUpOnly }
public enum Executor { Auto, Engine, OnnxRuntime }
public enum Precision { Model, Fp16 }
public enum LogLevel { Verbose = INDWELL_LOG_VERBOSE, Info, Warning, Error }

/// <summary>See indwell_session_options. A switch that is left null takes its default.</summary>
public sealed unsafe record SessionOptions
{
    public int IntraOpThreads { get; init; }
    public int InterOpThreads { get; init; }
    public Optimization Optimization { get; init; }
    public bool? Tf32 { get; init; }
    public ConvSearch ConvSearch { get; init; }
    public bool? ConvMaxWorkspace { get; init; }
    public bool? Nhwc { get; init; }
    public bool? Fusion { get; init; }
    public Graphs Graphs { get; init; }
    public bool RefuseCpuNodes { get; init; }
    public Dictionary<string, string> Config { get; init; } = [];
    public Dictionary<string, string> ProviderOptions { get; init; } = [];
    /// <summary>May run on any thread. What it throws is dropped.</summary>
    public Action<LogLevel, string>? Log { get; init; }
    public LogLevel LogLevel { get; init; } = LogLevel.Warning;
    public string? MissingHint { get; init; }
    public string? BaseFolder { get; init; }
    public string? PluginLibrary { get; init; }
    public string? PluginName { get; init; }
    public Executor Executor { get; init; }
    /// <summary>The paths of libraries of custom operators, written for ONNX Runtime.</summary>
    public IReadOnlyList<string> OperatorLibraries { get; init; } = [];
    public Precision Precision { get; init; }

    /// <summary>If loading fails, the caller frees <c>log_user_data</c>.</summary>
    internal indwell_session_options ToNative(CallScope call) => new()
    {
        struct_size = (ulong)sizeof(indwell_session_options),
        intra_op_threads = IntraOpThreads,
        inter_op_threads = InterOpThreads,
        optimization = (int)Optimization,
        tf32 = Switch(Tf32),
        conv_search = (int)ConvSearch,
        conv_max_workspace = Switch(ConvMaxWorkspace),
        nhwc = Switch(Nhwc),
        fusion = Switch(Fusion),
        graphs = (int)Graphs,
        refuse_cpu_nodes = Switch(RefuseCpuNodes),
        config = Pairs(call, Config),
        config_count = (ulong)Config.Count,
        provider_options = Pairs(call, ProviderOptions),
        provider_option_count = (ulong)ProviderOptions.Count,
        missing_hint = call.Utf8(MissingHint),
        base_folder = call.Utf8(BaseFolder),
        plugin_library = call.Utf8(PluginLibrary),
        plugin_name = call.Utf8(PluginName),
        executor = (int)Executor,
        operator_libraries = (byte**)call.Pin(OperatorLibraries.Select(path => (nint)call.Utf8(path)).ToArray()),
        operator_library_count = (ulong)OperatorLibraries.Count,
        precision = (int)Precision,
        log_level = (int)LogLevel,
        log = Log is null ? null : &OnLog,
        log_release = Log is null ? null : &OnLogRelease,
        log_user_data = Log is null ? null : (void*)GCHandle.ToIntPtr(GCHandle.Alloc(Log)),
    };

    static indwell_key_value* Pairs(CallScope call, Dictionary<string, string> entries) => call.Pin(
        entries.Select(entry => new indwell_key_value { key = call.Utf8(entry.Key), value = call.Utf8(entry.Value) }).ToArray());

    [UnmanagedCallersOnly]
    static void OnLog(void* userData, int level, byte* message)
    {
        try
        {
            ((Action<LogLevel, string>)GCHandle.FromIntPtr((nint)userData).Target!)((LogLevel)level, Text(message));
        }
        catch
        {
            // An exception may not cross the C interface.
        }
    }

    [UnmanagedCallersOnly]
    static void OnLogRelease(void* userData) => GCHandle.FromIntPtr((nint)userData).Free();
}
