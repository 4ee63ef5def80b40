package proxy

import "log/slog"

func (w *work) noteMissingField(field string) {
	if w.missingFields == nil {
		w.missingFields = map[string]int{}
	}
	w.missingFields[field]++
}

// noteRefusal counts and logs a failure, if it is of createonce's making.
func (p *Proxy) noteRefusal(f *failure, count int) {
	if f.reason != nil {
		p.metrics.refusals.WithLabelValues(f.reason.label).Add(float64(count))
		p.alarms.refused(f, count)
	}
}

// report counts the answers, and tells the operator of those that they would not expect.
func (w *work) report() {
	type tally struct {
		scope string
		outcome
	}
	var (
		counts   = map[tally]int{}
		moved    int
		refusals = map[*reason][]*failure{}
	)
	for i := range w.actions {
		a := &w.actions[i]
		key := tally{outcome: a.answer.outcome}
		if a.target != nil {
			key.scope = a.target.scope.Name
		}
		counts[key]++
		if a.answer.moved {
			moved++
		}
		if f := a.answer.failure; f != nil && f.reason != nil {
			refusals[f.reason] = append(refusals[f.reason], f)
		}
	}
	for key, count := range counts {
		w.metrics.addActions(key.scope, key.outcome, count)
	}
	for _, alike := range refusals {
		w.noteRefusal(alike[0], len(alike))
	}
	w.metrics.moved.Add(float64(moved))
	for field, count := range w.missingFields {
		w.metrics.missingFields.WithLabelValues(field).Add(float64(count))
		w.alarms.say(slog.LevelWarn, "documents lack a field of --id-hash, so each is hashed whole, and only an exact replay is a duplicate",
			count, slog.String("field", field))
	}
	if len(w.untouched) > 0 {
		w.reportPassing()
	}
}

// reportPassing counts the documents that reach a covered index with no ID. Only a count depends on it, so an old look-up will do.
func (w *work) reportPassing() {
	wanted, counts := map[string]*target{}, map[string]int{}
	for i := range w.actions {
		if a := &w.actions[i]; !a.hasID && a.offersDocument() && a.index != "" && (!a.answered() || a.answer.outcome == forwarded) {
			wanted[a.index] = nil
			counts[a.index]++
		}
	}
	if len(wanted) == 0 || w.caller.unusable != nil || w.caller.targets.fill(w.r.Context(), wanted, anyTarget) != nil {
		return
	}
	for name, t := range wanted {
		if t.covered {
			w.metrics.withoutID.Add(float64(counts[name]))
		}
	}
}
