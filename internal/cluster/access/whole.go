package access

import (
	"context"
	"errors"
	"fmt"
)

// RequireWhole returns nil if a scan of the patterns would see all that they cover.
//
// trusted is the operator's word that the role reaches every index that exists, where the engine says that it
// could miss one, or refuses to say. Nothing makes up for hidden documents or fields.
func (c *Checker) RequireWhole(ctx context.Context, patterns []string, trusted bool) error {
	err := c.SeesPatterns(ctx, patterns)
	if !errors.Is(err, ErrPartial) && !Forbidden(err) {
		return err
	}
	if trusted {
		return nil
	}
	return fmt.Errorf("%w; if you know that the role sees every index that exists, pass --trust-role (TrustRole in Go)", err)
}
