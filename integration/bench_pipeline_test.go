//go:build linux

package integration

import "testing"

// benchPipeline gives ~-1 a default pipeline that parses two fields and chooses the ID.
func benchPipeline(b *testing.B) {
	piped := func(e *entrant) *entrant {
		return &entrant{name: e.name + ", piped", start: func(s *site, outer *entrant) round {
			s.putPipeline("~", `{"dissect":{"field":"path","pattern":"/%{section}/%{page}"}},`+
				`{"date":{"field":"@timestamp","formats":["ISO8601"]}},{"set":{"field":"_id","value":"piped-{{_id}}"}}`)
			s.do("PUT /~-1/_settings", `{"index.default_pipeline":"~"}`)
			return e.start(s, outer)
		}}
	}
	compare(b, largeDocuments, perRound/2, piped(unguardedBulks(usualShape)), piped(guardedImport()))
}
