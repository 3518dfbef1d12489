namespace Indwell;

public static unsafe class Library
{
    public static string Version => Text(indwell_get_version());

    /// <summary>Says where ONNX Runtime and NVIDIA's libraries are. Call it before anything else.</summary>
    public static void Configure(string? onnxRuntimePath = null, string? libraryPath = null)
    {
        using var call = new CallScope();
        var options = new indwell_library_options
        {
            struct_size = (ulong)sizeof(indwell_library_options),
            onnxruntime_path = call.Utf8(onnxRuntimePath),
            library_path = call.Utf8(libraryPath),
        };
        Check(indwell_configure(&options));
    }

    /// <summary>JSON: the libraries and GPUs found, and how to get what is missing.</summary>
    public static string Diagnose()
    {
        indwell_text* json;
        Check(indwell_diagnose(&json));
        return Take(json);
    }

    /// <summary>JSON: whether the engine covers a model file, and if not why. It needs no device.</summary>
    public static string ExamineModel(string path)
    {
        using var call = new CallScope();
        indwell_text* json;
        Check(indwell_examine_model(call.Utf8(path), &json));
        return Take(json);
    }
}
