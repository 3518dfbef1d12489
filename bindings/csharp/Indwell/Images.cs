using System.Drawing;
using System.Numerics;

namespace Indwell;

public enum Pixels
{
    Gray8 = INDWELL_PIXELS_GRAY8, Rgb8, Bgr8, Rgba8, Bgra8, Rgba16F, Rgba32F,
    Nv12, P010, P016, I420, I422, I444, I010, I210, I410, I416, Yuyv, Uyvy,
    Gray16, Gray16F, Gray32F, Rgb16, Rgb16F, Rgb32F, Bgr32F, Rgba16, Rgb10A2, Bgr10A2,
}

public enum Yuv { Bt601, Bt709, Bt601Full, Bt709Full, Bt2020, Bt2020Full }
public enum ChromaSiting { Block, Left, Center, TopLeft }
public enum BlendMode { Background, Overlay, CutOut }
public enum TensorLayout { Nchw, Nhwc }
public enum ChannelOrder { Rgb, Bgr }
public enum ImageFilter { Bilinear, Nearest, Antialiased, Bicubic }
public enum ImageFit { Stretch, Letterbox, LetterboxTopLeft, Cover }

/// <summary>The pitches and the offset of the first chroma plane are in bytes. 0 means that there are no gaps.</summary>
public sealed record PixelLayout(Pixels Format, uint Width, uint Height)
{
    public ulong RowPitch { get; init; }
    public ulong ChromaOffset { get; init; }
    public Yuv Yuv { get; init; }
    public ChromaSiting Siting { get; init; }
    /// <summary>Each plane's first row is the picture's lowest, as in OpenGL and in Windows bitmaps.</summary>
    public bool BottomUp { get; init; }
    public long PixelPitch { get; init; }
    /// <summary>Alone, it describes a frame that has its channels first.</summary>
    public long ChannelPitch { get; init; }
}

/// <summary>The rows of one plane. The pitch may be negative, and the offset leads to the top left pixel.</summary>
public sealed unsafe class PixelPlane
{
    Tensor? Memory { get; init; }
    DeviceTexture? Texture { get; init; }
    long RowPitch { get; init; }
    ulong Offset { get; init; }

    PixelPlane() { }

    public static PixelPlane Of<T>(Buffer<T> pixels, long rowPitch = 0, ulong offset = 0) where T : unmanaged =>
        new() { Memory = Tensor.Of(pixels), RowPitch = rowPitch, Offset = offset };
    public static PixelPlane Of<T>(Memory<T> pixels, long rowPitch = 0, ulong offset = 0) where T : unmanaged =>
        offset < Bytes<T>(pixels.Length) || offset == 0
            ? new() { Memory = Tensor.Of(pixels), RowPitch = rowPitch, Offset = offset }
            : throw new ArgumentOutOfRangeException(nameof(offset), "the offset is past the end of the pixels");
    public static PixelPlane Of<T>(T[] pixels, long rowPitch = 0, ulong offset = 0) where T : unmanaged =>
        Of(pixels.AsMemory(), rowPitch, offset);
    public static implicit operator PixelPlane(DeviceTexture texture) => new() { Texture = texture };

    internal indwell_plane ToNative(CallScope call)
    {
        var memory = Memory?.ToNative(call) ?? default;
        return new()
        {
            buffer = memory.buffer, data = memory.data, texture = call.Use(Texture), offset = Offset,
            size = memory.size == 0 ? 0 : memory.size - Offset, row_pitch = RowPitch,
        };
    }
}

/// <summary>Pixels in buffers, in managed memory or in textures.</summary>
public sealed unsafe class PixelView
{
    readonly PixelLayout layout;
    readonly PixelPlane[] planes;

    PixelView(PixelLayout layout, PixelPlane[] planes) => (this.layout, this.planes) = (layout, planes);

    public static PixelView Of<T>(Buffer<T> pixels, PixelLayout layout) where T : unmanaged => new(layout, [PixelPlane.Of(pixels)]);
    /// <summary>Managed memory is pinned for each call, which copies a source and waits for a target.</summary>
    public static PixelView Of<T>(Memory<T> pixels, PixelLayout layout) where T : unmanaged => new(layout, [PixelPlane.Of(pixels)]);
    public static PixelView Of<T>(T[] pixels, PixelLayout layout) where T : unmanaged => Of(pixels.AsMemory(), layout);
    public static PixelView Of(DeviceTexture texture, bool bottomUp = false) => new(new(default, 0, 0) { BottomUp = bottomUp }, [texture]);
    public static implicit operator PixelView(DeviceTexture texture) => Of(texture);

    /// <summary>Planes that each have their own memory and pitch: Y and UV, or Y, U and V.</summary>
    public static PixelView OfPlanes(PixelLayout layout, params PixelPlane[] planes) => planes.Length is >= 1 and <= 3
        ? new(layout, [.. planes])
        : throw new ArgumentException($"an image has 1 to 3 planes, not {planes.Length}");

    internal indwell_image ToNative(CallScope call)
    {
        var first = planes[0].ToNative(call);
        var native = new indwell_image
        {
            struct_size = (ulong)sizeof(indwell_image), memory = INDWELL_MEMORY_HOST,
            buffer = first.buffer, data = first.data, texture = first.texture, offset = first.offset, size = first.size,
            row_pitch = first.row_pitch != 0 ? unchecked((ulong)first.row_pitch) : layout.RowPitch,
            format = (int)layout.Format, width = layout.Width, height = layout.Height, chroma_offset = layout.ChromaOffset,
            yuv = (int)layout.Yuv, siting = (int)layout.Siting, bottom_up = Switch(layout.BottomUp),
            pixel_pitch = layout.PixelPitch, channel_pitch = layout.ChannelPitch,
        };
        for (int i = 1; i < planes.Length; i++) native.chroma[i - 1] = planes[i].ToNative(call);
        return native;
    }
}

/// <summary>How a matte mixes a frame with another picture.</summary>
public sealed unsafe record BlendOptions
{
    public BlendMode Mode { get; init; }
    /// <summary>The other picture: an image of the frame's size, or else <see cref="Color"/>.</summary>
    public PixelView? Other { get; init; }
    /// <summary>Red, green and blue from 0 to 1.</summary>
    public Vector3 Color { get; init; }
    /// <summary>Of the other picture. At 1 the frame is unchanged.</summary>
    public float Transparency { get; init; }
    public ImageFilter Filter { get; init; }
    /// <summary>The part of the matte that shows the frame. All zero: the whole.</summary>
    public RectangleF Crop { get; init; }
    public ulong BatchIndex { get; init; }

    internal indwell_blend_options ToNative()
    {
        var native = new indwell_blend_options
        {
            struct_size = (ulong)sizeof(indwell_blend_options), mode = (int)Mode, filter = (int)Filter,
            crop = new() { x = Crop.X, y = Crop.Y, width = Crop.Width, height = Crop.Height },
            batch_index = BatchIndex, transparency = Transparency,
        };
        Color.CopyTo(new Span<float>(native.color, 3));
        return native;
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
    /// <summary>What is written wherever no pixel lands. It is not normalised, and bytes count from 0 to 1.</summary>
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

    /// <summary>One image for each item of the batch, whatever their sizes and formats. Items left over are padding.</summary>
    public static Mapping[] ImagesToTensor(this DeviceStream stream, IEnumerable<PixelView> images, Tensor tensor,
        ImageOptions? options = null)
    {
        using var call = new CallScope();
        var sources = images.Select(image => image.ToNative(call)).ToArray();
        var (target, chosen) = (tensor.ToNative(call), (options ?? Defaults).ToNative());
        var mappings = sources.Select(_ => new indwell_mapping { struct_size = (ulong)sizeof(indwell_mapping) }).ToArray();
        Check(indwell_images_to_tensor(call.Use(stream), call.Pin(sources), (ulong)sources.Length, (ulong)sizeof(indwell_image),
            &target, &chosen, call.Pin(mappings)));
        return [.. mappings.Select(ToMapping)];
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

    /// <summary>Crops whose boxes, of [images, rows, 4], and whose counts are read on the device. The batch is shared
    /// equally among the images, and each takes its first boxes.</summary>
    public static void BoxesToTensor(this DeviceStream stream, IEnumerable<PixelView> images, Tensor boxes, Tensor? counts,
        Tensor tensor, ImageOptions? options = null)
    {
        using var call = new CallScope();
        var sources = images.Select(image => image.ToNative(call)).ToArray();
        var (rows, inUse) = (boxes.ToNative(call), counts?.ToNative(call) ?? default);
        var (target, chosen) = (tensor.ToNative(call), (options ?? Defaults).ToNative());
        Check(indwell_boxes_to_tensor(call.Use(stream), call.Pin(sources), (ulong)sources.Length, (ulong)sizeof(indwell_image),
            &rows, counts is null ? null : &inUse, &target, &chosen));
    }

    /// <summary>Mixes the frame with another picture through a mask or matte of any size. The target may be the frame.</summary>
    public static void Blend(this DeviceStream stream, PixelView frame, Tensor matte, PixelView target, BlendOptions? options = null)
    {
        using var call = new CallScope();
        var (source, mask, written) = (frame.ToNative(call), matte.ToNative(call), target.ToNative(call));
        var (other, chosen) = (options?.Other?.ToNative(call) ?? default, (options ?? new()).ToNative());
        Check(indwell_blend(call.Use(stream), &source, &mask, options?.Other is null ? null : &other, &written, &chosen));
    }

    static Mapping ToMapping(indwell_mapping native) => new(new(native.scale.x, native.scale.y), new(native.offset.x, native.offset.y),
        new(native.content.x, native.content.y, native.content.width, native.content.height));
}
