using System.Drawing;
using System.Numerics;

namespace Indwell;

public enum Pixels { Gray8 = INDWELL_PIXELS_GRAY8, Rgb8, Bgr8, Rgba8, Bgra8, Rgba16F, Rgba32F, Nv12 }
public enum Yuv { Bt601, Bt709, Bt601Full, Bt709Full }
public enum TensorLayout { Nchw, Nhwc }
public enum ChannelOrder { Rgb, Bgr }
public enum ImageFilter { Bilinear, Nearest, Antialiased, Bicubic }
public enum ImageFit { Stretch, Letterbox, LetterboxTopLeft, Cover }

/// <summary>The pitch and the offset of NV12's UV plane are in bytes. 0 means that there are no gaps.</summary>
public sealed record PixelLayout(Pixels Format, uint Width, uint Height)
{
    public ulong RowPitch { get; init; }
    public ulong ChromaOffset { get; init; }
    public Yuv Yuv { get; init; }
}

/// <summary>Pixels in a buffer, in managed memory or in a texture.</summary>
public sealed unsafe class PixelView
{
    readonly Tensor? bytes;
    readonly PixelLayout? layout;
    readonly DeviceTexture? texture;

    PixelView(Tensor bytes, PixelLayout layout) => (this.bytes, this.layout) = (bytes, layout);
    PixelView(DeviceTexture texture) => this.texture = texture;

    public static PixelView Of<T>(Buffer<T> pixels, PixelLayout layout) where T : unmanaged => new(Tensor.Of(pixels), layout);
    /// <summary>Managed memory is pinned for each call, which copies a source and waits for a target.</summary>
    public static PixelView Of<T>(Memory<T> pixels, PixelLayout layout) where T : unmanaged => new(Tensor.Of(pixels), layout);
    public static PixelView Of<T>(T[] pixels, PixelLayout layout) where T : unmanaged => Of(pixels.AsMemory(), layout);
    public static implicit operator PixelView(DeviceTexture texture) => new(texture);

    internal indwell_image ToNative(CallScope call)
    {
        var native = new indwell_image { struct_size = (ulong)sizeof(indwell_image), texture = call.Use(texture) };
        if (bytes is null || layout is null) return native;
        var memory = bytes.ToNative(call);
        return native with
        {
            buffer = memory.buffer, data = memory.data, size = memory.size, memory = memory.memory,
            format = (int)layout.Format, width = layout.Width, height = layout.Height,
            row_pitch = layout.RowPitch, chroma_offset = layout.ChromaOffset, yuv = (int)layout.Yuv,
        };
    }
}

/// <summary>tensor = (pixel - Mean) * Scale, for each of the tensor's channels, where bytes count from 0 to 1.</summary>
public sealed unsafe record ImageOptions
{
    public TensorLayout Layout { get; init; }
    public ChannelOrder Order { get; init; }
    public Vector4 Mean { get; init; }
    public Vector4 Scale { get; init; } = Vector4.One;
    public ImageFilter Filter { get; init; }
    public ImageFit Fit { get; init; }
    /// <summary>The part of the source to take. All zero: the whole.</summary>
    public RectangleF Crop { get; init; }
    /// <summary>Written as it is wherever no pixel lands.</summary>
    public Vector4 Pad { get; init; }
    public ulong BatchIndex { get; init; }
    public bool Clamp { get; init; }

    internal indwell_image_options ToNative()
    {
        var native = new indwell_image_options
        {
            struct_size = (ulong)sizeof(indwell_image_options),
            layout = (int)Layout, order = (int)Order, filter = (int)Filter, fit = (int)Fit,
            crop = new() { x = Crop.X, y = Crop.Y, width = Crop.Width, height = Crop.Height },
            batch_index = BatchIndex, clamp = Switch(Clamp),
        };
        Mean.CopyTo(new Span<float>(native.mean, 4));
        Scale.CopyTo(new Span<float>(native.scale, 4));
        Pad.CopyTo(new Span<float>(native.pad, 4));
        return native;
    }
}

/// <summary>From the target back to the source. <c>Content</c> is the part of the target that is not padding.</summary>
public readonly record struct Mapping(Vector2 Scale, Vector2 Offset, RectangleF Content)
{
    public Vector2 ToSource(Vector2 target) => target * Scale + Offset;
}

/// <summary>A convex quadrilateral. With a size it is stretched to that; without, the options' fit decides.</summary>
public readonly record struct Crop(Vector2 TopLeft, Vector2 TopRight, Vector2 BottomRight, Vector2 BottomLeft, uint Width = 0, uint Height = 0)
{
    public static Crop Of(RectangleF rect) =>
        new(new(rect.Left, rect.Top), new(rect.Right, rect.Top), new(rect.Right, rect.Bottom), new(rect.Left, rect.Bottom));

    internal indwell_crop ToNative()
    {
        var native = new indwell_crop { width = Width, height = Height };
        ReadOnlySpan<Vector2> corners = [TopLeft, TopRight, BottomRight, BottomLeft];
        for (int i = 0; i < corners.Length; i++) native.corners[i] = new() { x = corners[i].X, y = corners[i].Y };
        return native;
    }
}

/// <summary>Each queues its work on the stream. The tensors need shapes.</summary>
public static unsafe class ImageOperations
{
    static readonly ImageOptions Defaults = new();

    /// <summary>Crops, resizes to the tensor's size, converts and normalises.</summary>
    public static Mapping ImageToTensor(this DeviceStream stream, PixelView image, Tensor tensor, ImageOptions? options = null)
    {
        using var call = new CallScope();
        var (source, target, chosen) = (image.ToNative(call), tensor.ToNative(call), (options ?? Defaults).ToNative());
        var mapping = new indwell_mapping { struct_size = (ulong)sizeof(indwell_mapping) };
        Check(indwell_image_to_tensor(call.Use(stream), &source, &target, &chosen, &mapping));
        return ToMapping(mapping);
    }

    /// <summary>Undoes the options' mean and scale, so the same options serve both ways.</summary>
    public static Mapping TensorToImage(this DeviceStream stream, Tensor tensor, PixelView image, ImageOptions? options = null)
    {
        using var call = new CallScope();
        var (source, target, chosen) = (tensor.ToNative(call), image.ToNative(call), (options ?? Defaults).ToNative());
        var mapping = new indwell_mapping { struct_size = (ulong)sizeof(indwell_mapping) };
        Check(indwell_tensor_to_image(call.Use(stream), &source, &target, &chosen, &mapping));
        return ToMapping(mapping);
    }

    /// <summary>One crop for each item of the batch. Items left over are padding.</summary>
    public static void CropsToTensor(this DeviceStream stream, PixelView image, IEnumerable<Crop> crops, Tensor tensor,
        ImageOptions? options = null)
    {
        using var call = new CallScope();
        var (source, target, chosen) = (image.ToNative(call), tensor.ToNative(call), (options ?? Defaults).ToNative());
        var corners = crops.Select(crop => crop.ToNative()).ToArray();
        Check(indwell_crops_to_tensor(call.Use(stream), &source, call.Pin(corners), (ulong)corners.Length,
            (ulong)sizeof(indwell_crop), &target, &chosen));
    }

    static Mapping ToMapping(indwell_mapping native) => new(new(native.scale.x, native.scale.y), new(native.offset.x, native.offset.y),
        new(native.content.x, native.content.y, native.content.width, native.content.height));
}
