namespace Indwell;

/// <summary>An output that feeds an input of the next run. With no initial tensor, the input starts as zeros.</summary>
public sealed record Feedback(string Output, string Input, Tensor? Initial = null);

/// <summary>One sequence of runs, whose fed-back tensors stay on the device. See <see cref="Session.CreateState"/>.</summary>
public sealed unsafe class State(indwell_state* pointer) : Handle<indwell_state>(pointer)
{
    /// <summary>The next run starts from the initial values.</summary>
    public void Reset()
    {
        using var self = Borrow();
        indwell_state_reset(self.Pointer);
    }

    protected override bool ReleaseHandle()
    {
        indwell_state_release((indwell_state*)handle);
        return true;
    }
}
