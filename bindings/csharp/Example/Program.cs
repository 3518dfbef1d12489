// A managed input, and an output in memory that the application made with cudaMalloc. It disposes nothing.
// Usage: dotnet Example.dll add_one.onnx
using System.Runtime.InteropServices;
using Indwell;

var device = Device.Auto();
var stream = device.CreateStream();
var session = device.Load(args[0]);

Buffer<float> y;
if (device.GetInfo().Kind == DeviceKind.Cuda)
{
    if (cudaMalloc(out nint myPointer, 4 * sizeof(float)) != 0) throw new OutOfMemoryException();
    y = device.Wrap<float>(myPointer, 4, release: () => cudaFree(myPointer));
}
else
{
    y = device.Allocate<float>(4);
}

float[] x = [1, 2, 3, 4];
await session.RunAsync(stream, [("x", x)], [("y", y)]);
Console.WriteLine($"y = {string.Join(' ', y.ToArray())} on {device.GetInfo().Name}");

[DllImport("libcudart.so.13")] static extern int cudaMalloc(out nint pointer, nuint size);
[DllImport("libcudart.so.13")] static extern int cudaFree(nint pointer);
