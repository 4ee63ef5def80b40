// Package guardtest is an in-memory engine for the unit tests of programs that use createonce.
//
// A test makes an engine, chooses which IDs are to fail, runs its own code, and looks at what was stored:
//
//	func TestBadOrdersAreDeadLettered(t *testing.T) {
//		engine := guardtest.New(t, "orders-*")
//		engine.Inject("order-2", guardtest.Reject)
//
//		consume(t.Context(), engine.Guard(guard.Config{}), orders) // your code
//
//		require.Len(t, engine.Documents("order-1"), 1)
//		require.Empty(t, engine.Documents("order-2"))
//	}
//
// There is a [Fault] for each class of error that a guard returns. [Engine.RollOver] gives an alias
// a new write index, and [Engine.DeleteIndex] deletes an index, as retention does.
//
// The guard, the registry and the resolver are the real ones; only the engine is a fake. It stores
// documents, and knows indices and aliases. It has no mappings, pipelines, scripts or queries.
package guardtest
