// Tests of the package, with no test framework, since there is no feed to get one from.
// Usage: dotnet Tests.dll MODEL_FOLDER
//        dotnet Tests.dll --imports, with INDWELL_CUDA_DRIVER naming the recording driver
using System.Runtime.CompilerServices;
using Indwell;
using Indwell.Interop;

if (args is ["--imports"])
{
    ImportTests.Run();
    Console.WriteLine("passed");
    return;
}

string addOne = Path.Combine(args[0], "add_one.onnx");
using var device = Device.Auto();
using var stream = device.CreateStream();
using var session = device.Load(File.ReadAllBytes(addOne));
float[] x = [1, 2, 3, 4];
float[] expected = [2, 3, 4, 5];

Expect(Device.List()[0].Kind == DeviceKind.Cpu && Library.Diagnose().Contains(Library.Version));
Expect(session.Inputs is [{ Name: "x", Type: ElementType.Float32, Shape: [4] }]);
Expect(Library.ExamineModel(addOne).Contains("\"covered\": true"));
Expect(session.GetMetadata("absent") is null);
Expect((int)ElementType.Int2 == Native.INDWELL_TYPE_INT2 && (int)Graphs.WarmUpOnly == Native.INDWELL_GRAPHS_WARM_UP_ONLY);

// Each of the three places for an output.
using (var pooled = await session.RunAsync(stream, [("x", x)]))
{
    Expect(pooled["y"].Shape is [4] && pooled["y"].ToArray<float>().SequenceEqual(expected));
    Expect(session.Run([("x", pooled["y"])])["y"].ToArray<float>()[0] == 3);
    Throws<InvalidCastException>(() => pooled["y"].ToArray<int>());
}
var managed = new float[4];
session.Run(stream, [("x", x)], [("y", Tensor.Of(managed, [4]))]);
Expect(managed.SequenceEqual(expected));
using var roomy = device.Create<float>([9, 9, 9, 9, 9, 9]);
Expect(session.Run([("x", x)], [("y", roomy.Slice(1, 5))])["y"].Shape is [4]);
Expect(roomy.ToArray() is [9, 2, 3, 4, 5, 9]);
session.WarmUp(stream, [("x", Tensor.Blank(ElementType.Float32, [4]))]);

// State.
using var sum = session.CreateState(new Feedback("y", "x", x));
session.Run([], state: sum);
Expect(session.Run([], state: sum)["y"].ToArray<float>()[0] == 3);
sum.Reset();
Expect(session.Run([], state: sum)["y"].ToArray<float>()[0] == 2);
using var twin = sum.Copy();
float[] before = twin.Read<float>("x", out long[] stateShape);
twin.Reorder(0, [3, 2, 1, 0]);
twin.Truncate(0, stateShape[0], ["x"]);
Expect(twin.Read<float>("x", out _).SequenceEqual(Enumerable.Reverse(before)) && sum.Read<float>("x", out _).SequenceEqual(before));

// Values.
var words = device.Load(Path.Combine(args[0], "value_strings.onnx")).Run([("x", Value.Of(["é\0", ""], [2]))]);
Expect(words.Values["y"].ToStrings() is ["é\0", "", "é\0", ""]);
var longer = device.Load(Path.Combine(args[0], "value_sequence.onnx")).Run([("s", Value.Sequence(Value.Of<float>([7], [1]))), ("x", x)]);
Expect(longer.Values["longer"].GetItems() is [var first, { Shape: [4] }] && first.ToArray<float>() is [7]);

ImageTests.Run(device, stream);
VisionTests.Run(device, stream, args[0]);

// Errors.
var small = Throws<IndwellException>(() => session.Run([("x", x)], [("y", new float[3])]));
Expect(small is { Code: Native.INDWELL_ERROR_BUFFER_TOO_SMALL, BytesNeeded: 16, BytesHeld: 12 });
Throws<IndwellException>(() => session.Run([("x", Tensor.Of(new float[3], [4]))]));
Throws<IndwellException>(() => session.Run([("x", Tensor.Of(Array.Empty<float>(), [4]))]));
Expect(Throws<IndwellException>(() => session.Run([("é", x)])).Message.Contains("'é'"));
Expect(Throws<IndwellException>(() => device.Load("absent.onnx", new() { MissingHint = "Ask us.", Log = (_, _) => { } })).Message.Contains("Ask us."));
Expect(Throws<IndwellException>(() => device.Load(addOne, new() { PluginLibrary = "absent-plugin.so" })).Message.Contains("absent-plugin.so"));
Expect(Throws<IndwellException>(() => device.Load(addOne, new() { OperatorLibraries = ["absent-operators.so"] })).Message.Contains("absent-operators.so"));
Expect((int)Executor.OnnxRuntime == Native.INDWELL_EXECUTOR_ONNXRUNTIME);
Expect(Throws<IndwellException>(() => device.Load(addOne, new() { Executor = (Executor)9 })).Message.Contains("executor"));
Expect((int)Precision.Fp16 == Native.INDWELL_PRECISION_FP16);
Expect(device.Load(addOne, new() { Precision = Precision.Fp16 }).Describe().Contains("\"requested\": \"fp16\""));
var unprofiled = device.Load(addOne, new() { Executor = Executor.OnnxRuntime });
Expect(Throws<IndwellException>(() => unprofiled.Profile(null, [("x", x)])).Code == Native.INDWELL_ERROR_UNSUPPORTED);
Throws<ArgumentException>(() => device.Load(addOne + "\0.txt"));
Throws<OverflowException>(() => device.Allocate<float>(-1));
var disposed = device.Allocate<float>(4);
disposed.Dispose();
Throws<ObjectDisposedException>(() => session.Run([("x", disposed)]));

// A wrapped array lives, and stays put, for just as long as its buffer.
var (wrapped, array) = WrapNewArray(device);
GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
Expect(array.IsAlive && session.Run([("x", wrapped)])["y"].ToArray<float>().SequenceEqual(expected));
wrapped.Dispose();
Expect(SpinWait.SpinUntil(() => { GC.Collect(); return !array.IsAlive; }, 10_000));

// 64 GiB of buffers that nobody disposes: only memory pressure makes the collector run.
using (var cpu = Device.Cpu())
{
    for (int i = 0; i < 1024; i++)
    {
        cpu.Allocate<byte>(64 << 20);
        GC.WaitForPendingFinalizers();
        Thread.Sleep(1);
    }
    Expect(cpu.GetStats().peak < 32UL << 30);
}

int messages = 0;
device.Load(addOne, new() { LogLevel = LogLevel.Verbose, Log = (_, _) => throw new Exception($"{++messages}") });
Expect(messages > 0);

Parallel.For(0, 200, i => Expect(session.Run([("x", new float[] { i, 0, 0, 0 })])["y"].ToArray<float>()[0] == i + 1));
Console.WriteLine("passed");

[MethodImpl(MethodImplOptions.NoInlining)]
static (Buffer<float>, WeakReference) WrapNewArray(Device device)
{
    float[] values = [1, 2, 3, 4];
    return (device.Wrap<float>(values), new(values));
}
