// Package upkeep offers the commands check, audit and prune to a service that schedules its own upkeep.
//
//   - [Check] says whether the set-up is safe. Call it when you deploy.
//   - [Audit] compares the documents with the registry, and so finds writes that bypassed the guard.
//   - [Prune] makes the registry forget the IDs of deleted indices. Call it after retention has run.
//     It only counts them unless you set Apply.
//
// Each is safe beside live writers and safe to repeat, and none changes a document.
//
// An error that matches [registry.ErrTemporary] means that the engine was busy or away, so repeat the call.
// Any other error matches [registry.ErrStop], and needs a person.
package upkeep
