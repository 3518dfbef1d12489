// A managed input, and an output in memory that the application got from the CUDA driver. It disposes nothing.
// Usage: dotnet Example.dll add_one.onnx
using System.Runtime.InteropServices;
using Indwell;

NativeLibrary.SetDllImportResolver(typeof(Program).Assembly,
    (_, _, _) => NativeLibrary.Load(OperatingSystem.IsWindows() ? "nvcuda.dll" : "libcuda.so.1"));

var device = Device.Auto();
var stream = device.CreateStream();
var session = device.Load(args[0]);

Buffer<float> y;
if (device.GetInfo().Kind == DeviceKind.Cuda)
{
    nint context = device.Context, myPointer = 0;
    InContext(context, () => cuMemAlloc_v2(out myPointer, 4 * sizeof(float)));
    y = device.Wrap<float>(myPointer, 4, release: () => InContext(context, () => cuMemFree_v2(myPointer)));
}
else
{
    y = device.Allocate<float>(4);
}

float[] x = [1, 2, 3, 4];
await session.RunAsync(stream, [("x", x)], [("y", y)]);
Console.WriteLine($"y = {string.Join(' ', y.ToArray())} on {device.GetInfo().Name}");

static void InContext(nint context, Func<int> call)
{
    cuCtxPushCurrent_v2(context);
    int status = call();
    cuCtxPopCurrent_v2(out _);
    if (status != 0) throw new InvalidOperationException($"CUDA error {status}");
}

[DllImport("cuda")] static extern int cuCtxPushCurrent_v2(nint context);
[DllImport("cuda")] static extern int cuCtxPopCurrent_v2(out nint context);
[DllImport("cuda")] static extern int cuMemAlloc_v2(out nint pointer, nuint size);
[DllImport("cuda")] static extern int cuMemFree_v2(nint pointer);
