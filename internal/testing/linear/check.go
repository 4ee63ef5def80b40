package linear

import (
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

// Check reports whether the history is linearizable.
//
// Porcupine orders the calls that were answered. Those in doubt never end, so it would try every subset of
// them in every order. They are part of the state instead, which keeps only the ways that use the fewest.
func Check(calls []Call) bool {
	j := judge{calls: calls}
	var answered []porcupine.Operation
	for _, call := range calls {
		if call.Outcome == InDoubt {
			j.addDoubt(call, call.Kind)
		} else {
			answered = append(answered, porcupine.Operation{Input: call, Call: call.Began, Return: call.Ended})
		}
		if call.Kind == Upsert {
			j.addDoubt(call, Move) // it is a move and then an update
		}
		if call.Unanswered && (call.Kind == Create || call.Kind == Index || call.Kind == Upsert) {
			j.addDoubt(call, Create)
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return ways{{}} },
		Step: func(state, input, _ any) (bool, any) {
			next := j.after(state.(ways), input.(Call))
			return len(next) > 0, next
		},
		Equal: func(a, b any) bool {
			return len(a.(ways)) == len(b.(ways)) && !slices.ContainsFunc(a.(ways), func(w way) bool { return !slices.Contains(b.(ways), w) })
		},
	}, answered)
}

type judge struct {
	calls  []Call
	doubts []Call
}

func (j *judge) addDoubt(call Call, kind Kind) {
	if len(j.doubts) == 64 {
		panic("linear: too many calls are in doubt")
	}
	call.Kind, call.Outcome, call.Told = kind, InDoubt, Document{}
	j.doubts = append(j.doubts, call)
}

// way is one explanation of the results so far.
type way struct {
	doc    Document
	used   uint64 // a bit for each call in doubt that has taken effect
	latest int64  // the last of those began then, so no call that ended earlier can follow
}

type ways []way

// with adds a way, unless another leaves the same document and needs no call that this one does not.
func (all ways) with(w way) (_ ways, added bool) {
	if slices.ContainsFunc(all, func(other way) bool { return other.doc == w.doc && other.used&^w.used == 0 }) {
		return all, false
	}
	return append(slices.DeleteFunc(all, func(other way) bool { return other.doc == w.doc && w.used&^other.used == 0 }), w), true
}

// after returns the ways in which the call can come next, perhaps behind some that are in doubt.
func (j *judge) after(before ways, call Call) (next ways) {
	reached, queue := slices.Clone(before), slices.Clone(before)
	for ; len(queue) > 0; queue = queue[1:] {
		w := queue[0]
		if w.latest > call.Ended {
			continue
		}
		for _, doc := range j.results(call, w.doc) {
			next, _ = next.with(way{doc, w.used, w.latest})
		}
		for i, doubt := range j.doubts {
			if w.used&(1<<i) != 0 {
				continue
			}
			for _, doc := range j.results(doubt, w.doc) {
				var added bool
				further := way{doc, w.used | 1<<i, max(w.latest, doubt.Began)}
				if reached, added = reached.with(further); added {
					queue = append(queue, further)
				}
			}
		}
	}
	return next
}

// results returns each document that the call can leave, under any meaning of its name.
func (j *judge) results(call Call, doc Document) (next []Document) {
	for _, call.Reach = range append([][]string{call.Reach}, call.LaterReaches...) {
		for _, result := range call.step(doc) {
			result.Content = j.orUnseen(result.Content)
			next = append(next, result)
		}
	}
	return next
}

// orUnseen gives one name to all contents that no read can have shown.
func (j *judge) orUnseen(content string) string {
	isShown := func(c Call) bool {
		rest, begins := strings.CutPrefix(c.Told.Content, content)
		return begins && (rest == "" || rest[0] == '+')
	}
	if content == "" || slices.ContainsFunc(j.calls, isShown) {
		return content
	}
	return "unseen"
}
