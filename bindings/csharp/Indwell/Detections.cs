using System.Drawing;
using System.Numerics;

namespace Indwell;

/// <summary>How a model lays out its candidates. The YOLO heads have one output, and the others scores and boxes.</summary>
public enum DetectorHead { Yolo, YoloObjectness, Detr, DetrSigmoid, Corners }

public sealed record DetectOptions
{
    public DetectorHead Head { get; init; }
    /// <summary>Keeps scores above it. Default: 0.25.</summary>
    public double? ScoreThreshold { get; init; }
    /// <summary>The most intersection over union with a better box. Default: 0.45, but 1 for the DETR heads.</summary>
    public double? OverlapThreshold { get; init; }
    /// <summary>Multiplies the boxes. Where they are fractions, as DETR's are, give the size of the model's input.</summary>
    public Vector2 BoxScale { get; init; }
    /// <summary>The last two axes of the scores are the other way round.</summary>
    public bool Transposed { get; init; }
    public bool AcrossClasses { get; init; }
    /// <summary>A candidate gives a box for each class above the threshold, and not only for its best.</summary>
    public bool EveryClass { get; init; }
    /// <summary>For a head with more numbers after the scores.</summary>
    public uint ClassCount { get; init; }
    /// <summary>If there are any, boxes of other classes are dropped before suppression.</summary>
    public int[] ChosenClasses { get; init; } = [];
}

/// <summary>One box, on the host. <c>Candidate</c> says which of the model's it was.</summary>
public readonly record struct Detection(RectangleF Box, float Score, int Class, int Candidate);

/// <summary>Room on a device for each image's best boxes. It serves frame after frame.</summary>
public sealed class Detections(Device device, int batch, int limit = 100) : IDisposable
{
    /// <summary>Left, top, right and bottom.</summary>
    public Tensor Boxes { get; } = Tensor.Of(device.Allocate<float>(4L * batch * limit), [batch, limit, 4]);
    public Tensor Counts { get; } = Tensor.Of(device.Allocate<int>(batch), [batch]);
    public Tensor Scores { get; } = Tensor.Of(device.Allocate<float>((long)batch * limit), [batch, limit]);
    public Tensor Classes { get; } = Tensor.Of(device.Allocate<int>((long)batch * limit), [batch, limit]);
    public Tensor Candidates { get; } = Tensor.Of(device.Allocate<int>((long)batch * limit), [batch, limit]);

    /// <summary>Each image's boxes, best first. Blocks.</summary>
    public Detection[][] Read(DeviceStream? stream = null)
    {
        var (corners, scores) = (Boxes.ToArray<float>(stream), Scores.ToArray<float>(stream));
        var (classes, candidates) = (Classes.ToArray<int>(stream), Candidates.ToArray<int>(stream));
        Detection At(int i) => new(RectangleF.FromLTRB(corners[4 * i], corners[4 * i + 1], corners[4 * i + 2], corners[4 * i + 3]),
            scores[i], classes[i], candidates[i]);
        return [.. Counts.ToArray<int>(stream).Select((count, image) => Enumerable.Range(image * limit, count).Select(At).ToArray())];
    }

    public void Dispose()
    {
        foreach (var tensor in new[] { Boxes, Counts, Scores, Classes, Candidates }) tensor.Buffer?.Dispose();
    }
}

public static unsafe class DetectionOperations
{
    /// <summary>Queues the decoding, filtering and suppression of a model's outputs. <paramref name="boxes"/> is null for
    /// the YOLO heads. The mappings, one for each image or one for all, take the boxes back to the source.</summary>
    public static void Detect(this DeviceStream stream, Tensor scores, Tensor? boxes, Detections found,
        IEnumerable<Mapping>? mappings = null, DetectOptions? options = null)
    {
        const double LeastNormal = 2.2250738585072014E-308; // 0 would mean the default
        static double Threshold(double? given) => given == 0 ? LeastNormal : given ?? 0;

        using var call = new CallScope();
        options ??= new();
        var chosen = new indwell_detect_options
        {
            struct_size = (ulong)sizeof(indwell_detect_options),
            score_threshold = Threshold(options.ScoreThreshold), overlap_threshold = Threshold(options.OverlapThreshold),
            head = (int)options.Head, transposed = Switch(options.Transposed), across_classes = Switch(options.AcrossClasses),
            every_class = Switch(options.EveryClass), class_count = options.ClassCount,
            box_scale = new() { x = options.BoxScale.X, y = options.BoxScale.Y },
            chosen_classes = call.Pin(options.ChosenClasses), chosen_class_count = (ulong)options.ChosenClasses.Length,
        };
        var ways = (mappings ?? []).Select(way => new indwell_mapping
        {
            struct_size = (ulong)sizeof(indwell_mapping),
            scale = new() { x = way.Scale.X, y = way.Scale.Y }, offset = new() { x = way.Offset.X, y = way.Offset.Y },
            content = new() { x = way.Content.X, y = way.Content.Y, width = way.Content.Width, height = way.Content.Height },
        }).ToArray();
        indwell_tensor* Native(Tensor? tensor) => tensor is null ? null : call.Pin(new[] { tensor.ToNative(call) });
        var results = new indwell_detections
        {
            struct_size = (ulong)sizeof(indwell_detections), boxes = Native(found.Boxes), counts = Native(found.Counts),
            scores = Native(found.Scores), classes = Native(found.Classes), candidates = Native(found.Candidates),
        };
        Check(indwell_detect(call.Use(stream), Native(scores), Native(boxes), call.Pin(ways), (ulong)ways.Length,
            (ulong)sizeof(indwell_mapping), &chosen, &results));
    }
}
