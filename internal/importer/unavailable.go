package importer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
)

var errSetAside = errors.New("set aside")

// unavailable finds the indices that are closed, blocked or red. It asks only after a failure,
// because such an index may still answer for the IDs that it holds.
type unavailable struct {
	client   es.Client
	registry string
	gaveUp   bool

	mu    sync.Mutex
	found map[string]error
}

// known returns why the records for a name are set aside, or nil.
func (u *unavailable) known(name string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.found[name]
}

// find returns why a record that failed can be set aside, or nil. The index to blame is the one that
// the record asked for, or the one that holds its ID. A fault of the registry is no one index's.
func (u *unavailable) find(ctx context.Context, asked string, failure error) error {
	suspects := []string{asked}
	if refusal, ok := errors.AsType[*es.Error](failure); ok && refusal.Index != "" && refusal.Index != u.registry {
		suspects = append(suspects, refusal.Index)
	}
	for _, name := range suspects {
		if err := u.examine(ctx, name); err != nil {
			return err
		}
	}
	u.gaveUp = true
	return nil
}

func (u *unavailable) examine(ctx context.Context, name string) error {
	if err := u.known(name); err != nil {
		return err
	}
	// A failure that no index is to blame for stops the run. The engine may be away, so it is not asked again.
	if u.gaveUp {
		return nil
	}
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := u.state(ctx, name)
	if err == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.found[name] = fmt.Errorf("%w: %w", errSetAside, err)
	return u.found[name]
}

// state returns what keeps writes from a name, or nothing if the engine does not tell of anything.
func (u *unavailable) state(ctx context.Context, name string) error {
	found, err := names.Resolve(ctx, u.client, name)
	switch {
	case err != nil, found.Missing:
		return nil
	case found.Unwritable != nil:
		return found.Unwritable
	}
	settings := u.get(ctx, es.Path(found.Index, "_settings"), nil)
	for block, value := range settings.Get("*.settings.index.blocks").ForEach {
		if value.Bool() && block.Str != "metadata" {
			return fmt.Errorf("index %q has the block %s", found.Index, block.Str)
		}
	}
	health := u.get(ctx, es.Path("_cluster", "health", found.Index), url.Values{"timeout": {"1s"}})
	if health.Get("status").Str == "red" {
		return fmt.Errorf("index %q is red", found.Index)
	}
	return nil
}

func (u *unavailable) get(ctx context.Context, path string, params url.Values) gjson.Result {
	reply, _ := u.client.Do(ctx, es.Request{Method: http.MethodGet, Path: path, Params: params})
	return gjson.Parse(reply)
}
