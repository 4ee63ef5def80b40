package ownindex

import (
	"context"
	"encoding/json"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

var (
	// Registry holds claims. Its format covers the layout of its metadata and of a claim.
	Registry = Kind{Noun: "registry", MetaKey: "createonce", Holds: "claims", Format: 2}
	// Locks holds the documents of package lock.
	Locks = Kind{Noun: "lock index", MetaKey: "createonce_locks", Holds: "leases", Format: 1}
)

// LockIndex returns the name of the index that holds a registry's own locks, and what upkeep remembers.
// A role that is granted the registry's aliases is granted this name too.
func (h Header) LockIndex() string { return h.FirstName() + "-" + Registry.Holds + "-locks" }

// Open is Read, and creates a missing index, with one shard and no metadata but its header.
func (k Kind) Open(ctx context.Context, c es.Client, name string) (Index, error) {
	if err := k.CheckName(name); err != nil {
		return Index{}, err
	}
	index, err := k.Read(ctx, c, name)
	if fault.Classify(err) != fault.NoIndex {
		return index, err
	}
	header := k.NewHeader(name)
	meta, err := json.Marshal(header)
	if err == nil {
		index, err = k.Create(ctx, c, name, 1, header.Alias, meta, nil)
	}
	if err != nil {
		return index, err
	}
	return index, index.DropForeignAliases(ctx, c, name)
}
