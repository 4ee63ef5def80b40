package proxy

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/registry"
)

// target is what a name stood for when it was looked up. It is shared, and never changed.
type target struct {
	names.Resolved
	covered bool
	scope   registry.Scope // if it is covered by just one
	space   string
	reach   []string // the concrete indices that it stands for
	expires time.Time
}

// place leaves it to the guard to refuse an index that is in several scopes.
func (t *target) place(scopes scope.List) {
	placed, err := scopes.Place(t.Target)
	t.covered, t.scope, t.reach = !errors.Is(err, scope.ErrUncovered), placed.Scope, placed.Members
	t.space = placed.Space
	if fault.Classify(err) == fault.Rejected {
		t.Err = refuse(reasonUnsupported, http.StatusBadRequest, err.Error())
	}
}

// withFutureAliases returns the target of a missing index as it will be once a write has made it.
func (c *caller) withFutureAliases(ctx context.Context, t *target) (*target, error) {
	use, err := c.aliasUse.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	future, scopes := *t, scope.List(c.registry.Scopes())
	future.Aliases, err = names.FutureAliases(ctx, c.client, t.Index, scopes.Patterns(), use)
	future.place(scopes)
	return &future, err
}

const targetLifetime = time.Second

// targets looks names up. Requests that ask while one look-up is under way share the next,
// so an answer is never older than the question.
type targets struct {
	resolve func(ctx context.Context, names []string) (map[string]*target, error)

	mu      sync.Mutex
	known   map[string]*target
	sweepAt time.Time
	next    *lookup
	running bool
}

type lookup struct {
	ctx   context.Context // of the first request that asked, for its labels
	names map[string]bool
	done  chan struct{}
	found map[string]*target
	err   error
}

func newTargets(resolve func(context.Context, []string) (map[string]*target, error)) *targets {
	return &targets{resolve: resolve, known: map[string]*target{}}
}

func anyTarget(*target) bool { return true }

// fill finds the target of each key of wanted. It takes a remembered one only if trust accepts it.
func (t *targets) fill(ctx context.Context, wanted map[string]*target, trust func(*target) bool) error {
	l := t.join(ctx, wanted, trust)
	if l == nil {
		return nil
	}
	select {
	case <-l.done:
	case <-ctx.Done():
		return fault.Unsent(ctx.Err())
	}
	for name, found := range wanted {
		if found == nil {
			wanted[name] = l.found[name]
		}
	}
	return l.err
}

// join returns the look-up that will answer what memory cannot, or nil.
func (t *targets) join(ctx context.Context, wanted map[string]*target, trust func(*target) bool) (joined *lookup) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for name := range wanted {
		known := t.known[name]
		if known != nil && now.Before(known.expires) && trust(known) {
			wanted[name] = known
			continue
		}
		if t.next == nil {
			t.next = &lookup{ctx: context.WithoutCancel(ctx), names: map[string]bool{}, done: make(chan struct{})}
		}
		wanted[name] = nil
		joined = t.next
		joined.names[strings.Clone(name)] = true
	}
	if joined != nil && !t.running {
		t.running = true
		go t.run()
	}
	return joined
}

func (t *targets) run() {
	for l := t.takeNext(); l != nil; l = t.takeNext() {
		l.found, l.err = t.resolve(l.ctx, slices.Collect(maps.Keys(l.names)))
		t.remember(l.found)
		close(l.done)
	}
}

func (t *targets) takeNext() *lookup {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.next
	t.next, t.running = nil, l != nil
	return l
}

func (t *targets) remember(found map[string]*target) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.sweepAt) {
		maps.DeleteFunc(t.known, func(_ string, old *target) bool { return now.After(old.expires) })
		t.sweepAt = now.Add(targetLifetime)
	}
	for name, answer := range found {
		if answer.Err == nil {
			answer.expires = now.Add(targetLifetime)
		}
		t.known[name] = answer
	}
}

// resolve asks the engine about names, and the registry which of them it covers.
// A name that the caller may not look up has an error of its own.
func (c *caller) resolve(ctx context.Context, asked []string, coverageFor func(context.Context, *caller) (coverage, error)) (map[string]*target, error) {
	var (
		resolved  []names.Resolved
		resolving sync.WaitGroup
	)
	resolving.Go(func() { resolved = names.ResolveAll(ctx, c.client, asked) })
	state, err := coverageFor(ctx, c)
	resolving.Wait()
	if err != nil {
		return nil, err
	}
	found := make(map[string]*target, len(asked))
	for i, name := range asked {
		t := &target{Resolved: resolved[i]}
		switch class := fault.Classify(t.Err); {
		case class == fault.OK:
			t.place(state.scopes)
			if t.covered && state.unusable != nil {
				t.Err = state.unusable
			}
		case class.Transient():
			return nil, t.Err
		case class == fault.Rejected && mayNameAnIndex(name):
			t.Err = newFailure(http.StatusBadRequest, "invalid_index_name_exception", "createonce: "+t.Err.Error()).because(reasonUnsupported)
		case class == fault.Rejected:
			t.Err = nil // no write can succeed there, and the engine will say why
		case !es.HasStatus(t.Err, http.StatusForbidden):
			t.covered = true // it may be, so not even a read passes
		}
		found[name] = t
	}
	return found, nil
}

// mayNameAnIndex reports whether a name that cannot be looked up is one that some engine would write to:
// long date math, a selector like ::data, or a name with a control character.
func mayNameAnIndex(name string) bool {
	return names.Check(name) != nil && (strings.HasPrefix(name, "<") || strings.Contains(name, "::") ||
		strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name))
}
