global using Indwell.Interop;
global using System.Runtime.InteropServices;
global using static Indwell.Interop.Native;
global using static Indwell.Marshalling;

namespace Indwell;

/// <summary>One reference to an object of the C interface. Any thread may use or dispose it, in any order.</summary>
public abstract unsafe class Handle<TNative> : SafeHandle where TNative : unmanaged
{
    /// <summary>Takes over one reference.</summary>
    protected Handle(TNative* pointer) : base(0, ownsHandle: true) => SetHandle((nint)pointer);

    public override bool IsInvalid => handle == 0;

    /// <summary>The pointer, for calls of <see cref="Native"/>. It stays valid until the lease is disposed.</summary>
    public Lease Borrow() => new(this);

    public readonly struct Lease : IDisposable
    {
        readonly Handle<TNative>? owner;

        internal Lease(Handle<TNative> leased)
        {
            bool added = false;
            leased.DangerousAddRef(ref added);
            owner = leased;
        }

        /// <summary>Null for the default lease.</summary>
        public TNative* Pointer => owner is null ? null : (TNative*)owner.handle;
        public void Dispose() => owner?.DangerousRelease();
    }
}
