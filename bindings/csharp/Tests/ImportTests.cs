using Indwell;
using Indwell.Interop;

/// <summary>On the recording driver, which takes any open descriptor for any kind of handle.</summary>
static class ImportTests
{
    public static void Run()
    {
        Expect((int)HandleKind.D3D12Fence == Native.INDWELL_HANDLE_D3D12_FENCE && (int)TextureFormat.Rgba32F == Native.INDWELL_TEXTURE_RGBA32F);
        Expect(Imports.FindDeviceByUuid(Device.List()[2].Uuid) == 1 && Imports.FindDeviceByLuid(0x1111111111111111) == 1);
        Throws<ArgumentException>(() => Imports.FindDeviceByUuid(new byte[8]));
        using var device = Device.Cuda();
        using var stream = device.CreateStream();
        Expect(device.CanImport(HandleKind.VulkanMemoryFd) && !device.CanImport(HandleKind.D3D12Heap));

        using var file = File.OpenHandle("/dev/null");
        nint descriptor = file.DangerousGetHandle();
        var memory = new ExternalMemory(new(HandleKind.VulkanMemoryFd, descriptor), AllocationSize: 4096, Offset: 96);
        Expect(device.ImportBuffer<float>(memory).Length == 1000);
        Expect(Throws<IndwellException>(() => device.ImportBuffer<float>(memory, 1001)).Code == Native.INDWELL_ERROR_OUT_OF_BOUNDS);

        using var texture = device.ImportTexture(memory, new(TextureFormat.R8, 2, 2));
        using var padded = device.Create<byte>([9, 9, 9, 9, 9]);
        texture.CopyFrom(device.Create<byte>([1, 2, 3, 4]), stream);
        texture.CopyTo(padded, stream, rowPitch: 3);
        Expect(padded.ToArray(stream) is [1, 2, 9, 3, 4]);
        Expect(stream.ImageToTensor(texture, Tensor.Of(device.Allocate<float>(1), [1, 1])).Scale.X == 2);

        Expect((int)TextureFormat.Rg16 == Native.INDWELL_TEXTURE_RG16);
        Expect(Throws<IndwellException>(() => device.TextureFromGlTexture(77)).Message.Contains("OpenGL texture 77"));
        Expect(Throws<IndwellException>(() => device.TextureFromGlBuffer(78, new(TextureFormat.R8, 2, 2))).Message.Contains("OpenGL buffer 78"));
        Expect(Throws<IndwellException>(() => device.TextureFromD3D11(0x79, TextureFormat.Bgra8)).Message.Contains("texture 0x79"));
        Expect(Throws<IndwellException>(() => device.TextureFromCudaArray(0x80)).Message.Contains("array at 0x80"));

        using var timeline = device.ImportSemaphore(new(HandleKind.VulkanTimelineSemaphoreFd, descriptor));
        timeline.Wait(stream, 1, signalledLater: true);
        Expect(Throws<IndwellException>(stream.Synchronize).Code == Native.INDWELL_ERROR_WOULD_BLOCK);
        timeline.Signal(device.WrapStream(0), 1);
        timeline.MarkSubmitted(1);
        stream.Synchronize();
    }
}
