using System.Numerics;
using Indwell;
using Indwell.Interop;

static class ImageTests
{
    public static void Run(Device device, DeviceStream stream)
    {
        Expect((int)Pixels.Nv12 == Native.INDWELL_PIXELS_NV12 && (int)Yuv.Bt709Full == Native.INDWELL_YUV_BT709_FULL);
        Expect((int)ImageFilter.Bicubic == Native.INDWELL_FILTER_BICUBIC && (int)ImageFit.Cover == Native.INDWELL_FIT_COVER);

        // Red, green / blue, white, with two bytes between the rows.
        byte[] pixels = [0, 0, 255, 0, 255, 0, 7, 7, 255, 0, 0, 255, 255, 255];
        var layout = new PixelLayout(Pixels.Bgr8, 2, 2) { RowPitch = 8 };

        var frame = PixelView.Of(pixels, layout);
        var input = Tensor.Of(device.Allocate<float>(3 * 2 * 4), [1, 3, 2, 4]);
        var options = new ImageOptions { Fit = ImageFit.Letterbox, Mean = new(0.5f), Scale = new(2) };
        Mapping mapping = stream.ImageToTensor(frame, input, options);

        var classes = new int[2 * 4];
        stream.ArgMax(input, Tensor.Of(classes), axis: 1);

        Expect(Near(input.ToArray<float>(stream)[..8], [0, 1, -1, 0, 0, -1, 1, 0]));
        Expect(classes is [0, 0, 1, 0, 0, 2, 0, 0]);
        Expect(mapping.Content == new System.Drawing.RectangleF(1, 0, 2, 2) && mapping.ToSource(new(3, 2)) == new Vector2(2, 2));

        using var back = device.Create<byte>(Enumerable.Repeat((byte)7, pixels.Length).ToArray());
        stream.TensorToImage(input, PixelView.Of(back, layout), options with { Crop = mapping.Content });
        Expect(back.ToArray(stream).SequenceEqual(pixels));

        var batch = new float[3 * 3];
        Crop[] crops = [Crop.Of(new(1, 0, 1, 1)), Crop.Of(new(0, 1, 1, 1))];
        stream.CropsToTensor(frame, crops, Tensor.Of(batch, [3, 3, 1, 1]), new() { Pad = new(4, 5, 6, 0) });
        Expect(Near(batch, [0, 1, 0, 0, 0, 1, 4, 5, 6]));

        var scores = Tensor.Of([0, MathF.Log(5), MathF.Log(2)], [3]);
        var (best, odds, mask) = (new long[2], new float[2], new byte[3]);
        stream.TopK(scores, 2, best, odds, softmax: true);
        stream.Threshold(scores, 1, Tensor.Of(mask));
        Expect(best is [1, 2] && Near(odds, [0.625f, 0.25f]) && mask is [0, 255, 0]);

        Throws<IndwellException>(() => stream.ImageToTensor(PixelView.Of(pixels[..^1], layout), input));
        Throws<IndwellException>(() => stream.ImageToTensor(PixelView.Of(Array.Empty<byte>(), layout), input));
        Throws<IndwellException>(() => stream.TopK(scores, 3, best));
        Frames(device, stream);
    }

    static void Frames(Device device, DeviceStream stream)
    {
        Expect((int)Pixels.Bgr10A2 == Native.INDWELL_PIXELS_BGR10A2 && (int)Pixels.Uyvy == Native.INDWELL_PIXELS_UYVY);
        Expect((int)Yuv.Bt2020Full == Native.INDWELL_YUV_BT2020_FULL && (int)ChromaSiting.TopLeft == Native.INDWELL_SITING_TOP_LEFT);

        byte[] luma = [235, 235, 7, 16, 16], chroma = [128, 128];
        var layout = new PixelLayout(Pixels.Nv12, 2, 2) { Yuv = Yuv.Bt709, Siting = ChromaSiting.Left };
        var camera = PixelView.OfPlanes(layout, PixelPlane.Of(luma, rowPitch: 3), PixelPlane.Of(chroma));
        var flipped = PixelView.OfPlanes(layout, PixelPlane.Of(luma, -3, offset: 3), PixelPlane.Of(device.Create<byte>(chroma)));
        var gray = new byte[4];
        Mapping[] mappings = stream.ImagesToTensor([camera, flipped], Tensor.Of(gray, [2, 1, 2, 1]));
        Expect(gray is [255, 0, 0, 255] && mappings[1].Scale == new Vector2(2, 1));

        var boxes = Tensor.Of(device.Create<float>([0, 0, 2, 1, 0, 1, 2, 2]), [2, 4]);
        stream.BoxesToTensor([flipped], boxes, Tensor.Of([2], [1]), Tensor.Of(gray, [4, 1, 1, 1]), new() { Pad = new(0.2f) });
        Expect(gray is [0, 255, 51, 51]);

        stream.Blend(camera, Tensor.Of([1f, 0], [1, 2]), camera, new() { Mode = BlendMode.Overlay, Color = Vector3.One });
        Expect(luma is [235, 235, 7, 235, 16] && chroma is [128, 128]);
        Throws<IndwellException>(() => stream.Blend(camera, boxes, PixelView.OfPlanes(layout, PixelPlane.Of(luma, 4), PixelPlane.Of(chroma))));
    }

    static bool Near(float[] actual, float[] expected) =>
        actual.Length == expected.Length && actual.Zip(expected).All(pair => Math.Abs(pair.First - pair.Second) < 1e-5);
}
