// Package words has the wording that several commands share.
package words

import (
	"fmt"
	"time"

	"github.com/createonce/createonce/registry"
)

// Counted puts a number before the words that agree with it.
func Counted[N int | int64](count N, one, many string) string {
	return fmt.Sprintf("%d %s", count, Agreeing(count, one, many))
}

// Agreeing returns the words that agree with a number.
func Agreeing[N int | int64](count N, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}

// DescribeMoves says what becomes of a write whose ID is stored elsewhere, and when it would have to wait for a person.
func DescribeMoves(state registry.State, s registry.Scope) string {
	const blocked = " A write that would change a write-blocked index waits for a person; --immutable lets the first write stand instead."
	switch {
	case s.Immutable:
		return "The first write of each ID stands (--immutable)."
	case s.Moves == registry.MovesNever:
		return "A write for an ID that is stored in another index is rejected (--moves never)." + blocked
	case state.Format == 1:
		return "The registry has format 1, so a write that would move a document waits for a person. Replace every writer with this build, and run init --upgrade."
	case time.Now().Before(state.MovesFrom):
		return "The registry has been upgraded, and documents can move from " + state.MovesFrom.UTC().Format(time.RFC3339) + "."
	case s.Moves == registry.MovesAlways:
		return "A write moves its ID's document from any other index (--moves always)." + blocked
	default:
		return "A write moves its ID's document between indices that differ only in a date or a counter. Any other move waits for a person; --moves always or never decides it." + blocked
	}
}

// Unmatched warns of a pattern that matches no index.
func Unmatched(pattern string) string {
	return fmt.Sprintf("pattern %q matches no index yet; if it is misspelt, init --remove takes it out", pattern)
}
