// Package store reads and writes claims, and the places that they name. Its calls take a slice,
// make as few requests as they can, and return one answer for each item, in order.
//
// Every write here is create-only, conditional or versioned, and the package is private so that it stays so.
package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/scope"
)

var (
	// ErrRegistry marks any refusal that came from the registry, and so says nothing about a document.
	ErrRegistry = errors.New("registry")
	// ErrNotReady means that the registry is missing or unusable.
	ErrNotReady = errors.New("the registry is not ready")
	// ErrUncovered means that the registry's patterns do not cover a name.
	ErrUncovered = scope.ErrUncovered
)

// State is the part of a registry that can change while it is open.
type State struct {
	Scopes  scope.List
	Removed names.Patterns
	// OldFormat and MovesFrom are as in protocol.Settings.
	OldFormat bool
	MovesFrom time.Time
}

// Config says which registry a Store serves.
type Config struct {
	Name  string // for messages
	Alias string
	State func(context.Context) (State, error)
	// TrustRole is an operator's word that the role sees every covered index that exists.
	TrustRole bool
	// CreateIndex makes a missing index. With none, an index is never made.
	CreateIndex func(ctx context.Context, index string) error
}

// nameLifetime is short because an index still takes writes after a rollover, so nothing else tells.
const nameLifetime = time.Second

// Store is safe for concurrent use.
type Store struct {
	config    Config
	client    es.Client
	access    *access.Checker
	keyPrefix string

	aliasUse  memo.Memo[names.AliasUse]
	names     memo.Memo[names.Target]
	oldEngine atomic.Bool // it knows nothing of leaving vectors out
}

// New returns a store. It sends no request.
func New(client es.Client, config Config) *Store {
	s := &Store{config: config, client: client, access: access.New(client), keyPrefix: keyPrefix(config.Alias)}
	s.aliasUse.Lifetime, s.aliasUse.Load = nameLifetime, s.loadAliasUse
	s.names.Lifetime = nameLifetime
	s.names.LoadAll = s.loadNames
	return s
}

// state bounds the wait for the registry's state, whose own requests know nothing of this client's timeout.
func (s *Store) state(ctx context.Context) (State, error) {
	state, err := s.config.State(fromMemory(ctx))
	if fault.Classify(err) == fault.NotSent && ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, s.client.Timeout())
		defer cancel()
		state, err = s.config.State(bounded)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			err = es.ErrTimeout
		}
	}
	return state, s.registryError(err)
}

// fromMemory returns a context that has ended, which a memo answers from memory or not at all.
func fromMemory(ctx context.Context) context.Context {
	if ctx.Err() != nil {
		return ctx
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	return ended
}

// CheckRole returns nil if the role sees every document and field of the index.
func (s *Store) CheckRole(ctx context.Context, index string) error {
	return s.access.SeesAll(ctx, index)
}

// CheckRoleInScope is CheckRole for all indices of the scope that has this space.
func (s *Store) CheckRoleInScope(ctx context.Context, space string) error {
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	own, _ := state.Scopes.Find(space)
	if len(own.Indices) == 0 {
		return nil // it has been removed
	}
	return s.access.RequireWhole(ctx, own.Indices, s.config.TrustRole)
}
