// Package registry sets up and opens the index in which createonce records where each ID lives.
//
// A registry covers the indices that match its patterns, and an ID is unique across all of them.
// For each ID it holds one claim: a small document that names the ID's index and routing.
//
// An ID is unique across the patterns of one [Scope], and a registry can have many.
//
// Call [Init] when you deploy. It creates the registry, and adopts the documents that exist already:
//
//	reg, err := registry.Init(ctx, client, "createonce", registry.Spec{Indices: []string{"orders-*"}})
//
// Call [Open] in the programs that read and write. It reads no documents and creates nothing:
//
//	reg, err := registry.Open(ctx, client, "createonce")
//
// Then pass the [Registry] to guard.New to write, or to resolver.New to read.
//
// # Errors
//
// An error that matches [ErrTemporary] means that the engine was busy or away, so repeat the call.
// Any other error matches [ErrStop], and needs a person. [ErrNotReady] is one of those: the registry is missing or unsafe.
package registry
