// Package upkeep looks after a registry, and offers the commands that inspect and mend one.
//
// [Run] is the loop that createonce serve runs by itself. A program that writes through package guard runs it beside its writers.
// It releases the claims that retention leaves behind, finishes abandoned moves, and claims writes that went around the guard.
//
// The other calls are for a person's decisions:
//
//   - [Check] says whether the set-up is safe. Call it when you deploy.
//   - [Scan] counts duplicates, and needs no registry.
//   - [Explain] says what state some IDs are in.
//   - [Audit] compares every document with the registry, and [Repair] mends what that finds. [Undo] puts back what it has deleted.
//   - [Prune] makes the registry forget the IDs of deleted indices at once.
//
// Each is safe beside live writers and safe to repeat. Only Repair deletes a user's document, and only if another copy stays.
//
// An error that matches [registry.ErrTemporary] means that the engine was busy or away, so repeat the call.
// Any other error matches [registry.ErrStop], and needs a person.
package upkeep
