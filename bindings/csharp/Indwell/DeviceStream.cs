namespace Indwell;

/// <summary>An ordered queue of work. On the CPU, work is done when the call that queues it returns.</summary>
public sealed unsafe class DeviceStream(indwell_stream* pointer) : Handle<indwell_stream>(pointer)
{
    /// <summary>The cudaStream_t.</summary>
    public nint NativeHandle
    {
        get
        {
            using var self = Borrow();
            return (nint)indwell_stream_get_native(self.Pointer);
        }
    }

    public void Synchronize()
    {
        using var self = Borrow();
        Check(indwell_stream_synchronize(self.Pointer));
    }

    /// <summary>An event that is done once the work queued so far is.</summary>
    public DeviceEvent Record()
    {
        using var self = Borrow();
        indwell_event* recorded;
        Check(indwell_event_record(self.Pointer, &recorded));
        return new(recorded);
    }

    /// <summary>Later work on this stream follows the event. Does not block.</summary>
    public void WaitFor(DeviceEvent earlier)
    {
        using var call = new CallScope();
        Check(indwell_stream_wait_event(call.Use(this), call.Use(earlier)));
    }

    protected override bool ReleaseHandle()
    {
        indwell_stream_release((indwell_stream*)handle);
        return true;
    }
}

public sealed unsafe class DeviceEvent(indwell_event* pointer) : Handle<indwell_event>(pointer)
{
    public bool IsDone
    {
        get
        {
            using var self = Borrow();
            int done;
            Check(indwell_event_poll(self.Pointer, &done));
            return done != 0;
        }
    }

    public void Wait()
    {
        using var self = Borrow();
        Check(indwell_event_wait(self.Pointer));
    }

    /// <summary>Waits on a pool thread. Cancelling ends the wait, and the work goes on.</summary>
    public Task WaitAsync(CancellationToken cancellation = default)
    {
        if (IsDone) return Task.CompletedTask;
        var self = Borrow();
        return Task.Run(() =>
        {
            using (self) Check(indwell_event_wait(self.Pointer));
        }).WaitAsync(cancellation);
    }

    protected override bool ReleaseHandle()
    {
        indwell_event_release((indwell_event*)handle);
        return true;
    }
}
