package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

type initCommand struct {
	Scope      string         `group:"Scope" placeholder:"NAME" help:"The scope to make or change. By default the first is called default, and later patterns join the scope that they overlap."`
	Indices    []string       `group:"Scope" placeholder:"PATTERN" help:"Indices, aliases or data streams over which IDs are unique; * is a wildcard. Added to those that the scope has."`
	Remove     []string       `group:"Scope" env:"-" placeholder:"PATTERN" help:"Patterns to cover no longer, which frees their IDs."`
	EachSeries *bool          `group:"Scope" negatable:"" help:"Give every series of indices, and every data stream, its own IDs, as tenants need."`
	Moves      registry.Moves `group:"Scope" placeholder:"series|always|never" help:"What a write does when its ID is stored in an index that it does not name: move the document within a series of indices (the default), always move it, or reject the write."`
	Immutable  *bool          `group:"Scope" negatable:"" help:"Let the first write of each ID stand, so that a replay by index actions changes nothing."`
	IDHash     []string       `group:"Scope" name:"id-hash" placeholder:"FIELD" help:"In serve and import, give a document that has no ID a hash of these fields. FIELD? is optional."`
	Confirm    bool           `group:"Scope" env:"-" help:"Go on although two indices share most IDs with different content, or an alias seems to move from index to index."`

	Shards     int           `placeholder:"N" help:"Primary shards of the registry (default 1). One that has fewer is split, while its writers wait."`
	Replicas   *int          `placeholder:"N" help:"Replicas of the registry (default: one where there is a second node)."`
	Horizon    time.Duration `placeholder:"15m" help:"Age after which a claim with no document may be released. Fixed when the registry is created."`
	Upgrade    bool          `env:"-" help:"Take a registry of format 1 to format 2, once every writer has been replaced with this build."`
	SkipClosed bool          `help:"Pass over closed indices, whose IDs then stay unguarded."`
	Role       roleFlags     `embed:""`
}

type initReport struct {
	Registry   string           `json:"registry"`
	Indices    []string         `json:"indices"`
	Format     int              `json:"format"`
	Scopes     []registry.Scope `json:"scopes"`
	Scanned    int64            `json:"scanned"`
	Claimed    int64            `json:"claimed"`
	Duplicates int64            `json:"duplicates"`
	Misclaimed int64            `json:"misclaimed"`
	Unmatched  []string         `json:"unmatched"`
	Checks     []upkeep.Note    `json:"checks"` // those that are not ok
	Split      *splitReport     `json:"split,omitempty"`
}

// splitReport counts the registry's shards.
type splitReport struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// conflictsShown keeps a cluster full of duplicates from flooding the terminal.
const conflictsShown = 20

func (c *initCommand) Run(ctx context.Context, env *environment, parsed *kong.Context) error {
	client, err := env.client()
	if err != nil {
		return err
	}
	report := initReport{Registry: env.registry, Unmatched: []string{}}
	bar := env.newProgress(1, false)
	reg, err := registry.Init(ctx, client, env.registry, registry.Spec{
		Indices: c.Indices, Remove: c.Remove, Shards: c.Shards, Replicas: c.Replicas, Horizon: c.Horizon, SkipClosed: c.SkipClosed, TrustRole: c.Role.TrustRole,
		Scope: c.Scope, EachSeries: c.EachSeries, Moves: c.Moves, Immutable: c.Immutable, IDHash: c.IDHash, Confirm: c.Confirm, Upgrade: c.Upgrade,
		OnUnmatched: func(pattern string) {
			report.Unmatched = append(report.Unmatched, pattern)
			env.notef("warning: %s", words.Unmatched(pattern))
		},
		OnSplit: func(from int) { report.Split = &splitReport{From: from, To: c.Shards} },
		OnProgress: func(p registry.Progress) {
			report.Scanned, report.Claimed = p.Scanned, p.Claimed
			bar.show(p.Scanned, p.Total, func() string { return fmt.Sprintf("%d of %d documents", p.Scanned, p.Total) })
		},
		OnConflict: func(conflict registry.Conflict) {
			problem, count := "is claimed for", &report.Misclaimed
			if conflict.Duplicate {
				problem, count = "is also in", &report.Duplicates
			}
			if *count++; report.Duplicates+report.Misclaimed <= conflictsShown {
				bar.clear()
				env.notef("ID %q in %s %s %s", conflict.ID, conflict.Index, problem, conflict.ClaimedIndex)
			}
		},
	})
	bar.clear()
	if unchosen, ok := errors.AsType[*scope.Unchosen](err); ok {
		c.offerScopes(env, parsed, unchosen)
		return exit{code: exitSetUp}
	}
	if err != nil {
		return err
	}
	for _, pattern := range c.Remove {
		env.notef("%s is guarded no longer, and the IDs in its indices are free", pattern)
	}
	state, err := reg.State(ctx)
	if err != nil {
		return err
	}
	report.Indices, report.Format, report.Scopes = state.Indices, state.Format, state.Scopes
	concerned := slices.DeleteFunc(slices.Clone(state.Scopes), func(s registry.Scope) bool { return !c.concerns(s) })
	for _, s := range concerned {
		env.notef("%s", words.DescribeMoves(state, s))
	}
	c.check(ctx, env, client, &report)
	if err := result(env.console, report, report.String()); err != nil {
		return err
	}
	for _, s := range concerned {
		if err := env.detail(fmt.Sprintf("An ID is now unique %s (scope %s).", s.Unique(), s.Name)); err != nil {
			return err
		}
	}
	return nil
}

// offerScopes prints the user's own command again, once for each scope that it could mean.
func (c *initCommand) offerScopes(env *environment, parsed *kong.Context, unchosen *scope.Unchosen) {
	typed := []string{"--indices", shellWord(strings.Join(c.Indices, ","))}
	for _, step := range parsed.Path {
		if flag := step.Flag; flag != nil && !step.Resolved && flag.Group != nil && flag.Group.Title == "Scope" && flag.Name != "indices" {
			typed = append(typed, spell(flag))
		}
	}
	offer := func(name string) {
		env.notef("  %s", initCommandLine(env, parsed, append([]string{"--scope", name}, typed...)...))
	}
	env.notef("createonce: %s", unchosen.Cause())
	for _, s := range unchosen.Scopes {
		env.notef("To join the scope that keeps an ID unique %s:", s.Unique())
		offer(s.Name)
	}
	env.notef("To keep its IDs apart:")
	offer(unchosen.NewName)
}

// spell returns a flag as the user could type it.
func spell(flag *kong.Flag) string {
	value := reflect.Indirect(flag.Target).Interface()
	if list, ok := value.([]string); ok {
		value = strings.Join(list, ",")
	}
	return "--" + flag.Name + "=" + shellWord(fmt.Sprint(value))
}

// concerns reports whether the command was about a scope, by its name or a pattern, or about all of them.
func (c *initCommand) concerns(s registry.Scope) bool {
	if c.Scope != "" {
		return s.Name == c.Scope
	}
	if len(c.Indices) > 0 {
		return slices.Contains(s.Indices, c.Indices[0])
	}
	return true
}

// check tells of what init has not said yet. The registry is set up whatever it finds.
func (c *initCommand) check(ctx context.Context, env *environment, client *elastic.Client, report *initReport) {
	checked, err := upkeep.Check(ctx, client, env.registry, upkeep.CheckOptions{TrustRole: c.Role.TrustRole})
	report.Checks = slices.DeleteFunc(checked.Notes, func(note upkeep.Note) bool { return note.Verdict == upkeep.OK })
	if err != nil {
		env.notef("warning: the checks are unfinished, so run check: %v", err)
		return
	}
	for _, note := range report.Checks {
		if !slices.ContainsFunc(report.Unmatched, func(pattern string) bool { return note.Detail == words.Unmatched(pattern) }) {
			env.notef("%s: %s: %s", note.Verdict, note.Subject, note.Detail)
		}
	}
}

func (r initReport) String() string {
	text := fmt.Sprintf("registry %s covers %s: scanned %s, claimed %d",
		r.Registry, strings.Join(r.Indices, ", "), words.Counted(r.Scanned, "document", "documents"), r.Claimed)
	if r.Duplicates+r.Misclaimed > 0 {
		text += fmt.Sprintf("; left %d duplicate and %d misclaimed copies, which audit lists", r.Duplicates, r.Misclaimed)
	}
	if r.Split != nil {
		text += fmt.Sprintf("; split it from %s into %d", words.Counted(r.Split.From, "shard", "shards"), r.Split.To)
	}
	return text
}
