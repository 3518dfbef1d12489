using System.Drawing;
using Indwell;
using Indwell.Interop;

static class VisionTests
{
    public static void Run(Device device, DeviceStream stream, string models)
    {
        Expect((int)DetectorHead.Corners == Native.INDWELL_HEAD_CORNERS);

        // Three candidates of two classes. The second overlaps the first a little.
        var output = Tensor.Of<float>([4, 7, 4, 4, 4, 4, 4, 4, 2, 2, 2, 2, 0.9f, 0.8f, 0, 0, 0, 0.7f], [1, 6, 3]);
        var mapping = new Mapping(new(2, 2), new(0, -4), new(0, 2, 8, 4));

        using var found = new Detections(device, batch: 1, limit: 100);
        stream.Detect(output, null, found, [mapping], new() { ScoreThreshold = 0.5 });
        Detection[] boxes = found.Read(stream)[0];

        Expect(boxes is [{ Class: 0, Score: 0.9f }, { Candidate: 1 }, { Class: 1 }]);
        Expect(boxes[1].Box == RectangleF.FromLTRB(10, 2, 16, 6));
        stream.Detect(output, null, found, options: new() { OverlapThreshold = 0, ChosenClasses = [0] });
        Expect(found.Read(stream) is [[{ Candidate: 0 }]]);
        Throws<IndwellException>(() => stream.Detect(output, null, found, options: new() { Head = DetectorHead.Detr }));

        // Each pixel becomes the negative of its left neighbour.
        using var session = device.Load(Path.Combine(models, "negative.onnx"));
        var layout = new PixelLayout(Pixels.Rgb8, 40, 3);
        byte[] pixels = [.. Enumerable.Range(0, 40 * 3 * 3).Select(i => (byte)i)], result = new byte[pixels.Length];

        using var tiler = new Tiler(session, stream, 40, 3, new() { TileWidth = 16, TileHeight = 16, Overlap = 1 });
        tiler.Run(stream, PixelView.Of(pixels, layout), PixelView.Of(result, layout));

        Expect(tiler.Info is { OutputWidth: 40, OutputType: ElementType.Float32, Columns: > 2, Rows: 1 });
        Expect(result.Select((value, i) => value == (i % 120 < 3 ? 255 : 255 - pixels[i - 3])).All(same => same));
        var numbers = new float[pixels.Length];
        tiler.Run(stream, Tensor.Of(new float[pixels.Length], [1, 3, 3, 40]), Tensor.Of(numbers, [1, 3, 3, 40]));
        Expect(numbers.All(number => number == 1));
    }
}
