package linear

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	a, b := []string{"a"}, []string{"b"}
	stored := Call{Kind: Index, Reach: a, Content: "1", Outcome: Created, Told: Document{Index: "a"}}
	holds := func(index, content string) Call {
		return Call{Kind: Get, Outcome: Found, Told: Document{index, content}}
	}
	empty := Call{Kind: Get, Outcome: NotFound}
	for name, history := range map[string]struct {
		legal bool
		calls []Call
	}{
		"a move":                   {true, []Call{stored, {Kind: Index, Reach: b, Content: "2", Outcome: Changed}, {Kind: Delete, Reach: a, Outcome: NotFound}, holds("b", "2")}},
		"a write out of reach":     {false, []Call{stored, {Kind: Index, Reach: b, Content: "2", Outcome: Changed}, holds("a", "2")}},
		"a create out of reach":    {false, []Call{{Kind: Create, Reach: b, Content: "1", Outcome: Created}, holds("a", "1")}},
		"a delete out of reach":    {false, []Call{stored, {Kind: Delete, Reach: b, Outcome: Changed}}},
		"a loss":                   {false, []Call{stored, empty}},
		"an upsert that moves":     {true, []Call{stored, {Kind: Upsert, Reach: b, Content: "2", Outcome: Changed}, holds("b", "1+2")}},
		"an update applied twice":  {false, []Call{stored, {Kind: Update, Content: "2", Unanswered: true}, holds("a", "1+2+2")}},
		"a delete applied twice":   {false, []Call{stored, {Kind: Delete, Outcome: Changed, Unanswered: true}, stored, empty}},
		"a replace that undoes":    {false, []Call{stored, {Kind: Index, Reach: a, Content: "2"}, holds("a", "2"), {Kind: Update, Content: "3", Outcome: Changed}, holds("a", "2")}},
		"a write that lands later": {true, []Call{stored, {Kind: Index, Reach: a, Content: "2"}, holds("a", "1"), holds("a", "2")}},
		"a write that comes early": {false, []Call{stored, holds("a", "2"), {Kind: Index, Reach: a, Content: "2"}}},
	} {
		for i := range history.calls {
			history.calls[i].Began, history.calls[i].Ended = int64(2*i), int64(2*i+1)
		}
		require.Equal(t, history.legal, Check(history.calls), name)
	}
}
