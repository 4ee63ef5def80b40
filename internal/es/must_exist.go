package es

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A write makes its index if that is missing, and no parameter forbids it. But the engine makes no
// index for a bulk in which any item requires that name to be an alias. Such an item fails by itself,
// and the others are stored if the index exists.

// Impossible is a condition that no document meets.
var Impossible = Version{SeqNo: math.MaxInt32, PrimaryTerm: math.MaxInt32}

// withExistenceChecks adds one such item for each index that a write must not make.
func withExistenceChecks(writes []Write) []Write {
	var checks []Write
	for i := range writes {
		w := &writes[i]
		if !w.MustExist || slices.ContainsFunc(checks, func(check Write) bool { return check.Index == w.Index }) {
			continue
		}
		check := Write{
			Action: Replace, Index: w.Index, ID: "createonce-needs-the-index-" + strconv.Itoa(len(checks)),
			Extra: `,"require_alias":true`, Pipeline: "_none", If: Impossible, Body: []byte("{}"),
		}
		// A final pipeline runs first, and an item that fails there does not count.
		const smallBody = 16 << 10
		if (w.Action == Create || w.Action == Replace) && len(w.Body) <= smallBody {
			check.Body = w.Body
		}
		checks = append(checks, check)
	}
	return append(slices.Clip(writes), checks...)
}

// restoreCheckIDs keeps the answer to a check apart from that to the write whose body it has. A final pipeline may give both one ID.
func restoreCheckIDs(checks []Write, answers []Written) {
	for _, check := range checks {
		for i := range answers {
			if answer := &answers[i]; answer.Err != nil && answer.Index == check.Index && strings.Contains(answer.Err.Error(), "[require_alias]") {
				answer.ID = check.ID
			}
		}
	}
}
