package registry

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
)

// ErrNotReady means that the registry does not exist, was deleted or replaced while in use,
// has unsafe settings, or has a format newer than this build knows.
var ErrNotReady = store.ErrNotReady

// Every error of this package matches one of these two.
var (
	// ErrTemporary means that the engine was busy or away, or the context ended. Repeat the call.
	ErrTemporary = fault.ErrTemporary
	// ErrStop means that a person must act.
	ErrStop = fault.ErrStop
)

const stateLifetime = time.Second

// Registry is an open registry. It is safe for concurrent use and needs no closing.
type Registry struct {
	name    string
	alias   string
	horizon time.Duration
	client  *elastic.Client
	state   memo.Memo[State]
	scopes  atomic.Pointer[[]Scope]
}

// State is the part of a registry that Init can change while it is open.
type State struct {
	// Scopes are in order of their names. Do not modify the slices.
	Scopes []Scope
	// Indices are the patterns of all the scopes, and Removed those that were taken out.
	Indices, Removed []string
	// Backfilling is true until Init has claimed every document that the patterns cover.
	// Meanwhile an ID without a claim is searched for, which is correct but slower.
	Backfilling bool
	// Format is 1 until [Spec.Upgrade] has been used on a registry that an older build made. No document
	// moves before that, or before MovesFrom.
	Format    int
	MovesFrom time.Time
}

// Open opens an existing registry. It creates nothing.
func Open(ctx context.Context, client *elastic.Client, name string) (*Registry, error) {
	if err := checkArguments(client, name); err != nil {
		return nil, fault.Public(err)
	}
	found, err := readIndex(ctx, es.New(client), name)
	if err != nil {
		return nil, fault.Public(err)
	}
	return newRegistry(client, name, found), nil
}

func newRegistry(client *elastic.Client, name string, found index) *Registry {
	r := &Registry{name: name, alias: found.meta.Alias, horizon: found.meta.horizon(), client: client}
	r.noteScopes(found)
	r.state.Lifetime = stateLifetime
	r.state.Load = func(ctx context.Context, _ string) (State, error) {
		found, err := r.read(ctx)
		return found.state(), err
	}
	return r
}

// Name returns the name of the registry's index. After a split that is an alias of the index.
func (r *Registry) Name() string { return r.name }

// Alias returns the hidden alias through which claims are read and written. Each new registry gets
// its own, so a program that holds a deleted registry can neither recreate it nor use its successor.
func (r *Registry) Alias() string { return r.alias }

// Horizon returns the age after which a claim with no document may be released.
func (r *Registry) Horizon() time.Duration { return r.horizon }

// Client returns the client that the registry was opened with.
func (r *Registry) Client() *elastic.Client { return r.client }

// Scopes returns the registry's scopes as they were last read, however long ago. It makes no request.
func (r *Registry) Scopes() []Scope { return *r.scopes.Load() }

func (r *Registry) noteScopes(found index) { r.scopes.Store(new([]Scope(found.scopes()))) }

// State returns the registry's state as of at most a second ago.
func (r *Registry) State(ctx context.Context) (State, error) {
	state, err := r.state.Get(ctx, "")
	return state, fault.Public(err)
}
