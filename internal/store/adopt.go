package store

import (
	"context"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Adopt claims documents that are stored already, in one space. Such a claim has no time, as it permits no write.
// It returns how many it has made, and the positions of those whose IDs had a claim. The error is the first that any met.
func (s *Store) Adopt(ctx context.Context, space string, claims []protocol.Claim) (made int, taken []int, err error) {
	writes := make([]ClaimWrite, len(claims))
	for i := range claims {
		writes[i] = ClaimWrite{Space: space, Claim: &claims[i]}
	}
	for i, written := range s.WriteClaims(ctx, writes) {
		switch class := fault.Classify(written.Err); {
		case class == fault.OK:
			made++
		case class == fault.Conflict:
			taken = append(taken, i)
		case err == nil:
			err = written.Err
		}
	}
	return made, taken, err
}
