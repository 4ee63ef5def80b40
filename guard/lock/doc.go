// Package lock provides named locks: one is taken by creating a document, and released by deleting it.
//
// Make a [Locker] with [New], and take a lock with [Locker.Lock] or [Locker.TryLock]. Do the work under
// [Lock.Context], which ends if the lock is lost, and then call [Lock.Unlock].
//
// A lock has a lease, which its holder renews in the background. A waiter takes a lock over once it has
// seen it unchanged for the holder's lease, by its own monotonic clock. No wall clocks are compared.
//
// A process can be paused past its lease at any instruction, so a lock alone cannot make a write safe.
// Pass [Lock.Fence] to the resource, and have that refuse a lower one than it has seen.
//
// To store a document once, use package guard, which needs no lock and no clock.
// docs/library.md says when ZooKeeper or etcd is the better tool.
package lock
