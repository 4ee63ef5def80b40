package integration

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/connect"
	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestThroughOpenSearchGo(t *testing.T) {
	needOpenSearch(t, "opensearch-go as its client")
	testThroughClient(t, func(t *testing.T, url string, compress bool) connect.Performer {
		client, err := opensearch.NewClient(opensearch.Config{Addresses: []string{url}, CompressRequestBody: compress})
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	})
}

// testThroughClient uses a vendor's client with its default retries, behind a gateway that loses one reply.
func testThroughClient(t *testing.T, newClient func(t *testing.T, url string, compress bool) connect.Performer) {
	for _, compress := range []bool{false, true} {
		t.Run(fmt.Sprint("compress=", compress), func(t *testing.T) {
			const id = "a/b +%"
			s := newSite(t)
			s.load("~-old", 3, `{}`)
			var loseReply atomic.Bool
			gateway := s.gateway(func(x *exchange) {
				if x.writesDocuments() && loseReply.Swap(false) {
					x.passUnheard()
					x.WriteHeader(http.StatusGatewayTimeout)
					return
				}
				x.pass()
			})
			client := connect.Client(newClient(t, gateway, compress))
			reg, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Indices: []string{s.name("~-*")}})
			require.NoError(t, err)
			g, err := guard.New(reg, guard.Config{})
			require.NoError(t, err)
			defer func() { require.NoError(t, g.Close(t.Context())) }()

			s.expect(g, s.request(numberedID(0), "~-new"), guard.Located, "~-old")
			s.expect(g, s.request(id, "<~-{now/d{'new'}}>"), guard.Created, "~-new")

			increment := func(doc resolver.Document) (any, error) {
				return fmt.Sprintf(`{"v":%d}`, gjson.GetBytes(doc.Source, "v").Int()+1), nil
			}
			_, err = g.Update(t.Context(), id, increment)
			require.NoError(t, err)
			loseReply.Store(true)
			_, err = g.Update(t.Context(), id, increment)
			require.ErrorIs(t, err, guard.ErrUnknown)
			doc, err := resolver.New(reg).Get(t.Context(), id)
			require.NoError(t, err)
			require.JSONEq(t, `{"v":3}`, string(doc.Source))
		})
	}
}
