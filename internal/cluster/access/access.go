// Package access asks the engine what the present identity may see, and says what it would need to be granted.
//
// A role that hides documents, fields or indices gets ordinary answers that leave them out. So "absent"
// is evidence, and a body is whole, only after a Checker has said yes.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// ErrLimited means that the identity's role hides documents, fields or indices.
var ErrLimited = errors.New("the role cannot see everything")

// ErrPartial is the ErrLimited of a role that reaches only some of the indices that a pattern could match.
var ErrPartial = fmt.Errorf("%w that the pattern covers", ErrLimited)

const (
	answerLifetime = 5 * time.Second
	// modelLifetime is longer, because only a restart turns an engine's security on or off.
	modelLifetime = time.Minute
)

// Checker answers for the one identity that its client has. It is safe for concurrent use,
// and keeps each answer for a few seconds.
type Checker struct {
	client   es.Client
	model    memo.Memo[model]
	indices  memo.Memo[struct{}]
	patterns memo.Memo[struct{}]
}

// New returns a checker. It sends no request.
func New(client es.Client) *Checker {
	c := &Checker{client: client}
	c.model.Lifetime = modelLifetime
	c.model.Load = func(ctx context.Context, _ string) (model, error) {
		return discover(ctx, client)
	}
	c.indices.Lifetime = answerLifetime
	c.indices.Load = func(ctx context.Context, index string) (struct{}, error) {
		return struct{}{}, c.ask(ctx, index, model.seesIndex)
	}
	c.patterns.Lifetime = answerLifetime
	c.patterns.Load = func(ctx context.Context, pattern string) (struct{}, error) {
		return struct{}{}, c.ask(ctx, pattern, model.seesPattern)
	}
	return c
}

// SeesAll returns nil if the identity sees every document and field of a concrete index or an alias.
// For a data stream, name the backing index or use SeesPatterns. A missing index hides nothing.
//
// An error that does not match ErrLimited means that the engine did not say.
func (c *Checker) SeesAll(ctx context.Context, index string) error {
	_, err := c.indices.Get(ctx, index)
	return err
}

// SeesPatterns returns nil if the identity reaches every index that the patterns could match,
// and sees every document and field of those that exist. If both fail, the error does not match ErrPartial.
func (c *Checker) SeesPatterns(ctx context.Context, patterns []string) error {
	var partial error
	for _, pattern := range patterns {
		_, err := c.patterns.Get(ctx, pattern)
		switch {
		case errors.Is(err, ErrPartial):
			partial = err
		case err != nil:
			return err
		}
	}
	return partial
}

func (c *Checker) ask(ctx context.Context, name string, question func(model, context.Context, es.Client, string) error) error {
	m, err := c.model.Get(ctx, "")
	if err == nil {
		err = question(m, ctx, c.client, name)
	} else {
		c.model.Forget("") // refused credentials may work again long before modelLifetime is over
	}
	if err == nil || errors.Is(err, ErrLimited) {
		return err
	}
	return fmt.Errorf("ask whether the role sees all of %q: %w", name, Explain(err, name))
}

func hidesContent(who, name string) error {
	return fmt.Errorf("%w: %s has document-level security, field-level security or masking on %q; use a role without them",
		ErrLimited, who, name)
}

func describe(user string, roles []string) string {
	if len(roles) == 0 {
		return fmt.Sprintf("the role of user %q", user)
	}
	return fmt.Sprintf("the role of user %q (%s)", user, strings.Join(roles, ", "))
}

// member is a concrete index, and the data stream or alias through which an expression reached it, if any.
type member struct{ index, through string }

// members returns the indices that an expression reaches, as far as the role lets it.
func members(ctx context.Context, c es.Client, expression string) ([]member, error) {
	type entry struct {
		Name    string   `json:"name"`
		Stream  string   `json:"data_stream"`
		Indices []string `json:"indices"`
		Backing []string `json:"backing_indices"`
	}
	reply, err := es.Get[struct {
		Indices []entry `json:"indices"`
		Aliases []entry `json:"aliases"`
		Streams []entry `json:"data_streams"`
	}](ctx, c, es.Path("_resolve", "index", expression), url.Values{"expand_wildcards": {"all"}})
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return nil, err
	}
	// As in a registry's patterns, only a leading dot reaches the engine's own indices.
	skipped := func(name string) bool { return strings.HasPrefix(name, ".") && !strings.HasPrefix(expression, ".") }
	var found []member
	for _, index := range reply.Indices {
		if !skipped(index.Name) {
			found = append(found, member{index.Name, index.Stream})
		}
	}
	for _, group := range append(reply.Aliases, reply.Streams...) {
		if skipped(group.Name) {
			continue
		}
		for _, index := range append(group.Indices, group.Backing...) {
			found = append(found, member{index, group.Name})
		}
	}
	return found, nil
}
