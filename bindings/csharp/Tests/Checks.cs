global using static Checks;
using System.Runtime.CompilerServices;

static class Checks
{
    public static void Expect(bool holds, [CallerArgumentExpression(nameof(holds))] string text = "")
    {
        if (!holds) throw new Exception($"not so: {text}");
    }

    public static T Throws<T>(Action action, [CallerArgumentExpression(nameof(action))] string text = "") where T : Exception
    {
        try
        {
            action();
        }
        catch (T exception)
        {
            return exception;
        }
        throw new Exception($"no {typeof(T).Name} from {text}");
    }
}
