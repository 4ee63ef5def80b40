package integration

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func TestADeleteThatMayStillLandIsNotReportedAsNotFound(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"aliases":{"~-current":{}}}`)
	s.do("PUT /~-2")
	s.expect(s.guard(guard.Config{}), s.request("x", "~-1"), guard.Created, "~-1")
	g := s.guardVia(s.gateway(func(x *exchange) {
		if !x.writesDocuments() || !strings.Contains(x.body, `{"delete"`) {
			x.pass()
			return
		}
		s.try(http.MethodPost, "/_aliases", `{"actions":[{"remove":{"index":"~-1","alias":"~-current"}},{"add":{"index":"~-2","alias":"~-current"}}]}`)
		x.WriteHeader(http.StatusGatewayTimeout)
	}), guard.Config{})
	_, err := g.CreateOrLocate(t.Context(), guard.Request{ID: "x", Index: s.name("~-current"), Delete: true})
	require.ErrorIs(t, err, guard.ErrUnknown)
}

func TestVersionedDeleteStopsALowerVersionOnItsWay(t *testing.T) {
	s := newSite(t)
	s.do("PUT /"+january, `{"aliases":{"~both":{}}}`)
	s.do("PUT /"+february, `{"aliases":{"~both":{}}}`)
	deleter := s.guard(guard.Config{})
	var deleteFirst atomic.Pointer[guard.Request]
	writer := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, `{"v":4}`) {
			result, err := deleter.CreateOrLocate(t.Context(), *deleteFirst.Load())
			assert.Equal(t, guard.NotFound, result.Outcome, err)
		}
		x.pass()
	}), guard.Config{})

	for _, name := range []string{"~-*", "~both"} {
		for _, index := range []string{january, february} {
			id := name + index
			deleteFirst.Store(new(s.versionedDelete(id, name, 5)))
			s.expect(writer, s.versioned(id, index, 4), guard.Stale, "")
		}
	}
	s.requireUnique(0)
}

func TestDeleteInDoubtFreesNoIDWhoseDocumentWasCopiedAway(t *testing.T) {
	s := newSite(t)
	s.load(january, 1, `{}`)
	s.init(registry.Spec{})
	var archive sync.Once
	g := s.guardVia(s.gateway(func(x *exchange) {
		if !x.writesDocuments() || !strings.Contains(x.body, `{"delete"`) {
			x.pass()
			return
		}
		archive.Do(func() {
			s.do("PUT /~-archive/_doc/id-0?refresh", `{}`)
			s.do("DELETE /" + january)
			s.do("PUT /" + january)
		})
		x.WriteHeader(http.StatusBadGateway)
	}), guard.Config{})

	_, err := g.CreateOrLocate(t.Context(), guard.Request{ID: "id-0", Index: s.name(january), Delete: true})
	require.ErrorIs(t, err, guard.ErrUnknown)
	s.expect(g, s.request("id-0", february), guard.Located, "~-archive")
	s.requireUnique(1)
}
