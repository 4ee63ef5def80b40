package registry

import "context"

// ReadState is State without the cache. Use it before you conclude that an index is not covered.
func (r *Registry) ReadState(ctx context.Context) (State, error) { return r.state.Load(ctx, "") }
