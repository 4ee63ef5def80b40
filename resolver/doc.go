// Package resolver finds a document by its ID alone, in whichever covered index holds it.
//
//	doc, err := resolver.New(reg).Get(ctx, "order-1")
//
// [Resolver.Locate] returns only the index and routing. [Resolver.LocateAll] and [Resolver.GetAll]
// take many IDs, and concurrent single calls share requests too.
//
// Reads are realtime, so a document is found as soon as it is stored, with no refresh.
// A resolver follows a document that a shrink or a reindex has moved. It never writes, waits or retries.
//
// # Errors
//
// [ErrNotFound] and [ErrIndexGone] are answers: no document has the ID. A read that failed never gives
// them. After [ErrTemporary], repeat the call. After [ErrStop], tell a person.
package resolver
