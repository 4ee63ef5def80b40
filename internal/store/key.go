package store

// This file gives each ID of each space its own document in the registry. It is a stored format.

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/scope"
)

// Key names a claim.
type Key struct{ Space, ID string }

// KeysIn returns the keys of some IDs of one space.
func KeysIn(space string, ids []string) []Key {
	keys := make([]Key, len(ids))
	for i, id := range ids {
		keys[i] = Key{space, id}
	}
	return keys
}

// keyPrefix starts the _id of every claim but those of the default scope, whose _id is their ID.
// It is the random end of the registry's alias, so that no ID in a registry of format 1 starts with it.
func keyPrefix(alias string) string { return alias[strings.LastIndexByte(alias, '-')+1:] + ":" }

// ClaimID returns the _id of a key's claim in the registry that has this alias.
func ClaimID(alias string, key Key) string {
	id, _ := (&Store{keyPrefix: keyPrefix(alias)}).documentID(key)
	return id
}

// documentID returns the _id of a key's claim. If that is a hash, it also returns what the claim must store for DecodeHit.
func (s *Store) documentID(key Key) (id, longKey string) {
	if key.Space == scope.Default && !strings.HasPrefix(key.ID, s.keyPrefix) {
		return key.ID, ""
	}
	id = s.keyPrefix + key.Space + "|" + key.ID // no space has a | in its name
	if len(id) <= es.MaxIDBytes {
		return id, ""
	}
	longKey = id[len(s.keyPrefix):]
	sum := sha256.Sum256([]byte(longKey))
	return s.keyPrefix + hex.EncodeToString(sum[:]), longKey
}

// DecodeHit parses a document of the registry. Its strings are parts of the hit, and the claim has no version.
func (s *Store) DecodeHit(hit es.Hit) (space string, _ protocol.Claim, _ error) {
	space, id := scope.Default, hit.ID
	if key, isScoped := strings.CutPrefix(hit.ID, s.keyPrefix); isScoped {
		if !strings.Contains(key, "|") {
			key = gjson.Get(hit.Source, "key").Str
		}
		space, id, _ = strings.Cut(key, "|")
	}
	claim, err := DecodeClaim(id, hit.Source)
	return space, claim, err
}
