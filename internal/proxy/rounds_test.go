package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// turns plays one ID's actions, of which one is throttled. It returns the positions in each turn, and the statuses.
func turns(verbs string, throttled int) (played [][]int, statuses []int) {
	var chain []*action
	for i, name := range strings.Fields(verbs) {
		chain = append(chain, &action{verb: verb(name)})
		if i > 0 {
			chain[i-1].next = chain[i]
		}
	}
	for turn := start(nil, chain[0]); len(turn) > 0; turn = nextTurn(turn) {
		var positions []int
		for _, a := range turn {
			at := slices.Index(chain, a)
			positions = append(positions, at)
			a.answer = answer{status: http.StatusOK}
			if at == throttled {
				a.answer = failed(a, busy("later"))
			}
		}
		played = append(played, positions)
	}
	for _, a := range chain {
		statuses = append(statuses, a.answer.status)
	}
	return played, statuses
}

func TestActionsOfOneIDTakeTurns(t *testing.T) {
	played, statuses := turns("create create index index delete create create", -1)
	require.Equal(t, [][]int{{0, 1}, {2}, {3}, {4}, {5, 6}}, played)
	require.NotContains(t, statuses, 429)

	played, statuses = turns("create create delete index", 0)
	require.Equal(t, [][]int{{0, 1}}, played)
	require.Equal(t, []int{429, 200, 429, 429}, statuses, "the resent create would otherwise undo the delete")
}

func TestALookUpIsNeverOlderThanItsQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked []int
		proceed := make(chan struct{})
		cache := newTargets(func(_ context.Context, names []string) (map[string]*target, error) {
			asked = append(asked, len(names))
			found := map[string]*target{}
			for _, name := range names {
				found[name] = &target{covered: len(asked) > 1}
			}
			<-proceed
			return found, nil
		})
		var asking sync.WaitGroup
		ask := func(name string, covered bool) {
			asking.Go(func() {
				wanted := map[string]*target{name: nil}
				err := cache.fill(t.Context(), wanted, func(known *target) bool { return known.covered })
				if assert.NoError(t, err) {
					assert.Equal(t, covered, wanted[name].covered)
				}
			})
			synctest.Wait()
		}
		ask("0", false)
		for i := range 3 {
			ask(fmt.Sprint(i), true)
		}
		close(proceed)
		asking.Wait()
		ask("0", true)
		require.Equal(t, []int{1, 3}, asked)
	})
}
