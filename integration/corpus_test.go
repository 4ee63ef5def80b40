package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/assert"

	"github.com/createonce/createonce/internal/es"
)

// The sizes of the benchmarks' documents, in bytes.
const (
	smallDocuments = 260
	largeDocuments = 1024
)

type document struct {
	id   string
	body []byte
}

// corpus makes log events with 32-character random IDs, and a message that brings them to a size.
type corpus struct {
	random *rand.Rand
	words  []string
	size   int
}

var corpora atomic.Uint64

func newCorpus(size int) *corpus {
	c := &corpus{random: rand.New(rand.NewPCG(1, 0)), size: size}
	for range 5000 {
		word := make([]byte, 3+c.random.IntN(7))
		for i := range word {
			word[i] = byte('a' + c.random.IntN(26))
		}
		c.words = append(c.words, string(word))
	}
	c.random = rand.New(rand.NewPCG(2, corpora.Add(1)))
	return c
}

func (c *corpus) next() document {
	r := c.random
	body := fmt.Appendf(make([]byte, 0, c.size+16),
		`{"@timestamp":%q,"host":"web-%d","level":%q,"status":%d,"bytes":%d,"user":"u%d","path":"/%s/%s","message":"`,
		time.UnixMilli(1_700_000_000_000+r.Int64N(1e9)).UTC().Format(time.RFC3339), r.IntN(50), []string{"info", "warn", "error"}[r.IntN(3)],
		200+r.IntN(4)*100, r.IntN(1e5), r.IntN(1e5), c.words[r.IntN(100)], c.words[r.IntN(len(c.words))])
	for len(body) < c.size {
		body = append(append(body, c.words[r.IntN(1+r.IntN(len(c.words)))]...), ' ')
	}
	return document{c.nextID(), append(body[:c.size-2], `"}`...)}
}

func (c *corpus) nextID() string {
	return fmt.Sprintf("%016x%016x", c.random.Uint64(), c.random.Uint64())
}

func (c *corpus) take(count int) []document {
	docs := make([]document, count)
	for i := range docs {
		docs[i] = c.next()
	}
	return docs
}

func (d document) text() string { return string(d.body) }

func bulkOfCreates(docs []document, source func(document) string) string {
	var body strings.Builder
	for _, doc := range docs {
		fmt.Fprintf(&body, "{\"create\":{\"_id\":%q}}\n%s\n", doc.id, source(doc))
	}
	return body.String()
}

type bulkShape struct{ size, senders int }

// bareBulks encodes unguarded bulks for ~-1, and returns the work of sending them. No reply is parsed.
func bareBulks(s *site, via *elastic.Client, docs []document, shape bulkShape) func() {
	var bodies []string
	for chunk := range slices.Chunk(docs, shape.size) {
		bodies = append(bodies, bulkOfCreates(chunk, document.text))
	}
	client := es.New(via).WithTimeout(5 * time.Minute)
	return func() {
		inParallel(shape.senders, bodies, func(body string) {
			reply, err := client.Do(s.t.Context(), es.Request{Method: http.MethodPost, Path: s.name("/~-1/_bulk"), Body: body, Lines: true})
			if err != nil || strings.Contains(reply, `"status":429`) {
				assert.Fail(s.t, "a bulk was not taken whole", "%v", err)
			}
		})
	}
}

func inParallel[T any](workers int, items []T, do func(T)) {
	var (
		next    atomic.Int64
		working sync.WaitGroup
	)
	for range workers {
		working.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				do(items[i])
			}
		})
	}
	working.Wait()
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
