namespace Indwell;

/// <summary>Lengths are in the source's pixels, and zero means the default.</summary>
public sealed record TilerOptions
{
    /// <summary>The bytes that the tiles and the model's scratch may take. Default: most of what the budget has left.</summary>
    public ulong Memory { get; init; }
    /// <summary>The largest tile, in place of <see cref="Memory"/>.</summary>
    public uint TileWidth { get; init; }
    public uint TileHeight { get; init; }
    /// <summary>What is computed and thrown away on each inner side of a tile.</summary>
    public uint Overlap { get; init; }
    /// <summary>The width of the band where one tile fades into the next.</summary>
    public uint Blend { get; init; }
    public uint Multiple { get; init; }
    public TensorLayout Layout { get; init; }
    public string? Output { get; init; }
}

/// <summary>What a tiler chose. <c>Memory</c> is what a run takes, beside the weights and the frames.</summary>
public readonly record struct TilerInfo(uint OutputWidth, uint OutputHeight, uint OutputChannels, ElementType OutputType,
    uint TileWidth, uint TileHeight, uint Columns, uint Rows, uint Overlap, uint Blend, uint Multiple, ulong Memory);

/// <summary>Runs an image-to-image model over frames of one size, in tiles that fit in memory.</summary>
public sealed unsafe class Tiler : Handle<indwell_tiler>
{
    /// <summary>Tries the model at a few sizes, and blocks.</summary>
    public Tiler(Session session, DeviceStream stream, uint width, uint height, TilerOptions? options = null)
        : base(Create(session, stream, width, height, options ?? new())) { }

    public TilerInfo Info
    {
        get
        {
            using var call = new CallScope();
            var info = new indwell_tiler_info { struct_size = (ulong)sizeof(indwell_tiler_info) };
            Check(indwell_tiler_get_info(call.Use(this), &info));
            return new(info.output_width, info.output_height, info.output_channels, (ElementType)info.output_type, info.tile_width,
                info.tile_height, info.columns, info.rows, info.overlap, info.blend, info.multiple, info.memory);
        }
    }

    /// <summary>Queues the work for each item of a batch. Both tensors need shapes.</summary>
    public void Run(DeviceStream stream, Tensor input, Tensor output)
    {
        using var call = new CallScope();
        var (source, target) = (input.ToNative(call), output.ToNative(call));
        Check(indwell_tiler_run(call.Use(this), call.Use(stream), &source, &target));
    }

    /// <summary>From pixels to pixels. Unless it has options of its own, the target undoes the source's.</summary>
    public void Run(DeviceStream stream, PixelView source, PixelView target, ImageOptions? options = null,
        ImageOptions? targetOptions = null)
    {
        using var call = new CallScope();
        options ??= new();
        var (given, made) = (source.ToNative(call), target.ToNative(call));
        var (reading, writing) = (options.ToNative(), (targetOptions ?? options).ToNative());
        Check(indwell_tiler_run_image(call.Use(this), call.Use(stream), &given, &made, &reading, &writing));
    }

    protected override bool ReleaseHandle()
    {
        indwell_tiler_release((indwell_tiler*)handle);
        return true;
    }

    static indwell_tiler* Create(Session session, DeviceStream stream, uint width, uint height, TilerOptions options)
    {
        using var call = new CallScope();
        var native = new indwell_tiler_options
        {
            struct_size = (ulong)sizeof(indwell_tiler_options), memory = options.Memory,
            tile_width = options.TileWidth, tile_height = options.TileHeight, overlap = options.Overlap, blend = options.Blend,
            multiple = options.Multiple, layout = (int)options.Layout, output = call.Utf8(options.Output),
        };
        indwell_tiler* made;
        Check(indwell_tiler_create(call.Use(session), call.Use(stream), width, height, &native, &made));
        return made;
    }
}
