package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestMemengineAnswersLikeTheRealEngine(t *testing.T) {
	needStreamRoutes(t)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSite(t)
			s.do("PUT /_index_template/~", `{"index_patterns":["~-stream"],"data_stream":{}}`)
			fake, actual := transcript(s, memengine.New().Client(), seed), transcript(s, s.client, seed)
			for i := range actual {
				require.Equal(t, actual[i], fake[i], "step %d", i)
			}
		})
	}
}

// transcript runs random operations, and describes each answer as createonce sees it.
func transcript(s *site, client *elastic.Client, seed uint64) (lines []string) {
	ctx, c, random := s.t.Context(), es.New(client), rand.New(rand.NewPCG(seed, 0))
	pick := func(from ...string) string { return s.name(from[random.IntN(len(from))]) }
	manage := func(method, path, body string) fault.Class {
		_, err := c.Do(ctx, es.Request{Method: method, Path: s.name(path), Body: s.name(body)})
		return fault.Classify(err)
	}
	// Elasticsearch puts a date in the name of a backing index.
	short := func(index string) string {
		if index != "" && index[0] == '.' {
			return "backing " + index[len(index)-6:]
		}
		return index
	}
	manage(http.MethodPut, "/~-1", `{"aliases":{"~-write":{"is_write_index":true}}}`)
	manage(http.MethodPut, "/_data_stream/~-stream", "")
	versions, generation := []es.Version{{SeqNo: 0, PrimaryTerm: 1}}, 1
	for range 150 {
		name, id := pick("~-1", "~-write", "~-loose", "~-stream"), pick("a", "b")
		var line string
		switch roll := random.IntN(30); {
		case roll < 14:
			write := es.Write{Action: es.Action(pick("create", "create", "index", "delete")), Index: name, ID: id, Routing: pick("", "r"), If: versions[random.IntN(len(versions))]}
			write.Body = []byte(pick(`{"@timestamp":1}`, `{"@timestamp":2}`, `{"@timestamp":3}`, `{"@timestamp":4,"_id":1}`))
			if name == s.name("~-stream") {
				write.Action, write.Routing = es.Create, ""
			}
			write.MustExist = name == s.name("~-loose") && roll < 7
			if write.Action == es.Replace && roll%2 == 0 {
				write.Action, write.Body = es.Update, fmt.Appendf(nil, `{"doc":{"n":%d}}`, len(lines))
			}
			answers, err := es.Bulk{}.Send(ctx, c, []es.Write{write})
			require.NoError(s.t, err)
			if answers[0].Err == nil {
				versions = append(versions[len(versions)-1:], answers[0].Version)
			}
			line = fmt.Sprint(write.Action, fault.Classify(answers[0].Err), short(answers[0].Index), answers[0].Version)
		case roll < 21 && name != s.name("~-stream"):
			docs, err := es.MultiGet{Source: roll%2 == 0, Routing: roll%3 == 0}.Send(ctx, c, []es.Ref{{ID: id, Index: name}})
			require.NoError(s.t, err)
			line = fmt.Sprint("get", fault.Classify(docs[0].Err), docs[0].Found, docs[0].Index, docs[0].Routing, docs[0].Version, docs[0].Source)
		case roll < 24:
			target, err := names.Resolve(ctx, c, name)
			line = fmt.Sprint("resolve", fault.Classify(err), short(target.Index), target.Stream, target.Missing)
		case roll < 26:
			line = fmt.Sprint("block", manage(http.MethodPut, pick("/~-1", "/~-loose")+"/_settings", `{"index.blocks.write":`+pick("true", "false", "false")+`}`))
		case roll == 26:
			generation++
			line = fmt.Sprint("roll", manage(http.MethodPost, pick(fmt.Sprint("/~-write/_rollover/~-", generation), "/~-stream/_rollover"), ""))
		case roll == 27:
			line = fmt.Sprint("drop", manage(http.MethodDelete, "/~-loose", ""))
		default:
			search, found := es.Search{Indices: []string{s.name("~-*")}, Query: es.IDsQuery([]string{id})}, map[string]bool{}
			require.NoError(s.t, es.Refresh(ctx, c, search))
			for page, err := range es.Scan(ctx, c, search) {
				require.NoError(s.t, err)
				for _, hit := range page {
					found[short(hit.Index)] = true
				}
			}
			line = fmt.Sprint("search", found)
		}
		lines = append(lines, name+" "+id+" "+line)
	}
	return lines
}
